"""Where a CSV or TSV file's header is, and which delimiter it uses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from hf_compress_bpe.corpus.columns import named_column, no_column
from hf_compress_bpe.corpus.reading import Reading, Unusable, excerpt
from hf_compress_bpe.errors import option

_DELIMITERS = ",\t;|"
_HEADER_LINES = 30  # a title or comments may stand above the header
_ROWS_CHECKED = 50


class Header(NamedTuple):
    cells: list[str]
    column: int
    delimiter: str
    padded: bool  # a space follows each delimiter
    lines: int  # up to and including the header


def find_header(head: bytes, name: str, reading: Reading, usual: str) -> Header:
    """The first line that names the text column, under whichever delimiter makes it do so.

    Below the top, the rows that follow it must bear that out.
    """
    wanted = reading.options.text_column
    lines = list(io.StringIO(head.decode(errors="replace"), newline=""))
    delimiters = usual + _DELIMITERS.replace(usual, "")
    if stated := re.fullmatch(r'"?sep=([^"\r\n ])"?\s*', lines[0]):  # Excel's own hint
        delimiters, lines[0] = stated[1], ""
    # Line 1 may be the header of a single column, in which any line can be a row.
    lone = re.fullmatch(r'"?([^\W\d]\w*)"?\s*', lines[0])
    widest: list[str] = []
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        above = [each for each in lines[: number - 1] if each.strip(_DELIMITERS + " \r\n")]
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            column = named_column(cells, wanted)
            # Below a wider line, a match is a cell of data that happens to say "text".
            if column is None or _filled(cells) <= _filled(widest):
                continue
            padded = 0 < line.count(delimiter) == line.count(delimiter + " ")
            header = Header(cells, cells.index(column), delimiter, padded, number)
            if not above:
                return header
            if _is_borne_out(header, lines, strictly=bool(lone)):
                _note_lines_above(header, above, lines, name, reading)
                return header
        splits = (next(csv.reader([line], delimiter=each), []) for each in delimiters)
        cells = max(splits, key=len)
        if _filled(cells) > _filled(widest) and not _is_remark(line, cells, lines[number:]):
            widest = cells
    is_table = any(_is_table(lines[1:], delimiter) for delimiter in delimiters)
    if lone and wanted is None and not is_table:
        if widest:
            reading.warn_once(
                "one column",
                f"{name} is read as the one column {lone[1]!r}, with any delimiters in its lines "
                f"as text. To confirm or correct that, name it with {option('text_column')}.",
            )
        return Header([lone[1]], 0, usual, False, 1)
    first = ""
    if widest and (lone or not is_table):
        top = [line.strip() for line in lines[:_HEADER_LINES] if line.strip()][: 1 if lone else 4]
        first = f", or {' or '.join(map(excerpt, top))} if it has only one"
    raise Unusable(
        no_column(widest or [next(filter(None, map(str.strip, lines)), "")], wanted, name) + first,
        f"Name one with {option('text_column')}; if the file has no header row, add one, and if "
        "it is plain text, end its name in .txt",
    )


def _rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return list(islice(filter(_filled, rows), _ROWS_CHECKED))


def _is_borne_out(header: Header, lines: list[str], *, strictly: bool) -> bool:
    below = _rows(lines[header.lines :], header.delimiter)
    if len(header.cells) == 1:
        return bool(below) and not (strictly and lines[1].strip() and header.lines > 2)
    fitting = sum(len(row) > 1 and _filled(row) <= len(header.cells) for row in below)
    return fitting > len(below) * (0.9 if strictly else 0.5)


def _is_table(lines: list[str], delimiter: str) -> bool:
    widths = Counter(map(len, _rows(lines, delimiter)))
    return any(width > 1 and rows > 0.7 * widths.total() for width, rows in widths.items())


def _note_lines_above(
    header: Header, above: list[str], lines: list[str], name: str, reading: Reading
) -> None:
    reading.account.passed_over["lines above a header"] += len(above)
    is_set_apart = above[-1] != lines[header.lines - 2] or above[-1].startswith("#")
    if not is_set_apart and reading.options.text_column is None:
        reading.warn_once(
            "header",
            f"Line {header.lines} of {name} is taken as its header, and what is above it is left "
            f"out, from {excerpt(above[0].strip())} on. Name the column with "
            f"{option('text_column')} to confirm or correct that.",
        )


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_remark(line: str, cells: list[str], below: list[str]) -> bool:
    set_apart = any(not other.strip(_DELIMITERS + " \r\n") for other in below[:3])
    return line.startswith("#") or _filled(cells) < 2 or set_apart
