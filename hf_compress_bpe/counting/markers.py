"""Finding special tokens in a batch of documents."""

import re
from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.kernels import kernel

_STRETCH_BYTES = 512
_MOST_TRIED = 8


class Markers:
    def __init__(self, markers: Sequence[str]) -> None:
        # Of two that start at one place, the longer wins.
        encoded = sorted((marker.encode() for marker in markers), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, encoded)))
        self.longest = max(map(len, encoded), default=0)
        self._starts = np.zeros((256, 256), np.bool_)
        for marker in encoded:
            self._starts[tuple(marker[:2])] = True
        pairs = np.argwhere(self._starts).astype(np.uint8)
        self._pairs = np.ascontiguousarray(pairs if len(pairs) <= _MOST_TRIED else pairs[:0])

    def edges_in(self, documents: Words, unsettled: int = 0) -> list[int]:
        """The start and end of each, but of none that starts in the last `unsettled` bytes."""
        if not self.longest:
            return []
        data, bounds = documents.data, documents.bounds
        likely, stop = np.empty(1024, np.int64), max(bounds[-1] - unsettled, bounds[-2])
        count = _find_likely(data, stop, self._pairs, self._starts, likely)
        if count > len(likely):
            likely = np.empty(count, np.int64)
            _find_likely(data, stop, self._pairs, self._starts, likely)
        ends, edges, text = bounds[np.searchsorted(bounds, likely[:count], "right")], [0], data.data
        for start, end in zip(likely[:count].tolist(), ends.tolist(), strict=True):
            if start >= edges[-1] and (found := self._pattern.match(text, start, end)):
                edges += found.span()
        return edges[1:]

    def removed_from(self, documents: Words, unsettled: int = 0) -> Words:
        """Nothing joins the text on either side of one."""
        if not (edges := self.edges_in(documents, unsettled)):
            return documents
        pieces = documents.divided(edges)
        return pieces.take(np.flatnonzero(~np.isin(pieces.bounds[:-1], edges[::2])))


@kernel
def _find_likely(
    data: np.ndarray, stop: int, pairs: np.ndarray, starts: np.ndarray, likely: np.ndarray
) -> int:
    """List the places with a marker's first two bytes, as far as there is room, and count them."""
    found, one = 0, np.uint64(1)
    for start in range(0, stop, _STRETCH_BYTES):
        stretch = range(np.uint64(start), np.uint64(min(start + _STRETCH_BYTES, stop)))
        # If the pairs are few, this loop rules a stretch out many bytes at a time.
        may_hold = not len(pairs)
        for pair in range(len(pairs)):
            first, second = pairs[pair, 0], pairs[pair, 1]
            for at in stretch:
                may_hold |= (data[at] == first) & (data[at + one] == second)
        if not may_hold:
            continue
        for at in stretch:
            if starts[data[at], data[at + one]]:
                if found < len(likely):
                    likely[found] = at
                found += 1
    return found
