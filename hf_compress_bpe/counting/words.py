"""Byte strings with counts, packed into arrays."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.arrays import PADDING, bounds_of, padded
from hf_compress_bpe.jit.intrinsics import load_eight_bytes, store_eight_bytes
from hf_compress_bpe.jit.kernels import by_reference, inlined, kernel, step

_CHUNK_BYTES = 1 << 21
_HEAD_MASKS = np.array([(1 << 8 * min(kept, 8)) - 1 for kept in range(17)], np.uint64)
_TAIL_MASKS = np.array([(1 << 8 * max(kept - 8, 0)) - 1 for kept in range(17)], np.uint64)
_MIX_A, _MIX_B = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
NO_HOLDERS = np.empty((0, 0), np.uint64)


@by_reference
class Words(NamedTuple):
    """Word `i` is `data[bounds[i]:bounds[i + 1]]`. None is empty, and `data` is padded."""

    data: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray
    # A row for each word, as holders.py describes, or nothing.
    holders: np.ndarray = NO_HOLDERS

    @classmethod
    def of(cls, counts: Mapping[bytes, int]) -> "Words":
        return cls(
            padded(counts),
            bounds_of(np.fromiter(map(len, counts), np.int64, len(counts))),
            np.fromiter(counts.values(), np.int64, len(counts)),
        )

    @classmethod
    def each_once(cls, data: np.ndarray, bounds: np.ndarray) -> "Words":
        return cls(data, bounds, np.ones(len(bounds) - 1, np.int64))

    @classmethod
    def listed(cls, words: Sequence[bytes]) -> "Words":
        lengths = np.fromiter(map(len, words), np.int64, len(words))
        return cls.each_once(padded(words), bounds_of(lengths))

    @classmethod
    def joined(cls, several: Sequence["Words"]) -> "Words":
        return cls(
            padded(words.content.data for words in several),
            bounds_of(np.concatenate([words.lengths for words in several])),
            np.concatenate([words.counts for words in several]),
            np.concatenate([each.holders for each in several if each.holders.size] or [NO_HOLDERS]),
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

    def to_list(self) -> list[bytes]:
        content = self.content.tobytes()
        return [content[start:end] for start, end in pairwise(self.bounds.tolist())]

    def to_dict(self) -> dict[bytes, int]:
        return dict(zip(self.to_list(), self.counts.tolist(), strict=True))

    def take(self, chosen: np.ndarray) -> "Words":
        bounds = bounds_of(self.bounds[1:][chosen] - self.bounds[:-1][chosen])
        data = np.zeros(bounds[-1] + PADDING, np.uint8)
        _copy_words(self, chosen, data)
        return Words(data, bounds, self.counts[chosen], self._holders_of(chosen))

    def divided(self, cuts: np.ndarray | Sequence[int]) -> "Words":
        """Each part has the count and the holders of its word."""
        # `np.union1d` takes many times as long.
        bounds = np.sort(np.append(self.bounds, np.asarray(cuts, np.int64)), kind="stable")
        bounds = bounds[np.diff(bounds, prepend=-1) != 0]
        words = np.searchsorted(self.bounds, bounds[:-1], "right") - 1
        return Words(self.data, bounds, self.counts[words], self._holders_of(words))

    def held_by(self, blocks: "Words", how_many: np.ndarray | Sequence[int]) -> "Words":
        """These words come from those blocks, so many from each."""
        if not blocks.holders.size:
            return self
        return self._replace(holders=np.repeat(blocks.holders, how_many, axis=0))

    def _holders_of(self, chosen: np.ndarray) -> np.ndarray:
        return self.holders[chosen] if self.holders.size else self.holders

    def in_chunks(self) -> Iterator["Words"]:
        """Copies of a few megabytes each."""
        firsts = np.searchsorted(self.bounds, range(0, self.bounds[-1], _CHUNK_BYTES))
        for first, stop in pairwise(np.union1d(firsts, [len(self.counts)])):
            yield self.take(np.arange(first, stop))

    def hashes(self) -> np.ndarray:
        hashes = np.empty(len(self.counts), np.uint64)
        _hash_words(self, hashes)
        return hashes


@inlined
def sixteen_bytes(data: np.ndarray, start: int, length: int) -> tuple[np.uint64, np.uint64]:
    """Up to 16 bytes as two integers, with zeros after the first `length`."""
    # Unsigned indices spare numba's test for negative ones.
    kept = np.uint64(min(length, 16))
    head = load_eight_bytes(data, start) & _HEAD_MASKS[kept]
    return head, load_eight_bytes(data, start + 8) & _TAIL_MASKS[kept]


@inlined
def mixed_with(mixed: np.uint64, head: np.uint64, tail: np.uint64) -> np.uint64:
    mixed = (head * _MIX_A + mixed) ^ (tail ^ tail >> _HALF) * _MIX_B
    mixed = (mixed ^ mixed >> _HALF) * _MIX_B
    return mixed ^ mixed >> _HALF


@inlined
def hash_word(data: np.ndarray, start: int, length: int) -> np.uint64:
    head, tail = sixteen_bytes(data, start, length)
    mixed = mixed_with(np.uint64(length), head, tail)
    return mixed if length <= 16 else _mixed_with_rest(mixed, data, start, length)


@step
def _mixed_with_rest(mixed: np.uint64, data: np.ndarray, start: int, length: int) -> np.uint64:
    for at in range(16, length, 16):
        head, tail = sixteen_bytes(data, start + at, length - at)
        mixed = mixed_with(mixed, head, tail)
    return mixed


@kernel
def _hash_words(words: Words, hashes: np.ndarray) -> None:
    for word in range(len(hashes)):
        start = words.bounds[word]
        hashes[word] = hash_word(words.data, start, words.bounds[word + 1] - start)


@kernel
def _copy_words(words: Words, chosen: np.ndarray, data: np.ndarray) -> None:
    filled = 0
    for index in range(len(chosen)):
        start, end = words.bounds[chosen[index]], words.bounds[chosen[index] + 1]
        for at in range(start, end, 8):
            store_eight_bytes(data, filled + at - start, load_eight_bytes(words.data, at))
        filled += end - start
    store_eight_bytes(data, filled, np.uint64(0))
