"""Finding what looks like a key or an e-mail address, so that no part of it is learned."""

import string

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import inlined, int64, kernel, step

MIN_KEY_BYTES = 16
# A key is a run of these in which some stretch earns RANDOM_POINTS. Words and names lose points.
KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/-"
RANDOM_POINTS = 16
# It also has so many distinct characters, whatever their case, which DNA has not.
MIN_VARIETY = 8
# After one of these, any run is a key if so many letters or digits end it.
KEY_PREFIXES = "sk- sk_ pk_ hf_ ghp_ gho_ ghs_ ghu_ glpat- xox AKIA AIza".split()  # noqa: SIM905
MIN_BODY_BYTES = 12

_AT, _DOT = b"@."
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
        string.ascii_letters + string.digits + "._%+-": _LOCAL,
        string.ascii_letters + string.digits + ".-": _DOMAIN,
        string.ascii_letters: _LETTER,
        string.digits: _DIGIT,
        string.ascii_lowercase: _LOWER,
        _either_case("bcdfghjklmnpqrstvwxz"): _CONSONANT,
    }
)
_POINTS = _table(
    {
        _either_case("etaoinsr"): -1,
        _either_case("bcdfghlmpu"): 1,
        _either_case("kvwy"): 2,
        _either_case("jqxz"): 4,
        "_+/-": -3,
    }
)
_PREFIXES = np.array([list(prefix.encode().ljust(8, b"\0")) for prefix in KEY_PREFIXES], np.uint8)


def ends_around_secrets(blocks: Words) -> np.ndarray:
    """The end of each block, and a cut before and after every byte of a key or an address."""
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
def _has_prefix(data: np.ndarray, start: int, end: int) -> bool:
    if end - _start_of(data, end, start, _LETTER | _DIGIT) < MIN_BODY_BYTES:
        return False
    for prefix in range(len(_PREFIXES)):
        same = 0
        while _PREFIXES[prefix, same] == data[start + same]:
            same += 1
        if not _PREFIXES[prefix, same]:
            return True
    return False


@step
def _address_end(data: np.ndarray, sign: int, stop: int) -> int:
    """Where the letters after the domain's last dot end, or 0 if there are not two."""
    end = 0
    for at in range(sign + 2, _end_of(data, sign + 1, stop, _DOMAIN)):
        if data[at] == _DOT:
            after = _end_of(data, at + 1, stop, _LETTER)
            end = after if after >= at + 3 else end
    return end


@inlined
def _mark(is_cut: np.ndarray, start: int, end: int) -> None:
    for at in range(start, end + 1):
        is_cut[at] = True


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
                _mark(is_cut, start, end)
                found += 1
            at = end + MIN_KEY_BYTES
        for stretch in range(first, stop, _STRETCH_BYTES):
            places = range(np.uint64(stretch), np.uint64(min(stretch + _STRETCH_BYTES, stop)))
            has_sign = False
            for place in places:
                has_sign |= data[place] == _AT
            if not has_sign:
                continue
            for place in places:
                if data[place] == _AT:
                    start = _start_of(data, int64(place), first, _LOCAL)
                    end = _address_end(data, int64(place), stop)
                    if start < place and end:
                        _mark(is_cut, start, end)
                        found += 1
    return found
