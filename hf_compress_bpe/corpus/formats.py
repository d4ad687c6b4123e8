"""What a file's name says of its format, and what its start says against reading it as text."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from hf_compress_bpe.corpus.columns import JSON_START, ROWS_INSPECTED, mostly, named_column

_ARCHIVE_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
ROW_FORMATS = {
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines"], "jsonl"),
    **dict.fromkeys(["tsv", "tab"], "tsv"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "feather"], "arrow"),
    "json": "json",
    "csv": "csv",
}
# These are text, whatever they hold.
PROSE = {"md", "markdown", "rst", "html"}
SOURCE_CODE = "source code"
# What is read as text, unless its start shows rows.
TEXT_FORMATS = ("text", "unknown", SOURCE_CODE)
DELIMITERS = ",\t;|"

_QUOTED_LINES = 9
_INNER_SUFFIX = re.compile(r"\.(jsonl|ndjson|json|csv|tsv)(?![a-z])")
# Old archives, and the later parts of a split one, have no signature.
_TAR_NAME = re.compile(r"\.tar(?:\.(?:\d+|a[a-z]))?$")
_NOT_TEXT: dict[bytes | tuple[bytes, ...], tuple[str, str]] = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): ("a zip or Office file", "Unpack or convert it"),
    (b"\x04\x22\x4d\x18", b"7z\xbc\xaf"): ("an LZ4 or 7-Zip archive", "Unpack it"),
    (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff"): ("a PDF file or an image", "Extract its text"),
    b"WARC/1.": ("a WARC or WET file, with headers", "Extract its text, as datatrove does"),
    b"version https://git-lfs.github.com/spec/": ("a Git LFS pointer", "Run `git lfs pull`"),
}
# JSON may start after a comment, or after the broken line that a piece of a split file starts with.
_MAY_BE_JSON = re.compile(r'(?:[^\n]*+\n)?\s*+[{"]')


class File(NamedTuple):
    path: str  # "-" is standard input
    # As `format_of` gives it; or SOURCE_CODE; or `saved` for a folder that `save_to_disk` wrote.
    format: str
    size: int | None  # None for a pipe
    identity: object = None  # the same for every path to one file
    # For a file of a data set on the Hub.
    split: str | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def is_packed(self) -> bool:
        return self.path.lower().endswith(_ARCHIVE_SUFFIXES)

    @property
    def has_rows(self) -> bool:
        return self.format in ROW_FORMATS or self.format == "saved"


def format_of(path: str) -> str:
    """A value of ROW_FORMATS, `notebook`, `text`, or `unknown` for a name without a suffix."""
    suffix = suffix_of(path)
    if suffix not in (*ROW_FORMATS, *PROSE, "txt"):
        inner = _INNER_SUFFIX.search(name_of(path))  # a part or a copy, such as `train.jsonl.00`
        suffix = inner[1] if inner else suffix
    return ROW_FORMATS.get(suffix) or {"": "unknown", "ipynb": "notebook"}.get(suffix, "text")


def suffix_of(path: str) -> str:
    """`"a/b.JSONL.gz"` gives `"jsonl"`. String methods, since pathlib is slow on 80,000 files."""
    _, dot, suffix = name_of(path).rpartition(".")
    return suffix if dot else ""


def name_of(path: str) -> str:
    """In lower case, and without the suffix of a compression."""
    name = path.rpartition(os.sep)[2].rpartition("/")[2].lower()
    return name.rpartition(".")[0] if name.endswith(_ARCHIVE_SUFFIXES) else name


def why_not_text(file: File, head: bytes) -> tuple[str, str] | None:
    """What a file with this start is, if no reader can take it, and what to do."""
    for signature, found in _NOT_TEXT.items():
        if head.startswith(signature):
            return found
    if _TAR_NAME.search(name_of(file.path)) or (head[257:262] == b"ustar" and 0 in head):
        return "a tar archive", "Unpack it"
    # The readers of these two say for themselves what is wrong.
    zeros = head.count(0) if 0 in head and file.format not in ("parquet", "arrow") else 0
    if not zeros or (zeros <= max(len(head) // 100, 1) and "\ufffd" not in decoded(head)[:-1]):
        return None  # A stray NUL does no harm.
    if max(head[0::2].count(0), head[1::2].count(0)) >= 0.9 * zeros:
        return "probably UTF-16 without a byte-order mark", "Save it as UTF-8"
    return "a binary file (it has NUL bytes)", "Remove it"


def decoded(head: bytes) -> str:
    return head.decode(errors="replace")


def format_of_rows(start: str, wanted: str | None = None) -> str | None:
    """The format, if text that starts like this is plainly rows."""
    if _MAY_BE_JSON.match(start):
        *lines, cut_off = start.split("\n", ROWS_INSPECTED)
        kinds = [json_type(line.strip()) for line in lines or [cut_off] if line.strip()]
        # A few quoted lines may well be prose.
        are_strings = set(kinds) == {str} and (kinds[_QUOTED_LINES:] or "\\" in start)
        if are_strings or (kinds[1:] and mostly(kind is dict for kind in kinds)):
            return "jsonl"
    if JSON_START.match(start):
        return "json"
    first = start.partition("\n")[0][:2000]
    for delimiter in DELIMITERS:
        names = [name.strip(' "') for name in first.split(delimiter)]
        has_text = names[1:] and (named_column(names, wanted) or named_column(names))
        if has_text and rows_fit(start, delimiter, len(names)):
            return "tsv" if delimiter == "\t" else "csv"
    return None


def json_type(line: str) -> type | None:
    try:
        return type(json.loads(line, strict=False)) if line.startswith(("{", '"')) else None
    except (ValueError, RecursionError):
        return None


def rows_fit(table: str, delimiter: str, width: int) -> bool:
    """Whether most rows below the first have so many cells."""
    below = islice(filter(any, cells_of(table, delimiter)), 1, ROWS_INSPECTED)
    widths = [len(row) for row in below]
    # The start of a file may end inside its last row.
    return mostly(each == width for each in widths[:-1] or widths)


def cells_of(table: str, delimiter: str) -> Iterator[Sequence[str]]:
    return csv.reader(io.StringIO(table, newline=""), delimiter=delimiter, skipinitialspace=True)
