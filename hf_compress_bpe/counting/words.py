"""Byte strings with counts, packed into arrays."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit import inlined, kernel, load_eight_bytes

# Kernels read up to 16 bytes past the start of the last word.
PADDING = 16

_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_MIX_A, _MIX_B = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


class Words(NamedTuple):
    """Word `i` is `data[bounds[i]:bounds[i + 1]]`. None is empty, and `data` is padded."""

    data: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, counts: Mapping[bytes, int]) -> "Words":
        return cls(
            padded(counts),
            bounds_of(np.fromiter(map(len, counts), np.int64, len(counts))),
            np.fromiter(counts.values(), np.int64, len(counts)),
        )

    @classmethod
    def joined(cls, several: Sequence["Words"]) -> "Words":
        return cls(
            padded(words.content.data for words in several),
            bounds_of(np.concatenate([words.lengths for words in several])),
            np.concatenate([words.counts for words in several]),
        )

    @property
    def content(self) -> np.ndarray:
        return self.data[: self.bounds[-1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def text_bytes(self) -> float:
        """The size of the text that the counts stand for."""
        return float(np.multiply(self.lengths, self.counts, dtype=np.float64).sum())

    def to_dict(self) -> dict[bytes, int]:
        content = self.content.tobytes()
        words = (content[start:end] for start, end in pairwise(self.bounds.tolist()))
        return dict(zip(words, self.counts.tolist(), strict=True))

    def take(self, chosen: np.ndarray) -> "Words":
        bounds = bounds_of(self.lengths[chosen])
        data = np.zeros(bounds[-1] + PADDING, np.uint8)
        _copy_words(self, chosen, data)
        return Words(data, bounds, self.counts[chosen])

    def hashes(self) -> np.ndarray:
        hashes = np.empty(len(self.counts), np.uint64)
        _hash_words(self, hashes)
        return hashes


def padded(chunks: Iterable[bytes | memoryview]) -> np.ndarray:
    return np.frombuffer(bytearray().join([*chunks, bytes(PADDING)]), np.uint8)


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


@inlined
def up_to_eight_bytes(data: np.ndarray, start: int, length: int) -> np.uint64:
    return load_eight_bytes(data, start) & _LOW_BYTES[np.uint64(max(min(length, 8), 0))]


@inlined
def hash_word(words: Words, word: int) -> np.uint64:
    # Unsigned indices spare numba's test for negative ones.
    start, end = words.bounds[np.uint64(word)], words.bounds[np.uint64(word + 1)]
    mixed = np.uint64(end - start) * _MIX_B
    while True:
        mixed = (mixed ^ up_to_eight_bytes(words.data, start, end - start)) * _MIX_A
        mixed ^= mixed >> _HALF
        mixed = (mixed ^ up_to_eight_bytes(words.data, start + 8, end - start - 8)) * _MIX_B
        mixed ^= mixed >> _HALF
        start += 16
        if start >= end:
            return mixed


@kernel
def _hash_words(words: Words, hashes: np.ndarray) -> None:
    for word in range(len(hashes)):
        hashes[word] = hash_word(words, word)


@kernel
def _copy_words(words: Words, chosen: np.ndarray, data: np.ndarray) -> None:
    filled = 0
    for index in range(len(chosen)):
        for at in range(words.bounds[chosen[index]], words.bounds[chosen[index] + 1]):
            data[filled] = words.data[at]
            filled += 1
