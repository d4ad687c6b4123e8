"""Conditional entropy, beside the three figures that say how far to trust it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.measures.kneser_ney import DISCOUNT, held_out_bits
from hf_compress_bpe.measures.ngrams import MAX_PARTS, PART_POSITIONS, count_orders
from hf_compress_bpe.measures.sample import Sample, ratio

# The share of n-grams seen once estimates the chance that the next one is new (Good-Turing).
MAX_SINGLETON_SHARE = 0.1
SHUFFLE_SEED = 0
_BYTES_PER_TOKEN = 6
_BYTES_PER_PART_POSITION = 200


def conditional_scores(sample: Sample, orders: Sequence[int]) -> dict[str, Any]:
    counted = count_orders(sample.ids, sample.lengths, orders)
    shuffled = count_orders(_shuffled(sample.ids), sample.lengths, orders)
    vocab_size = sample.vocab_size or len(sample.counts)
    held_out = held_out_bits(sample.ids, sample.lengths, orders, vocab_size)
    entropy = {order: count.entropy for order, count in counted.items()}
    once = {order: ratio(count.singletons, count.ngrams) for order, count in counted.items()}
    return {
        "conditional_entropy": _by_order(entropy),
        "conditional_entropy_per_byte": _by_order(entropy, sample.per_byte),
        "conditional_entropy_per_character": _by_order(entropy, sample.per_character),
        "ngrams": _by_order(counted, lambda count: count.ngrams),
        "singleton_share": _by_order(once),
        "undersampled": _by_order(once, lambda share: share is None or share > MAX_SINGLETON_SHARE),
        "shuffled_entropy": _by_order(shuffled, lambda count: count.entropy),
        "kneser_ney_bits_per_token": _by_order(held_out),
        "kneser_ney_bits_per_byte": _by_order(held_out, sample.per_byte),
    }


def conditional_settings(orders: Sequence[int]) -> dict[str, object]:
    return {
        "orders": ",".join(map(str, orders)),
        "undersampled_above": MAX_SINGLETON_SHARE,
        "shuffle_seed": SHUFFLE_SEED,
        "kneser_ney": f"2-fold,discount={DISCOUNT}",
    }


def working_bytes(tokens: int, commonest: int) -> int:
    """About what the scores need besides the ids. No part divides one token's positions."""
    part = min(tokens, max(PART_POSITIONS, tokens // MAX_PARTS) + commonest)
    return _BYTES_PER_TOKEN * tokens + _BYTES_PER_PART_POSITION * part


def _shuffled(ids: np.ndarray) -> np.ndarray:
    return np.random.default_rng(SHUFFLE_SEED).permutation(ids)


def _by_order(
    values: Mapping[int, Any], convert: Callable[[Any], Any] = lambda value: value
) -> dict[str, Any]:
    return {str(order): convert(value) for order, value in values.items()}
