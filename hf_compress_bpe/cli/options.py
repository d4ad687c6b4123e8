"""Options that several commands share, and how a command prints its result."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_compress_bpe.display import printable

Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT...",
        help="Files, folders, globs, - for stdin, or hf://datasets/OWNER/NAME.",
        show_default=False,
    ),
]
Output = Annotated[Path, Option("--output", metavar="DIR", help="The folder to save to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
TextColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column or key that holds the text.")
]
Documents = Annotated[
    str, Option(metavar="file|paragraph|line", help="What a document is in a text file.")
]
OnError = Annotated[
    str, Option(metavar="stop|replace|skip", help="What to do with bad bytes and bad rows.")
]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use. [default: all cores]")]
MaxMemory = Annotated[str, Option(metavar="SIZE", help="The most memory to use, such as 1GB.")]


def group_by_name(inputs: Iterable[str]) -> dict[str | None, list[str]]:
    """`["web=a", "web=b", "c"]` gives `{"web": ["a", "b"], None: ["c"]}`."""
    groups: dict[str | None, list[str]] = {}
    for item in inputs:
        named = re.fullmatch(r"([\w.-]+)=(.+)", item, re.DOTALL)
        name, path = named.groups() if named and not _starts_with_a_path(item) else (None, item)
        groups.setdefault(name, []).append(path)
    return groups


def name_each(inputs: Iterable[str] | None) -> dict[str, list[str]]:
    """Like `group_by_name`, but an input without a name goes by its own path."""
    named: dict[str, list[str]] = {}
    for item in inputs or ():
        [(name, paths)] = group_by_name([item]).items()
        named.setdefault(name or item, []).extend(paths)
    return named


def _starts_with_a_path(item: str) -> bool:
    """As `lang=en/*.parquet` does in a partitioned data set."""
    return os.path.lexists(item.partition("/")[0])


def print_result(text: str, document: Any, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(document, indent=2, allow_nan=False))
    else:
        print(printable(text, keep="\n"))


def sources_of(inputs: Iterable[str]) -> Any:
    """INPUTs as the `data` of a function: one source, or several if any is `NAME=INPUT`."""
    from hf_compress_bpe.corpus.source import as_inputs

    return {name: as_inputs(paths) for name, paths in group_by_name(inputs).items()}


def optional_inputs(inputs: list[str] | None) -> Any:
    from hf_compress_bpe.corpus.source import as_inputs

    return as_inputs(inputs) if inputs else None


def keywords_of(parameters: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()` as keywords of the matching function."""
    own = ("inputs", "quiet", "as_json")
    keywords = {name: value for name, value in parameters.items() if name not in own}
    return {**keywords, "show_progress": not parameters["quiet"]}
