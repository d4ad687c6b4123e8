"""JSON Lines and JSON, a row at a time.

Both use the standard library's decoder, so they agree on NaN, long numbers and lone surrogates.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.columns import named_column, text_sizes, unknown_column
from hf_compress_bpe.corpus.reading import Part, Reading, Unusable, excerpt
from hf_compress_bpe.corpus.rows import Rows
from hf_compress_bpe.corpus.streams import HEAD_BYTES, decoded
from hf_compress_bpe.errors import option

_decode = json.JSONDecoder(strict=False).raw_decode  # not strict: a raw tab in a string is fine
_BETWEEN_VALUES = " \t\r\n\ufeff\x1a\x1e"  # BOMs from joined files, DOS's end mark, RFC 7464's
_SPACE = re.compile(f"[{_BETWEEN_VALUES}]*")
_TOO_DEEP = "is nested too deeply (up to 500 levels are always read)"
_LISTS_OF_TEXT = ("data", "texts", "documents")
_BYTES_PER_CHARACTER = 6
_LONGEST_LITERAL = 16  # "-Infinity" or an escaped surrogate pair, cut off by the buffer's end


def starts_as_json_lines(head: bytes) -> bool:
    """Whether the first line is a whole object."""
    line = head.lstrip().partition(b"\n")[0].decode(errors="replace").rstrip()
    try:
        return line.startswith("{") and _decode(line)[1] == len(line)
    except (ValueError, RecursionError):
        return False


def read_json(
    stream: BinaryIO, head: bytes, name: str, reading: Reading, *, named_as_lines: bool
) -> Iterator[Part | Packed]:
    """The content decides between the two, because each is often saved under the other's name."""
    first_line, _, rest = head.lstrip().partition(b"\n")
    if named_as_lines:
        by_line = not first_line.startswith(b"[") and first_line.strip() != b"{"
    else:
        by_line = starts_as_json_lines(head) and bool(rest.strip())
    reading.current.format = "jsonl" if by_line else "json"
    rows = Rows(name, "line" if by_line else "record", reading)
    limit = limits.row_limit(reading.options, _BYTES_PER_CHARACTER)

    def read_lines(lines: BinaryIO, first: int) -> Iterator[Part]:
        with decoded(lines, newline=None) as text:
            yield from rows.parts(_lines(text, name, reading, first, limit))

    if by_line and reading.crew and len(head) >= min(HEAD_BYTES, limits.PART_BYTES) // 2:
        from hf_compress_bpe.corpus.bulk.json_lines import read_in_bulk

        yield from read_in_bulk(stream, read_lines, rows, reading, reading.crew, limit)
        return
    reading.go_alone()
    if by_line:
        yield from read_lines(stream, 1)
    else:
        with decoded(stream, newline="") as text:
            yield from rows.parts(_Document(text, name, reading).rows())


def _lines(
    text: io.TextIOWrapper, name: str, reading: Reading, first: int, limit: int
) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), first):
        if len(line) > limit:
            raise limits.row_too_large(f"{name}, line {number}", limit)
        try:
            row, end = _decode(line)
        except (ValueError, RecursionError):
            end = -1
        if end == len(line) - 1 and line[end] == "\n":
            yield number, row
        else:
            yield from ((number, row) for row in _untidy(line, f"{name}, line {number}", reading))


def _untidy(line: str, where: str, reading: Reading) -> list[Any]:
    """A line that is blank, padded, two rows that `cat` joined, or wrong."""
    rows = []
    position = _skip_space(line, 0)
    try:
        while position < len(line):
            row, position = _decode(line, position)
            rows.append(row)
            position = _skip_space(line, position + line.startswith(",", position))
    except RecursionError:
        reading.reject(f"{where} {_TOO_DEEP}")
    except ValueError as error:
        cause = _cause(error)
        if isinstance(error, json.JSONDecodeError):
            cause += f" at character {error.pos + 1}"
        reading.reject(f"{where} is not valid JSON ({cause}): {excerpt(line.rstrip())}")
    else:
        return rows
    return []


def _skip_space(text: str, position: int) -> int:
    return _SPACE.match(text, position).end()  # type: ignore[union-attr]


