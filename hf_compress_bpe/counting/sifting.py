"""Setting a source's blocks aside to score on, and sampling the rest, in any thread."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_64_intdigest

from hf_compress_bpe.counting.counted import SourceTally
from hf_compress_bpe.counting.cutting import Blocks
from hf_compress_bpe.counting.held_out import HeldOut
from hf_compress_bpe.counting.holders import parts_of
from hf_compress_bpe.counting.shortlist import Shortlist
from hf_compress_bpe.counting.words import NO_HOLDERS, Words
from hf_compress_bpe.counting.xxh3 import Hashes, xxh3

_HOLDOUT_SEED = 1


@dataclass
class Withheld:
    """What reading finds out about the text to score on."""

    held_out: HeldOut = field(default_factory=HeldOut)
    held_out_bytes: int = 0
    # Blocks of the text to score on. Each is removed when the training text has it too.
    unseen: set[bytes] = field(default_factory=set)


class Sifter:
    def __init__(
        self, source: SourceTally, withheld: Withheld, holdout: float, sample_bytes: int
    ) -> None:
        self._source, self._withheld, self._lock = source, withheld, threading.Lock()
        self._holdout_below = int(holdout * 2**64)
        self._unseen = np.sort(np.fromiter(map(xxh3_64_intdigest, withheld.unseen), np.uint64))
        self.shortlist = Shortlist(sample_bytes)

    def keeps(self, block: bytes) -> bool:
        """For one block, in one thread. The caller samples it."""
        if self._holdout_below and xxh3_64_intdigest(block, _HOLDOUT_SEED) < self._holdout_below:
            self._hold_out(block)
            return False
        self._withheld.unseen.discard(block)
        return True

    def kept(self, cut: Callable[[], Blocks]) -> Words:
        """The blocks of a batch that are to be counted."""
        words, longest = cut()
        hashes = xxh3(words)
        if self._holdout_below:
            is_held = xxh3(words, _HOLDOUT_SEED).narrow < self._holdout_below
            if is_held.any():
                held, left = words.take(np.flatnonzero(is_held)), np.flatnonzero(~is_held)
                with self._lock:
                    for block in held.to_list():
                        self._hold_out(block)
                words = words.take(left)
                hashes = Hashes(hashes.narrow[left], hashes.upper[left])
        if self._unseen.size:
            nearest = self._unseen.take(np.searchsorted(self._unseen, hashes.narrow), mode="clip")
            seen = words.take(np.flatnonzero(nearest == hashes.narrow)).to_list()
            with self._lock:
                self._withheld.unseen.difference_update(seen)
        documents = words.holders.ravel()
        self.shortlist.add(words._replace(holders=NO_HOLDERS), hashes, documents)
        holders = documents | parts_of(hashes.narrow)
        with self._lock:
            self._source.add_holders(holders)
            self._source.longest_document = max(self._source.longest_document, longest)
        return words._replace(holders=holders.reshape(-1, 1))

    def _hold_out(self, block: bytes) -> None:
        self._withheld.held_out.offer(block, self._source.name)
        self._withheld.held_out_bytes += len(block)
