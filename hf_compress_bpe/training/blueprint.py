"""Everything about a new tokenizer but its merges."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models
from tokenizers.pre_tokenizers import PreTokenizer

from hf_compress_bpe.counting.splitters import Splitter, splitter_for
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.training.settings import SplitSettings

END_OF_TEXT = "<|endoftext|>"

# From token to id, and the merges in order, to the finished tokenizer.
Build = Callable[[dict[str, int], list[tuple[str, str]]], Tokenizer]


@dataclass(frozen=True)
class Blueprint:
    splitter: Splitter
    # Boundaries in the text, of which no part is learned.
    markers: Sequence[str]
    # The first ids. The alphabet follows them: these characters and all that the text has.
    first_tokens: Sequence[str]
    alphabet: Collection[str]
    build: Build
    # For tokenizer_config.json.
    config: Mapping[str, Any]

    @property
    def min_vocab_size(self) -> int:
        return len({*self.first_tokens, *self.alphabet})


def byte_level_blueprint(
    splitting: SplitSettings,
    special_tokens: Sequence[str] = (),
    *,
    eos_token: str | None = END_OF_TEXT,
    bos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
) -> Blueprint:
    """The start and padding tokens default to the end token."""
    named = {
        "eos_token": eos_token,
        "bos_token": bos_token or eos_token,
        "pad_token": pad_token or eos_token,
    }
    roles = {role: token for role, token in named.items() if token}
    if isinstance(special_tokens, str) or not isinstance(special_tokens, Sequence):
        raise UsageError(f"special_tokens must be a list of strings; got {special_tokens!r}.")
    specials = list(dict.fromkeys([*special_tokens, *roles.values()]))
    for token in specials:
        _check_special(token)

    config: dict[str, Any] = dict(roles)
    if others := [token for token in specials if token not in roles.values()]:
        config["additional_special_tokens"] = others
    if chat_template is not None:
        _check_chat_template(chat_template)
        config["chat_template"] = chat_template

    splitter = splitter_for(_build(splitting.word_pre_tokenizer(), [], {}, []))
    build = partial(_build, splitting.saved_pre_tokenizer(), specials)
    return Blueprint(splitter, specials, specials, ALPHABET, build, config)


def _build(
    pre_tokenizer: PreTokenizer,
    specials: Sequence[str],
    vocab: dict[str, int],
    merges: list[tuple[str, str]],
) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(vocab, merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in specials])
    return tokenizer


def _check_special(token: Any) -> None:
    if not isinstance(token, str) or not token or any("\ud800" <= c <= "\udfff" for c in token):
        raise UsageError(f"A special token must be a non-empty string of text; got {token!r}.")
    if token in ALPHABET:
        raise UsageError(f"The special token {token!r} already stands for a byte. Lengthen it.")
    if decoders.ByteLevel().decode([token]) != token:
        raise UsageError(
            f"The special token {token!r} would be garbled by the byte-level decoder. "
            "Write it in ASCII."
        )


def _check_chat_template(template: str) -> None:
    import jinja2

    if not isinstance(template, str) or not ("{{" in template or "{%" in template):
        raise UsageError(f"chat_template must be a Jinja template's text; got {template!r:.60}.")
    # `generation` is a block that transformers adds to the language.
    plain = template.replace("endgeneration", "endwith").replace(" generation ", " with ")
    try:
        jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(plain)
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(
            f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}"
        ) from error
