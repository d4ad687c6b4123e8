"""Kernels that take one column's strings from lines of JSON.

They accept only lines on which the standard library's decoder is certain to agree. Each step
returns the offset after what it has read, or 0 to give up on the line.
"""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.bulk.utf8 import TOP_BITS, wide_character_end
from hf_compress_bpe.jit import (
    inlined,
    int64,
    kernel,
    load_eight_bytes,
    step,
    store_eight_bytes,
    trailing_zeros,
)

# In place of the length of a line's text.
UNUSUAL = -1

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_OPEN_OBJECT, _OPEN_ARRAY, _SPACE, _TAB, _RETURN, _LINE_FEED, _U, _E = b"{[ \t\r\nue"
_ONES = np.uint64(0x0101010101010101)
_QUOTES, _BACKSLASHES, _SPACES = (_ONES * np.uint64(byte) for byte in b'"\\ ')
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1 << 16, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
# Python refuses a number with too many digits.
_LONGEST_NUMBER = 100
_DEEPEST = 1 << 60
_OTHER_KEY, _COLUMN = -1, 0


class Keys(NamedTuple):
    """The column's name, and then any that a row must not have."""

    data: np.ndarray
    bounds: np.ndarray


@inlined
def _skip_space(data: np.ndarray, at: int) -> int:
    while data[at] == _SPACE or data[at] == _TAB:
        at += 1
    return at


@inlined
def _hex(data: np.ndarray, at: int) -> int:
    """Negative if these are not four digits."""
    upper = _HEX[data[at]] << 12 | _HEX[data[at + 1]] << 8
    return upper | _HEX[data[at + 2]] << 4 | _HEX[data[at + 3]]


@inlined
def _escaped_code(data: np.ndarray, at: int) -> tuple[int, int]:
    code = _hex(data, at + 2)
    if code < 0 or 0xDC00 <= code <= 0xDFFF:
        return 0, 0
    if not 0xD800 <= code < 0xDC00:
        return at + 6, code
    low = _hex(data, at + 8)
    if data[at + 6] != _BACKSLASH or data[at + 7] != _U or not 0xDC00 <= low <= 0xDFFF:
        return 0, 0
    return at + 12, 0x10000 + ((code - 0xD800) << 10 | low - 0xDC00)


@inlined
def _write_code(out: np.ndarray, written: int, code: int) -> int:
    later = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
    out[written] = (0xFF80 >> later & 0xFF if later else 0) | code >> 6 * later
    for index in range(later):
        out[written + later - index] = 0x80 | code >> 6 * index & 0x3F
    return written + later + 1


