"""A new tokenizer's chat template: ChatML, or the user's own."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.tokenizer.special_tokens import CHAT_TAGS, TURN_END, TURN_START
from hf_compress_bpe.training.options import SpecialTokenOptions

_CHATML = Path(__file__).with_name("chatml.jinja").read_text(encoding="utf-8")
# With this, transformers' `parse_response` reads a reply, and TRL can run a model's tool calls.
_REPLY = {
    "start_anchor": f"{TURN_START}assistant\n",
    "defaults": {"role": "assistant"},
    "fields": {
        # Text can stand before, between and after the other parts.
        "content": {"close": TURN_END, "repeats": True, "join": ""},
        "reasoning_content": {"open": "<think>", "close": "</think>"},
        "tool_calls": {
            "open": "<tool_call>",
            "close": "</tool_call>",
            "content": "json",
            "repeats": True,
            "transform": {"type": "function", "function": "{content}"},
        },
    },
}
_MARKER = re.compile(r"<[|｜][^\s<>]+?[|｜]>|<</?SYS>>|</?[a-z_]+>|\[/?[A-Z_]{3,}\]")
# A block that transformers adds to the language. `with` has the same form.
_GENERATION = re.compile(r"(\{%[-+]?\s*(?:end)?)generation\b")


def chat_tags(given: SpecialTokenOptions) -> list[str]:
    """Those of ChatML's tags for tools and reasoning that the template uses."""
    template = given.chat_template or _CHATML
    return [tag for tag in CHAT_TAGS if given.chat and tag in template]


def chat_config(
    given: SpecialTokenOptions, tokens: Collection[str], *, adds_bos: bool
) -> dict[str, Any]:
    if given.chat_template is not None:
        _check_template(given.chat_template, tokens)
        return {"chat_template": given.chat_template}
    if not given.chat:
        return {}
    # A chat is encoded without the post-processor.
    start = "{{- bos_token }}\n" if adds_bos else ""
    return {"chat_template": start + _CHATML, "response_template": _REPLY}


def _check_template(template: str, tokens: Collection[str]) -> None:
    import jinja2

    if not ("{{" in template or "{%" in template):
        raise UsageError(
            f"{option('chat_template')} must give a Jinja template's text; got {template!r:.60}."
        )
    try:
        environment = jinja2.Environment(extensions=["jinja2.ext.loopcontrols"])
        environment.parse(_GENERATION.sub(r"\1with", template))
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(
            f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}"
        ) from error
    markers = dict.fromkeys(_MARKER.findall(template))
    if missing := [each for each in markers if not any(each in token for token in tokens)]:
        fault = (
            f"The chat template has markers that are not tokens: {', '.join(missing)}. They would "
            f"be split like any text. Give each with {option('special_tokens')}, or with "
            f"{option('added_tokens')} if it must stay in decoded text."
        )
        # Some templates mean `[INST]` or `<tools>` as plain text, but none means `<|user|>` so.
        if any(each[1] in "|｜" for each in missing):
            raise UsageError(fault)
        warn(fault)
