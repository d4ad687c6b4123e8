"""A bounded sample of blocks that does not depend on their order."""

import heapq
from collections.abc import Iterable

from xxhash import xxh3_128_intdigest

# What Python spends on each entry, so that very short documents cannot outgrow the budget.
_ENTRY_BYTES = 160

# A block and how often it counts.
WeightedBlock = tuple[bytes, int]


class Sample:
    """The distinct blocks with the smallest hashes, just enough of them to reach `max_bytes`.

    The sample of several samples equals the sample of all their text.
    """

    def __init__(self, max_bytes: int, entry_bytes: int = _ENTRY_BYTES) -> None:
        self._room, self._entry_bytes = max_bytes, entry_bytes
        self._blocks: dict[int, WeightedBlock] = {}
        self._negated_hashes: list[int] = []

    def offer(self, block: bytes, weight: int = 1) -> None:
        key = -xxh3_128_intdigest(block)
        if self._room <= 0 and (not self._blocks or key < self._negated_hashes[0]):
            return
        if key in self._blocks:
            self._blocks[key] = block, self._blocks[key][1] + weight
            return
        self._blocks[key] = block, weight
        heapq.heappush(self._negated_hashes, key)
        self._room -= len(block) + self._entry_bytes
        while True:
            largest = len(self._blocks[self._negated_hashes[0]][0]) + self._entry_bytes
            if self._room + largest > 0:
                return
            del self._blocks[heapq.heappop(self._negated_hashes)]
            self._room += largest

    def blocks(self) -> list[WeightedBlock]:
        """Smallest hash first."""
        return [self._blocks[key] for key in sorted(self._blocks, reverse=True)]


def texts_of(blocks: Iterable[WeightedBlock]) -> list[str]:
    return [block.decode() for block, _ in blocks]
