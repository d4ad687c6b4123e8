"""Which pairs a compressor is asked about, and which of them its answers get merged."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hf_compress_bpe.merging.engine import Engine

# Left id, right id, and count in the training text.
Pair = tuple[int, int, int]

_CANDIDATES_PER_MERGE = 8
# Frequent pairs that hurt compression would otherwise fill the list of candidates for good.
# They must come back, though: a pair that hurts now often helps later.
_RESTING_ROUNDS = 8
# The first merges settle which side of a word its space joins, and change every pair's worth.
# They are made fewer at a time, and no pair rests.
_OPENING_MERGES = 160
# A pair's saving per occurrence is pulled towards the round's mean by this many occurrences.
_PRIOR_OCCURRENCES = 30
# Probes no longer tell candidates apart when, averaged over the latest rounds, the two halves of
# the stream hardly agree on them, or they hardly occur in it.
_ROUNDS_AVERAGED = 16
_MIN_AGREEMENT = 0.25
_MIN_OCCURRENCES = 10


class Probes(NamedTuple):
    pairs: list[Pair]
    # A row for each pair, with the bytes saved in each part of the stream.
    savings: np.ndarray
    occurrences: np.ndarray


class Chooser(Protocol):
    stream_parts: int

    def candidates(self, engine: Engine) -> list[Pair]:
        """None once the compressor's work is done."""

    def choose(self, probes: Probes) -> list[Pair]: ...


class ExactChooser:
    """The paper's loop: of the commonest pairs, the one that leaves the stream smallest."""

    stream_parts = 1

    def __init__(self, candidates: int) -> None:
        self._how_many = candidates

    def candidates(self, engine: Engine) -> list[Pair]:
        return engine.commonest_pairs(self._how_many)

    def choose(self, probes: Probes) -> list[Pair]:
        return [probes.pairs[int(probes.savings[:, 0].argmax())]]


class FastChooser:
    """Several merges a round, by what each would save on the whole training text."""

    stream_parts = 2

    def __init__(self, candidates: int) -> None:
        self._how_many = candidates
        self._merges = 0
        self._resting: deque[set[tuple[int, int]]] = deque(maxlen=_RESTING_ROUNDS - 1)
        self._evidence: deque[tuple[float, float]] = deque(maxlen=_ROUNDS_AVERAGED)

    def candidates(self, engine: Engine) -> list[Pair]:
        if len(self._evidence) == _ROUNDS_AVERAGED:
            agreement, occurrences = np.mean(self._evidence, axis=0)
            if agreement < _MIN_AGREEMENT or occurrences < _MIN_OCCURRENCES:
                return []
        resting = set().union(*self._resting)
        pairs = engine.commonest_pairs(self._how_many + len(resting))
        return ([pair for pair in pairs if pair[:2] not in resting] or pairs)[: self._how_many]

    def choose(self, probes: Probes) -> list[Pair]:
        pairs, savings, occurrences = probes
        self._evidence.append((_agreement(savings), float(np.median(occurrences))))
        # The stream says what one occurrence is worth; the training text says how many there are.
        prior = _PRIOR_OCCURRENCES * savings.sum() / max(occurrences.sum(), 1)
        worth = (savings.sum(axis=1) + prior) / (occurrences + _PRIOR_OCCURRENCES)
        order = np.argsort(-worth * [count for _, _, count in pairs], kind="stable")
        ranked = [pairs[index] for index in order]
        most = self._how_many // _CANDIDATES_PER_MERGE
        if self._merges < _OPENING_MERGES:
            most = most * 2 // 3
        else:
            self._resting.append({pair[:2] for pair in ranked[(len(ranked) + 1) // 2 :]})
        chosen = _sharing_no_token(ranked[: max(2 * most, 1)])[: max(most, 1)]
        self._merges += len(chosen)
        return chosen


def _sharing_no_token(pairs: Sequence[Pair]) -> list[Pair]:
    """Such pairs never overlap in the text, so merging one leaves the others' counts alone."""
    chosen: list[Pair] = []
    used: set[int] = set()
    for pair in pairs:
        if used.isdisjoint(pair[:2]):
            chosen.append(pair)
            used.update(pair[:2])
    return chosen


def _agreement(savings: np.ndarray) -> float:
    """The correlation between the halves, rounded so that a last bit cannot decide anything."""
    if (savings == savings[0]).all(axis=0).any():
        return 0.0
    return round(float(np.corrcoef(savings.T)[0, 1]), 6)
