"""A bounded sample of blocks that does not depend on their order."""

import heapq
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_intdigest

from hf_compress_bpe.counting.holders import part_of
from hf_compress_bpe.counting.words import NO_HOLDERS, Words

# What Python spends on each entry, so that very short documents cannot outgrow the budget.
ENTRY_BYTES = 160

# A block and how often it counts.
WeightedBlock = tuple[bytes, int]
_SLACK = 1.5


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


def words_of(sample: Sequence[Entry]) -> Words:
    """The blocks with their weights, and their documents as holders."""
    documents = np.array([[entry.document] for entry in sample], np.uint64)
    return Words.of(dict(entry[:2] for entry in sample))._replace(holders=documents)


def texts_of(blocks: Iterable[WeightedBlock]) -> list[str]:
    return [block.decode() for block, _ in blocks]


class _Listed(NamedTuple):
    # With how often each occurred.
    blocks: Words
    # A row for each block: the two halves of its hash, and its document.
    facts: np.ndarray

    @property
    def size(self) -> int:
        return len(self.blocks.content) + ENTRY_BYTES * len(self.facts)


class Shortlist:
    """The blocks that may reach a `Sample`, picked out by many threads and a batch at a time.

    A sample of at most `max_bytes` is the same from these blocks as from all that were added.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._lock = max_bytes, threading.Lock()
        self._shortening = threading.Lock()
        self._largest_hash = np.uint64(2**64 - 1)
        self._parts: list[_Listed] = []
        self._size, self._room = 0, _SLACK * max_bytes

    def add(self, blocks: Words, texts: Sequence[bytes | memoryview]) -> None:
        """`texts` are the same blocks one by one. The holder of each is its document."""
        hashes = np.frombuffer(b"".join(map(xxh3_128_digest, texts)), ">u8").reshape(-1, 2)
        if not (chosen := np.flatnonzero(hashes[:, 0] <= self._largest_hash)).size:
            return
        taken = blocks.take(chosen)
        facts = np.hstack([hashes[chosen].astype(np.uint64), taken.holders])
        part = _Listed(taken._replace(holders=NO_HOLDERS), facts)
        with self._lock:
            self._parts.append(part)
            self._size += part.size
        # While one thread shortens the list, the others wait only if they get far ahead of it.
        must_wait = self._size > _SLACK * self._room
        if self._size > self._room and self._shortening.acquire(blocking=must_wait):
            try:
                if self._size > self._room:
                    self._shorten()
            finally:
                self._shortening.release()

    def entries(self) -> Iterator[tuple[bytes, int, int]]:
        """Each block, how often it occurred, and its least document. Smallest hash first."""
        if not self._parts:
            return iter(())
        self._shorten()
        blocks, facts = self._parts.pop()
        order = np.argsort(facts[:, 0], kind="stable")
        texts = map(blocks.to_list().__getitem__, order.tolist())
        return zip(texts, blocks.counts[order].tolist(), facts[order, 2].tolist(), strict=True)

    def _shorten(self) -> None:
        with self._lock:
            parts, size, self._parts = self._parts, self._size, []
        facts = np.concatenate([part.facts for part in parts])
        lengths = np.concatenate([part.blocks.lengths for part in parts])
        times = np.concatenate([part.blocks.counts for part in parts])
        order = np.argsort(facts[:, 0])
        hashes = facts[order, :2]
        # Two blocks that share the upper hash may stay listed more than once, which does no harm.
        starts = np.flatnonzero(np.append(True, (hashes[1:] != hashes[:-1]).any(axis=1)))
        times[order[starts]] = np.add.reduceat(times[order], starts)
        facts[order[starts], 2] = np.minimum.reduceat(facts[order, 2], starts)
        distinct = order[starts]
        last = np.searchsorted(np.cumsum(lengths[distinct] + ENTRY_BYTES), self._max_bytes)
        if last < len(distinct):
            self._largest_hash = facts[distinct[last], 0]
        stays = np.zeros(len(facts), np.bool_)
        stays[distinct[: last + 1]] = True

        ends = np.cumsum([len(part.facts) for part in parts])
        kept = []
        for own in reversed(np.split(stays, ends[:-1])):
            kept.append(parts.pop().blocks.take(np.flatnonzero(own)))
        blocks = Words.joined(kept[::-1])._replace(counts=times[stays])
        short = _Listed(blocks, facts[stays])
        with self._lock:
            self._parts.append(short)
            self._size += short.size - size
            self._room = max(self._room, _SLACK * short.size)
