"""JSON Lines, JSON and notebooks.

Arrow parses the chunks of JSON Lines that hold nothing unusual. The standard library does the
rest, and says where a fault is.
"""

import codecs
import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow.json

from hf_compress_bpe.corpus.batches import BATCH_ROWS, LARGE_BATCH_BYTES, Batch, strings_in
from hf_compress_bpe.corpus.columns import ROWS_INSPECTED, named_column, outer_column, strings_under
from hf_compress_bpe.corpus.objects import has_columns, training_split
from hf_compress_bpe.corpus.reading import Reading, Unusable, excerpt, refusal, row_too_large
from hf_compress_bpe.corpus.rows import (
    Rows,
    columns_of,
    is_message,
    read_columns,
    rows_of_columns,
    unbatched,
)
from hf_compress_bpe.corpus.streams import Content, whole_lines

_decode = json.JSONDecoder(strict=False).raw_decode  # not strict: a raw tab in a string is fine
# With the BOMs of joined files, DOS's end mark, and RFC 7464's separator.
_BETWEEN_VALUES = re.compile("[ \t\r\n,\ufeff\x1a\x1e]*")
_LISTS_OF_TEXT = ("data", "texts", "documents")
_BYTES_PER_CHARACTER = 6
_LONGEST_LITERAL = 16  # "-Infinity" or an escaped surrogate pair, cut off by the buffer's end


def read_json_lines(content: Content, reading: Reading) -> Iterator[Batch]:
    limit = reading.row_limit(_BYTES_PER_CHARACTER)
    chunks = whole_lines(content, limit, reading)
    first = next(chunks, b"")
    columns, is_plain = _columns_in(first, limit, reading)
    parse = partial(_strings, columns[0]) if is_plain else lambda _: None
    number = 1
    for chunk, parsed in _parsed_ahead(parse, chain([first], chunks), reading):
        if parsed:
            batch, count = parsed
            reading.count(empty_rows=count - len(batch.texts))
            yield batch
        else:
            lines = chunk.splitlines()
            count, rows = len(lines), _rows_of_lines(lines, number, reading)
            yield from read_columns(unbatched(rows), columns, "line", reading)
        number += count


def _columns_in(chunk: bytes, limit: int, reading: Reading) -> tuple[list[str], bool]:
    """The columns to read, and whether that is one, of strings."""
    rows: list[Any] = []
    for line in io.BytesIO(chunk):
        with suppress(ValueError, RecursionError):  # Reading it in earnest will name it.
            rows += _values_in(line) if len(line) <= limit else []
        if len(rows) >= ROWS_INSPECTED:
            break
    columns = columns_of(rows, reading)
    cells = (row.get(columns[0]) for row in rows if isinstance(row, dict))
    return columns, len(columns) == 1 and any(isinstance(cell, str) for cell in cells)


def _strings(column: str, chunk: bytes) -> tuple[Batch, int] | None:
    """The texts and the number of lines, if each line is an object with a string in this column."""
    if not chunk.startswith(b"{") or len(chunk) > LARGE_BATCH_BYTES:
        return None
    schema = pyarrow.schema([(column, pyarrow.large_string())])
    try:
        (cells,) = pyarrow.json.read_json(
            pyarrow.BufferReader(chunk),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )[0].chunks
    except ValueError:
        return None
    lines = int(np.count_nonzero(np.frombuffer(chunk, np.uint8)[:-1] == ord("\n"))) + 1
    batch = strings_in(cells) if len(cells) == lines and not cells.null_count else None
    return batch and (batch, lines)


def _parsed_ahead(parse: Callable, chunks: Iterable[bytes], reading: Reading) -> Iterator[tuple]:
    """Each chunk with what `parse` gives, in order."""
    if not (workers := reading.whole.workers):
        yield from ((chunk, parse(chunk)) for chunk in chunks)
        return
    jobs: deque = deque()
    for chunk in chunks:
        jobs.append((chunk, workers.submit(parse, chunk)))
        while len(jobs) > (reading.whole.chunks_ahead if len(chunk) <= LARGE_BATCH_BYTES else 0):
            oldest, job = jobs.popleft()
            yield oldest, job.result()
    yield from ((chunk, job.result()) for chunk, job in jobs)


def _rows_of_lines(lines: Iterable[bytes], first: int, reading: Reading) -> Rows:
    limit = reading.row_limit(_BYTES_PER_CHARACTER)
    for number, line in enumerate(lines, first):
        if len(line) > limit:
            raise row_too_large(f"{reading.name}, line {number}", limit)
        try:
            rows = _values_in(line)
        except (ValueError, RecursionError) as error:
            reading.reject(f"{reading.name}, line {number} {_fault(error)}")
        else:
            for row in rows:
                yield number, row


def _values_in(line: bytes) -> list[Any]:
    """A line may be blank, or hold two rows that `cat` joined."""
    # A bad byte becomes a surrogate, so that only the cell that holds it is at fault.
    text, values, end = line.decode(errors="surrogateescape"), [], 0
    while end < len(text) and (start := _next_value(text, end)) < len(text):
        value, end = _decode(text, start)
        values.append(value)
    return values


