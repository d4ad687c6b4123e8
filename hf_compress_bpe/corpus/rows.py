"""Rows of any origin to batches, one row at a time, and what a bad row is."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from itertools import chain, islice, zip_longest
from numbers import Number
from typing import Any

from hf_compress_bpe.corpus import columns as rule
from hf_compress_bpe.corpus.batches import Batch, batched
from hf_compress_bpe.corpus.formats import format_of_rows
from hf_compress_bpe.corpus.reading import Reading, Unusable, refusal, remedies, skipping
from hf_compress_bpe.errors import option

# A row is a string or a dict. Each comes with its number.
Rows = Iterable[tuple[int | str, Any]]

_ONE_ROW = (str, dict, bytes, Mapping)
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Chat(dict):
    """A list of messages as one row, with a list for each key."""


def is_message(value: Any) -> bool:
    """In OpenAI's layout, or in ShareGPT's."""
    keys = value.keys() if isinstance(value, Mapping) else ()
    return ("role" in keys and "content" in keys) or ("from" in keys and "value" in keys)


def read_rows(rows: Rows, unit: str, reading: Reading, names: Collection = ()) -> Iterator[Batch]:
    """`unit` is what their numbers count. `names` are all columns, if the rows have only some."""
    rows = unbatched(rows)
    first = []
    for number, row in islice(rows, rule.ROWS_INSPECTED):
        # A copy, since a generator may fill the same dict again.
        first.append((number, copy(row) if isinstance(row, dict) else row))
        if reading.options.columns and isinstance(row, Mapping):
            break
    columns = columns_of([row for _, row in first], reading, names)
    return read_columns(chain(first, rows), columns, unit, reading)


def unbatched(rows: Rows) -> Iterator[tuple[int | str, Any]]:
    """A list of rows may stand in the place of one, but a list of messages is one."""
    for number, row in rows:
        if isinstance(row, _ONE_ROW) or not isinstance(row, Iterable):
            yield number, row
        elif rule.is_list(row) and any(map(is_message, row)):
            turns = [each if isinstance(each, Mapping) else {"content": each} for each in row]
            keys = dict.fromkeys(chain(*turns))
            yield number, _Chat({key: [each.get(key) for each in turns] for key in keys})
        else:
            yield from ((f"{number}, item {index}", item) for index, item in enumerate(row))


def columns_of(rows: list[Any], reading: Reading, names: Collection = ()) -> list[str]:
    """The columns to read, going by an input's first rows."""
    if records := [row for row in rows if isinstance(row, Mapping) and row]:
        return rule.text_columns(records, names or dict.fromkeys(chain(*records)), reading)
    texts = [text.strip() for _, text in rule.strings_under("", rows)]
    subject = f"The text of {reading.name}"
    rule.require_text(texts, subject, reading)
    # An open file is an iterable of its lines.
    if reading.format == "iterable" and format_of_rows("\n".join(texts)) in ("csv", "tsv"):
        raise refusal(f"{subject} {rule.LOOKS_LIKE_ROWS}. {rule.PASS_ROWS}. {rule.AS_WRITTEN}.")
    return reading.options.columns or ["text"]


def read_columns(rows: Rows, columns: list[str], unit: str, reading: Reading) -> Iterator[Batch]:
    def texts() -> Iterator[list[bytes]]:
        only = columns[0] if len(columns) == 1 else None
        for number, row in rows:
            text = row.get(only) if type(row) is dict else row
            if type(text) is str and text:  # Most rows, so it is worth a short cut.
                try:
                    yield [text.encode()]
                    continue
                except UnicodeEncodeError:
                    pass
            yield from _texts_by_row(row, columns, f"{reading.name}, {unit} {number}", reading)

    return batched(texts())


def _texts_by_row(row: Any, columns: list[str], where: str, reading: Reading) -> Iterator[list]:
    try:
        for cells in _cells_by_row(row, columns, where, reading):
            yield [text for cell in cells if (text := _text_of(cell, where, reading))]
    except Unusable as fault:
        reading.reject(fault.problem, f"{fault.fix}, or pass {skipping()} to drop such rows.")


def _cells_by_row(row: Any, columns: list[str], where: str, reading: Reading) -> Iterable[Any]:
    if not isinstance(row, Mapping) or not row:
        return [[None if isinstance(row, Mapping) else row]]
    may_be_batch = reading.format == "iterable" and not isinstance(row, _Chat)
    if may_be_batch and all(rule.is_list(row.get(name)) for name in columns):
        # A batch, as from `dataset.iter`.
        batch = zip_longest(*(row[name] for name in columns))
        return ([each for cell in cells for each in _flat(cell)] for cells in batch)
    return [[cell for column in columns for cell in _cells_at(row, column, where)]]


def _cells_at(row: Mapping, column: str, where: str) -> list[Any]:
    """`"messages.content"` reaches into objects, and into each object of a list."""
    if (name := rule.named_column(row, column)) is not None:
        return _flat(row[name])
    cells: list[Any] = [row]
    for key in column.split("."):
        parents = [cell for cell in cells if cell is not None]
        # A message's content is a string in one turn, and a list of parts in the next.
        objects = ({"text": each} if isinstance(each, str) else each for each in parents)
        found = [each[key] for each in objects if isinstance(each, Mapping) and key in each]
        if parents and not found:
            raise rule.no_column(row, column, where)
        cells = [cell for each in found for cell in _flat(each)]
    return cells or [None]


def _flat(cell: Any) -> list[Any]:
    return list(cell) if rule.is_list(cell) else [cell]


def _text_of(cell: Any, where: str, reading: Reading) -> bytes | None:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="surrogateescape")
    if isinstance(cell, str) and cell:
        return _encoded(cell, where, reading)
    if cell is None or isinstance(cell, str) or _is_nan(cell):
        reading.count(empty_rows=1)
        return None
    if isinstance(cell, os.PathLike):
        raise refusal(f"{where} is a path among texts. Pass paths in a list of their own.")
    if isinstance(cell, Mapping):
        inside = rule.strings_under(reading.column or "messages", cell)
        likeliest, _ = max(inside, key=lambda each: len(each[1]), default=(None, ""))
        raise Unusable(
            f"{where} holds an object with the keys {rule.listed(cell)}",
            f"Name the one with the text, as with {option('text_column', likeliest)}",
        )
    raise Unusable(f"{where} holds a value of type {type(cell).__name__}, not text", "Correct it")


def _is_nan(cell: Any) -> bool:
    """Or what pandas has in its place."""
    if isinstance(cell, Number):
        return cell != cell
    return type(cell).__name__ in ("NAType", "NaTType")


def _encoded(text: str, where: str, reading: Reading) -> bytes | None:
    """Bad bytes in a file arrive here as surrogates too, from the surrogateescape handler."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        position = error.start
    if reading.options.on_error == "replace":
        text, count = _SURROGATE.subn("\ufffd", text)
        reading.count(replaced=count)
        return text.encode()
    code = ord(text[position])
    near = _SURROGATE.sub("\ufffd", text[max(0, position - 20) : position + 10])
    if 0xDC80 <= code <= 0xDCFF:
        fault, fix = f"is not UTF-8 (byte 0x{code & 0xFF:02x}", "Save it as UTF-8"
    else:
        fault, fix = f"has half a surrogate pair (U+{code:04X}", "Correct it"
    reading.reject(f"{where} {fault} in {near!r})", f"{fix}, or {remedies('row')}.")
    return None


def rows_of_columns(table: Mapping) -> Iterator[dict]:
    """For a dict of equally long lists."""
    return (dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True))
