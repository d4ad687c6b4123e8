"""Counted conditional entropy, by sorting.

An n-gram is a pair: the rank of its first n-1 tokens, and its last token. One sort of such pairs
gives the counts at one order and the ranks for the next. N-grams that start with different
tokens never meet, so the work is done for one range of first tokens at a time, in little memory.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

PART_POSITIONS = 1 << 16  # the arrays of one part then stay in the processor's cache
MAX_PARTS = 256
_WINDOW = 1 << 16
MAX_THREADS = 2  # each holds a part
# Below an id: its fold, if the text has two, and whether the next id is in the same document.
FOLD, GOES_ON, MARK_BITS = 1, 2, 2

Result = TypeVar("Result")


class OrderCount(NamedTuple):
    entropy: float | None  # bits per token
    ngrams: int
    singletons: int  # n-grams that occur once


def count_orders(
    ids: np.ndarray, lengths: np.ndarray, orders: Sequence[int], threads: int = 1
) -> dict[int, OrderCount]:
    """For documents of the given lengths, laid end to end in `ids`."""
    highest = max(1, min(max(orders), int(lengths.max())))
    bits, repeated = np.zeros(highest + 1), np.zeros(highest + 1, np.int64)
    counts = count_ids(ids)
    bits[1] = _sum_n_log_n(np.array([len(ids)])) - _sum_n_log_n(counts)
    repeated[1] = counts[counts > 1].sum()
    text = marked(ids, lengths)

    def count_part(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits, repeated = np.zeros(highest + 1), np.zeros(highest + 1, np.int64)
        ranks = ids_in(last := text.take(positions))
        for order in range(2, highest + 1):
            if not (inside := last & GOES_ON != 0).any():
                break
            positions, ranks = positions[inside] + 1, ranks[inside]
            ranks -= ranks.min()
            by_gram, starts_gram = sort_pairs(ranks, ids_in(last := text.take(positions)))
            # What follows a context seen once costs 0 bits at every higher order: drop it.
            repeats = np.flatnonzero(~(starts_gram & np.append(starts_gram[1:], True)))
            bits[order] += _sum_n_log_n(np.bincount(ranks))
            kept, ranks = by_gram[repeats], np.cumsum(starts_gram[repeats])
            positions, last = positions[kept], last[kept]
            bits[order] -= _sum_n_log_n(np.bincount(ranks))
            repeated[order] += len(positions)
        return bits, repeated

    for part in Parts(ids, counts, threads).map(count_part) if highest > 1 else ():
        bits, repeated = bits + part[0], repeated + part[1]
    results = {}
    for order in orders:
        total = int(np.maximum(lengths - (order - 1), 0).sum()) if order <= highest else 0
        results[order] = (
            OrderCount(max(0.0, float(bits[order]) / total), total, total - int(repeated[order]))
            if total
            else OrderCount(None, 0, 0)
        )
    return results


def count_ids(ids: np.ndarray) -> np.ndarray:
    """`np.bincount`, without its 8-byte copy of every id."""
    counts = np.zeros(int(ids.max(initial=0)) + 1, np.int64)
    step = max(4 * _WINDOW, len(counts))
    for start in range(0, len(ids), step):
        counts += np.bincount(ids[start : start + step], minlength=len(counts))
    return counts


def marked(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each id with its marks, since fetching from a random position is most of the work."""
    text = ids.astype(np.uint32)
    text <<= MARK_BITS
    text |= GOES_ON
    text[np.cumsum(lengths[lengths > 0]) - 1] ^= GOES_ON
    return text


def ids_in(text: np.ndarray) -> np.ndarray:
    return (text >> MARK_BITS).astype(np.int64)


class Parts:
    """All positions, in parts of similar size, with all those of one token in the same part."""

    def __init__(self, ids: np.ndarray, counts: np.ndarray, threads: int) -> None:
        self._threads = min(threads, MAX_THREADS)
        size = max(PART_POSITIONS, len(ids) // (MAX_PARTS - 1) + 1)
        part_of = (np.cumsum(counts) // size).astype(np.uint8)
        self._used = np.flatnonzero(np.bincount(part_of, counts))
        # Each window's positions, sorted by part, take only two bytes apiece.
        self._starts, self._offsets = np.arange(0, len(ids), _WINDOW), np.empty(len(ids), np.uint16)

        def sort_window(start: int) -> np.ndarray:
            parts = part_of.take(ids[start : start + _WINDOW])
            order = self._offsets[start : start + _WINDOW] = parts.argsort(kind="stable")
            return start + parts[order].searchsorted(np.arange(MAX_PARTS + 1))

        with ThreadPoolExecutor(self._threads) as pool:
            self._bounds = np.array(list(pool.map(sort_window, self._starts))).T

    def map(self, work: Callable[[np.ndarray], Result]) -> Iterator[Result]:
        def on_part(part: int) -> Result:
            starts, ends = self._bounds[part : part + 2]
            sizes = ends - starts
            places = np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
            return work(np.repeat(self._starts, sizes) + self._offsets.take(places))

        with ThreadPoolExecutor(self._threads) as pool:
            yield from pool.map(on_part, self._used)


def sort_pairs(ranks: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts the pairs, and whether each pair in that order is a new one."""
    keys = ranks * (int(tokens.max()) + 1)
    keys += tokens
    index_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + index_bits < 64:
        # Carrying the index in the low bits is several times as fast as argsort.
        keys <<= index_bits
        keys |= np.arange(len(keys))
        keys.sort()
        order = keys & ((1 << index_bits) - 1)
        keys >>= index_bits
    else:
        order = keys.argsort()
        keys = keys[order]
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    return order, is_new


def _sum_n_log_n(counts: np.ndarray) -> float:
    counts = counts[np.flatnonzero(counts > 1)]
    return float((counts * np.log2(counts)).sum())
