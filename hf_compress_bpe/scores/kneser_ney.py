"""Held-out cross-entropy of interpolated Kneser-Ney models, by two-fold cross-validation.

Each token is scored by a model counted on the other fold. So every token is held out once, and the
bits can be divided by the bytes of the whole text. Given other text to fit on, that is the other
fold for every token. With `c` the counts after a context,

    P(w | context) = (max(c[w] - D, 0) + D * types(c) * P(w | shorter context)) / sum(c)

The longest context that a token has uses plain counts. Shorter ones count the distinct tokens seen
before the n-gram, and below them all lies the uniform distribution.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_compress_bpe.scores.ngrams import (
    FOLD,
    GOES_ON,
    Parts,
    count_ids,
    ids_in,
    marked,
    sort_pairs,
)

DISCOUNT = 0.75
MIN_DOCUMENTS_TO_ALTERNATE = 20
_STEP = 1 << 19


class Stream(NamedTuple):
    ids: np.ndarray
    lengths: np.ndarray  # of its documents


def held_out_bits(
    scored: Stream,
    orders: Sequence[int],
    vocab_size: int,
    fit: Stream | None = None,
    unit_ends: np.ndarray | None = None,
    threads: int = 1,
) -> dict[int, np.ndarray | None]:
    """At each order, the bits of each unit of tokens; None if no such n-gram can be scored.

    With `fit`, that text is the other fold for all of `scored`. Without `unit_ends`, the positions
    at which units end, there is one unit.
    """
    ids, size = scored.ids, len(scored.ids)
    ends = np.array([size]) if unit_ends is None else unit_ends
    if fit is None:
        lengths, segment_folds = _two_folds(scored.lengths)
    else:
        ids, lengths = np.concatenate([ids, fit.ids]), np.concatenate([scored.lengths, fit.lengths])
        segment_folds = (np.arange(len(lengths)) >= len(scored.lengths)).astype(np.uint8)
        lengths, segment_folds = lengths[lengths > 0], segment_folds[lengths > 0]
    if len(ids) < 2 or segment_folds.min() == segment_folds.max():
        return dict.fromkeys(orders)
    highest = min(max(orders), int(lengths[np.cumsum(lengths) <= size].max()))
    text, counts = marked(ids, lengths), count_ids(ids)
    text |= np.repeat(segment_folds, lengths)
    parts = Parts(ids, counts, threads)

    def summed(work: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Any:
        """Over parts by the token before: all contexts that back off to each other share it."""

        def on_part(starts: np.ndarray) -> Any:
            goes_on = (before := text.take(starts)) & GOES_ON != 0
            return work(starts[goes_on] + 1, ids_in(before[goes_on])) if goes_on.any() else 0

        return sum(parts.map(on_part)) if highest > 1 else 0

    def count_preceding(positions: np.ndarray, before: np.ndarray) -> np.ndarray:
        size = 2 * len(counts)
        bigrams = np.sort(before * size + _cells(text.take(positions)))
        distinct = bigrams[np.flatnonzero(np.diff(bigrams, prepend=-1))]
        return np.bincount(distinct % size, None, size).reshape(-1, 2)

    plain, preceded = np.zeros((2, len(counts), 2), np.int64)
    for start in range(0, len(text), _STEP):
        plain += np.bincount(_cells(text[start : start + _STEP]), None, plain.size).reshape(-1, 2)
    preceded += summed(count_preceding)

    def by_unit(positions: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Those of the fitted text lie past the last unit."""
        units = np.searchsorted(ends, positions, side="right")
        return np.bincount(units, amounts, len(ends) + 1)[:-1]

    unigram_bits = -np.log2(_unigram_model(plain, vocab_size))
    # By order: the bits of all tokens with that much context, and of those with no more than that.
    bits, bits_at_start = np.zeros((2, highest + 1, len(ends)))
    for start in range(0, size, _STEP) if 1 in orders else ():
        positions = np.arange(start, min(start + _STEP, size))
        bits[1] += by_unit(positions, unigram_bits.take(_cells(text[positions])))
    starts = np.cumsum(lengths) - lengths
    bits_at_start[1] = by_unit(starts, unigram_bits[ids[starts], segment_folds])
    lowest = _unigram_model(preceded, vocab_size)

    def score_part(positions: np.ndarray, before: np.ndarray) -> np.ndarray:
        own = np.zeros((2, *bits.shape))
        levels = _score_part(text, positions, before, lowest)
        units = np.searchsorted(ends, positions, side="right")
        for order, (costs, has_more) in zip(range(2, highest + 1), levels, strict=False):
            own[0, order] = np.bincount(units, costs, len(ends) + 1)[:-1]
            own[1, order] = np.bincount(units[~has_more], costs[~has_more], len(ends) + 1)[:-1]
            units = units[has_more]
        return own

    bits, bits_at_start = np.stack([bits, bits_at_start]) + summed(score_part)
    return {
        order: bits[order] + bits_at_start[:order].sum(0) if order <= highest else None
        for order in orders
    }


