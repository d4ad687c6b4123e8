"""From what was typed to what a function takes, for each `Syntax` of an option."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import Syntax


class Mistyped(ValueError):
    """The message continues a sentence that starts with the option's name."""


def _path(text: str) -> Path:
    if not text:  # as an unset variable gives
        raise Mistyped("is empty. Give a path; the current folder is '.'.")
    # Not every shell expands ~, and Path.expanduser raises on an unknown user.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _file_text(text: str) -> str:
    try:
        return _path(text).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Mistyped(f"needs a UTF-8 file; cannot read it: {error}") from error


def _numbers(text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise Mistyped(f"takes numbers, such as 16000 or 1e6; got {text!r}.") from None


def _limits(text: str) -> dict[str, Any]:
    limits = (item.strip().partition("=") for item in text.split(","))
    return {name: _numbers(most) if most else None for name, _, most in limits}


def _numbers_by_name(items: Iterable[str]) -> dict[str, float]:
    numbers = {}
    for item in items:
        try:
            name, text = item.rsplit("=", 1)
            number = float(text)
        except ValueError:
            raise Mistyped(f"takes NAME=NUMBER, such as code=0.25; got {item!r}.") from None
        if name in numbers:
            raise Mistyped(f"names {name} twice. Give each source one number.")
        numbers[name] = number
    return numbers


def _inputs(items: Iterable[str]) -> Any:
    """Marked as places to read from, whatever they look like."""
    from hf_compress_bpe.corpus.inputs import as_inputs

    return as_inputs(list(items))


def _sources(items: Iterable[str], *, unnamed_apart: bool = False) -> dict[str | None, Any]:
    """
    >>> _sources(["web=a", "web=b", "c"])
    {'web': ['a', 'b'], None: ['c']}
    """
    groups: dict[str | None, list[str]] = {}
    for name, path in map(_name_and_path, items):
        groups.setdefault(name or (path if unnamed_apart else None), []).append(path)
    return {name: _inputs(paths) for name, paths in groups.items()}


def _named_sources(items: Iterable[str]) -> dict[str | None, Any]:
    if None in (named := _sources(items)):
        raise Mistyped(
            f"takes LANG=INPUT, where LANG is the name of a source; got {named[None][0]}."
        )
    return named


def _tokenizers(items: Iterable[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for label, spec in map(_name_and_path, items):
        # Windows shells leave a pattern to the program.
        matches = [] if label or os.path.lexists(spec) else sorted(glob.glob(spec))  # noqa: PTH207
        for each in matches or [spec]:
            if (name := label or each) in named:
                raise UsageError(
                    f"Two tokenizers are called {name}; write LABEL=TOKENIZER for one."
                )
            named[name] = each
    return named


def _name_and_path(item: str) -> tuple[str | None, str]:
    named = re.fullmatch(r"([\w.-]+)=(.+)", item, re.DOTALL)
    # `lang=en/*.parquet` is a path in a partitioned data set.
    if named and not os.path.lexists(item.partition("/")[0]):
        return named[1], named[2]
    return None, item


SINGLE: dict[Syntax | None, Callable[[str], Any]] = {
    None: lambda value: value,
    "path": _path,
    "file text": _file_text,
    "numbers": _numbers,
    "limits": _limits,
}
REPEATED: dict[Syntax | None, Callable[[Iterable[str]], Any]] = {
    "texts": list,
    "names": lambda items: ",".join(items).split(","),
    "by name": _numbers_by_name,
    "inputs": _inputs,
    "sources": _sources,
    "named sources": _named_sources,
    "data sets": lambda items: _sources(items, unnamed_apart=True),
    "tokenizers": _tokenizers,
}
