"""An existing tokenizer, taken apart and put together again with another vocabulary."""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer, models

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.splits import unspell

FALLBACK_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
_FALLBACK_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")
_LAST_BEFORE_TIMESTAMPS = "<|notimestamps|>"
TIMESTAMP_RULE = f"Whisper reads every id after {_LAST_BEFORE_TIMESTAMPS} as a timestamp"

SpelledMerge = tuple[str, str]


def steps(component: Mapping[str, Any] | None) -> Iterator[Any]:
    """The steps of a normalizer, pre-tokenizer, post-processor or decoder, out of any Sequence."""
    if component is None:
        return
    if component["type"] != "Sequence":
        yield component
        return
    for key in ("normalizers", "pretokenizers", "processors", "decoders"):
        for step in component.get(key, ()):
            yield from steps(step)


def require_plain_bpe(tokenizer: Tokenizer, name: str, action: str, advice: str = "") -> None:
    """`action` completes "Only BPE can be ..."."""
    if fault := _unlike_plain_bpe(tokenizer):
        only = f"Only byte-level and SentencePiece-style BPE can be {action}."
        raise UsageError(f"{name} {fault}. {only} {advice or '`train` makes a new one.'}")


def require_known_kind(tokenizer: Tokenizer, name: str, action: str) -> None:
    is_made_of_pieces = isinstance(tokenizer.model, models.Unigram | models.WordPiece)
    if not is_made_of_pieces and (fault := _unlike_plain_bpe(tokenizer)):
        raise UsageError(
            f"{name} {fault}. Only Unigram, WordPiece, and byte-level and SentencePiece-style BPE "
            f"can be {action}."
        )


def _unlike_plain_bpe(tokenizer: Tokenizer) -> str | None:
    if (kind := type(tokenizer.model).__name__) != "BPE":
        return f"is a {kind} tokenizer, which has no merges"
    for option in ("continuing_subword_prefix", "end_of_word_suffix"):
        if affix := getattr(tokenizer.model, option):
            return f"marks its pieces with {option} {affix!r}"
    return None