def _cells(text: np.ndarray) -> np.ndarray:
    return 2 * ids_in(text) + (text & FOLD)


def _two_folds(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Alternate documents or, where there are few, the two halves of each."""
    if len(lengths) < MIN_DOCUMENTS_TO_ALTERNATE:
        lengths = np.column_stack([lengths // 2, lengths - lengths // 2]).ravel()
    folds = (np.arange(len(lengths)) % 2).astype(np.uint8)
    return lengths[lengths > 0], folds[lengths > 0]


def _unigram_model(counts: np.ndarray, vocab_size: int) -> np.ndarray:
    """By token and by the fold that is scored."""
    other = counts[:, ::-1]
    return _interpolate(other, other.sum(0), np.count_nonzero(other, axis=0), 1 / vocab_size)


def _score_part(
    text: np.ndarray, ends: np.ndarray, before: np.ndarray, lowest: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For orders 2, 3, ...: the bits of each token, and whether it has context for the next.

    An n-gram or a context is a cell: twice its rank, plus its fold.
    """
    starts, tokens = ends - 1, _cells(text.take(ends))
    shorter, contexts = lowest.take(tokens), 2 * (before - before.min()) + (tokens & FOLD)
    grams, bits = _extended(contexts, tokens >> 1), np.empty(len(ends))
    # The other arrays are for these alone, whose context both folds have.
    open_at = np.arange(len(ends))
    while True:
        if open_at.size:
            counts, totals = (np.bincount(each, None, _size(each)) for each in (grams, contexts))
            bits[open_at] = -np.log2(_predict(counts, totals, grams, contexts, shorter))
        earlier = text.take(starts - 1)
        has_more = earlier & GOES_ON != 0  # Position -1 ends a document, so it is false there too.
        yield bits, has_more
        if not has_more.any():
            return
        starts, bits, stays = starts[has_more] - 1, bits[has_more], has_more[open_at]
        open_at = open_at[stays]
        earlier, open_at = ids_in(earlier.take(open_at)), np.cumsum(has_more).take(open_at) - 1
        if not open_at.size:
            continue
        shorter, grams, contexts = shorter[stays], grams[stays], contexts[stays]
        longer = _extended(grams, earlier)
        preceded, totals = _distinct(longer, grams), _distinct(longer, contexts)
        shorter = _predict(preceded, totals, grams, contexts, shorter)
        contexts = _extended(contexts, earlier)
        # A context that the other fold lacks adds nothing, and nor does any longer one.
        is_seen = np.zeros(_size(contexts), bool)
        is_seen[contexts] = True
        bits[open_at], shared = -np.log2(shorter), np.flatnonzero(is_seen.take(contexts ^ 1))
        open_at, shorter, grams, contexts = (
            each.take(shared) for each in (open_at, shorter, longer, contexts)
        )


def _predict(
    counts: np.ndarray,
    totals: np.ndarray,
    grams: np.ndarray,
    contexts: np.ndarray,
    shorter: np.ndarray,
) -> np.ndarray:
    types, other = _distinct(grams, contexts), contexts ^ 1
    return _interpolate(counts.take(grams ^ 1), totals.take(other), types.take(other), shorter)


def _interpolate(
    counts: np.ndarray, totals: np.ndarray, types: np.ndarray, shorter: np.ndarray | float
) -> np.ndarray:
    is_unseen = totals == 0
    mass = np.maximum(counts - DISCOUNT, 0) + (DISCOUNT * types + is_unseen) * shorter
    return mass / (totals + is_unseen)


def _extended(cells: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The cells of what each is with its token."""
    order, is_new = sort_pairs(cells >> 1, tokens)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.cumsum(is_new) - 1
    return 2 * ranks + (cells & 1)


def _size(cells: np.ndarray) -> int:
    return int(cells.max() | 1) + 1


def _distinct(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many distinct cells each group has, where `cells[i]` lies in `groups[i]`."""
    size = _size(groups)
    group_of = np.full(_size(cells), size)
    group_of[cells] = groups
    return np.bincount(group_of, None, size)[:size]
