"""What a merge is worth. docs/objectives.md defines the score."""

import math

import numpy as np

from hf_compress_bpe.jit import boolean, inlined, step
from hf_compress_bpe.merging.state import State

# Rounding keeps the choice of merges the same across maths libraries.
STEPS_PER_BIT = 1024.0


@inlined
def _drop(count: int, by: int) -> float:
    """n ln n - (n - by) ln (n - by), without subtracting two huge numbers."""
    rest = 0.0 if count == by else (count - by) * math.log1p(-by / count)
    return by * math.log(count) - rest


@step
def _bits_saved(
    total: int, merged: int, left: int, right: int, doubled: bool, token_cost: float
) -> float:
    if merged == 0:
        return 0.0
    halves = _drop(left, 2 * merged) if doubled else _drop(left, merged) + _drop(right, merged)
    nats = _drop(total, merged) - halves + merged * math.log(merged)
    bits = nats / math.log(2.0) + token_cost * merged
    return max(np.floor(bits * STEPS_PER_BIT + 0.5), 0.0) / STEPS_PER_BIT


@step
def score(state: State, index: int, at_floors: bool) -> float:
    """A pair's score or, `at_floors`, the most it can be while its tokens stay above theirs.

    A score rises as the pair's tokens get rarer. Nothing else that merging does raises it.
    """
    totals, pair = state.totals[0], state.pairs[index]
    if totals.by_frequency:
        return float(pair.count)
    left, right = state.tokens[pair.left], state.tokens[pair.right]
    doubled = pair.left == pair.right
    merged, left_count, right_count = pair.count, left.count, right.count
    if doubled:
        merged = min(merged, left_count // 2)
    elif at_floors:
        left_count, right_count = max(left.floor, merged), max(right.floor, merged)
    return _bits_saved(
        totals.token_count, merged, left_count, right_count, doubled, totals.token_cost
    )


@inlined
def best_possible_score(state: State, count: int) -> float:
    """No pair with at most this count scores more than one whose tokens occur nowhere else."""
    totals = state.totals[0]
    if totals.by_frequency:
        return float(count)
    merged = min(count, totals.token_count // 2)
    return _bits_saved(
        totals.token_count, merged, merged, merged, boolean(False), totals.token_cost
    )
