"""Counting a word that a block repeats n times as the square root of n, rounded."""

import numpy as np

from hf_compress_bpe.counting.words import Words, hash_word
from hf_compress_bpe.jit import kernel, load_eight_bytes, store_eight_bytes

# `word` counts from 1, so that a fresh table is empty.
_SEEN = np.dtype([("hash", "u8"), ("word", "i8")], align=True)


def damped(times: int) -> int:
    return round(times**0.5)


def damped_words(pieces: Words, block_ends: np.ndarray) -> Words:
    """Each word once for each block that has it."""
    piece_ends = np.searchsorted(pieces.bounds, block_ends)
    most_pieces = int(np.diff(piece_ends, prepend=0).max(initial=1))
    seen = np.zeros(2 << most_pieces.bit_length(), _SEEN)
    words = Words(*map(np.empty_like, pieces))
    count = _damp(pieces, piece_ends, seen, words)
    return Words(words.data, words.bounds[: count + 1], words.counts[:count])


@kernel
def _damp(pieces: Words, piece_ends: np.ndarray, seen: np.ndarray, words: Words) -> int:
    # Unsigned indices spare numba's test for negative ones.
    mask, one = np.uint64(len(seen) - 1), np.uint64(1)
    count = first = filled = words.bounds[0] = 0
    for stop in piece_ends:
        earlier = count
        for piece in range(np.uint64(first), np.uint64(stop)):
            start = pieces.bounds[piece]
            length = pieces.bounds[piece + one] - start
            mixed = hash_word(pieces.data, start, length)
            place = mixed & mask
            while (seen[place].word > earlier) & (seen[place].hash != mixed):
                place = (place + one) & mask
            # Whether the word is new cannot be predicted, so it is written in either case.
            entry = seen[place]
            is_new = entry.word <= earlier
            for at in range(0, max(length, 16), 8):
                store_eight_bytes(
                    words.data, filled + at, load_eight_bytes(pieces.data, start + at)
                )
            words.counts[np.uint64(count)] = 0
            count, filled = count + is_new, filled + length * is_new
            words.bounds[np.uint64(count)] = filled
            entry.hash, entry.word = mixed, max(entry.word, count * is_new)
            words.counts[np.uint64(entry.word - 1)] += 1
        first = stop
    for word in range(count):
        words.counts[word] = np.rint(np.sqrt(words.counts[word] + 0.0))
    return count
