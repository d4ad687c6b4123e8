"""A new tokenizer's special tokens, their roles, and its chat template."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tokenizers import decoders

from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.options import OPEN
from hf_compress_bpe.tokenizer.special_tokens import (
    END_TOKEN,
    FIM_TOKENS,
    PAD_TOKEN,
    RESERVED_TOKEN,
    TURN_END,
    TURN_START,
)
from hf_compress_bpe.tokenizer.splits import ALPHABET
from hf_compress_bpe.training.options import SpecialTokenOptions

# TRL learns what `generation` encloses. That includes the turn's end, so the model learns to stop.
_CHATML = r"""{%- for message in messages %}
    {{- '<|im_start|>' + message['role'] + '\n' }}
    {%- if message['role'] == 'assistant' %}
        {%- generation %}{{- message['content'] + '<|im_end|>' }}{%- endgeneration %}
    {%- else %}
        {{- message['content'] + '<|im_end|>' }}
    {%- endif %}
    {{- '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
{%- endif %}"""
_MARKER = re.compile(r"<[|｜][^\s<>]+?[|｜]>|<</?SYS>>|</?[a-z_]+>|\[/?[A-Z_]{3,}\]")
_OTHERS = "additional_special_tokens"


class Specials(NamedTuple):
    # In the order of their ids.
    tokens: list[str]
    # For tokenizer_config.json.
    config: dict[str, Any]


def own_specials(given: SpecialTokenOptions) -> Specials:
    eos = (TURN_END if given.chat else END_TOKEN) if given.eos_token is OPEN else given.eos_token
    # A chat model ends its turns with a token of their own, and documents still need one.
    plain_end = END_TOKEN if given.chat and eos == TURN_END else eos
    pad = PAD_TOKEN if given.pad_token is None else given.pad_token
    named = {"eos_token": eos, "bos_token": given.bos_token or plain_end}
    named["pad_token"] = pad or plain_end
    roles = {role: token for role, token in named.items() if token}
    if given.add_bos and "bos_token" not in roles:
        raise UsageError(f"{option('add_bos')} needs a start token. Give {option('bos_token')}.")
    if given.chat and eos != TURN_END:
        warn(
            f"ChatML ends a turn with {TURN_END}, but the end token is {eos!r}. That suits a base "
            f"model; after chat training, make {TURN_END} the end token, or turns will not end."
        )
    first = [END_TOKEN] if given.chat and plain_end == END_TOKEN else []
    tokens = _checked([*_listed(given), *first, *roles.values(), *_implied(given)])
    # transformers ignores the last, but without it llama.cpp may add a start token unasked.
    config = {**roles, "add_bos_token": bool(given.add_bos)}
    return Specials(tokens, _completed(config, given, tokens, tokens, adds_bos=given.add_bos))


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
    wanted = _checked([*_listed(given), *roles.values(), *_implied(given)])
    tokens = [token for token in wanted if token not in present]
    known = [*present, *tokens]
    return Specials(
        tokens, _completed({**config, **roles}, given, tokens, known, adds_bos=adds_bos)
    )


def is_text(value: object) -> bool:
    """Whether it is a non-empty string that UTF-8 can hold."""
    return isinstance(value, str) and bool(value) and not re.search("[\ud800-\udfff]", value)


def _listed(given: SpecialTokenOptions) -> Sequence[str]:
    listed = given.special_tokens
    if isinstance(listed, str) or not isinstance(listed, Sequence):
        raise UsageError(f"special_tokens must be a list of strings; got {listed!r}.")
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
    new: Sequence[str],
    known: Collection[str],
    *,
    adds_bos: bool,
) -> dict[str, Any]:
    roles = [token for role, token in config.items() if role.endswith("_token")]
    if others := [token for token in new if token not in roles]:
        config[_OTHERS] = [*(config.get(_OTHERS) or ()), *others]
    if given.chat_template is not None:
        _check_template(given.chat_template, known)
        config["chat_template"] = given.chat_template
    elif given.chat:
        # A chat is encoded without the post-processor.
        config["chat_template"] = ("{{- bos_token }}\n" if adds_bos else "") + _CHATML
    if given.model_max_length is not None:
        config["model_max_length"] = given.model_max_length
    return config


def _checked(tokens: Sequence[Any]) -> list[str]:
    for token in tokens:
        if not is_text(token):
            raise UsageError(f"A special token must be a non-empty string of text; got {token!r}.")
        if token in ALPHABET:
            raise UsageError(f"The special token {token!r} already stands for a byte. Lengthen it.")
        if decoders.ByteLevel().decode([token]) != token:
            raise UsageError(
                f"The special token {token!r} would be garbled by the byte-level decoder. "
                "Write it in ASCII."
            )
    return list(dict.fromkeys(tokens))


def _check_template(template: str, tokens: Collection[str]) -> None:
    import jinja2

    if not ("{{" in template or "{%" in template):
        raise UsageError(
            f"{option('chat_template')} must give a Jinja template's text; got {template!r:.60}."
        )
    # `generation` is a block that transformers adds to the language.
    plain = template.replace("endgeneration", "endwith").replace(" generation ", " with ")
    try:
        jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(plain)
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(
            f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}"
        ) from error
    markers = dict.fromkeys(_MARKER.findall(template))
    if missing := [each for each in markers if not any(each in token for token in tokens)]:
        fault = (
            f"The chat template has markers that are not tokens: {', '.join(missing)}. They would "
            f"be split like any text. Give each with {option('special_tokens')}."
        )
        # Some templates mean `[INST]` or `<tools>` as plain text, but none means `<|user|>` so.
        if any(each[1] in "|｜" for each in missing):
            raise UsageError(fault)
        warn(fault)
