"""Conditional entropy, beside the three figures that say how far to trust it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from hf_compress_bpe.memory import usable_cores
from hf_compress_bpe.scores.kneser_ney import DISCOUNT, Stream, held_out_bits
from hf_compress_bpe.scores.ngrams import MAX_PARTS, MAX_THREADS, PART_POSITIONS, count_orders
from hf_compress_bpe.scores.stats import (
    ENOUGH_USES,
    Accumulator,
    Row,
    TokenCounter,
    TokenStats,
    id_type,
    ratio,
)

# The share of n-grams seen once estimates the chance that the next one is new (Good-Turing).
MAX_SINGLETON_SHARE = 0.1
SHUFFLE_SEED = 0
# Among the scores if they were asked for by unit. It is no figure, and the caller removes it.
BITS_BY_UNIT = "bits_by_unit"
_BYTES_PER_TOKEN = 10
_BYTES_PER_PART_POSITION = 200


class ContextEntropy(Accumulator):
    needs_every_id = True

    def scores(self, stats: TokenStats) -> Row:
        orders, threads = self.settings.orders, self.threads or usable_cores()
        with ThreadPoolExecutor(1) as beside:
            shuffling = beside.submit(_shuffled, stats.ids)
            counted = count_orders(stats.ids, stats.lengths, orders, threads)
        shuffled = count_orders(shuffling.result(), stats.lengths, orders, threads)
        del shuffling
        vocab_size = stats.vocab_size or len(stats.counts)
        fit = Stream(stats.fit.ids, stats.fit.lengths) if stats.fit else None
        scored = Stream(stats.ids, stats.lengths)
        bits = held_out_bits(scored, orders, vocab_size, fit, stats.unit_ends, threads)
        held_out = {
            k: None if b is None else float(b.sum()) / stats.tokens for k, b in bits.items()
        }
        entropy = {order: count.entropy for order, count in counted.items()}
        once = {order: ratio(count.singletons, count.ngrams) for order, count in counted.items()}
        return {
            "conditional_entropy": _by_order(entropy),
            "conditional_entropy_per_byte": _by_order(entropy, stats.per_byte),
            "conditional_entropy_per_character": _by_order(entropy, stats.per_character),
            "ngrams": _by_order(counted, lambda count: count.ngrams),
            "singleton_share": _by_order(once),
            "undersampled": _by_order(
                once, lambda share: share is None or share > MAX_SINGLETON_SHARE
            ),
            "shuffled_entropy": _by_order(shuffled, lambda count: count.entropy),
            "kneser_ney_bits_per_token": _by_order(held_out),
            "kneser_ney_bits_per_byte": _by_order(held_out, stats.per_byte),
            **({} if stats.unit_ends is None else {BITS_BY_UNIT: bits[ranked_order(orders)]}),
        }

    def signed(self, stats: TokenStats) -> dict[str, object]:
        return {
            "orders": ",".join(map(str, self.settings.orders)),
            "undersampled_above": MAX_SINGLETON_SHARE,
            "shuffle_seed": SHUFFLE_SEED,
            "kneser_ney": f"{'fit-data' if stats.fit else '2-fold'},discount={DISCOUNT}",
        }


def ranked_order(orders: Iterable[int]) -> int:
    """The lowest that has any context."""
    return min(orders, key=lambda order: (order == 1, order))


def fit_size(stats: TokenStats) -> Row:
    """How much text each model is fitted on, and whether that is enough to rank by."""
    tokens, size = stats.tokens // 2, (stats.bytes or 0) // 2
    if stats.fit:
        tokens, size = stats.fit.tokens, stats.fit.bytes or 0
    needed = ENOUGH_USES * len(stats.counts)
    return {"bytes": size, "tokens": tokens, "needed_tokens": needed, "enough": tokens >= needed}


def memory_needed(
    counters: Collection[TokenCounter], scale: float, fitted: Collection[TokenCounter] = ()
) -> int:
    """At `scale` times the text so far: every tokenizer's ids, and one's n-grams at a time."""
    sizes = {each.encoder: scale * np.array([each.tokens, each.counts.max()]) for each in counters}
    for each in fitted:
        sizes[each.encoder] += [each.tokens, each.counts.max()]
    held = [tokens * id_type(encoder.vocab_size).itemsize for encoder, (tokens, _) in sizes.items()]
    joined = max(held) if fitted else 0
    return int(sum(held) + joined) + max(_working_bytes(*map(int, each)) for each in sizes.values())


def _working_bytes(tokens: int, commonest: int) -> int:
    """No part divides one token's positions."""
    part = min(tokens, MAX_THREADS * max(PART_POSITIONS, tokens // MAX_PARTS) + commonest)
    return _BYTES_PER_TOKEN * tokens + _BYTES_PER_PART_POSITION * part


def _shuffled(ids: np.ndarray) -> np.ndarray:
    return np.random.default_rng(SHUFFLE_SEED).permutation(ids)


def _by_order(
    values: Mapping[int, Any], convert: Callable[[Any], Any] = lambda value: value
) -> dict[str, Any]:
    return {str(order): convert(value) for order, value in values.items()}
