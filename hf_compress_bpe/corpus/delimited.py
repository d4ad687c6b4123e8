"""CSV and TSV. Cells are never retyped: `NA` and `007` are text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.reading import Part, Reading, refusal, skipping
from hf_compress_bpe.corpus.rows import Rows, named_column, no_column
from hf_compress_bpe.corpus.streams import decoded
from hf_compress_bpe.errors import option

_DELIMITERS = ",\t;|"
_HEADER_LINES = 30  # a title or comments may stand above the header


class _Header(NamedTuple):
    cells: list[str]
    column: int
    delimiter: str
    padded: bool  # a space follows each delimiter
    lines: int  # up to and including the header


def read_delimited(
    stream: BinaryIO, head: bytes, name: str, reading: Reading, *, delimiter: str
) -> Iterator[Part]:
    if not head.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    header = _find_header(head, name, reading.options.text_column, delimiter)
    with decoded(stream, newline="") as text:
        yield from Rows(name, "line", reading).parts(_cells(text, header, name, reading))


def _find_header(head: bytes, name: str, wanted: str | None, usual: str) -> _Header:
    """The first line that names the text column, under whichever delimiter makes it do so."""
    lines = list(islice(io.StringIO(head.decode(errors="replace"), newline=""), _HEADER_LINES))
    delimiters = usual + _DELIMITERS.replace(usual, "")
    if stated := re.fullmatch(r'"?sep=([^"\r\n ])"?\s*', lines[0]):  # Excel's own hint
        delimiters, lines[0] = stated[1], ""
    widest: list[str] = []
    for number, line in enumerate(lines, 1):
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            column = named_column(cells, wanted)
            # Below a wider line, a match is a cell of data that happens to say "text".
            if column is not None and _filled(cells) > _filled(widest):
                padded = 0 < line.count(delimiter) == line.count(delimiter + " ")
                return _Header(cells, cells.index(column), delimiter, padded, number)
        splits = (next(csv.reader([line], delimiter=each), []) for each in delimiters)
        cells = max(splits, key=len)
        if _filled(cells) > _filled(widest) and not _is_remark(line, cells, lines[number:]):
            widest = cells
    raise refusal(
        f"{no_column(widest or [lines[0].strip()], wanted, name)}. "
        f"Name one with {option('text_column')}; "
        "if the file has no header row, add one."
    )


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_remark(line: str, cells: list[str], below: list[str]) -> bool:
    set_apart = any(not other.strip(_DELIMITERS + " \r\n") for other in below[:3])
    return line.startswith("#") or _filled(cells) < 2 or set_apart


def _cells(
    text: io.TextIOWrapper, header: _Header, name: str, reading: Reading
) -> Iterator[tuple[int, str]]:
    """Each row's first line number and its text."""
    width = len(header.cells)
    for number, cells in _records(text, header, name, reading):
        if len(cells) == width or (len(cells) > header.column and not any(cells[width:])):
            if cells[header.column] != header.cells[header.column] or not _repeats(cells, header):
                yield number, cells[header.column]
        elif not any(cell.strip(" \t\x1a") for cell in cells):
            yield number, ""
        else:
            reading.reject(
                f"{name}, line {number} does not have the header's {width} cells but {len(cells)}",
                f"Quote cells that hold {header.delimiter!r} or a line break, "
                f"or pass {skipping()} to leave such rows out.",
            )


def _repeats(cells: list[str], header: _Header) -> bool:
    """Joined files repeat the header. With one column, that cannot be told from text."""
    return len(cells) > 1 and [cell.lstrip("\ufeff") for cell in cells] == header.cells


def _records(
    text: io.TextIOWrapper, header: _Header, name: str, reading: Reading
) -> Iterator[tuple[int, list[str]]]:
    number = header.lines + 1
    raw: list[str] = []  # the lines of the current record
    size = 0

    def lines() -> Iterator[str]:
        nonlocal size
        for line in islice(iter(lambda: text.readline(limit + 1), ""), header.lines, None):
            size += len(line)
            if size > limit:
                raise limits.row_too_large(f"{name}, line {number} (is a quote left open?)")
            raw.append(line)
            yield line

    limit = limits.MAX_ROW_BYTES
    one_column = len(header.cells) == 1
    records = csv.reader(
        lines(), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True
    )
    while True:
        try:
            cells = next(records, None)
        except csv.Error as error:
            if header.delimiter == "\t":  # many TSV writers never quote, so a quote is text
                for index, line in enumerate(raw):
                    yield number + index, line.rstrip("\r\n").split("\t")
            else:
                reading.reject(
                    f"{name}, line {number} has a stray or unclosed quote ({error})",
                    f'Write a quote inside a cell as "", or pass {skipping()}.',
                )
        else:
            if cells is None:
                return
            if one_column and len(cells) > 1 and not raw[0].startswith('"'):
                cells = ["".join(raw).rstrip("\r\n")]  # there is nothing to delimit
            yield number, cells
        number += len(raw)
        raw.clear()
        size = 0
