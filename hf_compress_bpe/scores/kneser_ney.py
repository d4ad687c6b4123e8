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
    PART_POSITIONS,
    continues_document,
    count_ids,
    map_parts,
    sort_pairs,
)

DISCOUNT = 0.75
MIN_DOCUMENTS_TO_ALTERNATE = 20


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
    folds, goes_on = np.repeat(segment_folds, lengths), continues_document(lengths)
    counts = count_ids(ids)

    def summed(work: Callable[[np.ndarray], np.ndarray]) -> Any:
        """Over parts by the token before: all contexts that back off to each other share it."""

        def on_part(before: np.ndarray) -> Any:
            return work(positions) if (positions := before[goes_on[before]] + 1).size else 0

        return sum(map_parts(on_part, ids, counts, threads)) if highest > 1 else 0

    def count_preceding(positions: np.ndarray) -> np.ndarray:
        tokens = ids[positions]
        bigrams = _rank(ids[positions - 1].astype(np.int64), tokens)
        return _distinct(_by_fold(bigrams, folds[positions]), bigrams, tokens, len(counts))

    plain, preceded = np.zeros((2, len(counts), 2), np.int64)
    for fold in (0, 1):
        seen = count_ids(ids[folds == fold])
        plain[: len(seen), fold] = seen
    preceded += summed(count_preceding)

    def by_unit(positions: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Those of the fitted text lie past the last unit."""
        units = np.searchsorted(ends, positions, side="right")
        return np.bincount(units, amounts, len(ends) + 1)[:-1]

    unigram_bits = -np.log2(_unigram_model(plain, vocab_size))
    # By order: the bits of all tokens with that much context, and of those with no more than that.
    bits, bits_at_start = np.zeros((2, highest + 1, len(ends)))
    for start in range(0, size, PART_POSITIONS) if 1 in orders else ():
        positions = np.arange(start, min(start + PART_POSITIONS, size))
        bits[1] += by_unit(positions, unigram_bits[ids[positions], folds[positions]])
    starts = np.cumsum(lengths) - lengths
    bits_at_start[1] = by_unit(starts, unigram_bits[ids[starts], segment_folds])
    lowest = _unigram_model(preceded, vocab_size)

    def score_part(positions: np.ndarray) -> np.ndarray:
        own = np.zeros((2, *bits.shape))
        levels = _score_part(ids, folds, goes_on, positions, lowest)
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
    ids: np.ndarray, folds: np.ndarray, goes_on: np.ndarray, ends: np.ndarray, lowest: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For orders 2, 3, ...: the bits of each token, and whether it has context for the next."""
    starts, folds, tokens = ends - 1, folds[ends], ids[ends]
    shorter = lowest[tokens, folds]
    contexts = ids[starts].astype(np.int64)
    contexts -= contexts.min()
    grams = _rank(contexts, tokens)
    counts, bits = _by_fold(grams, folds), np.empty(len(ends))
    # The other arrays are for these alone, whose context both folds have.
    open_at, open_folds = np.arange(len(ends)), folds
    while True:
        if open_at.size:
            bits[open_at] = -np.log2(_predict(counts, grams, contexts, open_folds, shorter))
        has_more = goes_on[starts - 1]  # position -1 ends a document, so it is false there too
        yield bits, has_more
        if not has_more.any():
            return
        starts, bits, stays = starts[has_more] - 1, bits[has_more], has_more[open_at]
        open_at = (np.cumsum(has_more) - 1)[open_at[stays]]
        if not open_at.size:
            continue
        open_folds, shorter, grams, contexts = (
            each[stays] for each in (open_folds, shorter, grams, contexts)
        )
        earlier = ids[starts[open_at]]
        longer = _rank(grams, earlier)
        counts = _by_fold(longer, open_folds)
        preceded = _distinct(counts, longer, grams, int(grams.max()) + 1)
        shorter = _predict(preceded, grams, contexts, open_folds, shorter)
        contexts = _rank(contexts, earlier)
        # A context that the other fold lacks adds nothing, and nor does any longer one.
        seen = _by_fold(contexts, open_folds)
        is_shared = seen.take(2 * contexts + 1 - open_folds) > 0
        bits[open_at], shared = -np.log2(shorter), np.flatnonzero(is_shared)
        open_at, open_folds, shorter = open_at[shared], open_folds[shared], shorter[shared]
        grams, contexts = _renumbered(longer[shared]), contexts[shared]
        counts = _by_fold(grams, open_folds)


def _renumbered(ranks: np.ndarray) -> np.ndarray:
    is_used = np.zeros(int(ranks.max(initial=0)) + 1, bool)
    is_used[ranks] = True
    return np.cumsum(is_used)[ranks] - 1


def _predict(
    counts: np.ndarray,
    grams: np.ndarray,
    contexts: np.ndarray,
    folds: np.ndarray,
    shorter: np.ndarray,
) -> np.ndarray:
    cells, size = _cells(len(counts), grams, contexts), 2 * (int(contexts.max()) + 1)
    totals = np.bincount(cells, counts.ravel(), size)
    types = np.bincount(cells, counts.ravel() > 0, size)
    own = 2 * grams + (1 - folds)
    cells = cells.take(own)
    return _interpolate(counts.take(own), totals.take(cells), types.take(cells), shorter)


def _interpolate(
    counts: np.ndarray, totals: np.ndarray, types: np.ndarray, shorter: np.ndarray | float
) -> np.ndarray:
    mass = np.maximum(counts - DISCOUNT, 0) + DISCOUNT * types * shorter
    return np.where(totals > 0, mass / np.maximum(totals, 1), shorter)


def _rank(ranks: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    order, is_new = sort_pairs(ranks, tokens)
    pair_ranks = np.empty(len(order), np.int64)
    pair_ranks[order] = np.cumsum(is_new) - 1
    return pair_ranks


def _by_fold(grams: np.ndarray, folds: np.ndarray) -> np.ndarray:
    return np.bincount(2 * grams + folds, minlength=2 * (int(grams.max(initial=0)) + 1)).reshape(
        -1, 2
    )


def _cells(size: int, grams: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each gram and fold, that of its group, where `grams[i]` lies in `groups[i]`."""
    cells = np.zeros((size, 2), np.int64)
    cells[grams, 0] = 2 * groups
    cells[:, 1] = cells[:, 0] + 1
    return cells.ravel()


def _distinct(counts: np.ndarray, grams: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """How many grams of each group each fold has."""
    found = np.bincount(_cells(len(counts), grams, groups), counts.ravel() > 0, 2 * size)
    return found.astype(np.int64).reshape(-1, 2)
