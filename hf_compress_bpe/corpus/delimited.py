"""CSV and TSV. Cells are never retyped: `NA` and `007` are text."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.columns import weigh_columns
from hf_compress_bpe.corpus.headers import Header, find_header
from hf_compress_bpe.corpus.reading import Part, Reading, skipping
from hf_compress_bpe.corpus.rows import Rows
from hf_compress_bpe.corpus.streams import decoded

# The csv module holds four bytes for each character of a cell, and the lines are held too.
_BYTES_PER_CHARACTER = 12
# A record's lines are joined in groups, since a short string costs far more than its text.
_LINES_PER_GROUP = 1024


def read_delimited(
    stream: BinaryIO, head: bytes, name: str, reading: Reading, *, delimiter: str
) -> Iterator[Part]:
    if not head.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    header = find_header(head, name, reading, delimiter)
    reading.current.format = "tsv" if header.delimiter == "\t" else "csv"
    reading.current.column = header.cells[header.column].strip()
    with decoded(stream, newline="") as text:
        yield from Rows(name, "line", reading).parts(_cells(text, header, name, reading))


def _cells(
    text: io.TextIOWrapper, header: Header, name: str, reading: Reading
) -> Iterator[tuple[int, str]]:
    """Each row's first line number and its text."""
    width = len(header.cells)
    for number, cells in _records(text, header, name, reading):
        if len(cells) == width or (len(cells) > header.column and not any(cells[width:])):
            if cells[header.column] != header.cells[header.column] or not _repeats(cells, header):
                if not reading.current.is_inspected:
                    weigh_columns([dict(zip(header.cells, cells, strict=False))], reading)
                yield number, cells[header.column]
        elif not any(cell.strip(" \t\x1a") for cell in cells):
            yield number, ""
        else:
            reading.reject(
                f"{name}, line {number} does not have the header's {width} cells but {len(cells)}",
                f"Quote cells that hold {header.delimiter!r} or a line break, "
                f"or pass {skipping()} to leave such rows out.",
            )


def _repeats(cells: list[str], header: Header) -> bool:
    """Joined files repeat the header. With one column, that cannot be told from text."""
    return len(cells) > 1 and [cell.lstrip("\ufeff") for cell in cells] == header.cells


def _records(
    text: io.TextIOWrapper, header: Header, name: str, reading: Reading
) -> Iterator[tuple[int, list[str]]]:
    number = header.lines + 1
    raw: list[str] = []  # the text of the current record
    size = count = 0

    def lines() -> Iterator[str]:
        nonlocal size, count
        for line in islice(iter(lambda: text.readline(limit + 1), ""), header.lines, None):
            size, count = size + len(line), count + 1
            if size > limit:
                raise limits.row_too_large(f"{name}, line {number} (is a quote left open?)", limit)
            raw.append(line)
            if count % _LINES_PER_GROUP == 0:
                raw[-_LINES_PER_GROUP:] = ["".join(raw[-_LINES_PER_GROUP:])]
            yield line

    limit = limits.row_limit(reading.options, _BYTES_PER_CHARACTER)
    one_column = len(header.cells) == 1
    records = csv.reader(
        lines(), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True
    )
    while True:
        try:
            cells = next(records, None)
        except csv.Error as error:
            if header.delimiter == "\t":  # many TSV writers never quote, so a quote is text
                yield from enumerate(_as_written(raw, header), number)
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
            if count > 1 and _are_rows(raw, header, f"{name}, line {number}", reading):
                yield from enumerate(_as_written(raw, header), number)
            else:
                yield number, cells
        number += count
        raw.clear()
        size = count = 0


def _as_written(raw: list[str], header: Header) -> Iterator[list[str]]:
    lines = (line for group in raw for line in io.StringIO(group, newline=""))
    return (line.rstrip("\r\n").split(header.delimiter) for line in lines)


def _are_rows(raw: list[str], header: Header, where: str, reading: Reading) -> bool:
    """Whether lines that quotes join are rows that were never quoted. It warns of any doubt."""
    width, is_tsv = len(header.cells), header.delimiter == "\t"
    if width == 1 or raw[0].count(header.delimiter) < width - 1:
        return False
    all_filled = all_numbers = True
    for cells in _as_written(raw, header):
        if cells == [""]:
            continue
        if len(cells) != width:
            return False
        del cells[header.column]
        all_filled &= all(cell.strip() and '"' not in cell for cell in cells)
        all_numbers &= all(cell.isdigit() for cell in cells)
    if is_tsv or all_numbers:
        how = "as rows, with the quotes as text" if is_tsv and all_filled else "as one row"
        reading.warn_once(
            f"quote, {how}",
            f"{where} opens a quote that a later line closes, yet each of these lines has a row's "
            f"cells. They are read {how}. If that is wrong, save the rows as JSON Lines.",
        )
    return is_tsv and all_filled
