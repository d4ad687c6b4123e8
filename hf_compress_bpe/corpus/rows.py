"""Rows of any origin to documents, and what a bad row is."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

from hf_compress_bpe.corpus.columns import (
    ROWS_INSPECTED,
    USUAL_NAMES,
    choose_column,
    named_column,
    no_column,
    plain,
    text_sizes,
    unknown_column,
    weigh_columns,
)
from hf_compress_bpe.corpus.reading import Part, Reading, Turn, excerpt, refusal, remedies, skipping
from hf_compress_bpe.errors import option

_SURROGATE = re.compile("[\ud800-\udfff]")
_ABSENT: Any = object()


def _is_missing(value: object) -> bool:
    if isinstance(value, Number):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _as_turns(texts: list[bytes]) -> Iterator[Part]:
    row = b"".join(texts)
    for turn in map(Turn, texts):
        turn.row = row
        yield turn, True


class Rows:
    """Reads the rows of one file or object. A row is a string, a dict or a batch of those."""

    def __init__(self, name: str, unit: str, reading: Reading) -> None:
        self._name, self._unit, self._reading = name, unit, reading
        self._column: Any = _ABSENT
        self._better_names: frozenset[str] = frozenset()  # in a later row, they prove a bad guess

    @property
    def plain_keys(self) -> tuple[str, ...]:
        """A row with a string under the first of these keys, and no other of them, is that text."""
        return (self._column, *sorted(self._better_names)) if type(self._column) is str else ()

    def parts(self, numbered_rows: Iterable[tuple[int, Any]]) -> Iterator[Part]:
        current = self._reading.current
        for number, row in numbered_rows:
            text = row
            if not current.is_inspected:
                batch = row[:ROWS_INSPECTED] if isinstance(row, list) else [row]
                weigh_columns((each for each in batch if isinstance(each, Mapping)), self._reading)
            if type(row) is dict and (not self._better_names or self._better_names.isdisjoint(row)):
                text = row.get(self._column)
            if type(text) is str and text:
                try:
                    data = text.encode()
                except UnicodeEncodeError:
                    pass
                else:
                    yield data, True
                    continue
            yield from self._unusual(row, f"{self._name}, {self._unit} {number}")

    def _unusual(self, row: Any, where: str) -> Iterator[Part]:
        if isinstance(row, Mapping):
            cell = self._cell(row, where) if row else None
            if cell is _ABSENT:
                return
            is_batch = self._reading.current.format == "iterable" and cell is row.get(self._column)
            if isinstance(cell, Mapping) and all(str(key).isdigit() for key in cell):
                cell, is_batch = list(cell.values()), True  # as DataFrame.to_json writes a column
            parts = self._values(cell, where, rows_allowed=False)
            yield from parts if is_batch else _as_turns([text for text, _ in parts])
        else:
            yield from self._values(row, where, rows_allowed=True)

    def _values(self, value: Any, where: str, *, rows_allowed: bool) -> Iterator[Part]:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            yield from self._document(value, where)
            return
        for index, item in enumerate(value):
            if rows_allowed and isinstance(item, Mapping):
                yield from self._unusual(item, f"{where}, item {index}")
            else:
                yield from self._document(item, f"{where}, item {index}")

    def _cell(self, row: Mapping[Any, Any], where: str) -> Any:
        wanted, current = self._reading.options.text_column, self._reading.current
        if self._column is _ABSENT and wanted is None:
            self._guess_column(row, where)
        current.column = current.column or wanted
        if better_names := sorted(self._better_names.intersection(row)):
            raise refusal(
                f"{where} has a column {better_names[0]!r}, which the first row lacks; "
                f"{excerpt(self._column)} was read so far. "
                f"Name the right one with {option('text_column')}."
            )
        if self._column in row:
            cell = row[self._column]
            if wanted is None and (key := _key_of_messages(cell)):
                current.column = f"{self._column}.{key}"
                return _nested({"": cell}, f".{key}")
            return cell
        wanted = str(self._column) if wanted is None else wanted
        if (column := named_column(row, wanted)) is not None:
            self._column = column
            return row[column]
        cell = _nested(row, wanted)
        if cell is _ABSENT:
            self._reading.reject(
                no_column(row, wanted, where),
                f"Name one with {option('text_column')}, "
                f"or pass {skipping()} to leave such rows out.",
            )
        return cell

    def _guess_column(self, row: Mapping[Any, Any], where: str) -> None:
        may_be_text = {
            name: _is_missing(value) or not isinstance(value, Number) for name, value in row.items()
        }
        self._column = column = choose_column(may_be_text, None, where)
        self._reading.current.column = str(column)
        by_type = plain(column) not in ("text", *USUAL_NAMES)
        if plain(column) != "text":
            better = ("text", *USUAL_NAMES) if by_type else ("text",)
            self._better_names = frozenset(better).difference(row)
        if by_type and self._reading.current.standing == "beside text":
            raise unknown_column(row, None, where)

    def _document(self, value: Any, where: str) -> Iterator[Part]:
        if isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        if _is_missing(value) or (isinstance(value, str) and not value):
            self._reading.stats.empty_rows += 1
        elif isinstance(value, os.PathLike):
            raise refusal(f"{where} is a path among texts. Pass paths in a list of their own.")
        elif isinstance(value, Mapping):
            self._reading.reject(
                f"{where} holds an object with the keys {excerpt(', '.join(map(str, value)), 80)}",
                f"Name the one with the text, as in {option('text_column', self._inside(value))}.",
            )
        elif not isinstance(value, str):
            self._reading.reject(f"{where} holds {_describe(value)}, not text")
        elif data := self._encode(value, where):
            yield data, True

    def _inside(self, value: Mapping[Any, Any]) -> str:
        outer = self._reading.current.column or "messages"
        likeliest = text_sizes(value, outer).most_common(1)
        return likeliest[0][0] if likeliest else f"{outer}.{next(iter(value), 'content')}"

    def _encode(self, text: str, where: str) -> bytes | None:
        """Bad bytes in a file arrive here as surrogates too, from the surrogateescape handler."""
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            position = error.start
        if self._reading.options.on_error == "replace":
            text, count = _SURROGATE.subn("\ufffd", text)
            self._reading.stats.replaced += count
            return text.encode()
        code = ord(text[position])
        near = _SURROGATE.sub("\ufffd", text[max(0, position - 20) : position + 10])
        if 0xDC80 <= code <= 0xDCFF:
            fault, fix = f"is not UTF-8 (byte 0x{code & 0xFF:02x}", "Save it as UTF-8"
        else:
            fault, fix = f"has half a surrogate pair (U+{code:04X}", "Correct it"
        self._reading.reject(f"{where} {fault} in {near!r})", f"{fix}, or {remedies('row')}.")
        return None


def _key_of_messages(cell: Any) -> str | None:
    """The key with the text, if the cell is a list of objects such as a chat's messages."""
    is_list = isinstance(cell, list) and cell and isinstance(cell[0], Mapping)
    return named_column(cell[0], None) if is_list else None


def _nested(row: Mapping[Any, Any], path: str) -> Any:
    """`"messages.content"` reaches into objects, and into each object of a list."""
    values: list[Any] = [row]
    for key in path.split("."):
        items = [item for v in values for item in (v if isinstance(v, list) else [v])]
        parents = [item for item in items if item is not None]
        values = [item[key] for item in parents if isinstance(item, Mapping) and key in item]
        if parents and not values:
            return _ABSENT
    return values[0] if len(values) == 1 else values or None


def _describe(value: object) -> str:
    if isinstance(value, float) or type(value) is int and value.bit_length() < 128:
        return f"the number {value}"
    return f"a value of type {type(value).__name__}"
