"""Counting a word that a block repeats n times as the square root of n, rounded."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.counting.words import Words, hash_word
from hf_compress_bpe.jit.intrinsics import load_eight_bytes, store_eight_bytes
from hf_compress_bpe.jit.kernels import by_reference, int64, kernel, step

# With this many slots for each piece, a search seldom passes its first.
_SPARSENESS = 2
# Unsigned indices spare numba's test for negative ones.
_ONE = np.uint64(1)


@by_reference
class _Block(NamedTuple):
    """Room for one block. Its pieces count from 1, so that a slot of 0 is empty."""

    slots: np.ndarray
    hashes: np.ndarray
    # How often the word occurs, at its first piece. Its other pieces have 0.
    times: np.ndarray
    firsts: np.ndarray


def damped(times: int) -> int:
    return round(times**0.5)


def words_of_blocks(pieces: Words, blocks: Words, *, damp: bool) -> Words:
    """The pieces with their blocks' holders. If damped, each word is once in each block."""
    ends = np.searchsorted(pieces.bounds, blocks.bounds[1:])
    if damp:
        room = int(np.diff(ends, prepend=0).max(initial=0)) + 1
        block = _Block(
            np.empty(_SPARSENESS << room.bit_length(), np.uint16 if room < 1 << 16 else np.uint32),
            *(np.empty(room, kind) for kind in (np.uint64, np.uint32, np.uint32)),
        )
        words = Words(*map(np.empty_like, pieces))
        count = _damp(pieces, ends, block, words)
        pieces = Words(words.data, words.bounds[: count + 1], words.counts[:count])
    return pieces.held_by(blocks, np.diff(ends, prepend=0))


@kernel
def _damp(pieces: Words, ends: np.ndarray, block: _Block, words: Words) -> int:
    """`ends` says where each block ends: first among the pieces, and afterwards among the words."""
    # Short loops that each do one thing are over twice as fast here as one that does it all.
    count = first = words.bounds[0] = 0
    for index in range(len(ends)):
        stop = ends[index]
        bounds = pieces.bounds[first : stop + 1]
        for piece in range(_ONE, np.uint64(len(bounds))):
            start = bounds[piece - _ONE]
            block.hashes[piece] = hash_word(pieces.data, start, bounds[piece] - start)
            block.times[piece] = 0
        _count_repeats(block, len(bounds))
        count, first = _append_firsts(block, pieces.data, bounds, words, int64(count)), stop
        ends[index] = count
    return count


@step
def _count_repeats(block: _Block, stop: int) -> None:
    size = _SPARSENESS
    while size < _SPARSENESS * stop:
        size *= 2
    for place in range(np.uint64(size)):
        block.slots[place] = 0
    mask = np.uint64(size - 1)
    for piece in range(_ONE, np.uint64(stop)):
        # An empty slot then matches too, so no branch depends on whether the word is new.
        mixed = block.hashes[0] = block.hashes[piece]
        place = mixed & mask
        while block.hashes[block.slots[place]] != mixed:
            place = (place + _ONE) & mask
        first = block.slots[place] = np.uint64(block.slots[place]) or piece
        block.times[first] += 1


@step
def _append_firsts(
    block: _Block, data: np.ndarray, bounds: np.ndarray, words: Words, count: int
) -> int:
    found, filled = np.uint64(0), words.bounds[count]
    for piece in range(_ONE, np.uint64(len(bounds))):
        block.firsts[found] = piece
        found += np.uint64(block.times[piece] != 0)
    for first in block.firsts[:found]:
        start = bounds[first - _ONE]
        length = bounds[first] - start
        for at in range(0, max(length, 16), 8):
            store_eight_bytes(words.data, filled + at, load_eight_bytes(data, start + at))
        words.counts[np.uint64(count)] = np.rint(np.sqrt(block.times[first] + 0.0))
        count, filled = count + 1, filled + length
        words.bounds[np.uint64(count)] = filled
    return count
