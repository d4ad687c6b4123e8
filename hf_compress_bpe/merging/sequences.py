"""What merging starts from: words as token ids, and the vocabulary so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit.kernels import by_reference
from hf_compress_bpe.merging.state import NONE


@by_reference
class Sequences(NamedTuple):
    """Word `i` is the int32 ids `symbols[bounds[i]:bounds[i + 1]]`, `counts[i]` times."""

    symbols: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray
    # For each word, a row of numbers for the documents that hold it, and then zeros. A pair merges
    # only if the words that have it are held by a whole row's worth. Without columns, any does.
    holders: np.ndarray = np.empty((0, 0), np.uint64)


class Merge(NamedTuple):
    # Both are NONE for a token that pruning has left reachable only as a whole word.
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
    # Whether a word that is a token skips the merges: `ignore_merges` in tokenizer.json.
    whole_words: bool = False
    # Those of a Unigram model, in which no merge applies. See unigram.py.
    prices: np.ndarray | None = None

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
        pairs = (merge[:2] for merge in self.merges if merge.left != NONE)
        return [(self.tokens[left], self.tokens[right]) for left, right in pairs]


@dataclass(frozen=True)
class Rules:
    """Which pairs may merge. A pair that spells a token of the vocabulary never does."""

    # In characters of the token's spelling, which are bytes in a byte-level vocabulary.
    max_length: int | None = None
    min_count: int = 1
    # Two of these ids never merge with each other.
    apart: frozenset[int] = frozenset()
    # The rest is for byte-level vocabularies. No token holds one of these pairs of bytes.
    never_joined: frozenset[tuple[int, int]] = frozenset()
    # Whether a part of a character may join only the rest of that character.
    whole_characters: bool = False
