"""The state of pruning, and encoding one stretch of a word with the tokens that are left."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit.kernels import by_reference, inlined, int64, interruptibly, kernel, step
from hf_compress_bpe.merging.encoder import NO_MERGE, merge_table, table_row
from hf_compress_bpe.merging.sequences import Sequences

# Rows of `scratch`. An encoding has two: its tokens, and what each makes with the next. Then come
# the tokens formed in any encoding of the word, and those formed in the main one.
MAIN, _TRIAL, FORMED, NEEDED = 0, 2, 4, 5

TOKEN = np.dtype(
    [
        ("loss", "i8"),
        ("uses", "i8"),
        ("seen", "i8"),  # The last visit to a word in which it was formed.
        ("tried", "i8"),  # The last in which the word was encoded without it.
        ("links", "i4"),  # The head of its list of words.
        ("alive", "?"),
        ("changed", "?"),
    ],
    align=True,
)
TOTALS = np.dtype(
    [(name, "i8") for name in ("fixed", "well_used", "links", "changed", "visit", "formed")]
)


@by_reference
class PruningState(NamedTuple):
    totals: np.ndarray
    tokens: np.ndarray
    # Every way to spell a token with two others.
    table: np.ndarray
    words: Sequences
    # The token that each word is, or NONE.
    whole: np.ndarray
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


def stretches(words: Sequences, tokens: Sequences, longest: int) -> tuple[Sequences, np.ndarray]:
    """Divide words where no token could join them, so that each stretch can be encoded alone.

    Returns those of at least two symbols, and whether each symbol of `words` is in one.
    `tokens` are spelled in the same symbols. A stretch is also cut when it reaches `longest`.
    """
    inner = np.ones(len(tokens.symbols), np.bool_)
    inner[tokens.bounds[:-1]] = False
    rights = np.flatnonzero(inner)
    pairs = np.column_stack([tokens.symbols[rights - 1], tokens.symbols[rights], rights])
    joined = np.zeros(len(words.symbols) + 1, np.bool_)
    interruptibly(_find_joins, words, merge_table(pairs.astype(np.int32)), longest, joined)
    inside = joined[:-1] | joined[1:]
    starts = np.flatnonzero(~joined[:-1] & joined[1:])
    lengths = np.flatnonzero(joined[:-1] & ~joined[1:]) + 1 - starts
    counts = words.counts[np.searchsorted(words.bounds, starts, side="right") - 1]
    return Sequences(words.symbols[inside], np.append(0, np.cumsum(lengths)), counts), inside


@kernel
def _find_joins(words: Sequences, table: np.ndarray, longest: int, joined: np.ndarray) -> None:
    """Mark each symbol that some token has right after the one before it."""
    symbols = words.symbols
    for word in range(len(words.counts)):
        length = 1
        for at in range(words.bounds[word] + 1, words.bounds[word + 1]):
            row = table_row(table, symbols[at - 1], symbols[at])
            joined[at] = length < longest and table[row, 2] != NO_MERGE
            length = length + 1 if joined[at] else 1
