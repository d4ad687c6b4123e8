"""Holding text out of training, to score on.

A block's hash decides, so the choice does not depend on the order of the text, and all copies of a
block fall on one side. `is_held_out` decides while the text is read, and `hold_out` from a sample.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Sized
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from hf_compress_bpe.counting.sample import Sample, WeightedBlock

HELD_OUT_BYTES = 8_000_000
# Not the seed of a sample, whose blocks would then be the first to be held out.
HOLDOUT_SEED = 1
# The most that is held out of the training text where the user names no share.
MAX_HELD_OUT_SHARE = 0.2
# Some boilerplate is in any two samples of a corpus.
NOTABLE_OVERLAP = 0.05
# The pool of a large corpus may hold little or none of a small source.
_MIN_SOURCE_BYTES = 250_000

Block = TypeVar("Block", bound=Sized)


def is_held_out(block: bytes | memoryview, share: float) -> bool:
    return xxh3_64_intdigest(block, HOLDOUT_SEED) < int(share * 2**64)


def hold_out(
    sample: Iterable[Block],
    amount: float,
    *,
    limit: float = math.inf,
    size_of: Callable[[Block], int] = len,
) -> list[Block]:
    """The first blocks of a sample, which is in order of hash, until they reach `amount`.

    A block that would take them past `limit` is skipped.

    >>> hold_out([b"one", b"far too long", b"two", b"three"], 4, limit=10)
    [b'one', b'two']
    """
    held_out, total = [], 0
    for block in sample:
        if total >= amount:
            break
        if total + size_of(block) <= limit:
            held_out.append(block)
            total += size_of(block)
    return held_out


def overlap(scored: Collection[bytes], seen: Container[bytes]) -> float:
    """The share of the scored bytes that were seen, or 0 if boilerplate would explain it."""
    share = sum(len(block) for block in scored if block in seen) / max(sum(map(len, scored)), 1)
    return share if share >= NOTABLE_OVERLAP else 0.0


class HeldOutSource(NamedTuple):
    name: str | None
    texts: list[str]


class HeldOut:
    """The text that a run is scored on: one pool, and a part for each source."""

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


@dataclass
class Withheld:
    """What reading finds out about the text to score on."""

    held_out: HeldOut = field(default_factory=HeldOut)
    held_out_bytes: int = 0
    # Blocks of the text to score on. Each is removed when the training text has it too.
    unseen: set[bytes] = field(default_factory=set)
