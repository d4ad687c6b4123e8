"""A new tokenizer's special and added tokens, and their roles."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tokenizers import AddedToken, Tokenizer, decoders

from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.options import OPEN
from hf_compress_bpe.tokenizer.special_tokens import (
    END_TOKEN,
    FIM_TOKENS,
    MASKED_LM_TOKENS,
    PAD_TOKEN,
    RESERVED_TOKEN,
    TURN_END,
    TURN_START,
)
from hf_compress_bpe.tokenizer.splits import ALPHABET
from hf_compress_bpe.training.chat import chat_config, chat_tags
from hf_compress_bpe.training.options import SpecialTokenOptions

_OTHERS = "additional_special_tokens"


class Specials(NamedTuple):
    special: list[str]
    # Single tokens too, but decoding never skips them.
    added: list[str]
    # For tokenizer_config.json.
    config: dict[str, Any]

    @property
    def tokens(self) -> list[str]:
        """In the order of their ids."""
        return [*self.special, *self.added]

    def add_to(self, tokenizer: Tokenizer) -> None:
        # A mask stands for a word with the space before it, as the word's own token does.
        mask = self.config.get("mask_token")
        tokenizer.add_tokens(
            [
                AddedToken(
                    each, special=each in self.special, normalized=False, lstrip=each == mask
                )
                for each in self.tokens
            ]
        )


def own_specials(given: SpecialTokenOptions) -> Specials:
    named = _masked_lm_roles(given) if given.masked_lm else _causal_roles(given)
    roles = {role: token for role, token in named.items() if token}
    if given.add_bos and "bos_token" not in roles:
        raise UsageError(f"{option('add_bos')} needs a start token. Give {option('bos_token')}.")
    # Corpora have it between their documents, whichever token ends a turn or a pair.
    keeps_end = given.masked_lm or (given.chat and named["eos_token"] in (TURN_END, END_TOKEN))
    first = [END_TOKEN] if keeps_end else []
    tokens = _checked(
        [*_listed(given, "special_tokens"), *first, *roles.values(), *_implied(given)]
    )
    # transformers ignores the last, but without it llama.cpp may add a start token unasked.
    config = {**roles, "add_bos_token": given.add_bos or given.masked_lm}
    return _completed(config, given, tokens, (), adds_bos=given.add_bos)


def _causal_roles(given: SpecialTokenOptions) -> dict[str, str | None]:
    eos = (TURN_END if given.chat else END_TOKEN) if given.eos_token is OPEN else given.eos_token
    if given.chat and eos != TURN_END:
        warn(
            f"ChatML ends a turn with {TURN_END}, but the end token is {eos!r}. That suits a base "
            f"model; after chat training, make {TURN_END} the end token, or turns will not end.",
            depth=1,
        )
    # A chat model ends its turns with a token of their own, and documents still need one.
    plain_end = END_TOKEN if given.chat and eos == TURN_END else eos
    pad = PAD_TOKEN if given.pad_token is None else given.pad_token
    bos = given.bos_token or plain_end
    return {"eos_token": eos, "bos_token": bos, "pad_token": pad or plain_end}


def _masked_lm_roles(given: SpecialTokenOptions) -> dict[str, str | None]:
    """CLS and SEP are the start and end tokens too, as in the config of a ModernBERT."""
    if given.chat or given.chat_template is not None:
        other = option("chat" if given.chat else "chat_template")
        raise UsageError(f"A masked model does not chat. Give {option('masked_lm')} or {other}.")
    cls, sep, mask, pad = MASKED_LM_TOKENS
    cls, sep = given.bos_token or cls, sep if given.eos_token is OPEN else given.eos_token or ""
    if not sep:
        raise UsageError(f"{option('masked_lm')} needs an end token, to put after each text.")
    roles = {"cls_token": cls, "sep_token": sep, "mask_token": mask}
    return {**roles, "pad_token": given.pad_token or pad, "bos_token": cls, "eos_token": sep}


def further_specials(
    given: SpecialTokenOptions,
    config: Mapping[str, Any],
    present: Collection[str],
    *,
    adds_bos: bool,
) -> Specials:
    """What the options add to a base's `config` and to the added tokens `present` in it."""
    roles = {"eos_token": TURN_END} if given.chat else {}
    if config.get("pad_token") in (None, {**config, **roles}.get("eos_token")):
        roles["pad_token"] = PAD_TOKEN
    wanted = _checked([*_listed(given, "special_tokens"), *roles.values(), *_implied(given)])
    tokens = [token for token in wanted if token not in present]
    return _completed({**config, **roles}, given, tokens, present, adds_bos=adds_bos)


def is_text(value: object) -> bool:
    """Whether it is a non-empty string that UTF-8 can hold."""
    return isinstance(value, str) and bool(value) and not re.search("[\ud800-\udfff]", value)


def _listed(given: SpecialTokenOptions, name: str) -> Sequence[str]:
    listed = getattr(given, name)
    if isinstance(listed, str) or not isinstance(listed, Sequence):
        raise UsageError(f"{name} must be a list of strings; got {listed!r}.")
    return listed


def _implied(given: SpecialTokenOptions) -> list[str]:
    return [
        *((TURN_START, TURN_END) if given.chat else ()),
        *(FIM_TOKENS if given.fim else ()),
        *map(RESERVED_TOKEN.format, range(given.reserved_tokens)),
    ]


def _completed(
    config: dict[str, Any],
    given: SpecialTokenOptions,
    special: list[str],
    present: Collection[str],
    *,
    adds_bos: bool,
) -> Specials:
    """`special` are new, and `present` are the base's."""
    named = _checked(_listed(given, "added_tokens"), "added")
    for token in filter(special.__contains__, named):
        raise UsageError(f"{token!r} is a special token. Leave it out of {option('added_tokens')}.")
    taken = {*special, *present}
    added = [token for token in dict.fromkeys([*chat_tags(given), *named]) if token not in taken]
    roles = [token for role, token in config.items() if role.endswith("_token")]
    if others := [token for token in special if token not in roles]:
        config[_OTHERS] = [*(config.get(_OTHERS) or ()), *others]
    config |= chat_config(given, [*taken, *added], adds_bos=adds_bos)
    if given.model_max_length is not None:
        config["model_max_length"] = given.model_max_length
    return Specials(special, added, config)


def _checked(tokens: Sequence[Any], kind: str = "special") -> list[str]:
    for token in tokens:
        if not is_text(token):
            raise UsageError(
                f"Each {kind} token must be a non-empty string of text; got {token!r}."
            )
        if token in ALPHABET:
            raise UsageError(f"The {kind} token {token!r} already stands for a byte. Lengthen it.")
        if decoders.ByteLevel().decode([token]) != token:
            raise UsageError(
                f"The {kind} token {token!r} would be garbled by the byte-level decoder. "
                "Write it in ASCII."
            )
    return list(dict.fromkeys(tokens))
