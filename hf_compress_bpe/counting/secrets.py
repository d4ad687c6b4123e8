"""Finding what looks like a key or an e-mail address, so that no part of it is learned."""

import string

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.kernels import inlined, int64, kernel, step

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
_KEY, _LOCAL, _DOMAIN, _LETTER, _DIGIT, _LOWER, _CONSONANT = (1 << bit for bit in range(7))
_CLUSTER_POINTS, _CASE_POINTS, _DIGIT_POINTS = 2, 2, 4
_STRETCH_BYTES = 256


def _table(values: dict[str, int]) -> np.ndarray:
    table = np.zeros(256, np.int8)
    for characters, value in values.items():
        table[list(characters.encode())] += value
    return table


def _either_case(letters: str) -> str:
    return letters + letters.upper()


_KINDS = _table(
    {
        KEY_CHARACTERS: _KEY,
        string.ascii_letters + string.digits + "._%+-\\": _LOCAL,
        string.ascii_letters + string.digits + ".-": _DOMAIN,
        string.ascii_letters: _LETTER,
        string.digits: _DIGIT,
        string.ascii_lowercase: _LOWER,
        _either_case("bcdfghjklmnpqrstvwxz"): _CONSONANT,
    }
)
_KINDS[128:] = _LOCAL | _DOMAIN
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


def ends_around_secrets(blocks: Words) -> np.ndarray:
    """The end of each block, and a cut before and after every character of a key or an address."""
    is_cut = np.zeros(blocks.bounds[-1] + 1, np.bool_)
    if not _mark_secrets(blocks.data, blocks.bounds, is_cut):
        return blocks.bounds[1:]
    is_cut[blocks.bounds] = True
    return np.flatnonzero(is_cut)[1:]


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
    points = before = consonants = 0
    for at in range(start, end):
        kind = int64(_KINDS[data[at]])
        consonants = consonants + 1 if kind & _CONSONANT else 0
        points += _POINTS[data[at]] + _CLUSTER_POINTS * (consonants >= 3)
        points += _CASE_POINTS * ((before & _LOWER != 0) & (kind & (_LETTER | _LOWER) == _LETTER))
        points += _DIGIT_POINTS * ((before | kind) & (_LETTER | _DIGIT) == _LETTER | _DIGIT)
        if points >= RANDOM_POINTS:
            return _is_varied(data, start, end)
        points, before = max(points, 0), kind
    return False


@step
def _is_varied(data: np.ndarray, start: int, end: int) -> bool:
    seen = variety = 0
    for at in range(start, end):
        bit = 1 << (data[at] & 31 | (data[at] < 64) << 5)
        variety, seen = variety + (seen & bit == 0), seen | bit
    return variety >= MIN_VARIETY


@step
def _has_body(data: np.ndarray, start: int, end: int) -> bool:
    length = 0
    for at in range(start, end):
        length = length + 1 if _KINDS[data[at]] & (_LETTER | _DIGIT) else 0
        if length == MIN_BODY_BYTES:
            return True
    return False


@step
def _has_prefix(data: np.ndarray, start: int, end: int) -> bool:
    for at in range(start, end - MIN_BODY_BYTES):
        if not _STARTS_PREFIX[data[at], data[at + 1]]:
            continue
        if at > start and _KINDS[data[at - 1]] & (_LETTER | _DIGIT):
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


@inlined
def _mark(data: np.ndarray, is_cut: np.ndarray, start: int, end: int) -> None:
    for at in range(start, end + 1):
        is_cut[at] |= data[at] & 0xC0 != 0x80


@inlined
def _is_escaped_sign(data: np.ndarray, at: int) -> bool:
    one = np.uint64(1)
    return (data[at] == _PERCENT) & (data[at + one] == _FOUR) & (data[at + one + one] == _ZERO)


@kernel
def _mark_secrets(data: np.ndarray, bounds: np.ndarray, is_cut: np.ndarray) -> int:
    found = 0
    for block in range(len(bounds) - 1):
        first, stop = bounds[block], bounds[block + 1]
        # A run that is long enough holds one of these places, and most are ruled out at once.
        at = first + MIN_KEY_BYTES - 1
        while at < stop:
            start = _start_of(data, at + 1, first, _KEY)
            if start + MIN_KEY_BYTES > at + 1:
                at = start + MIN_KEY_BYTES - 1
                continue
            end = _end_of(data, at, stop, _KEY)
            if _looks_random(data, start, end) or _has_prefix(data, start, end):
                _mark(data, is_cut, start, _after_last_line(data, start, end, stop))
                found += 1
            at = end + MIN_KEY_BYTES
        for stretch in range(first, stop, _STRETCH_BYTES):
            places = range(np.uint64(stretch), np.uint64(min(stretch + _STRETCH_BYTES, stop)))
            has_sign = False
            for place in places:
                has_sign |= (data[place] == _AT) | _is_escaped_sign(data, place)
            if not has_sign:
                continue
            for place in places:
                if data[place] == _AT or _is_escaped_sign(data, place):
                    sign = int64(place)
                    start = _start_of(data, sign, max(first, sign - MAX_NAME_BYTES), _LOCAL)
                    domain = min(sign + (1 if data[place] == _AT else 3), stop)
                    end = _address_end(data, start, domain, first, stop)
                    if start < sign and end:
                        _mark(data, is_cut, start, end)
                        found += 1
    return found
