"""Finding what looks like a key or an e-mail address, so that no part of it is learned."""

import string
from itertools import product

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.intrinsics import WINDOW, byte_finder, find_byte, trailing_zeros
from hf_compress_bpe.jit.kernels import inlined, kernel, step

MIN_KEY_BYTES = 16
# A key is a run of these in which some stretch earns RANDOM_POINTS. Words and names lose points.
KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/-.:=*()!#$%&?@^~"
RANDOM_POINTS = 16
# It needs so many distinct characters too, whatever their case, which rules out DNA.
MIN_VARIETY = 8
# A run is also a key if it has one of these, and after that so many letters or digits in a row.
KEY_PREFIXES = "sk- sk_ pk_ hf_ ghp_ gho_ ghs_ ghu_ glpat- xox AKIA AIza".split()  # noqa: SIM905
MIN_BODY_BYTES = 12
# PEM has 64 characters to a line.
FULL_LINE_BYTES = 64
# In a script without spaces, an address has no other end.
MAX_NAME_BYTES = 64

_AT, _DOT, _COLON, _PERCENT, _FOUR, _ZERO = b"@.:%40"
_KEY, _LOCAL, _DOMAIN, _ALPHANUMERIC = (1 << bit for bit in range(4))
# The shape of a character takes three bits.
_DIGIT, _LOWER, _UPPER, _CONSONANT = 1, 2, 3, 4
_CLUSTER_POINTS, _CASE_POINTS, _DIGIT_POINTS = 2, 2, 4
# A text with more spans than this is searched again.
_BYTES_PER_SPAN = 64
_ALPHANUMERICS = string.ascii_letters + string.digits
_ONE = np.uint64(1)
_keys_at = byte_finder(KEY_CHARACTERS.encode())
_alphanumerics_at = byte_finder(_ALPHANUMERICS.encode())


def _table(values: dict[str, int]) -> np.ndarray:
    table = np.zeros(256, np.int8)
    for characters, value in values.items():
        table[list(characters.encode())] += value
    return table


def _either_case(letters: str) -> str:
    return letters + letters.upper()


def _points_of_shapes(earlier: int, before: int, last: int) -> int:
    cases = before & ~_CONSONANT, last & ~_CONSONANT
    return (
        _CLUSTER_POINTS * bool(earlier & before & last & _CONSONANT)
        + _CASE_POINTS * (cases == (_LOWER, _UPPER))
        + _DIGIT_POINTS * (min(cases) == _DIGIT < max(cases))
    )


_KINDS = _table(
    {
        KEY_CHARACTERS: _KEY,
        _ALPHANUMERICS + "._%+-\\": _LOCAL,
        _ALPHANUMERICS + ".-": _DOMAIN,
        _ALPHANUMERICS: _ALPHANUMERIC,
    }
)
_KINDS[128:] = _LOCAL | _DOMAIN
_SHAPES = _table(
    {
        string.digits: _DIGIT,
        string.ascii_lowercase: _LOWER,
        string.ascii_uppercase: _UPPER,
        _either_case("bcdfghjklmnpqrstvwxz"): _CONSONANT,
    }
)
_SHAPE_POINTS = np.array(
    [_points_of_shapes(*each) for each in product(range(8), repeat=3)], np.int8
)
_POINTS = _table(
    {
        _either_case("etaoinsr"): -1,
        _either_case("bcdfghlmpu"): 1,
        _either_case("kvwy"): 2,
        _either_case("jqxz"): 4,
        "_+/-.:=*()": -3,
        "!#$%&?@^~": 2,
    }
)
_PREFIXES = np.array([list(prefix.encode().ljust(8, b"\0")) for prefix in KEY_PREFIXES], np.uint8)
_STARTS_PREFIX = np.zeros((128, 128), np.bool_)
_STARTS_PREFIX[_PREFIXES[:, 0], _PREFIXES[:, 1]] = True


