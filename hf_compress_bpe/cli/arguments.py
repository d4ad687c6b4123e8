"""The arguments that commands share, and from what was typed to what a function takes."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_compress_bpe.errors import UsageError

_INPUTS_HELP = "Files, folders, globs, - for stdin, or hf://datasets/OWNER/NAME."
Paths = Annotated[list[str], Argument(metavar="INPUT...", help=_INPUTS_HELP)]
TokenizerName = Annotated[
    str, Argument(metavar="TOKENIZER", help="A folder, a tokenizer.json or a Hub name.")
]
Repo = Annotated[str, Argument(metavar="REPO", help="OWNER/NAME, or NAME in your own account.")]
Output = Annotated[Path, Option("--output", metavar="DIR", help="The folder to save to.")]


def as_data(inputs: list[str] | None) -> list[str] | None:
    """Marked as places to read from, whatever they look like."""
    from hf_compress_bpe.corpus.inputs import as_inputs

    return as_inputs(inputs) if inputs else None


def as_sources(inputs: Iterable[str]) -> dict[str | None, Any]:
    """Inputs without a name form one source.

    >>> as_sources(["web=a", "web=b", "c"])
    {'web': ['a', 'b'], None: ['c']}
    """
    groups: dict[str | None, list[str]] = {}
    for name, path in map(_name_and_path, inputs):
        groups.setdefault(name, []).append(path)
    return {name: as_data(paths) for name, paths in groups.items()}


def as_data_sets(inputs: Iterable[str] | None) -> dict[str, Any]:
    """An input without a name goes by its own path."""
    groups: dict[str, list[str]] = {}
    for name, path in map(_name_and_path, inputs or ()):
        groups.setdefault(name or path, []).append(path)
    return {name: as_data(paths) for name, paths in groups.items()}


def as_tokenizers(specs: Iterable[str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for label, spec in map(_name_and_path, specs or ()):
        # Windows shells leave a pattern to the program.
        matches = [] if label or os.path.lexists(spec) else sorted(glob.glob(spec))  # noqa: PTH207
        for each in matches or [spec]:
            if (name := label or each) in named:
                raise UsageError(
                    f"Two tokenizers are called {name}; write LABEL=TOKENIZER for one."
                )
            named[name] = each
    return named


def as_weights(items: Iterable[str] | None) -> dict[str, float]:
    return _named_numbers(items, "--weight takes NAME=NUMBER, such as code=2")


def as_shares(items: Iterable[str] | None) -> dict[str, float]:
    return _named_numbers(items, "--share takes NAME=FRACTION, such as code=0.25")


def as_aligned(inputs: Iterable[str] | None) -> dict[str | None, Any]:
    if None in (languages := as_sources(inputs or ())):
        raise UsageError(
            f"--parity takes LANG=INPUT, where LANG is the name of a source; got "
            f"{languages[None][0]}."
        )
    return languages


def as_numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(item) for item in text.split(",")]
    except ValueError:
        raise UsageError(f"{flag} takes numbers, such as 16000 or 1e6; got {text!r}.") from None


def as_template(path: Path | None) -> str | None:
    try:
        return path.read_text(encoding="utf-8-sig") if path else None
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"--chat-template needs a UTF-8 file; cannot read it: {error}") from error


def _named_numbers(items: Iterable[str] | None, usage: str) -> dict[str, float]:
    numbers = {}
    for item in items or ():
        try:
            name, number = item.rsplit("=", 1)
            numbers[name] = float(number)
        except ValueError:
            raise UsageError(f"{usage}; got {item!r}.") from None
    return numbers


def _name_and_path(item: str) -> tuple[str | None, str]:
    named = re.fullmatch(r"([\w.-]+)=(.+)", item, re.DOTALL)
    # `lang=en/*.parquet` is a path in a partitioned data set.
    if named and not os.path.lexists(item.partition("/")[0]):
        return named[1], named[2]
    return None, item
