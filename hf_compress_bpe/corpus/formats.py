"""What a file's name, or its first bytes, say of its format."""

import csv
import io
import os
import re
from itertools import islice
from typing import Literal, NamedTuple

from hf_compress_bpe.corpus.columns import named_column
from hf_compress_bpe.corpus.jsonfiles import starts_as_json_lines

ARCHIVE_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
FORMATS = {
    "": "unknown",
    "txt": "text",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
}
TEXT_TABLES = ("jsonl", "json", "csv", "tsv")
PROSE_SUFFIXES = {"md", "markdown", "rst", "ipynb", "html"}

_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"(?:[^"\\\n]|\\.)*+"\s*,')
_JSON_KEY = re.compile(rb'"([^"\n]{1,100})"\s*:')
_NEXT_OBJECT = re.compile(rb"\s*[^\n]+\n\s*\{")
_LATER_OBJECTS = re.compile(rb'[^\n]*+\n(?=(?:\{"[^\n]*\}\r?\n){2})')
_TAR = re.compile(r"\.tar(?:\.(?:\d+|a[a-z]))?$")
_HEADER_AND_ROW = re.compile(rb'([\w "./()#,;|\t\x80-\xff-]{1,2000}+)[\r\n]+([^\r\n]+)')
_DELIMITER = re.compile(rb"[,;|\t]")
_ROWS_CHECKED = 50
_INNER_SUFFIX = re.compile(rf"\.({'|'.join(TEXT_TABLES)}|ndjson)(?![a-z])")

# What the other files of its folder make of a file.
Standing = Literal[
    "",
    "source code",  # named as a table, but read as text
    "beside text",  # a table, which may only describe the text files
]


class File(NamedTuple):
    path: str  # "-" is standard input
    format: str  # a value of FORMATS; "unknown" lets the content decide
    size: int | None  # None for a pipe
    identity: object = None  # the same for every path to one file
    standing: Standing = ""
    # For a file of a split on the Hub: that split, and the only column whose type holds text.
    split: str | None = None
    column: str | None = None

    @property
    def is_local(self) -> bool:
        """And not a pipe."""
        return self.identity is not None and self.size is not None


def suffix_of(path: str) -> str:
    """`"a/b.JSONL.gz"` gives `"jsonl"`. String methods, since pathlib is slow on 80,000 files."""
    _, dot, suffix = name_of(path).rpartition(".")
    return suffix if dot else ""


def name_of(path: str) -> str:
    """In lower case, and without the suffix of a compression."""
    name = path.rpartition(os.sep)[2].rpartition("/")[2].lower()
    return name.rpartition(".")[0] if name.endswith(ARCHIVE_SUFFIXES) else name


def inner_format(path: str) -> str | None:
    """The format of a part or a copy, such as `train.jsonl.00`."""
    found = _INNER_SUFFIX.search(name_of(path))
    return FORMATS[found[1]] if found and suffix_of(path) not in FORMATS else None


def is_named_as_tar(path: str) -> bool:
    """Old archives, and the later parts of a split one, have no signature."""
    return bool(_TAR.search(name_of(path)))


def starts_as_json(head: bytes) -> bool:
    return bool(_JSON_START.match(head)) or starts_as_json_lines(head)


def format_of_rows(head: bytes, wanted: str | None) -> str | None:
    """The format, if the content is plainly rows: JSON Lines, or a table with a text column."""
    if head[:64].lstrip().startswith((b"{", b"[")) and starts_as_json(head):
        if starts_as_json_lines(head) and _NEXT_OBJECT.match(head):
            return "jsonl"
        keys = {key.decode(errors="replace") for key in _JSON_KEY.findall(head)}
        columns = [wanted, wanted.partition(".")[0]] if wanted else [None]
        return "json" if any(named_column(keys, each) for each in columns) else None
    # After a comment, or the broken line that a piece of a split file starts with.
    if (first := _LATER_OBJECTS.match(head)) and starts_as_json_lines(head[first.end() :]):
        return "jsonl"
    if lines := _HEADER_AND_ROW.match(head):
        header, row = (_DELIMITER.split(line) for line in lines.groups())
        # A quoted cell may go on in the next line.
        is_table = len(header) > 1 and (len(row) >= len(header) or lines[2].count(b'"') % 2)
        cells = (cell.decode(errors="replace").strip(' "') for cell in header)
        if (wanted or is_table) and named_column(list(cells), wanted):
            return "csv" if len(header) == 1 or _rows_fit(head, lines[1]) else None
    return None


def _rows_fit(head: bytes, header: bytes) -> bool:
    """Prose can start with a line such as `Images, text, and sound`."""
    delimiter = max(",;|\t", key=header.decode(errors="replace").count)
    lines = io.StringIO(head.decode(errors="replace"), newline="")
    rows = filter(None, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    width, *widths = map(len, islice(rows, _ROWS_CHECKED))
    whole = widths[:-1] or widths  # The head may end inside the last.
    return 2 * whole.count(width) >= len(whole)
