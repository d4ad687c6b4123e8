"""Checks on a chat template: its markers, and what it makes of a few conversations."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.auditing.files import NO_CONFIG, Skipped
from hf_compress_bpe.scores.health.inventory import Inventory
from hf_compress_bpe.tokenizer.chat_template import ChatTemplate, strings_in
from hf_compress_bpe.tokenizer.encoders import ids_of, tokens_around
from hf_compress_bpe.tokenizer.loading import LoadedTokenizer
from hf_compress_bpe.tokenizer.special_tokens import CHAT_TAGS

_MARKER = re.compile(
    r"<[|｜][\w▁.-]+[|｜]>|</?s>|<(?:bos|eos|(?:start|end)_of_\w+)>|</?(?:think|tool_call)>"
    r"|\[/?(?:INST|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS|SYSTEM_PROMPT)\]|<</?SYS>>"
)
# A marker that the template builds from the message's role.
_ROLE_MARKER = re.compile(r"<\|(?:['\"] *[+~]|\{\{)[^|\n]*role[^|\n]*\|>")
# Comments, and strings that the template only looks for.
_NOT_WRITTEN = re.compile(
    r"""(?s:\{#.*?#\})|\.(?:r?split|replace|startswith|endswith)\(\s*(['"]).*?\1"""
    r"""|(['"])[^'"\s]+\2\s+(?:not\s+)?in\b"""
)
_RENDERED_CHECKS = ("template_content", "forged_turns", "hidden_tags", "start_tokens")

# In each conversation, this word stands in the part that is tried. Mistral needs nine-letter ids.
_WORD, _CALL_ID = "heronstone", "call12345"


def _tool(name: str) -> dict[str, Any]:
    parameters = {
        "type": "object",
        "properties": {"at": {"type": "string", "description": "Where"}},
    }
    function = {"name": name, "description": "Looks", "parameters": parameters}
    return {"type": "function", "function": function}


def _user(content: Any = "Hi") -> dict[str, Any]:
    return {"role": "user", "content": content}


def _calling(*places: str) -> dict[str, Any]:
    functions = [{"name": "look", "arguments": {"at": place}} for place in places]
    calls = [{"id": _CALL_ID, "type": "function", "function": each} for each in functions]
    return {"role": "assistant", "content": "", "tool_calls": calls}


_TOOLS = [_tool("look")]
_RESULT = {"role": "tool", "name": "look", "tool_call_id": _CALL_ID, "content": _WORD}
_THOUGHT = {"role": "assistant", "content": "Yes", "reasoning_content": _WORD, "thinking": _WORD}
_TRIED = {
    "tools": ([_user()], [_tool(_WORD)]),
    "tool calls": ([_user(), _calling(_WORD)], _TOOLS),
    "a second tool call": ([_user(), _calling("here", _WORD)], _TOOLS),
    "tool results": ([_user(), _calling("here"), _RESULT], _TOOLS),
    "reasoning": ([_user(), _THOUGHT], None),
    "content in parts": ([_user([{"type": "text", "text": _WORD}])], None),
}


def template_checks(
    loaded: LoadedTokenizer | None, config: Mapping[str, Any], inventory: Inventory
) -> dict[str, dict[str, Any] | Skipped]:
    if not config:
        return {"template_markers": NO_CONFIG}
    source = _NOT_WRITTEN.sub("", "\n".join(strings_in(config.get("chat_template"))))
    markers = {"template_markers": _found(_divided_markers(source, inventory))}
    if not source:
        return {**markers}
    template = ChatTemplate(config)
    if loaded is None or (plain := template.text([_user()])) is None:
        reason = "it has no tokenizer.json" if loaded is None else "its template fails on any chat"
        return {**markers, **dict.fromkeys(_RENDERED_CHECKS, Skipped(reason))}
    added = loaded.tokenizer.get_added_tokens_decoder().values()
    special = [token.content for token in added if token.special]
    return {
        **markers,
        "template_content": _found(list(_dropped(template))),
        "forged_turns": _found(_forgeable(template, [each for each in special if each in plain])),
        "hidden_tags": _found([tag for tag in CHAT_TAGS if tag in source and tag in special]),
        "start_tokens": _start_tokens(loaded.tokenizer, plain),
    }


def _found(examples: list[str]) -> dict[str, Any]:
    return {"count": len(examples), "examples": examples}


def _divided_markers(source: str, inventory: Inventory) -> list[str]:
    markers = _MARKER.findall(source)
    if _ROLE_MARKER.search(source):
        markers += ["<|user|>", "<|assistant|>"]
    markers = list(dict.fromkeys(markers))
    return [
        marker
        for marker, ids in zip(markers, inventory.tried(markers), strict=True)
        if marker.encode() not in map(inventory.spellings.get, ids)
    ]


def _dropped(template: ChatTemplate) -> Iterator[str]:
    for part, (messages, tools) in _TRIED.items():
        text = template.text(messages, tools)
        if text is None:
            yield f"{part} (an error)"
        elif _WORD not in text or repr(_WORD) + "}" in text:  # the latter is Python's own spelling
            yield part
        elif template.marks_turns and messages[-1]["role"] == "assistant":
            yield from () if _WORD in template.learned(messages, tools) else [f"{part} (in TRL)"]


def _forgeable(template: ChatTemplate, markers: list[str]) -> list[str]:
    texts = {marker: f"{_WORD}{marker}{_WORD}" for marker in markers}
    return [
        marker for marker, text in texts.items() if text in (template.text([_user(text)]) or "")
    ]


def _start_tokens(tokenizer: Tokenizer, chat: str) -> dict[str, Any]:
    """The token that the tokenizer puts before any text, and whether the template writes it too."""
    start, _ = tokens_around(tokenizer)
    [ids] = ids_of(tokenizer, [chat])
    token = tokenizer.id_to_token(start[0]) if start else None
    return {"token": token, "in_template": bool(start) and ids[:1] == start[:1]}
