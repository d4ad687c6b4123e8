"""Setting a source's blocks aside to score on, and sampling the rest, in any thread."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from xxhash import xxh3_64_intdigest

from hf_compress_bpe.counting.counted import SourceFacts
from hf_compress_bpe.counting.cutting import Blocks
from hf_compress_bpe.counting.held_out import HeldOut
from hf_compress_bpe.counting.holders import hashes_of, parts_of
from hf_compress_bpe.counting.shortlist import Shortlist
from hf_compress_bpe.counting.words import Words

_HOLDOUT_SEED = 1


@dataclass
class Withheld:
    """What reading finds out about the text to score on."""

    held_out: HeldOut = field(default_factory=HeldOut)
    held_out_bytes: int = 0
    # Blocks of the text to score on. Each is removed when the training text has it too.
    unseen: set[bytes] = field(default_factory=set)


class BlockFilter:
    def __init__(
        self, source: SourceFacts, withheld: Withheld, holdout: float, sample_bytes: int
    ) -> None:
        self._source, self._withheld, self._lock = source, withheld, threading.Lock()
        self._holdout_below = int(holdout * 2**64)
        self._unseen = np.sort(hashes_of(list(withheld.unseen)))
        self.shortlist = Shortlist(sample_bytes)

    def keeps(self, block: bytes) -> bool:
        """For one block, in one thread. The caller samples it."""
        if self._holdout_below and self._is_held_out(block):
            self._hold_out(block)
            return False
        self._withheld.unseen.discard(block)
        return True

    def kept(self, cut: Callable[[], Blocks]) -> Words:
        """The blocks of a batch that are to be counted."""
        words, texts, hashes, longest = cut()
        if self._holdout_below:
            is_held = np.fromiter(map(self._is_held_out, texts), np.bool_, len(texts))
            with self._lock:
                for block in compress(texts, is_held):
                    self._hold_out(bytes(block))
            words, hashes = words.take(np.flatnonzero(~is_held)), hashes[~is_held]
            texts = list(compress(texts, ~is_held))
        if self._unseen.size:
            nearest = self._unseen.take(np.searchsorted(self._unseen, hashes), mode="clip")
            seen = words.take(np.flatnonzero(nearest == hashes)).to_list()
            with self._lock:
                self._withheld.unseen.difference_update(seen)
        self.shortlist.add(words, texts)
        holders = words.holders.ravel() | parts_of(hashes)
        with self._lock:
            self._source.add_holders(holders)
            self._source.longest_document = max(self._source.longest_document, longest)
        return words._replace(holders=holders.reshape(-1, 1))

    def _is_held_out(self, block: bytes | memoryview) -> bool:
        return xxh3_64_intdigest(block, _HOLDOUT_SEED) < self._holdout_below

    def _hold_out(self, block: bytes) -> None:
        self._withheld.held_out.offer(block, self._source.name)
        self._withheld.held_out_bytes += len(block)
