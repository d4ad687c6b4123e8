"""CSV and TSV. Cells are never retyped: `NA` and `007` are text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from hf_compress_bpe.corpus.batches import Batch
from hf_compress_bpe.corpus.columns import named_column, no_column
from hf_compress_bpe.corpus.formats import DELIMITERS, cells_of, decoded, rows_fit
from hf_compress_bpe.corpus.reading import Reading, Unusable, row_too_large, skipping
from hf_compress_bpe.corpus.rows import Rows, read_rows
from hf_compress_bpe.corpus.streams import Content, whole_lines

_HEADER_LINES = 30  # a title or comments may stand above the header
# The csv module holds four bytes for each character of a cell, and the lines are held too.
_BYTES_PER_CHARACTER = 12


class Header(NamedTuple):
    cells: Sequence[str]
    delimiter: str
    is_padded: bool  # a space follows each delimiter
    number: int  # of its line
    titles: int  # lines above it that are not blank
    fits: bool  # the rows below have its shape


def read_csv(content: Content, reading: Reading) -> Iterator[Batch]:
    if headers := list(_possible_headers(content, reading)):
        header = _header_with_text(headers, reading)
        yield from read_rows(_rows(content, header, reading), "line", reading, header.cells)


def rows_of_csv(content: Content, reading: Reading) -> Rows:
    """For a table that need not have a text column."""
    headers = list(_possible_headers(content, reading))
    return _rows(content, _widest(headers), reading) if headers else ()


def _rows(content: Content, header: Header, reading: Reading) -> Rows:
    reading.format = "tsv" if header.delimiter == "\t" else "csv"
    if header.titles:
        with reading.whole.lock:
            reading.whole.log.passed_over["lines above a header"] += header.titles
    names, width = list(header.cells), len(header.cells)
    # Of two columns with one name, the first is read.
    places = {name: names.index(name) for name in names}
    for number, cells in _records(content, header, reading):
        if width > 1 and cells[1:] == names[1:] and cells[0].lstrip("\ufeff") == names[0]:
            continue  # Joined files repeat the header.
        if (len(cells), width) != (1, 1) and not any(cell.strip(" \t\x1a") for cell in cells):
            yield number, None
        elif any(cells[width:]):
            reading.reject(
                f"{reading.name}, line {number} has {len(cells)} cells, and the header {width}",
                f"Quote cells that hold {header.delimiter!r} or a line break, "
                f"or pass {skipping()} to leave such rows out.",
            )
        else:
            yield number, {name: cells[at] for name, at in places.items() if at < len(cells)}


def _possible_headers(content: Content, reading: Reading) -> Iterator[Header]:
    """The first line, and each later one that has only titles above it and fits the rows below."""
    lines = list(io.StringIO(decoded(content.head), newline="")) or [""]
    delimiters = list(dict.fromkeys("\t" + DELIMITERS if reading.format == "tsv" else DELIMITERS))
    if stated := re.fullmatch(r'"?sep=([^"\r\n ])"?\s*', lines[0]):  # Excel's own hint
        delimiters, lines[0] = [stated[1]], ""
    is_blank = [not line.strip(DELIMITERS + " \r\n") for line in lines] + [True]
    for at in [at for at, blank in enumerate(is_blank) if not blank][:_HEADER_LINES]:
        line = lines[at]
        above = [lines[each] for each in range(at) if not is_blank[each]]
        is_set_apart = is_blank[at - 1] and not is_blank[at + 1]
        titles = "".join(each for each in above if not each.startswith("#"))
        for delimiter in delimiters:
            cells = next(cells_of(line, delimiter))
            widest = max(map(_filled, cells_of(titles, delimiter)), default=0)
            # Above a single column, only the first line can be told from a row.
            are_titles = is_set_apart or widest < _filled(cells) or (widest == 1 and at == 1)
            fits = are_titles and rows_fit("".join(lines[at:]), delimiter, len(cells))
            if fits or not above:
                is_padded = 0 < line.count(delimiter) == line.count(delimiter + " ")
                yield Header(cells, delimiter, is_padded, at + 1, len(above), fits)


def _header_with_text(headers: list[Header], reading: Reading) -> Header:
    wanted = reading.options.wanted
    for header in headers:
        if all(named_column(header.cells, name) is not None for name in wanted):
            return header
    widest = _widest(headers)
    # CSV has no types, so a column with another name must be the only one.
    is_lone = len(widest.cells) == 1 and re.fullmatch(r"[^\W\d]\w*", widest.cells[0])
    if is_lone and not reading.options.columns:
        return widest
    missing = next(name for name in wanted if named_column(widest.cells, name) is None)
    fault = no_column(widest.cells, missing, reading.name)
    raise Unusable(
        fault.problem,
        f"{fault.fix}; if the file has no header row, add one, and if it is plain text, end its "
        "name in .txt",
    )


def _widest(headers: list[Header]) -> Header:
    """Rather a table's than a title that has commas."""
    tables = [header for header in headers if header.fits and _filled(header.cells) > 1]
    return max(tables or headers, key=lambda header: _filled(header.cells))


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _records(content: Content, header: Header, reading: Reading) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row below the header, with the number of its first line."""
    reading.claim_much_memory()
    limit = reading.row_limit(_BYTES_PER_CHARACTER)
    csv.field_size_limit(max(csv.field_size_limit(), limit))
    number, count = header.number + 1, 0
    raw = bytearray()  # the lines of the current row, of which there are `count`

    def lines() -> Iterator[str]:
        nonlocal count
        chunks = whole_lines(content, limit, reading)
        every = chain.from_iterable(chunk.splitlines(keepends=True) for chunk in chunks)
        for line in islice(every, header.number, None):
            if len(raw) + len(line) > limit:
                raise row_too_large(f"{reading.name}, line {number} (is a quote left open?)", limit)
            raw.extend(line)
            count += 1
            yield line.decode(errors="surrogateescape")

    is_tsv = header.delimiter == "\t"
    records = csv.reader(
        lines(), delimiter=header.delimiter, skipinitialspace=header.is_padded, strict=True
    )
    while True:
        try:
            cells = next(records)
        except StopIteration:
            return
        except csv.Error as error:
            if is_tsv:  # Many TSV writers never quote, so a quote is text.
                yield from enumerate(_as_written(raw, header), number)
            else:
                reading.reject(
                    f"{reading.name}, line {number} has a stray or unclosed quote ({error})",
                    f'Write a quote inside a cell as "", or pass {skipping()}.',
                )
                reading.count(skipped=count - 1)  # The quote took these lines with it.
        else:
            if len(header.cells) == 1 < len(cells) and any(cells) and not raw.startswith(b'"'):
                # There is nothing to delimit.
                cells = [raw.decode(errors="surrogateescape").rstrip("\r\n")]
            if count > 1 and _are_rows(raw, header, f"{reading.name}, line {number}", reading):
                yield from enumerate(_as_written(raw, header), number)
            else:
                yield number, cells
        number, count = number + count, 0
        raw.clear()


def _as_written(raw: bytearray, header: Header) -> Iterator[list[str]]:
    lines = (line[0].decode(errors="surrogateescape") for line in re.finditer(rb"[^\r\n]+", raw))
    return (line.split(header.delimiter) for line in lines)


def _are_rows(raw: bytearray, header: Header, where: str, reading: Reading) -> bool:
    """Whether lines that quotes join are rows that were never quoted. It warns of any doubt."""
    width, is_tsv = len(header.cells), header.delimiter == "\t"
    if width == 1 or not all(len(cells) == width for cells in _as_written(raw, header)):
        return False
    # A quoted cell can have delimiters too: commas as in prose, or tabs that indent code.
    are_rows = is_tsv and all(_filled(cells) == width for cells in _as_written(raw, header))
    if is_tsv or all(any(map(str.isdigit, cells)) for cells in _as_written(raw, header)):
        how = "as rows, with the quotes as text" if are_rows else "as one row"
        reading.whole.warn_once(
            f"quote, {how}",
            f"{where} opens a quote that a later line closes, yet each of these lines has a row's "
            f"cells. They are read {how}. If that is wrong, save the rows as JSON Lines.",
        )
    return are_rows
