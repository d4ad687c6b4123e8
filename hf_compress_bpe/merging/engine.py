"""The merge engine: grows a vocabulary from any starting sequences, under any objective."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from hf_compress_bpe.arrays import mapped_zeros, release_from
from hf_compress_bpe.jit.kernels import in_background, interruptibly
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.merging import ranking
from hf_compress_bpe.merging import state as layout
from hf_compress_bpe.merging.pairs import clear_out, fill_cells, index_pairs
from hf_compress_bpe.merging.sequences import Merge, Rules, Sequences, Vocabulary
from hf_compress_bpe.merging.state import NONE, State
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.tokenizer.splits import BYTE_OF_CHAR

_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
_NO_LENGTH_LIMIT = 1 << 30
_CHEAP_POSITIONS = 3_000_000


class Engine:
    """Adds each merge to `vocabulary`, which may grow to `vocab_size`.

    That attribute may be changed between calls, to no more than its first value.
    """

    def __init__(
        self, sequences: Sequences, vocabulary: Vocabulary, rules: Rules, vocab_size: int
    ) -> None:
        self.vocabulary, self.vocab_size = vocabulary, vocab_size
        self._order = np.argsort(sequences.counts, kind="stable").astype(np.int32)
        self._state = _empty_state(sequences, self._order, vocabulary.tokens, rules, vocab_size)
        self._totals = self._state.totals[0]
        interruptibly(fill_cells, self._state, sequences, self._order)
        self._totals["token_count"] = self._state.tokens["count"].sum()

    @property
    def room(self) -> int:
        return self.vocab_size - len(self.vocabulary.tokens)

    def merge_best(self, token_cost: float | None, advance: Advance) -> None:
        """Fill the vocabulary by code length or, without a token cost, by frequency."""
        self._index_pairs()
        scoring = token_cost is None, token_cost or 0.0
        if scoring != (self._totals["by_frequency"], self._totals["token_cost"]):
            self._totals["by_frequency"], self._totals["token_cost"] = scoring
            self._collect_candidates(self._totals["threshold"])
        objective = "frequency" if token_cost is None else "code-length"
        is_exhausted = False
        while self._totals["tokens"] < self.vocab_size and not is_exhausted:
            done = int(self._totals["tokens"])
            running = in_background(ranking.merge_best_pairs, self._state, self.vocab_size)
            self._list_merges(done, objective, advance)
            if (status := running.result()) == ranking.NEEDS_ROOM:
                self._make_room()
            is_exhausted = status == ranking.NEEDS_CANDIDATES and not self._lower_threshold()
        self._list_merges(self._totals["tokens"], objective, advance)

    def _list_merges(self, stop: int, objective: str, advance: Advance) -> None:
        made = self._state.merges[len(self.vocabulary.tokens) : stop]
        for left, right, count, score in made.tolist():
            self.vocabulary.add(Merge(left, right, count, score, objective))
        advance(len(made))

    def commonest_pairs(self, how_many: int) -> list[tuple[int, int, int]]:
        """Left id, right id and count, in the order that classic BPE would take them."""
        while True:
            indices = self._candidate_pairs()
            pairs = self._state.pairs[indices]
            ranked = indices[np.lexsort((pairs["right"], pairs["left"], -pairs["count"]))].tolist()
            held = (index for index in ranked if not ranking.too_few_hold(self._state, index))
            best = list(islice(held, how_many))
            if len(best) == how_many or not self._lower_threshold():
                return self._state.pairs[best][["left", "right", "count"]].tolist()

    def apply(self, merge: Merge) -> None:
        """Merge one of the `commonest_pairs`."""
        while True:
            indices = self._candidate_pairs()
            pairs = self._state.pairs[indices]
            (index,) = indices[(pairs["left"] == merge.left) & (pairs["right"] == merge.right)]
            if ranking.merge_pair(self._state, int(index), float(merge.score)):
                self.vocabulary.add(merge)
                return
            self._make_room()

    def finish(self) -> np.ndarray:
        """Free the engine's memory. Returns how often each token occurs."""
        counts = self._state.tokens["count"][: len(self.vocabulary.tokens)].copy()
        del self._state
        return counts

    def _candidate_pairs(self) -> np.ndarray:
        self._index_pairs()
        if not self._totals["is_collected"]:
            interruptibly(ranking.merge_best_pairs, self._state, 0)
        indices = self._state.heap["pair"][: self._totals["heap_size"]]
        return indices[self._state.pairs["count"][indices] >= self._totals["threshold"]]

    def _make_room(self) -> None:
        interruptibly(clear_out, self._state)
        self._start_round()
        self._collect_candidates(self._totals["threshold"])

    def _index_pairs(self) -> None:
        """Once, and only when they are needed: by then the caller can have let its words go."""
        if self._totals["threshold"]:
            return
        state = self._state
        most_pairs = min(len(state.cells), self._totals["tokens"] ** 2)
        slots = int(min(len(state.positions), 2 * most_pairs + 1))
        state.positions[:slots] = NONE
        interruptibly(index_pairs, state, slots)
        self._start_round()
        self._collect_candidates(state.pairs["count"][: self._totals["pairs"]].max(initial=0) // 2)

    def _start_round(self) -> None:
        """A round of merges lasts until its spare positions or pairs are used up."""
        state, totals = self._state, self._totals
        release_from(state.positions, int(totals["positions"]))
        state.newest_pair[:] = NONE
        totals["pair_limit"] = totals["pairs"] + _spare_pairs(len(state.cells))
        totals["position_limit"] = totals["positions"] + _spare_positions(len(state.cells))

    def _lower_threshold(self) -> bool:
        if self._totals["threshold"] == self._totals["min_count"]:
            return False
        self._collect_candidates(self._totals["threshold"] * 3 // 5)
        return True

    def _collect_candidates(self, threshold: int) -> None:
        self._totals["threshold"] = max(threshold, self._totals["min_count"])
        self._totals["candidates"] = self._totals["heap_size"] = 0
        tokens = self._state.tokens[: self._totals["tokens"]]
        tokens["floor"] = tokens["count"] - (tokens["count"] >> ranking.SLACK_BITS)
        self._state.lists[: len(tokens)] = NONE
        self._totals["is_collected"] = False


def _spare_positions(cells: int) -> int:
    """How many positions may be added before the stale ones are cleared out."""
    return max(cells // 3, min(cells // 2, _CHEAP_POSITIONS))


def _spare_pairs(cells: int) -> int:
    """How many new pairs may arise before those that are gone are cleared out."""
    return cells // 6 + 16


def _runs(counts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lasts = np.flatnonzero(np.append(counts[1:] != counts[:-1], True))
    runs = np.empty(len(lasts), layout.RUN)
    runs["end"], runs["count"] = ends[lasts], counts[lasts]
    return runs


def _empty_state(
    sequences: Sequences, order: np.ndarray, spellings: Sequence[str], rules: Rules, vocab_size: int
) -> State:
    # The first is the gap before the first word.
    ends = np.cumsum(np.append(1, np.diff(sequences.bounds)[order] + 1), dtype=np.int32)
    runs = _runs(np.append(0, sequences.counts[order]), ends)
    release_free_memory()
    cells = int(runs["end"][-1])
    milestones = np.arange(0, cells, layout.CELLS_PER_MILESTONE)
    tokens = np.zeros(
        len(spellings) + min(max(vocab_size - len(spellings), 0), cells), layout.TOKEN
    )
    known = tokens[: len(spellings)]
    known["span"] = 1
    known["length"] = list(map(len, spellings))
    known["hash"], known["hash_shift"] = _spelling_hashes(spellings, known["length"])
    known["apart"][list(rules.apart)] = 1
    known["first_byte"] = [BYTE_OF_CHAR.get(ord(token[:1] or " "), 0) for token in spellings]
    known["last_byte"] = [BYTE_OF_CHAR.get(ord(token[-1:] or " "), 0) for token in spellings]
    never_joined = np.zeros((256, 256), np.bool_)
    for pair in rules.never_joined:
        never_joined[pair] = True

    totals = np.zeros(1, layout.TOTALS)
    totals["tokens"], totals["by_frequency"] = len(spellings), True
    totals["min_count"] = max(rules.min_count, 1)
    totals["max_length"] = min(rules.max_length or _NO_LENGTH_LIMIT, _NO_LENGTH_LIMIT)
    totals["whole_characters"] = rules.whole_characters

    # Sized for the worst case. Pages that are never written take no memory.
    most_pairs = cells + _spare_pairs(cells) + 2 * len(tokens)
    return State(
        totals=totals,
        cells=mapped_zeros(cells, layout.CELL),
        runs=runs,
        milestones=np.searchsorted(runs["end"], milestones, side="right").astype(np.int32),
        pairs=mapped_zeros(most_pairs, layout.PAIR),
        positions=mapped_zeros(2 * cells, np.int32),
        tokens=tokens,
        newest_pair=np.empty((len(tokens), 2), np.int32),
        reserved_hashes=np.sort(known["hash"]),
        never_joined=never_joined,
        candidates=np.empty(most_pairs, layout.CANDIDATE),
        heap=np.empty(most_pairs, layout.HEAP_ENTRY),
        lists=np.empty((len(tokens), 2), np.int32),
        links=np.empty((2 * most_pairs, 2), np.int32),
        merges=np.empty(len(tokens), layout.MERGE),
        word_ends=ends[1:],
        word_rows=order,
        holders=sequences.holders,
        holders_seen=np.empty(sequences.holders.shape[1], np.uint64),
    )


def _spelling_hashes(spellings: Sequence[str], lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Polynomial hashes, and the factor that moves a following spelling's hash into place."""
    codes = np.frombuffer("".join(spellings).encode("utf-32-le"), np.uint32)
    ends = np.cumsum(lengths)
    offsets = np.arange(len(codes)) - np.repeat(ends - lengths, lengths)
    powers = _HASH_BASE ** np.arange(lengths.max() + 1, dtype=np.uint64)
    sums = np.cumsum(np.append(np.uint64(0), (codes + 1) * powers[offsets]))
    return sums[ends] - sums[ends - lengths], powers[lengths]
