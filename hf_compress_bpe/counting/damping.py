"""Counting a word that a block repeats n times as the square root of n, rounded."""

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import kernel

_SEEN = np.dtype([("hash", "u8"), ("block", "i4"), ("times", "i4")], align=True)


def damped(times: int) -> int:
    return round(times**0.5)


def damped_counts(pieces: Words, block_ends: np.ndarray) -> np.ndarray:
    """1 for each piece that raises its word's damped count within its block, else 0."""
    longest_block = int(np.diff(block_ends, prepend=0).max(initial=1))
    seen = np.zeros(2 << longest_block.bit_length(), _SEEN)
    counts = np.empty(len(pieces.counts), np.int64)
    _damp(pieces.hashes(), np.searchsorted(pieces.bounds, block_ends), seen, counts)
    return counts


@kernel
def _damp(hashes: np.ndarray, block_ends: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> None:
    mask = len(seen) - 1
    block = 0
    for piece in range(len(hashes)):
        while block == 0 or piece == block_ends[block - 1]:
            block += 1
        place = np.int64(hashes[piece]) & mask
        while seen[place].block == block and seen[place].hash != hashes[piece]:
            place = (place + 1) & mask
        entry = seen[place]
        before = entry.times if entry.block == block else 0
        entry.hash, entry.block, entry.times = hashes[piece], block, before + 1
        counts[piece] = np.rint(np.sqrt(before + 1.0)) - np.rint(np.sqrt(before + 0.0))