def _cause(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return "a number has too many digits"


class _Document:
    """Walks the outer arrays and objects of a JSON file, so that only one row is in memory."""

    def __init__(self, text: io.TextIOWrapper, name: str, reading: Reading) -> None:
        self._text, self._name, self._reading = text, name, reading
        self._limit = limits.row_limit(reading.options, _BYTES_PER_CHARACTER)
        self._wanted = reading.options.text_column
        self._buffer = ""
        self._position = 0
        self._lines_dropped = 0

    def rows(self) -> Iterator[tuple[int, Any]]:
        return enumerate(self._top_level(), 1)

    def _top_level(self) -> Iterator[Any]:
        while start := self._peek():
            if start == "[":
                yield from self._array_rows()
            elif start == "{":
                yield from self._object_rows()
            else:
                yield self._value()

    def _array_rows(self) -> Iterator[Any]:
        for _ in self._members("]"):
            yield self._value()

    def _object_rows(self) -> Iterator[Any]:
        """An object is a row itself, or it wraps the rows, as `{"data": [...]}` does."""
        row: dict[str, Any] = {}
        wraps_rows = abridged = False
        unread: Counter[str] = Counter()
        for _ in self._members("}"):
            if self._peek() != '"':
                raise self._invalid("expecting a key in double quotes")
            key = self._value()
            self._expect(":")
            if self._peek() != "[":
                row[key] = self._value()
                continue
            items = self._array_rows()
            row[key] = first = list(islice(items, 1))
            if first and self._holds_rows(key, first[0], row):
                wraps_rows = True
                del row[key]
                yield from first
                yield from items
            elif self._wanted is not None and self._wanted.startswith(f"{key}."):
                first.extend(items)
            else:
                for item in items:
                    abridged = True
                    unread.update(text_sizes(item, key))
        column = named_column(row, self._wanted)
        if (has_text := column is not None) and not wraps_rows:
            self._weigh(row, column, unread)
        if abridged and not (wraps_rows or has_text or self._wanted):
            raise unknown_column(row, None, self._name)
        if has_text or not wraps_rows:
            yield row

    def _weigh(self, row: dict[str, Any], column: str, unread: Counter[str]) -> None:
        """`unread` is the text of the items that were cut from the row's lists."""
        if self._wanted is None:
            self._reading.current.column_sizes.update(unread)
            return
        for key, cell in row.items():
            unread.update(text_sizes(cell, key))
        for inner, size in unread.items():
            if inner.endswith(f".{column}") and size > unread[column]:
                self._reading.warn_once(
                    "more text",
                    f"Of {self._name}, only {excerpt(column)} is read, although {excerpt(inner)} "
                    f"holds more text. To read that instead, pass {option('text_column', inner)}.",
                )

    def _holds_rows(self, key: str, first: Any, row: dict[str, Any]) -> bool:
        column = named_column(row, self._wanted)
        if column is not None:
            return column == key
        if not isinstance(first, dict):
            return not self._wanted and isinstance(first, str) and key in _LISTS_OF_TEXT
        if self._wanted is None:
            return True
        outer = self._wanted.partition(".")[0]
        return outer in first or named_column(first, self._wanted) is not None

    def _members(self, closer: str) -> Iterator[None]:
        """Step to each member of the array or object that starts here."""
        self._position += 1
        while self._peek() != closer:
            yield
            if self._peek() != closer:
                self._expect(",")
        self._position += 1

    def _expect(self, char: str) -> None:
        if self._peek() != char:
            raise self._invalid(f"expecting {char!r}" if self._peek() else "it ends too early")
        self._position += 1

    def _peek(self) -> str:
        while True:
            self._position = _skip_space(self._buffer, self._position)
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _value(self) -> Any:
        if not self._peek():
            raise self._invalid("it ends too early")
        while True:
            near_end = len(self._buffer) - _LONGEST_LITERAL
            try:
                value, end = _decode(self._buffer, self._position)
            except RecursionError:
                raise Unusable(f"{self._where()} {_TOO_DEEP}", "Flatten it") from None
            except json.JSONDecodeError as error:
                cut_off = error.pos >= near_end or error.msg.startswith("Unterminated")
                if not (cut_off and self._read_more()):
                    self._position = error.pos
                    raise self._invalid(_cause(error)) from None
            except ValueError as error:
                raise self._invalid(_cause(error)) from None
            else:
                if end < near_end or not self._read_more():  # a number may go on
                    self._position = end
                    return value

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long row is decoded in linear time."""
        held = len(self._buffer) - self._position
        room = self._limit + 2 * _LONGEST_LITERAL - held
        if room <= 0:
            raise limits.row_too_large(self._where(), self._limit)
        more = self._text.read(min(room, max(limits.PART_BYTES, held)))
        if more:
            self._lines_dropped += self._buffer.count("\n", 0, self._position)
            self._buffer, self._position = self._buffer[self._position :] + more, 0
        return bool(more)

    def _where(self) -> str:
        line = self._lines_dropped + self._buffer.count("\n", 0, self._position) + 1
        return f"{self._name}, line {line}"

    def _invalid(self, cause: str) -> Exception:
        near = self._buffer[self._position : self._position + 41]
        shown = f" at {excerpt(near)}" if near else ""
        return Unusable(f"{self._where()} is not valid JSON ({cause}{shown})", "Correct the file")
