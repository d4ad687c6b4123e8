"""A bounded sample of blocks that does not depend on their order."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from hf_compress_bpe.counting.holders import part_of

# What Python spends on each entry, so that very short documents cannot outgrow the budget.
ENTRY_BYTES = 160

# A block and how often it counts.
WeightedBlock = tuple[bytes, int]


class Entry(NamedTuple):
    block: bytes
    weight: int
    # Its document, as in holders.py; the least, if several have the block.
    document: int
    # The weight of the block's source.
    multiplier: int

    @property
    def holder(self) -> int:
        return self.document | part_of(self.block)


class Sample:
    """The distinct blocks with the smallest hashes, just enough of them to reach `max_bytes`.

    The sample of several samples equals the sample of all their text. With `by_weight`, a hash is
    first divided by the source's weight, so each source gives blocks in proportion to that.
    """

    def __init__(
        self, max_bytes: int, entry_bytes: int = ENTRY_BYTES, *, by_weight: bool = False
    ) -> None:
        self.max_bytes = max_bytes
        self._room, self._entry_bytes, self._by_weight = max_bytes, entry_bytes, by_weight
        self._entries: dict[int, Entry] = {}
        self._negated_keys: list[int] = []

    def offer(self, block: bytes, weight: int = 1, document: int = 0, multiplier: int = 1) -> bool:
        """False if there is no room for the block, nor then for any with a larger hash."""
        key = -(xxh3_128_intdigest(block) // (multiplier if self._by_weight else 1))
        if self._room <= 0 and (not self._entries or key < self._negated_keys[0]):
            return False
        if old := self._entries.get(key):
            document, multiplier = min(old.document, document), max(old.multiplier, multiplier)
            self._entries[key] = Entry(block, old.weight + weight, document, multiplier)
            return True
        self._entries[key] = Entry(block, weight, document, multiplier)
        heapq.heappush(self._negated_keys, key)
        self._room -= len(block) + self._entry_bytes
        while True:
            largest = len(self._entries[self._negated_keys[0]].block) + self._entry_bytes
            if self._room + largest > 0:
                return True
            del self._entries[heapq.heappop(self._negated_keys)]
            self._room += largest

    def entries(self) -> list[Entry]:
        """Smallest hash first."""
        return [self._entries[key] for key in sorted(self._entries, reverse=True)]

    def blocks(self) -> list[WeightedBlock]:
        return [entry[:2] for entry in self.entries()]

    def share_of(self, multiplier: int) -> float:
        """The share of its blocks that a source of this weight has in the sample."""
        if self._room > 0 or not self._entries:
            return 1.0
        return min(-self._negated_keys[0] * (multiplier if self._by_weight else 1) / 2**128, 1.0)


def texts_of(blocks: Iterable[WeightedBlock]) -> list[str]:
    return [block.decode() for block, _ in blocks]