def secrets_in(blocks: Words) -> np.ndarray:
    """A row with the start and the end of each key or address, in order. They can overlap."""
    spans = np.empty((len(blocks.data) // _BYTES_PER_SPAN, 2), np.int64)
    if (found := _find_secrets(blocks, spans)) > len(spans):
        _find_secrets(blocks, spans := np.empty((found, 2), np.int64))
    spans = spans[:found]
    return spans[np.argsort(spans[:, 0], kind="stable")]


def cuts_in_secrets(blocks: Words) -> np.ndarray:
    """Before and after each of their characters."""
    starts, ends = secrets_in(blocks).T
    steps = np.zeros(blocks.bounds[-1] + 2, np.int8)
    np.add.at(steps, starts, 1)
    np.add.at(steps, ends + 1, -1)
    places = np.flatnonzero(np.cumsum(steps, dtype=np.int8))
    return places[blocks.data[places] & 0xC0 != 0x80]


@inlined
def _start_of(data: np.ndarray, at: int, first: int, kind: int) -> int:
    while at > first and _KINDS[data[at - 1]] & kind:
        at -= 1
    return at


@inlined
def _end_of(data: np.ndarray, at: int, stop: int, kind: int) -> int:
    while at < stop and _KINDS[data[at]] & kind:
        at += 1
    return at


@step
def _looks_random(data: np.ndarray, start: int, end: int) -> bool:
    points = lowest = shapes = 0
    for at in range(np.uint64(start), np.uint64(end)):
        shapes = shapes * 8 + _SHAPES[data[at]]
        points += _POINTS[data[at]] + _SHAPE_POINTS[shapes & 0o777]
        lowest = min(lowest, points)
        if points - lowest >= RANDOM_POINTS:
            return _is_varied(data, start, end)
    return False


@step
def _is_varied(data: np.ndarray, start: int, end: int) -> bool:
    seen = variety = 0
    for at in range(start, end):
        bit = 1 << (data[at] & 31 | (data[at] < 64) << 5)
        variety, seen = variety + (seen & bit == 0), seen | bit
    return variety >= MIN_VARIETY


@inlined
def _first_run(bits: np.uint64, length: int) -> int:
    """Where so many are first set in a row, or WINDOW. It is for lengths from 8 to 16."""
    for shift in (1, 2, 4, length - 8):
        bits &= bits >> np.uint64(shift)
    return trailing_zeros(bits)


@inlined
def _has_body(data: np.ndarray, start: int, end: int) -> bool:
    last = end - MIN_BODY_BYTES
    for at in range(start, last + 1, WINDOW - MIN_BODY_BYTES):
        offset = _first_run(_alphanumerics_at(data, at), MIN_BODY_BYTES)
        if offset < WINDOW:
            return at + offset <= last
    return False


@step
def _has_prefix(data: np.ndarray, start: int, end: int) -> bool:
    for at in range(start, end - MIN_BODY_BYTES):
        if not _STARTS_PREFIX[data[at], data[at + 1]]:
            continue
        if at > start and _KINDS[data[at - 1]] & _ALPHANUMERIC:
            continue
        for prefix in range(len(_PREFIXES)):
            same = 0
            while _PREFIXES[prefix, same] == data[at + same]:
                same += 1
            if not _PREFIXES[prefix, same] and _has_body(data, at + same, end):
                return True
    return False


@step
def _after_last_line(data: np.ndarray, start: int, end: int, stop: int) -> int:
    """A key that fills its line goes on in the next, however little of it is left."""
    for at in range(end + 1, min(end + 3, stop)):
        if end - start >= FULL_LINE_BYTES and _KINDS[data[at]] & _KEY:
            return _end_of(data, at, stop, _KEY)
    return end


@step
def _address_end(data: np.ndarray, start: int, domain: int, first: int, stop: int) -> int:
    """0 unless the domain has a dot before two letters, or the name is a password: `me:name@db`."""
    last = _end_of(data, domain, min(domain + MAX_NAME_BYTES, stop), _DOMAIN)
    is_address = last > domain and start > first + 1 and data[start - 1] == _COLON
    for at in range(domain + 1, last - 2):
        is_address |= data[at] == _DOT and data[at + 1] > _AT and data[at + 2] > _AT
    return last if is_address else 0


@step
def _add(data: np.ndarray, start: int, end: int, spans: np.ndarray, found: int) -> int:
    """Only whole characters count. Returns the new number of spans, whether or not they fit."""
    while data[start] & 0xC0 == 0x80:
        start += 1
    while data[end] & 0xC0 == 0x80:
        end -= 1
    if found < len(spans):
        spans[found, 0], spans[found, 1] = start, end
    return found + 1


@inlined
def _add_keys(data: np.ndarray, at: int, stop: int, spans: np.ndarray, found: int) -> int:
    while at < stop:
        offset = _first_run(_keys_at(data, at), MIN_KEY_BYTES)
        if offset == WINDOW:
            at += WINDOW - MIN_KEY_BYTES
            continue
        start = at = at + offset
        length = WINDOW
        while length == WINDOW and at < stop:
            length = trailing_zeros(~_keys_at(data, at))
            at = min(at + length, stop)
        if at - start >= MIN_KEY_BYTES and (
            _looks_random(data, start, at)
            or (_has_body(data, start, at) and _has_prefix(data, start, at))
        ):
            found = _add(data, start, _after_last_line(data, start, at, stop), spans, found)
    return found


@kernel
def _find_secrets(blocks: Words, spans: np.ndarray) -> int:
    data, found = blocks.data, 0
    for block in range(len(blocks.counts)):
        first, stop = blocks.bounds[block], blocks.bounds[block + 1]
        found = _add_keys(data, first, stop, spans, found)
        for at in range(first, stop, WINDOW):
            signs = find_byte(data, at, _PERCENT) & find_byte(data, at + 1, _FOUR)
            signs = signs & find_byte(data, at + 2, _ZERO) | find_byte(data, at, _AT)
            while signs:
                sign, signs = at + trailing_zeros(signs), signs & signs - _ONE
                start = _start_of(data, sign, max(first, sign - MAX_NAME_BYTES), _LOCAL)
                domain = min(sign + (1 if data[sign] == _AT else 3), stop)
                end = _address_end(data, start, domain, first, stop)
                if start < sign and end:
                    found = _add(data, start, end, spans, found)
    return found
