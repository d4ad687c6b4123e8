"""Finding special tokens in a batch of documents."""

from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.corpus.blocks import marker_pattern
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import kernel, load_eight_bytes

_ONES, _TOP_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


class Markers:
    def __init__(self, markers: Sequence[str]) -> None:
        self._pattern, encoded = marker_pattern(markers), [marker.encode() for marker in markers]
        self.longest = max(map(len, encoded), default=0)
        self._first_bytes = np.array(sorted({marker[0] for marker in encoded}), np.uint64) * _ONES
        self._starts = np.zeros((256, 256), np.bool_)
        for marker in encoded:
            self._starts[tuple(marker[:2])] = True

    def edges_in(self, documents: Words, unsettled: int = 0) -> list[int]:
        """The start and end of each, but of none that starts in the last `unsettled` bytes."""
        data, bounds = documents.data, documents.bounds
        likely, stop = np.empty(1024, np.int64), max(bounds[-1] - unsettled, bounds[-2])
        count = _find_likely(data, stop, self._first_bytes, self._starts, likely)
        if count > len(likely):
            likely = np.empty(count, np.int64)
            _find_likely(data, stop, self._first_bytes, self._starts, likely)
        ends, edges, text = bounds[np.searchsorted(bounds, likely[:count], "right")], [0], data.data
        for start, end in zip(likely[:count].tolist(), ends.tolist(), strict=True):
            if start >= edges[-1] and (found := self._pattern.match(text, start, end)):
                edges += found.span()
        return edges[1:]

    def removed_from(self, documents: Words, unsettled: int = 0) -> Words:
        """Each marker ends a document."""
        if not (edges := self.edges_in(documents, unsettled)):
            return documents
        pieces = Words.each_once(documents.data, np.union1d(documents.bounds, edges))
        return pieces.take(np.flatnonzero(~np.isin(pieces.bounds[:-1], edges[::2])))


@kernel
def _find_likely(
    data: np.ndarray, stop: int, first_bytes: np.ndarray, starts: np.ndarray, likely: np.ndarray
) -> int:
    """List the places with a marker's first two bytes, as far as there is room, and count them."""
    found = 0
    for start in range(0, stop, 16):
        head, tail = load_eight_bytes(data, start), load_eight_bytes(data, start + 8)
        equal = np.uint64(0)
        for repeated in first_bytes:
            equal |= (head ^ repeated) - _ONES & ~(head ^ repeated)
            equal |= (tail ^ repeated) - _ONES & ~(tail ^ repeated)
        if not equal & _TOP_BITS:
            continue
        for at in range(start, min(start + 16, stop)):
            if starts[data[at], data[at + 1]]:
                if found < len(likely):
                    likely[found] = at
                found += 1
    return found
