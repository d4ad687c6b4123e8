"""Removing tokens one by one, each time the one that the text can best do without.

A token's loss is how many more tokens the text takes without it. Losses are kept exact: removing a
token changes only the words in which it was formed, with or without some other token.
"""

import numpy as np

from hf_compress_bpe.jit.kernels import (
    boolean,
    inlined,
    int64,
    interruptibly,
    kernel,
    step,
)
from hf_compress_bpe.merging.encoder import NO_MERGE, merge_table
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.merging.state import NONE
from hf_compress_bpe.merging.trials import (
    FORMED,
    LONGEST_STRETCH,
    MAIN,
    NEEDED,
    TOKEN,
    TOTALS,
    PruningState,
    apply_merge,
    lay_out,
    length_without,
    merge_down,
    next_merge,
)
from hf_compress_bpe.progress import Advance

# A model learns little about a token that is used fewer times than this.
WELL_USED = 5
# Such a token is worth only this share of its loss.
BARELY_USED_SHARE = 0.25
_WORDS_PER_CALL = 20_000
_TOKENS_PER_CALL = 256


class Pruner:
    """The first `fixed` of `size` tokens all stay, and `words` are encoded in them.

    `spellings` has rows of two tokens and the one that they make. One use adds `unit` to a count.
    """

    def __init__(
        self, size: int, fixed: int, words: Sequences, spellings: np.ndarray, unit: int
    ) -> None:
        longest = np.diff(words.bounds).max(initial=0)
        self._state = state = PruningState(
            totals=np.zeros(1, TOTALS),
            tokens=np.zeros(size, TOKEN),
            table=merge_table(spellings),
            words=words,
            links=np.empty((2 * len(words.symbols) + LONGEST_STRETCH**2, 2), np.int32),
            tree=np.zeros(2 * size, np.int32),
            worth=np.full(size, np.inf),
            changed=np.empty(size, np.int32),
            judged_for=np.full(len(words.counts), NONE, np.int32),
            scratch=np.empty((NEEDED + 1, longest + LONGEST_STRETCH**2), np.int32),
        )
        state.tree[size:] = np.arange(size)
        state.tokens["alive"], state.tokens["links"] = True, NONE
        totals = state.totals[0]
        totals["fixed"], totals["well_used"] = fixed, WELL_USED * unit

    @property
    def kept(self) -> np.ndarray:
        return np.flatnonzero(self._state.tokens["alive"])

    @property
    def uses(self) -> np.ndarray:
        return self._state.tokens["uses"]

    @property
    def worth(self) -> np.ndarray:
        _rank_all(self._state)
        return self._state.worth

    def remove(self, how_many: int, advance: Advance) -> None:
        """Call it once."""
        word, words = 0, len(self._state.words.counts)
        while word < words:
            stop = min(word + _WORDS_PER_CALL, words)
            word = interruptibly(_judge_words, self._state, word, stop)
            if word < stop:
                self._grow()
            advance(0)
        _rank_all(self._state)
        while how_many > 0:
            wanted = min(how_many, _TOKENS_PER_CALL)
            removed = interruptibly(_remove_worst, self._state, wanted)
            if removed < wanted:
                self._grow()
            how_many -= removed
            advance(removed)

    def last_pairs(self) -> np.ndarray:
        """The two tokens that each judged one merges from last; NONE if it never becomes one."""
        pairs = np.empty((len(self._state.tokens) - self._state.totals[0]["fixed"], 2), np.int32)
        interruptibly(_find_last_pairs, self._state, pairs)
        return pairs

    def _grow(self) -> None:
        old = self._state.links
        links, used = np.empty((2 * len(old), 2), np.int32), self._state.totals[0]["links"]
        links[:used] = old[:used]
        self._state = self._state._replace(links=links)


@inlined
def _mark_changed(state: PruningState, token: int) -> None:
    if not state.tokens[token].changed:
        state.tokens[token].changed = True
        state.changed[state.totals[0].changed] = token
        state.totals[0].changed += 1


