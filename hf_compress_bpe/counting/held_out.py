"""The text that a run is scored on: one pool, and a part for each source."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hf_compress_bpe.counting.sample import Sample, WeightedBlock

HELD_OUT_BYTES = 8_000_000
# Some boilerplate is in any two samples of a corpus.
NOTABLE_OVERLAP = 0.05
# The pool of a large corpus may hold little or none of a small source.
_MIN_SOURCE_BYTES = 250_000


class HeldOutSource(NamedTuple):
    name: str | None
    texts: list[str]


class HeldOut:
    def __init__(self) -> None:
        self._pool = Sample(HELD_OUT_BYTES)
        self._own: dict[str | None, Sample] = defaultdict(lambda: Sample(_MIN_SOURCE_BYTES))
        self._numbers: dict[str | None, int] = {}

    def offer(self, block: bytes, source: str | None) -> None:
        self._pool.offer(block, document=self._numbers.setdefault(source, len(self._numbers)))
        self._own[source].offer(block)

    def blocks(self) -> list[WeightedBlock]:
        return self._pool.blocks()

    def by_source(self, names: Iterable[str | None]) -> list[HeldOutSource]:
        """Nothing for a single source."""
        pooled = defaultdict(list)
        for entry in self._pool.entries():
            pooled[entry.document].append(entry.block)
        sources = []
        for name in names:
            own = (block for block, _ in self._own[name].blocks())
            blocks = dict.fromkeys([*pooled[self._numbers.get(name, -1)], *own])
            sources.append(HeldOutSource(name, list(map(bytes.decode, blocks))))
        return sources if sources[1:] else []
