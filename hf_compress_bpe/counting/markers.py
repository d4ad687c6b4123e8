"""Finding special tokens in a batch of documents."""

import re
from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.intrinsics import WINDOW, find_byte, trailing_zeros
from hf_compress_bpe.jit.kernels import kernel


class Markers:
    def __init__(self, markers: Sequence[str]) -> None:
        # Of two that start at one place, the longer wins.
        encoded = sorted((marker.encode() for marker in markers), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, encoded)))
        self.longest = max(map(len, encoded), default=0)
        self._starts = np.array(sorted({(*marker, -1)[:2] for marker in encoded}), np.int16)

    def edges_in(self, documents: Words, unsettled: int = 0) -> list[int]:
        """The start and end of each, but of none that starts in the last `unsettled` bytes."""
        if not self.longest:
            return []
        data, bounds = documents.data, documents.bounds
        likely, stop = np.empty(1024, np.int64), max(bounds[-1] - unsettled, bounds[-2])
        count = _find_likely(data, stop, self._starts, likely)
        if count > len(likely):
            likely = np.empty(count, np.int64)
            _find_likely(data, stop, self._starts, likely)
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
def _find_likely(data: np.ndarray, stop: int, starts: np.ndarray, likely: np.ndarray) -> int:
    """List the places with a marker's first two bytes, as far as there is room, and count them.

    `starts` has those two in each row, or the first and -1.
    """
    found = 0
    for at in range(0, stop, WINDOW):
        places = np.uint64(0)
        for row in range(len(starts)):
            seconds = find_byte(data, at + 1, starts[row, 1]) | np.uint64(starts[row, 1] >> 8)
            places |= find_byte(data, at, starts[row, 0]) & seconds
        while places and at + trailing_zeros(places) < stop:
            if found < len(likely):
                likely[found] = at + trailing_zeros(places)
            found, places = found + 1, places & places - np.uint64(1)
    return found
