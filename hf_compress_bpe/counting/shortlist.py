"""The blocks that may reach a `Sample`, picked out by many threads and a batch at a time."""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from hf_compress_bpe.counting.sample import ENTRY_BYTES
from hf_compress_bpe.counting.words import NO_HOLDERS, Words

_SLACK = 1.5


class _Listed(NamedTuple):
    # With how often each occurred.
    blocks: Words
    # A row for each block: the two halves of its hash, and its document.
    facts: np.ndarray

    @property
    def size(self) -> int:
        return len(self.blocks.content) + ENTRY_BYTES * len(self.facts)


class Shortlist:
    """A sample of at most `max_bytes` is the same from these blocks as from all that were added."""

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