def _next_value(text: str, position: int) -> int:
    return _BETWEEN_VALUES.match(text, position).end()  # type: ignore[union-attr]


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        near = excerpt(error.doc[error.pos : error.pos + 41])
        return f"is not valid JSON ({error.msg.removesuffix(' at')} at {near})"
    return "is nested too deeply" if isinstance(error, RecursionError) else "has too long a number"


def rows_of_json(content: Content, reading: Reading) -> Rows:
    return enumerate(_rows_of_file(content, reading), 1)


def _rows_of_file(content: Content, reading: Reading) -> Iterator[Any]:
    for array, items in groupby(_values_of_file(content, reading), itemgetter(1)):
        values = map(itemgetter(0), items)
        for value in values:
            if array and is_message(value):  # The array is one chat.
                yield [value, *islice(values, BATCH_ROWS)]
            elif not array and reading.format == "json" and type(value) is dict:
                yield from _rows_in(value, reading)
            else:
                yield value


def _rows_in(outermost: dict, reading: Reading) -> Iterable[Any]:
    """An object is a table of columns, or wraps lists of rows, or else is a row itself."""
    wanted = reading.options.wanted[0]
    if _is_numbered(outermost):
        return outermost.values()
    lists = {
        key: list(cell.values()) if isinstance(cell, dict) else cell
        for key, cell in outermost.items()
        if isinstance(cell, list) or _is_numbered(cell)
    }
    column = named_column(outermost, wanted)
    if column in lists:
        return rows_of_columns({k: v for k, v in lists.items() if len(v) == len(lists[column])})
    if column is None and all(map(_is_numbered, outermost.values())) and has_columns(lists):
        return rows_of_columns(lists)
    wrapped = {
        key: rows
        for key, rows in lists.items()
        if column is None and rows and not is_message(rows[0]) and _are_rows(key, rows, wanted)
    }
    if "train" in wrapped:
        return wrapped[training_split(wrapped, reading.name, reading.whole.log)]
    # An article is no wrapper of its comments.
    own = max((len(cell) for cell in outermost.values() if isinstance(cell, str)), default=0)
    sizes = accumulate(len(text) for _, text in strings_under("", list(wrapped.values()), 6))
    is_wrapper = wrapped and (wanted or not own or any(size > own for size in sizes))
    return chain.from_iterable(wrapped.values()) if is_wrapper else [outermost]


def _is_numbered(cell: Any) -> bool:
    """pandas writes a column, or all rows, as an object with the rows' numbers for keys."""
    return isinstance(cell, dict) and bool(cell) and all(map(str.isdigit, cell))


def _are_rows(key: str, items: list[Any], wanted: str | None) -> bool:
    if isinstance(items[0], dict):
        return wanted is None or outer_column(items[0], wanted) is not None
    return wanted is None and isinstance(items[0], str) and key in _LISTS_OF_TEXT


def _values_of_file(content: Content, reading: Reading) -> Iterator[tuple[Any, int]]:
    """Each value and 0. In the place of an array, each of its items and the array's number.

    `json.load` would hold the whole array, which often has gigabytes.
    """
    reading.claim_much_memory()
    chunks = codecs.iterdecode(content.chunks, "utf-8", "surrogateescape")
    limit = reading.row_limit(_BYTES_PER_CHARACTER)
    text, start, lines_dropped, arrays = "", 0, 0, 0
    in_array = is_all_read = is_used = False

    def where(position: int) -> str:
        return f"{reading.name}, line {lines_dropped + text.count(chr(10), 0, position) + 1}"

    while (start := _next_value(text, start)) < len(text) or in_array or not is_all_read:
        if text.startswith("]" if in_array else "[", start):
            in_array, start, arrays = not in_array, start + 1, arrays + (not in_array)
            continue
        try:
            value, end = _decode(text, start)
        except (ValueError, RecursionError) as error:
            position = getattr(error, "pos", start)
            is_cut_off = position > len(text) - _LONGEST_LITERAL or "Unterminated" in str(error)
            if is_all_read or not is_cut_off:
                cause = _fault(error) if text[position:].strip() else "ends too early"
                fault = Unusable(f"{where(position)} {cause}", "Correct the file")
                raise (refusal(str(fault)) if is_used else fault) from None
        else:
            if is_all_read or end < len(text) - _LONGEST_LITERAL:  # A number may go on.
                yield value, arrays if in_array else 0
                start, is_used = end, True
                continue
        held = len(text) - start
        if held > limit:
            raise row_too_large(f"{where(start)} (only an array is read a row at a time)", limit)
        # Doubling what is held decodes a long row in linear time.
        more = _at_least(min(held, limit - held) + 1, chunks)
        lines_dropped += text.count("\n", 0, start)
        text, start, is_all_read = "".join([text[start:], *more]), 0, not more


def _at_least(size: int, chunks: Iterator[str]) -> list[str]:
    taken = []
    while size > 0 and (chunk := next(chunks, None)):
        taken.append(chunk)
        size -= len(chunk)
    return taken


def notebook_source(content: Content, reading: Reading) -> Content:
    """The cells' source as one text, without their outputs."""
    values = list(_values_of_file(content, reading))
    try:
        text = "\n\n".join("".join(cell["source"]) for each, _ in values for cell in each["cells"])
    except (LookupError, TypeError):
        raise Unusable(f"{reading.name} has no cells to read", "Save it with Jupyter") from None
    return Content(b"", iter([text.encode(errors="surrogatepass")]))
