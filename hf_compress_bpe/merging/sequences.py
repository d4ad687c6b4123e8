"""What merging starts from: words as token ids, and the vocabulary so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Sequences(NamedTuple):
    """Word `i` is the int32 ids `symbols[bounds[i]:bounds[i + 1]]`, `counts[i]` times."""

    symbols: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray


class Merge(NamedTuple):
    left: int
    right: int
    count: int  # type: ignore[assignment]
    score: float
    objective: str
    stream_size: int | None = None


@dataclass
class Vocabulary:
    """Tokens by id. The last `len(merges)` of them were made by `merges`, in order."""

    tokens: list[str]
    merges: list[Merge] = field(default_factory=list)

    @property
    def first_merged_id(self) -> int:
        return len(self.tokens) - len(self.merges)

    def add(self, merge: Merge) -> None:
        self.tokens.append(self.tokens[merge.left] + self.tokens[merge.right])
        self.merges.append(merge)

    def prefix(self, size: int) -> "Vocabulary":
        """A copy as it was at this size."""
        return Vocabulary(self.tokens[:size], self.merges[: size - self.first_merged_id])

    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def spelled_merges(self) -> list[tuple[str, str]]:
        return [(self.tokens[merge.left], self.tokens[merge.right]) for merge in self.merges]


@dataclass(frozen=True)
class Rules:
    """Which pairs may merge. A pair that spells a token of the vocabulary never does."""

    # In characters of the token's spelling, which are bytes in a byte-level vocabulary.
    max_length: int | None = None
    min_count: int = 1
    # Two of these ids never merge with each other.
    apart: frozenset[int] = frozenset()
