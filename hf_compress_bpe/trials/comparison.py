"""Paired differences between two tokenizers' models, with intervals over seeds and over text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.scores.stats import Row

_FIRST_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571)


class Scored(NamedTuple):
    """One model for each seed, on one source of held-out text."""

    # A row for each seed, and a column for each unit of the text.
    bits: np.ndarray
    unit_bytes: np.ndarray
    share: float


def t_quantile(samples: int) -> float:
    """Student's, for a 95% interval around the mean of so many."""
    if (freedom := samples - 1) <= len(_FIRST_QUANTILES):
        return _FIRST_QUANTILES[freedom - 1]
    return 1.96 + 2.37 / freedom + 3.3 / freedom**2


def by_seed(sources: Sequence[Scored]) -> np.ndarray:
    """Bits per byte."""
    rates = [each.bits.sum(axis=1) / each.unit_bytes.sum() for each in sources]
    return np.average(rates, axis=0, weights=[each.share for each in sources])


def change(own: Sequence[Scored], other: Sequence[Scored]) -> Row:
    """As a share of the other's bits. There is no interval from one seed, or one unit of text."""
    gaps = [a._replace(bits=a.bits - b.bits) for a, b in zip(own, other, strict=True)]
    seeds, scale = by_seed(gaps), float(by_seed(other).mean())
    value = float(seeds.mean()) / scale
    if len(seeds) == 1 or all(len(each.unit_bytes) == 1 for each in gaps):
        return {"value": value, "low": None, "high": None}
    margins = [t_quantile(len(seeds)) * seeds.std(ddof=1) / math.sqrt(len(seeds))]
    for bits, sizes, share in gaps:
        if (units := len(sizes)) > 1:
            residuals = bits.mean(axis=0) - sizes * bits.mean(axis=0).sum() / sizes.sum()
            error = residuals.std(ddof=1) * math.sqrt(units) / sizes.sum()
            margins.append(t_quantile(units) * error * share / sum(each.share for each in gaps))
    margin = math.hypot(*margins) / scale
    return {"value": value, "low": value - margin, "high": value + margin}


def compute_worth(saved_bits: float, saved_by_doubling: float) -> float | None:
    """The compute that saves as much, if each doubling saves the same.

    >>> compute_worth(0.25, 0.25), compute_worth(-0.5, 0.25), compute_worth(0.1, 0.0)
    (2.0, 0.25, None)
    """
    if saved_by_doubling <= 0:
        return None
    return 2 ** min(saved_bits / saved_by_doubling, 64)
