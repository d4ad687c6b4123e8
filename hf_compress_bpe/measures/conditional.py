"""Conditional entropy, beside the three figures that say how far to trust it."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from hf_compress_bpe.measures.accumulator import Accumulator
from hf_compress_bpe.measures.kneser_ney import DISCOUNT, held_out_bits
from hf_compress_bpe.measures.ngrams import MAX_PARTS, PART_POSITIONS, count_orders
from hf_compress_bpe.measures.stats import Row, TokenCounter, TokenStats, ratio
from hf_compress_bpe.measures.streams import id_type

# The share of n-grams seen once estimates the chance that the next one is new (Good-Turing).
MAX_SINGLETON_SHARE = 0.1
SHUFFLE_SEED = 0
_BYTES_PER_TOKEN = 6
_BYTES_PER_PART_POSITION = 200


class ContextEntropy(Accumulator):
    needs_every_id = True

    def scores(self, stats: TokenStats) -> Row:
        orders = self.settings.orders
        counted = count_orders(stats.ids, stats.lengths, orders)
        shuffled = count_orders(_shuffled(stats.ids), stats.lengths, orders)
        vocab_size = stats.vocab_size or len(stats.counts)
        held_out = held_out_bits(stats.ids, stats.lengths, orders, vocab_size)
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
        }

    def signed(self, stats: TokenStats) -> dict[str, object]:
        return {
            "orders": ",".join(map(str, self.settings.orders)),
            "undersampled_above": MAX_SINGLETON_SHARE,
            "shuffle_seed": SHUFFLE_SEED,
            "kneser_ney": f"2-fold,discount={DISCOUNT}",
        }


def memory_needed(counters: Collection[TokenCounter], scale: float) -> int:
    """At `scale` times the text so far: every tokenizer's ids, and one's n-grams at a time."""
    held = sum(each.tokens * id_type(each.encoder.vocab_size).itemsize for each in counters)
    return int(scale * held) + max(
        _working_bytes(int(scale * each.tokens), int(scale * each.counts.max()))
        for each in counters
    )


def _working_bytes(tokens: int, commonest: int) -> int:
    """No part divides one token's positions."""
    part = min(tokens, max(PART_POSITIONS, tokens // MAX_PARTS) + commonest)
    return _BYTES_PER_TOKEN * tokens + _BYTES_PER_PART_POSITION * part


def _shuffled(ids: np.ndarray) -> np.ndarray:
    return np.random.default_rng(SHUFFLE_SEED).permutation(ids)


def _by_order(
    values: Mapping[int, Any], convert: Callable[[Any], Any] = lambda value: value
) -> dict[str, Any]:
    return {str(order): convert(value) for order, value in values.items()}
