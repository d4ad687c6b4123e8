"""What each check's figures mean: how bad they are, what they break, and what to do."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option
from hf_compress_bpe.exporting.probes import NO_UNIGRAM
from hf_compress_bpe.scores.health.shapes import (
    LONG_ABOVE_BYTES,
    LONG_ABOVE_CHARACTERS,
    PRIVATE_KINDS,
)
from hf_compress_bpe.scores.health.usage import BARELY_USED_BELOW
from hf_compress_bpe.scores.prompt_ends import MIN_PLACES
from hf_compress_bpe.scores.stats import ADVICE_MARGIN

Severity = Literal["serious", "warning", "note"]
Checks = Mapping[str, Any]

# Of the vocabulary, or of the places where a prompt may end.
NOTABLE_SHARE = 0.01
# With fewer documents, many ordinary words occur in only one.
_ENOUGH_DOCUMENTS = 100
_MISCUT = (
    "lm-evaluation-harness scores the wrong text or stops, TRL masks the wrong tokens, and a model "
    "continues such a prompt badly."
)


class Finding(NamedTuple):
    check: str
    severity: Severity
    summary: str
    examples: list[str]
    breaks: str
    fix: str


def findings(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The most severe first."""
    reader = _Reader(report)
    groups = (reader.text, reader.privacy, reader.prompts, reader.vocabulary, reader.usage)
    found = [each for group in (*groups, reader.chat, reader.files) for each in group()]
    found.sort(key=lambda each: get_args(Severity).index(each.severity))
    return [each._asdict() for each in found]


def _pieces(pieces: Sequence[str]) -> str:
    return "│".join(pieces)


def _change(before: Sequence[str], after: Sequence[str]) -> str:
    return _pieces([*before, " becomes ", *after])


def _changed_text(*texts: str) -> str:
    if len({unicodedata.normalize("NFC", text) for text in texts}) == 1:  # They look alike.
        texts = tuple(text.encode("unicode_escape").decode() for text in texts)
    return _change(texts[:1], texts[1:])


