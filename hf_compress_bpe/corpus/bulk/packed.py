"""Many whole documents in two arrays, so that no Python object is made for each."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.arrays import padded
from hf_compress_bpe.corpus.reading import Part


class Packed(NamedTuple):
    """Document `i` is `data[bounds[i]:bounds[i + 1]]`: valid UTF-8, and not empty."""

    data: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, chunks: Iterable[bytes | memoryview], bounds: Sequence[int]) -> "Packed":
        return cls(padded(chunks), np.array(bounds, np.int64))

    @property
    def size(self) -> int:
        return int(self.bounds[-1])

    @property
    def documents(self) -> int:
        return len(self.bounds) - 1


def packed_lines(chunk: bytes) -> Iterator[Part | Packed]:
    """The first line may have begun in the chunk before, and the last may go on in the next."""
    first, last = chunk.find(b"\n") + 1, chunk.rfind(b"\n") + 1
    if first:
        yield chunk[:first], True
    if first < last:
        data = padded([memoryview(chunk)[first:last]])
        yield Packed(data, np.append(0, np.flatnonzero(data == ord("\n")) + 1))
    if last < len(chunk):
        yield chunk[last:], False