@step
def _string(data: np.ndarray, at: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """Also decodes it to `out[written:]`, and returns where it ends there."""
    at += 1
    while True:
        eight = load_eight_bytes(data, at)
        store_eight_bytes(out, written, eight)
        # The lowest top bit marks the first quote, backslash, control or byte beyond ASCII.
        marked = eight | eight - _SPACES | (eight ^ _QUOTES) - _ONES
        plain = trailing_zeros((marked | (eight ^ _BACKSLASHES) - _ONES) & TOP_BITS) >> 3
        if plain == 8:
            at, written = at + 8, written + 8
            continue
        at, written = at + plain, written + plain
        byte = data[at]
        if byte == _QUOTE:
            return at + 1, written
        if byte == _BACKSLASH and data[at + 1] == _U:
            at, code = _escaped_code(data, at)
            written = _write_code(out, written, code)
        elif byte == _BACKSLASH:
            out[written] = _ESCAPED[data[at + 1]]
            at, written = (at + 2 if out[written] else 0), written + 1
        elif byte >= 0x80:
            store_eight_bytes(out, written, load_eight_bytes(data, at))
            after = wide_character_end(data, at, len(data))
            at, written = after, written + after - at
        else:
            at, written = (at + 1 if byte == _TAB else 0), written + 1
        if not at:
            return 0, 0


@inlined
def _digits(data: np.ndarray, start: int) -> int:
    at = start
    while _ZERO <= data[at] <= _ZERO + 9:
        at += 1
    return at if start < at < start + _LONGEST_NUMBER else 0


@step
def _literal(data: np.ndarray, at: int) -> int:
    eight = int64(load_eight_bytes(data, at))
    if eight & 0xFFFFFFFF == _TRUE or eight & 0xFFFFFFFF == _NULL:
        return at + 4
    if eight & 0xFFFFFFFFFF == _FALSE:
        return at + 5
    at += data[at] == _MINUS
    at = at + 1 if data[at] == _ZERO else _digits(data, at)
    if at and data[at] == _POINT:
        at = _digits(data, at + 1)
    if at and data[at] | 0x20 == _E:
        at = _digits(data, at + 1 + (data[at + 1] == _MINUS or data[at + 1] == _PLUS))
    return at


@inlined
def _which_key(keys: Keys, out: np.ndarray, start: int, end: int) -> int:
    for key in range(len(keys.bounds) - 1):
        if keys.bounds[key + 1] - keys.bounds[key] == end - start:
            same = 0
            while start + same < end and out[start + same] == keys.data[keys.bounds[key] + same]:
                same += 1
            if start + same == end:
                return key
    return _OTHER_KEY


@step
def _row(data: np.ndarray, at: int, keys: Keys, out: np.ndarray, start: int) -> tuple[int, int]:
    """Also returns the length of its text, which it leaves at `out[start:]`."""
    # Under a leading 1, a bit for each open bracket, set for that of an object.
    brackets, length, key = 1, UNUSUAL, _OTHER_KEY
    while True:
        # Other strings are decoded too, after the text, where the next row overwrites them.
        spare, opener = start + max(length, 0), data[at]
        opens = opener in (_OPEN_OBJECT, _OPEN_ARRAY)
        if opener == _QUOTE:
            at, end = _string(data, at, out, spare)
            length = end - spare if key == _COLUMN else length
        elif key == _COLUMN:
            at, length = (at + 4 if load_eight_bytes(data, at) & 0xFFFFFFFF == _NULL else 0), 0
        elif opens:
            at, brackets = at + 1, 2 * brackets + (opener == _OPEN_OBJECT)
        else:
            at = _literal(data, at)
        if not at or brackets > _DEEPEST:
            return 0, UNUSUAL
        at, needs_comma = _skip_space(data, at), not opens
        # A closing bracket is the opening one plus 2.
        while data[at] == (_OPEN_OBJECT if brackets & 1 else _OPEN_ARRAY) + 2:
            at, brackets, needs_comma = _skip_space(data, at + 1), brackets >> 1, True
            if brackets == 1:
                return at, length
        if needs_comma:
            if data[at] != _COMMA:
                return 0, UNUSUAL
            at = _skip_space(data, at + 1)
        key = _OTHER_KEY
        if brackets & 1:
            if data[at] != _QUOTE:
                return 0, UNUSUAL
            spare = start + max(length, 0)
            at, end = _string(data, at, out, spare)
            if not at:
                return 0, UNUSUAL
            key = _which_key(keys, out, spare, end) if brackets == 3 else _OTHER_KEY
            at = _skip_space(data, at)
            if data[at] != _COLON or key > _COLUMN or (key == _COLUMN and length != UNUSUAL):
                return 0, UNUSUAL
            at = _skip_space(data, at + 1)


@kernel
def take_texts(
    data: np.ndarray, keys: Keys, out: np.ndarray, line_bounds: np.ndarray, lengths: np.ndarray
) -> None:
    """`data` is padded lines that end with a line feed. Fills the other three arrays."""
    written = line_bounds[0] = 0
    for line in range(len(lengths)):
        start, at, length = line_bounds[line], int64(0), int64(UNUSUAL)
        if data[start] == _OPEN_OBJECT:
            at, length = _row(data, start, keys, out, int64(written))
            at += data[at] == _RETURN
        if length == UNUSUAL or data[at] != _LINE_FEED:
            at, length = start, UNUSUAL
            while data[at] != _LINE_FEED:
                at += 1
        line_bounds[line + 1], lengths[line] = at + 1, length
        written += max(length, 0)