class _Reader:
    def __init__(self, report: Mapping[str, Any]) -> None:
        self._checks: Checks = report["checks"]
        self._vocab_size, self._data = report["vocab_size"], report["data"]

    def _counted(
        self, check: str, severity: Severity, what: str, breaks: str, fix: str, more: str = ""
    ) -> Iterator[Finding]:
        if (found := self._checks.get(check)) and found["count"]:
            summary = f"{what}: {found['count']:,}.{more}"
            yield Finding(check, severity, summary, list(found["examples"]), breaks, fix)

    def text(self) -> Iterator[Finding]:
        lost, changed = self._checks["lost_characters"], self._checks["changed_text"]
        remarks = [f" No token has the bytes {' '.join(lost['bytes'][:16])}."] * bool(lost["bytes"])
        if rate := lost.get("unknown_token_rate"):
            remarks.append(f" {100 * rate:.2g}% of the text's tokens are the unknown token.")
        yield from self._counted(
            "lost_characters",
            "serious",
            f"Characters that are dropped or become the unknown token, of {lost['tried']:,} tried",
            "A model can neither read nor write them, and text that holds them changes silently.",
            "The train command keeps every byte. To an existing BPE, the extend command "
            "adds those that your text has; or remove them from the text yourself.",
            "".join(remarks),
        )
        if changed["count"]:
            yield Finding(
                "changed_text",
                "warning",
                f"Short texts that come back changed, of {changed['tried']:,} tried: "
                f"{changed['count']:,}.",
                [_changed_text(text, back) for text, back in changed["examples"]],
                "Decoding does not give the input back, which matters for code and for edits.",
                "If that is not intended, remove the normalizer, or set a decoder that matches the "
                "pre-tokenizer.",
            )
        if (cut := self._checks.get("cut_words")) and cut["count"]:
            yield Finding(
                "cut_words",
                "warning",
                f"Words that the split cuts at a combining mark, of {cut['tried']:,} tried: "
                f"{cut['count']:,}.",
                list(map(_pieces, cut["examples"])),
                "No token can hold such a word, however large the vocabulary. Hindi, Thai or text "
                "with decomposed accents then takes far more tokens.",
                "Train on this text with the default split, which keeps marks on their letters, "
                f"or name it with {option('split', 'gpt4-joiners')}.",
            )

    def privacy(self) -> Iterator[Finding]:
        looks = {name: f"Tokens that look like {kind}" for name, kind in PRIVATE_KINDS.items()}
        published = "Whoever has the tokenizer can read them."
        clean = "Remove that text from the corpus and train again, before you publish."
        yield from self._counted("email_tokens", "serious", looks["email_tokens"], published, clean)
        yield from self._counted(
            "key_tokens",
            "serious",
            looks["key_tokens"],
            published,
            f"Revoke any real key. {clean}",
        )
        yield from self._counted(
            "quoted_sentence_tokens",
            "warning",
            looks["quoted_sentence_tokens"],
            f"{published} They are usually boilerplate, and wasted on other text.",
            f"Remove repeated text from the corpus, or train with {option('max_token_bytes', 32)}.",
        )

    def prompts(self) -> Iterator[Finding]:
        yield from self._counted(
            "sentence_end_tokens",
            "serious",
            "Tokens that run on past a sentence's end or a colon",
            f"A prompt such as 'Answer:' can end inside a token. Then {_MISCUT}",
            f"Train with the defaults, or {option('preset', 'compact')} for the fewest tokens.",
            self._inside("prompt_ends", sentence="sentence ends", colon="colons"),
        )
        if words := self._inside("prompt_ends", word="word ends"):
            yield Finding(
                "prompt_ends",
                "warning",
                words.strip(),
                [],
                f"For a prompt or cloze test that stops mid-sentence, {_MISCUT}",
                "End prompts at a safe place, or use hcb.heal_prompt. If you train with the "
                "defaults, no token spans words.",
            )
        before = self._inside("prompt_ends", line="line ends, before the newline,")
        after = self._inside("prompt_ends_after_newline", line="line starts")
        if before or after:
            side = "before" if after else "after"
            yield Finding(
                "prompt_ends" if before else "prompt_ends_after_newline",
                "note",
                (before + after).strip(),
                [],
                "A prompt that stops there, as in code completion, is cut wrongly.",
                "Use hcb.heal_prompt." if before and after else f"End prompts {side} the newline.",
            )
        marks = {"sentence": "sentence ends (。？！)", "colon": "colons (：)"}
        if unspaced := self._inside("prompt_ends_without_spaces", **marks):
            yield Finding(
                "prompt_ends_without_spaces",
                "warning",
                f"In scripts without spaces, a mark joins the next word.{unspaced}",
                [],
                f"For a prompt that ends at such a mark, {_MISCUT}",
                f"End prompts with a newline, or use hcb.heal_prompt. {option('split', 'gpt2')} "
                "keeps marks apart from letters.",
            )

    def _inside(self, group: str, **labels: str) -> str:
        shares = self._checks.get(group)
        notable = [
            f"{shares[kind]:.0%} of {label}"
            for kind, label in labels.items()
            if shares
            and self._checks["prompt_places"][group][kind] >= MIN_PLACES
            and (shares[kind] or 0) >= NOTABLE_SHARE
        ]
        return f" {' and '.join(notable)} lie inside a token." if notable else ""

    def vocabulary(self) -> Iterator[Finding]:
        yield from self._counted(
            "unreachable_tokens",
            "warning",
            "Tokens that no text produces",
            "Their embeddings are never trained, and a model may still generate them.",
            "Suppress their ids when generating. The extend command adds only reachable ones.",
        )
        yield from self._counted(
            "broken_character_tokens",
            "warning",
            "Tokens that join a part of a character to other text",
            "A model can pair them into invalid UTF-8, and one character gets several spellings.",
            f"Train with {option('whole_characters', True)}, which is the default.",
        )
        yield from self._counted(
            "long_tokens",
            "note",
            f"Tokens of over {LONG_ABOVE_CHARACTERS} characters or {LONG_ABOVE_BYTES} bytes",
            "A model cannot see their spelling, and seldom meets them. Runs of blanks do no harm.",
            f"Train with {option('max_token_bytes', 32)}.",
        )
        if (digits := self._checks["digit_grouping"]) and digits["rule"] == "irregular":
            yield Finding(
                "digit_grouping",
                "warning",
                "Numbers are cut by no fixed rule.",
                list(map(_pieces, digits["examples"])),
                "Similar numbers get unlike tokens, which makes arithmetic harder to learn.",
                f"Train with {option('digits', 'single')}, left or right.",
            )

    def usage(self) -> Iterator[Finding]:
        if not (length := self._checks.get("text_length")):
            return
        if not length["enough"]:
            size = ADVICE_MARGIN * sum(each["bytes"] for each in self._data)
            yield Finding(
                "text_length",
                "warning",
                f"The text is too short to tell which tokens are unused: it has "
                f"{length['tokens']:,} tokens, and this vocabulary needs {length['needed']:,}.",
                [],
                "Many good tokens are missing from it by chance, so the counts are too high.",
                f"Pass about {human_bytes(size * length['needed'] / max(length['tokens'], 1))} "
                "of the text that the model will train on.",
            )

        def severity(check: str, can_tell: bool = True) -> Severity:
            is_many = self._checks[check]["count"] >= NOTABLE_SHARE * self._vocab_size
            return "warning" if is_many and can_tell and length["enough"] else "note"

        smaller = (
            "A few do little harm. If this is the text that the model will train on, choose a "
            "smaller vocabulary, or shrink it. If it was made from other text, train on this."
        )
        yield from self._counted(
            "unused_tokens",
            severity("unused_tokens"),
            "Tokens that the text never uses",
            "A model trained on such text never learns them, and acts erratically on meeting one.",
            smaller,
        )
        if self._checks["barely_used_tokens"]["count"] > self._checks["unused_tokens"]["count"]:
            yield from self._counted(
                "barely_used_tokens",
                severity("barely_used_tokens"),
                f"Tokens used under {BARELY_USED_BELOW} times, with the unused ones",
                "A model learns them badly.",
                smaller,
            )
        if self._checks["one_document_tokens"]:
            documents = sum(each["documents"] for each in self._data)
            yield from self._counted(
                "one_document_tokens",
                severity("one_document_tokens", documents >= _ENOUGH_DOCUMENTS),
                f"Tokens used {BARELY_USED_BELOW} times or more, but in only one of the "
                f"{documents:,} documents",
                "They are wasted on other text, and can reveal what that document says.",
                "Check that none is private. With the defaults, three documents must hold a "
                "token's text, though it may lie inside a longer token there.",
            )

    def chat(self) -> Iterator[Finding]:
        ours = f"The template of {option('chat', 'chatml')}"
        yield from self._counted(
            "template_markers",
            "serious",
            "Markers in the chat template that are not tokens",
            "Each is cut into pieces that can join the text beside it, and generation cannot stop "
            "at one by its id.",
            f"Add each as a special token, and resize the model. {option('chat', 'chatml')} trains "
            "a template with its tokens.",
        )
        yield from self._counted(
            "template_content",
            "warning",
            "Parts of a chat that the template drops or garbles",
            "A model is trained and prompted without them. What is marked 'in TRL' is rendered, "
            "but left out of the assistant's loss.",
            f"If your chats have them, mend the template. {ours} renders them all.",
        )
        yield from self._counted(
            "hidden_tags",
            "warning",
            "Tags for tools or reasoning that are special tokens",
            "skip_special_tokens=True removes them, so a parser finds no call and no reasoning.",
            'In tokenizer.json, set "special": false for each, and take it out of the config. '
            f"When you train, give it with {option('added_tokens')}.",
        )
        yield from self._counted(
            "forged_turns",
            "note",
            "Markers that the template lets through in a user's message",
            "A message can then end its turn, and go on as the system or the assistant.",
            f"Remove them from text that you do not trust. {ours} refuses them.",
        )
        if (start := self._checks.get("start_tokens")) and start["token"]:
            twice = start["in_template"]
            yield Finding(
                "start_tokens",
                "warning",
                "A chat gets two start tokens if it is rendered to text, and that is encoded."
                if twice
                else "Any text gets a start token, but a chat gets none.",
                [start["token"]],
                "A model meets a beginning that it never saw, and can answer worse.",
                "Let apply_chat_template tokenize, or encode with add_special_tokens=False."
                if twice
                else "Begin the template with {{- bos_token }}.",
            )

    def files(self) -> Iterator[Finding]:
        if (roles := self._checks["padding"]) and roles["is_end_token"]:
            yield Finding(
                "padding",
                "warning",
                "The padding token is the end token.",
                [roles["pad_token"]],
                "DataCollatorForLanguageModeling masks it, so a model never learns to stop.",
                "In tokenizer_config.json, set pad_token to another of the vocabulary's special "
                "tokens. Training with the defaults adds one.",
            )
        if auto := self._checks["auto_tokenizer"]:
            yield from _auto_tokenizer(auto)
        if (tried := self._checks["llama_cpp"]) and tried["reason"] == NO_UNIGRAM:
            yield Finding(
                "llama_cpp",
                "warning",
                "llama.cpp, tiktoken and tokenizers 1.0 cannot run a byte-level Unigram model.",
                [],
                "It cannot be exported, and a model that uses it needs tokenizers<1.",
                "If you need any of them, train with the defaults.",
            )
            return
        libraries: list[tuple[str, str, Severity]] = [
            ("llama_cpp", "llama.cpp", "warning"),
            ("tiktoken", "tiktoken", "note"),
        ]
        for check, library, severity in libraries:
            if (tried := self._checks[check]) and not tried["same_ids"]:
                yield Finding(
                    check,
                    severity,
                    f"{library} cannot give the same ids for every text: {tried['reason']}.",
                    [],
                    f"It cannot be exported, and a model run through {library} may get other ids.",
                    f"If you need {library}, train with the defaults.",
                )


def _auto_tokenizer(auto: Checks) -> Iterator[Finding]:
    if not auto["loads"]:
        yield Finding(
            "auto_tokenizer",
            "warning",
            f"AutoTokenizer cannot load it without custom code: {auto['reason']}",
            [],
            "Trainer, TRL and vLLM load tokenizers that way.",
            'Set "tokenizer_class": "PreTrainedTokenizerFast" in tokenizer_config.json.',
        )
    elif not auto["same_ids"]:
        changes = [f"drops the {step} step" for step in auto["dropped_steps"]]
        changes += [f"adds a {step} step" for step in auto["added_steps"]]
        cause = f" It loads as {auto['class']}, which {' and '.join(changes)}." if changes else ""
        yield Finding(
            "auto_tokenizer",
            "serious",
            f"AutoTokenizer departs from tokenizer.json: {auto['reason']}.{cause}",
            [_change(each["file"], each["auto"]) for each in auto["examples"]],
            "A model trained with one pipeline and run with the other gets ids it never saw.",
            "Find which of the two the model was trained with. PreTrainedTokenizerFast."
            "from_pretrained loads the file as it stands."
            if auto["examples"]
            else "Check that every token that tokenizer_config.json names is in tokenizer.json.",
        )