class Anatomy:
    """The parts of a tokenizer that `require_known_kind` accepts. Only BPE has merges."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.document: dict[str, Any] = json.loads(tokenizer.to_str())
        self.model: dict[str, Any] = self.document["model"]
        self.kind: str = self.model["type"]
        self.merges: list[SpelledMerge] = [
            (left, right) for left, right in self.model.pop("merges", ())
        ]
        self.unknown: str | None = self.model.get("unk_token")
        if self.kind == "Unigram":
            listed, unknown_id = self.model["vocab"], self.model["unk_id"]
            self._scores = dict(listed)
            self.model["vocab"] = {token: index for index, (token, _) in enumerate(listed)}
            self.unknown = None if unknown_id is None else listed[unknown_id][0]
        self.added: dict[str, int] = {
            token["content"]: token["id"] for token in self.document["added_tokens"]
        }
        self.vocab: dict[str, int] = {**self.model["vocab"], **self.added}
        self.size = max(self.vocab.values(), default=-1) + 1
        pipeline = [*steps(self.document["normalizer"]), *steps(self.document["pre_tokenizer"])]
        self.byte_level = any(step["type"] == "ByteLevel" for step in pipeline)
        self.byte_fallback = bool(self.model.get("byte_fallback"))
        self.space = _space_marker(pipeline)

    def is_fallback(self, token: str) -> bool:
        return self.byte_fallback and _FALLBACK_TOKEN.fullmatch(token) is not None

    def is_ordinary(self, token: str) -> bool:
        """Whether merges could make or use `token`."""
        return not (token in self.added or token == self.unknown or self.is_fallback(token))

    def bytes_of(self, token: str) -> bytes:
        """The text that a token of the model stands for."""
        if self.is_fallback(token):
            return bytes([int(token[3:5], 16)])
        if not self.byte_level:
            return token.replace(self.space, " ").encode()
        try:
            return unspell(token)
        except UnicodeEncodeError:
            return token.encode()

    @cached_property
    def structural(self) -> set[str]:
        """Tokens that the pipeline needs whatever the text: added, unknown, template and bytes."""
        by_id = {index: token for token, index in self.vocab.items()}
        named = {
            by_id[holder[key]]
            for holder, key in _id_slots(self.document["post_processor"])
            if holder[key] in by_id
        }
        return named | {token for token in self.vocab if not self.is_ordinary(token)}

    def merger(self, vocab: Mapping[str, int], merges: Iterable[SpelledMerge]) -> Tokenizer:
        """The model alone, with no dropout: it takes words as the pre-tokenizer spells them."""
        return Tokenizer(self._model(vocab, merges, without="dropout"))

    def rebuild(self, vocab: Mapping[str, int], merges: Iterable[SpelledMerge]) -> Tokenizer:
        """The same pipeline around another vocabulary, which must hold the structural tokens.

        Added tokens go into the model's vocabulary too. Outside it, loading would renumber them
        to follow its last token.
        """
        document = {
            **self.document,
            "post_processor": copy.deepcopy(self.document["post_processor"]),
        }
        document["model"] = {"type": "BPE", "vocab": vocab, "merges": []}  # which only numbers them
        document["added_tokens"] = [
            {**token, "id": vocab[token["content"]]} for token in self.document["added_tokens"]
        ]
        by_id = {index: token for token, index in self.vocab.items()}
        for holder, key in _id_slots(document["post_processor"]):
            if holder[key] in by_id:
                holder[key] = vocab[by_id[holder[key]]]
        rebuilt = Tokenizer.from_str(json.dumps(document))
        rebuilt.model = self._model(vocab, merges)
        return rebuilt

    def _model(
        self, vocab: Mapping[str, int], merges: Iterable[SpelledMerge], without: str = ""
    ) -> models.Model:
        """Parsing the merges from JSON would take several times the memory."""
        if self.kind == "Unigram":
            least = min(self._scores.values())
            pieces = [(t, self._scores.get(t, least)) for t in sorted(vocab, key=vocab.__getitem__)]
            return models.Unigram(pieces, vocab.get(self.unknown or ""), self.byte_fallback)
        settings = {**self.model, "vocab": dict(vocab), "type": None, without: None}
        settings |= {"merges": list(merges)} if self.kind == "BPE" else {}
        given = {key: value for key, value in settings.items() if value is not None}
        return getattr(models, self.kind)(**given)


def unreachable(tokenizer: Tokenizer, tokens: Iterable[str]) -> list[str]:
    """Those of `tokens` that the merges do not build from their own spelling."""
    return [token for token, parts in _merged(tokenizer, tokens) if parts != [token]]


def missing_joins(tokenizer: Tokenizer, tokens: Iterable[str]) -> list[SpelledMerge]:
    """Where the merges leave a token in two parts, which tiktoken would join.

    If there is no such place, and ids rise in merge order, the two merge any text alike.
    """
    return [(parts[0], parts[1]) for _, parts in _merged(tokenizer, tokens) if len(parts) == 2]


def _merged(tokenizer: Tokenizer, tokens: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    model = tokenizer.model
    # Changed in place, since a copy of a large model takes hundreds of megabytes.
    before = model.ignore_merges, model.dropout
    model.ignore_merges, model.dropout = False, None
    try:
        yield from ((token, [part.value for part in model.tokenize(token)]) for token in tokens)
    finally:
        model.ignore_merges, model.dropout = before


def _space_marker(pipeline: list[Any]) -> str:
    for step in pipeline:
        if step["type"] == "Metaspace":
            return step["replacement"]
        if step["type"] == "Replace" and step["pattern"] == {"String": " "} and step["content"]:
            return step["content"]
    return " "


def _id_slots(post_processor: Mapping[str, Any] | None) -> Iterator[tuple[Any, int]]:
    """Each list and position in which a post-processor holds a token id."""
    for step in steps(post_processor):
        for role in ("cls", "sep"):
            if role in step:
                yield step[role], 1
        for special in step.get("special_tokens", {}).values():
            for position in range(len(special["ids"])):
                yield special["ids"], position


def refuse_new_tokens_among_timestamps(bpe: Anatomy) -> None:
    if _LAST_BEFORE_TIMESTAMPS in bpe.added:
        raise UsageError(
            f"This is a Whisper tokenizer. {TIMESTAMP_RULE}, and would cut its output at the new "
            "tokens. Fine-tune the model with the tokenizer as it is, which spells any text, or "
            "use shrink."
        )


def timestamps_of(bpe: Anatomy, rows: int) -> list[str | None]:
    """The tokens that a Whisper model with so many rows reads as timestamps; None for no token."""
    first = bpe.vocab.get(_LAST_BEFORE_TIMESTAMPS, rows) + 1
    tokens = {index: token for token, index in bpe.vocab.items() if index >= first}
    return [tokens.get(index) for index in range(first, rows)]
