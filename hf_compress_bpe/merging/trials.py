"""The state of pruning, and encoding one stretch of a word with the tokens that are left."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit.kernels import by_reference, inlined, int64, kernel, step
from hf_compress_bpe.merging.encoder import NO_MERGE, table_row
from hf_compress_bpe.merging.sequences import Sequences

# Judging a stretch of a word takes cubic time, so a longer one is cut.
LONGEST_STRETCH = 64
# What a run of symbols is, by some bits of its hash.
_IS_TOKEN, _STARTS_TOKEN = 1, 2
_FLAG_BITS = 21
_FLAG_SHIFT, _MIX = np.uint64(64 - _FLAG_BITS), np.uint64(0x9E3779B97F4A7C15)

# Rows of `scratch`. An encoding has two: its tokens, and what each makes with the next. Then come
# the tokens formed in any encoding of the word, and those formed in the main one.
MAIN, _TRIAL, FORMED, NEEDED = 0, 2, 4, 5

TOKEN = np.dtype(
    [
        ("loss", "i8"),
        ("uses", "i8"),
        ("seen", "i8"),  # The last visit to a word in which it was formed.
        ("tried", "i8"),  # The last judging in which the word was encoded without it.
        ("links", "i4"),  # The head of its list of words.
        ("alive", "?"),
        ("changed", "?"),
    ],
    align=True,
)
TOTALS = np.dtype(
    [
        (name, "i8")
        for name in ("fixed", "well_used", "links", "changed", "visit", "judging", "formed")
    ]
)


@by_reference
class PruningState(NamedTuple):
    totals: np.ndarray
    tokens: np.ndarray
    # Every way to spell a token with two others.
    table: np.ndarray
    # It starts with the judged tokens, each with its count as a whole word.
    words: Sequences
    # Rows of a word and the next row, in a list for each token.
    links: np.ndarray
    # A tournament whose root is the token to remove next.
    tree: np.ndarray
    worth: np.ndarray
    changed: np.ndarray
    # The removal for which each word was last judged.
    judged_for: np.ndarray
    scratch: np.ndarray


@inlined
def _joined(state: PruningState, left: int, right: int) -> int:
    merged = int64(state.table[table_row(state.table, left, right), 2])
    return merged if merged != NO_MERGE and state.tokens[merged].alive else int64(NO_MERGE)


@inlined
def lay_out(state: PruningState, symbols: np.ndarray) -> None:
    ids, joins = state.scratch[MAIN], state.scratch[MAIN + 1]
    for at in range(len(symbols)):
        ids[at] = symbols[at]
    for at in range(len(symbols) - 1):
        joins[at] = _joined(state, ids[at], ids[at + 1])


@inlined
def next_merge(joins: np.ndarray, length: int) -> int:
    """The token in the upper half, and its place in the lower."""
    best = int64(NO_MERGE) << 32
    for at in range(np.uint64(length - 1)):
        best = min(best, int64(joins[at]) << 32 | int64(at))
    return best


@step
def apply_merge(state: PruningState, row: int, length: int, merge: int) -> None:
    """Also lists the token as formed."""
    totals, ids, joins = state.totals[0], state.scratch[row], state.scratch[row + 1]
    merged, place = merge >> 32, merge & 0xFFFFFFFF
    token = state.tokens[merged]
    if merged >= totals.fixed and token.seen != totals.visit:
        token.seen, state.scratch[FORMED, totals.formed] = totals.visit, merged
        totals.formed += 1
    ids[place] = merged
    for at in range(np.uint64(place + 1), np.uint64(length - 1)):
        ids[at], joins[at] = ids[at + np.uint64(1)], joins[at + np.uint64(1)]
    if place > 0:
        joins[place - 1] = _joined(state, ids[place - 1], merged)
    if place + 2 < length:
        joins[place] = _joined(state, merged, ids[place + 1])


@step
def merge_down(state: PruningState, row: int, length: int, least: int) -> int:
    """To `least` tokens at the fewest. Returns the length."""
    while length > least:
        merge = next_merge(state.scratch[row + 1], length)
        if merge >> 32 == NO_MERGE:
            break
        apply_merge(state, row, length, merge)
        length -= 1
    return length


@step
def length_without(state: PruningState, token: int, length: int) -> int:
    """Until a token is first formed, its absence changes nothing. So this goes on from a copy."""
    scratch = state.scratch
    for at in range(length):
        scratch[_TRIAL, at], join = scratch[MAIN, at], scratch[MAIN + 1, at]
        scratch[_TRIAL + 1, at] = NO_MERGE if join == token else join
    state.tokens[token].alive = False
    length = merge_down(state, int64(_TRIAL), length, int64(1))
    state.tokens[token].alive = True
    return length


class Spans:
    """Where tokens could lie in words that are spelled in the same symbols."""

    def __init__(self, tokens: Sequences) -> None:
        # A wrong flag only leaves a stretch longer than it need be.
        self._flags = np.zeros(1 << _FLAG_BITS, np.uint8)
        _set_flags(tokens, self._flags)

    def divide(self, words: Sequences) -> Sequences:
        """Into stretches that no token spans, so that each can be encoded alone."""
        bounds, counts = np.zeros((2, len(words.symbols) + 1), np.int64)
        found = _divide(words, self._flags, bounds, counts)
        return Sequences(words.symbols, bounds[: found + 1], counts[:found])


@inlined
def _extended(mixed: np.uint64, symbol: int) -> np.uint64:
    return (mixed ^ mixed >> _FLAG_SHIFT ^ np.uint64(symbol + 1)) * _MIX


@kernel
def _set_flags(tokens: Sequences, flags: np.ndarray) -> None:
    for token in range(len(tokens.counts)):
        mixed, end = np.uint64(0), tokens.bounds[token + 1]
        for at in range(tokens.bounds[token], end):
            mixed = _extended(mixed, tokens.symbols[at])
            flags[mixed >> _FLAG_SHIFT] |= _IS_TOKEN if at + 1 == end else _STARTS_TOKEN


@kernel
def _divide(words: Sequences, flags: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> int:
    found = reach = 0
    for word in range(len(words.counts)):
        end = words.bounds[word + 1]
        for start in range(words.bounds[word], end):
            mixed = np.uint64(0)
            for at in range(start, end):
                mixed = _extended(mixed, words.symbols[at])
                flag = flags[mixed >> _FLAG_SHIFT]
                reach = max(reach, at * (flag & _IS_TOKEN))
                if not flag & _STARTS_TOKEN:
                    break
            is_last = (reach <= start) | (start + 1 - bounds[found] == LONGEST_STRETCH)
            bounds[found + 1], counts[found] = start + 1, words.counts[word]
            found += is_last
    return found