@step
def _judge(state: PruningState, word: int, adding: bool) -> None:
    """Add the word's share of the uses and losses, or take it back."""
    totals, words, tokens = state.totals[0], state.words, state.tokens
    ids, formed, needed = state.scratch[MAIN], state.scratch[FORMED], state.scratch[NEEDED]
    symbols = words.symbols[words.bounds[word] : words.bounds[word + 1]]
    count = words.counts[word] if adding else -words.counts[word]
    totals.judging += 1
    totals.formed = needs = 0
    whole, length = totals.fixed + word, len(symbols)
    lay_out(state, symbols)
    if whole < len(tokens) and tokens[whole].alive:
        formed[0] = needed[0] = whole
        totals.formed = needs = 1
        tokens[whole].loss += count * length_without(state, whole, length)
        ids[0], length = whole, 1
    while length > 1:
        merge = next_merge(state.scratch[MAIN + 1], length)
        if merge >> 32 == NO_MERGE:
            break
        token = tokens[merge >> 32]
        if merge >> 32 >= totals.fixed and token.tried != totals.judging:
            token.tried, needed[needs] = totals.judging, merge >> 32
            needs += 1
            token.loss += count * length_without(state, merge >> 32, length)
        apply_merge(state, int64(MAIN), length, merge)
        length -= 1
    for at in range(length):
        tokens[ids[at]].uses += count
        _mark_changed(state, int64(ids[at]))
    for index in range(needs):
        tokens[needed[index]].loss -= count * length
        _mark_changed(state, int64(needed[index]))
    if adding:
        for index in range(totals.formed):
            token = tokens[formed[index]]
            state.links[totals.links, 0], state.links[totals.links, 1] = word, token.links
            token.links = totals.links
            totals.links += 1


@inlined
def _most_links(state: PruningState, word: int) -> int:
    """Each token that a word can form is one of its stretches."""
    length = state.words.bounds[word + 1] - state.words.bounds[word]
    return length * (length - 1) // 2 + 1


@kernel
def _judge_words(state: PruningState, first: int, stop: int) -> int:
    """Returns the first word for whose links there is no room."""
    for word in range(first, stop):
        if state.totals[0].links + _most_links(state, word) > len(state.links):
            return word
        state.totals[0].visit += 1
        if state.words.counts[word]:
            _judge(state, word, boolean(True))
    return stop


@inlined
def _worth(state: PruningState, index: int) -> float:
    totals, token = state.totals[0], state.tokens[index]
    if index < totals.fixed or not token.alive:
        return np.inf
    return token.loss * (BARELY_USED_SHARE if token.uses < totals.well_used else 1.0)


@inlined
def _play(state: PruningState, node: int) -> None:
    """Of two tokens that are worth the same, the later goes first."""
    first, second = state.tree[2 * node], state.tree[2 * node + 1]
    earlier, later = min(first, second), max(first, second)
    state.tree[node] = earlier if state.worth[earlier] < state.worth[later] else later


@kernel
def _rank_all(state: PruningState) -> None:
    for index in range(len(state.tokens)):
        state.worth[index] = _worth(state, index)
    for node in range(len(state.tokens) - 1, 0, -1):
        _play(state, node)


@step
def _rank_changed(state: PruningState) -> None:
    for index in state.changed[: state.totals[0].changed]:
        state.tokens[index].changed = False
        worth = _worth(state, int64(index))
        if worth != state.worth[index]:
            state.worth[index] = worth
            node = (len(state.tokens) + index) >> 1
            while node:
                _play(state, node)
                node >>= 1
    state.totals[0].changed = 0


@kernel
def _remove_worst(state: PruningState, how_many: int) -> int:
    """Returns how many were removed before the room for links ran out."""
    links = state.links
    for removed in range(how_many):
        _rank_changed(state)
        worst = int64(state.tree[1])
        token = state.tokens[worst]
        needed, link = state.totals[0].links, token.links
        while link != NONE:
            needed += _most_links(state, int64(links[link, 0]))
            link = links[link, 1]
        if needed > len(links):
            return removed
        link = token.links
        while link != NONE:
            word, link = int64(links[link, 0]), links[link, 1]
            if state.judged_for[word] != worst:
                state.judged_for[word] = worst
                # In one visit, so that the word is not linked to the same tokens again.
                state.totals[0].visit += 1
                token.alive = True
                _judge(state, word, boolean(False))
                token.alive = False
                _judge(state, word, boolean(True))
        token.alive = False
        _mark_changed(state, worst)
    return how_many


@kernel
def _find_last_pairs(state: PruningState, pairs: np.ndarray) -> None:
    spelled = state.words
    for index in range(len(pairs)):
        state.totals[0].visit += 1
        state.totals[0].formed = 0
        symbols = spelled.symbols[spelled.bounds[index] : spelled.bounds[index + 1]]
        lay_out(state, symbols)
        reached = merge_down(state, int64(MAIN), len(symbols), int64(2)) == 2
        pairs[index, 0] = state.scratch[MAIN, 0] if reached else NONE
        pairs[index, 1] = state.scratch[MAIN, 1] if reached else NONE
