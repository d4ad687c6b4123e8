"""XXH3 of many blocks in one call, after Yann Collet's specification.

Samples and held-out text are chosen by these hashes. The `xxhash` package takes one block at a
time and holds the GIL, which on short rows would keep every other thread waiting.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import (
    high_product,
    inlined,
    int64,
    kernel,
    load_eight_bytes,
    reversed_bytes,
    step,
)

_U = np.uint64
_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07d"
        "ccff7221b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e"
        "3819ef46a9deacd8a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac83"
        "34d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e2b16be587d47a1fc8ff8b8d17ad031ce"
        "45cb3a8f95160428afd7fbcabb4b407e"
    ),
    np.uint8,
).copy()
_S1, _S2, _S3 = _U(0x9E3779B1), _U(0x85EBCA77), _U(0xC2B2AE3D)
_P1, _P2, _P3 = _U(0x9E3779B185EBCA87), _U(0xC2B2AE3D27D4EB4F), _U(0x165667B19E3779F9)
_P4, _P5 = _U(0x85EBCA77C2B2AE63), _U(0x27D4EB2F165667C5)
_MX1, _MX2 = _U(0x165667919E3779F9), _U(0x9FB21C651E98DF25)
_LANE_STARTS = np.array([_S3, _P1, _P2, _P3, _P4, _S2, _P5, _S1], _U)
_LOW_HALF = _U(0xFFFFFFFF)
# Two neighbouring words of the secret combined, named by the offset of the first.
_KEY_8, _KEY_16, _KEY_24, _KEY_32, _KEY_40, _KEY_48 = _SECRET.view(_U)[1:7] ^ _SECRET.view(_U)[2:8]
_HALF_KEY_0, _HALF_KEY_8 = map(_U, _SECRET.view("u4")[0:4:2] ^ _SECRET.view("u4")[1:4:2])

Pair = tuple[np.uint64, np.uint64]


class Hashes(NamedTuple):
    # XXH3's 64-bit hash.
    narrow: np.ndarray
    # The upper half of its 128-bit hash, if the seed is 0.
    upper: np.ndarray


def xxh3(blocks: Words, seed: int = 0) -> Hashes:
    hashes = Hashes(*np.empty((2, len(blocks.counts)), _U))
    _hash_blocks(blocks.data, blocks.bounds, _seeded_secret(seed), _U(seed), *hashes)
    return hashes


@cache
def _seeded_secret(seed: int) -> np.ndarray:
    return (_SECRET.view(_U) + np.array([seed, -seed] * 12).view(_U)).view(np.uint8)


@inlined
def _folded(left: np.uint64, right: np.uint64) -> np.uint64:
    return left * right ^ high_product(left, right)


@inlined
def _avalanche(bits: np.uint64) -> np.uint64:
    bits = (bits ^ bits >> _U(37)) * _MX1
    return bits ^ bits >> _U(32)


@inlined
def _long_avalanche(bits: np.uint64) -> np.uint64:
    bits = (bits ^ bits >> _U(33)) * _P2
    bits = (bits ^ bits >> _U(29)) * _P3
    return bits ^ bits >> _U(32)


@step
def _up_to_sixteen(data: np.ndarray, start: int, end: int, seed: np.uint64) -> Pair:
    length, first = _U(end - start), load_eight_bytes(data, start)
    if length < 4:
        middle = data[(start + end) >> 1]
        packed = _U(data[end - 1]) | length << _U(8) | _U(data[start]) << _U(16)
        packed |= _U(middle) << _U(24)
        turned = reversed_bytes(packed) >> _U(32)
        turned = (turned << _U(13) | turned >> _U(19)) & _LOW_HALF
        narrow = _long_avalanche(_HALF_KEY_0 + seed ^ packed)
        return narrow, _long_avalanche(_HALF_KEY_8 ^ turned)
    if length <= 8:
        first, last = first & _LOW_HALF, load_eight_bytes(data, end - 4) & _LOW_HALF
        bits = _KEY_8 - (seed ^ reversed_bytes(seed & _LOW_HALF)) ^ (last | first << _U(32))
        bits = (bits ^ (bits << _U(49) | bits >> _U(15)) ^ (bits << _U(24) | bits >> _U(40))) * _MX2
        bits = (bits ^ (bits >> _U(35)) + length) * _MX2
        keyed, factor = _KEY_16 ^ (first | last << _U(32)), _P1 + (length << _U(2))
        upper = high_product(keyed, factor) + (keyed * factor << _U(1))
        return bits ^ bits >> _U(28), _avalanche(upper)
    last = load_eight_bytes(data, end - 8)
    left, right = _KEY_24 + seed ^ first, _KEY_40 - seed ^ last
    narrow = _avalanche(length + reversed_bytes(left) + right + _folded(left, right))
    left, right = _KEY_32 ^ first ^ last, _KEY_48 ^ last
    upper = high_product(left, _P1) + (right & ~_LOW_HALF) + (right & _LOW_HALF) * _S2
    lower = left * _P1 + (length - _U(1) << _U(54)) ^ reversed_bytes(upper)
    return narrow, _avalanche(high_product(lower, _P2) + upper * _P2)


@inlined
def _mixed(data: np.ndarray, at: int, key_at: int, seed: np.uint64) -> np.uint64:
    left = load_eight_bytes(data, at) ^ load_eight_bytes(_SECRET, key_at) + seed
    right = load_eight_bytes(data, at + 8) ^ load_eight_bytes(_SECRET, key_at + 8) - seed
    return _folded(left, right)


@inlined
def _crossed(data: np.ndarray, sums: Pair, one: int, other: int, key_at: int) -> Pair:
    of_one = load_eight_bytes(data, one) + load_eight_bytes(data, one + 8)
    of_other = load_eight_bytes(data, other) + load_eight_bytes(data, other + 8)
    return (
        sums[0] + _mixed(data, one, key_at, _U(0)) ^ of_other,
        sums[1] + _mixed(data, other, key_at + 16, _U(0)) ^ of_one,
    )


@step
def _up_to_240(data: np.ndarray, start: int, end: int, seed: np.uint64) -> Pair:
    length = end - start
    narrow = _U(length) * _P1
    sums = narrow, _U(0)
    if length <= 128:
        for offset in range((length - 1) // 32 * 16, -1, -16):
            one, other = start + offset, end - 16 - offset
            narrow += _mixed(data, one, 2 * offset, seed)
            narrow += _mixed(data, other, 2 * offset + 16, seed)
            sums = _crossed(data, sums, one, other, 2 * offset)
    else:
        for offset in range(0, length - 15, 16):
            key_at = offset if offset < 128 else offset - 125
            narrow += _mixed(data, start + offset, key_at, seed)
            if offset % 32:
                sums = _crossed(data, sums, start + offset - 16, start + offset, key_at - 16)
            if offset == 112:
                narrow, sums = _avalanche(narrow), (_avalanche(sums[0]), _avalanche(sums[1]))
        narrow += _mixed(data, end - 16, int64(119), seed)
        sums = _crossed(data, sums, end - 16, end - 32, int64(103))
    upper = sums[0] * _P1 + sums[1] * _P4 + _U(length) * _P2
    return _avalanche(narrow), _U(0) - _avalanche(upper)


@inlined
def _with_stripe(data: np.ndarray, at: int, secret: np.ndarray, key_at: int, sums: Pair) -> Pair:
    one, other = load_eight_bytes(data, at), load_eight_bytes(data, at + 8)
    left = one ^ load_eight_bytes(secret, key_at)
    right = other ^ load_eight_bytes(secret, key_at + 8)
    return (
        sums[0] + other + (left & _LOW_HALF) * (left >> _U(32)),
        sums[1] + one + (right & _LOW_HALF) * (right >> _U(32)),
    )


@inlined
def _merged(sums: Pair, secret: np.ndarray, key_at: int) -> np.uint64:
    left = sums[0] ^ load_eight_bytes(secret, key_at)
    return _folded(left, sums[1] ^ load_eight_bytes(secret, key_at + 8))


@step
def _long(data: np.ndarray, start: int, end: int, secret: np.ndarray) -> Pair:
    """The eight lanes meet only in pairs, so each pair is taken by itself, in registers."""
    narrow, upper = _U(end - start) * _P1, ~(_U(end - start) * _P2)
    for lane in range(0, 64, 16):
        sums = _LANE_STARTS[lane >> 3], _LANE_STARTS[(lane >> 3) + 1]
        for stripe in range((end - start - 1) >> 6):
            at, key_at = start + 64 * stripe + lane, 8 * (stripe & 15) + lane
            sums = _with_stripe(data, at, secret, key_at, sums)
            if stripe & 15 == 15:
                sums = (
                    (sums[0] ^ sums[0] >> _U(47) ^ load_eight_bytes(secret, 128 + lane)) * _S1,
                    (sums[1] ^ sums[1] >> _U(47) ^ load_eight_bytes(secret, 136 + lane)) * _S1,
                )
        sums = _with_stripe(data, end - 64 + lane, secret, 121 + lane, sums)
        narrow += _merged(sums, secret, 11 + lane)
        upper += _merged(sums, secret, 117 + lane)
    return _avalanche(narrow), _avalanche(upper)


@kernel
def _hash_blocks(
    data: np.ndarray,
    bounds: np.ndarray,
    secret: np.ndarray,
    seed: np.uint64,
    narrow: np.ndarray,
    upper: np.ndarray,
) -> None:
    for block in range(len(narrow)):
        start, end = bounds[block], bounds[block + 1]
        if end - start <= 16:
            narrow[block], upper[block] = _up_to_sixteen(data, start, end, seed)
        elif end - start <= 240:
            narrow[block], upper[block] = _up_to_240(data, start, end, seed)
        else:
            narrow[block], upper[block] = _long(data, start, end, secret)
