"""Scores that need only each token's count: unigram entropy and capacity utilization."""

import math

import numpy as np

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.scores.stats import Accumulator, Row, TokenStats, ratio


def renyi_entropy(counts: np.ndarray, alpha: float = 1.0) -> float | None:
    """In bits. Order 0 is log2 of the types seen, 1 is Shannon's, infinity is min-entropy."""
    seen = counts[counts > 0]
    if not seen.size:
        return None
    shares = seen / seen.sum()
    logs = np.log(shares)
    if alpha == 1:
        nats = -(shares * logs).sum()
    elif alpha > 1e18:  # infinite, to double precision
        nats = -logs.max()
    elif abs(alpha - 1) < 0.5:  # the plain formula tends to 0/0 here
        nats = math.log1p((shares * np.expm1((alpha - 1) * logs)).sum()) / (1 - alpha)
    else:  # relative to the largest share, so that a high power cannot underflow to 0
        top = logs.max()
        nats = (alpha * top + math.log(np.exp(alpha * (logs - top)).sum())) / (1 - alpha)
    return max(0.0, float(nats) / math.log(2))


class _OfCounts(Accumulator):
    def signed(self, stats: TokenStats) -> dict[str, object]:
        return {"alpha": self.settings.alpha}


class TokenEntropy(_OfCounts):
    def scores(self, stats: TokenStats) -> Row:
        scores = {}
        for key, order in (("unigram_entropy", 1.0), ("renyi_entropy", self.settings.alpha)):
            bits = renyi_entropy(stats.counts, order)
            scores[key] = bits
            scores[f"{key}_per_byte"] = stats.per_byte(bits)
            scores[f"{key}_per_character"] = stats.per_character(bits)
        return scores


class Utilization(_OfCounts):
    def scores(self, stats: TokenStats) -> Row:
        if stats.vocab_size is None:
            raise UsageError("Ids need vocab_size= or tokenizer=, to know the capacity.")
        shannon = renyi_entropy(stats.counts)
        renyi = renyi_entropy(stats.counts, self.settings.alpha)
        seen = int(np.count_nonzero(stats.counts))
        return {
            "capacity_utilization": _share_of_capacity(shannon, stats.vocab_size),
            "renyi_utilization": _share_of_capacity(renyi, stats.vocab_size),
            "shannon_efficiency": _share_of_capacity(shannon, seen),
            "renyi_efficiency": _share_of_capacity(renyi, seen),
            "types_seen": seen,
            "vocabulary_used": ratio(seen, stats.vocab_size),
        }


def _share_of_capacity(bits: float | None, types: int) -> float | None:
    if bits is None or types < 2:
        return None
    return min(1.0, bits / math.log2(types))
