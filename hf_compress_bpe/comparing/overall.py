"""Each tokenizer over a mixture of the data sets: its tokens, and a model's work on them."""

from collections.abc import Mapping, Sequence

import numpy as np

from hf_compress_bpe.comparing.bootstrap import Resampled
from hf_compress_bpe.comparing.options import ModelSize
from hf_compress_bpe.report.tables import grouped
from hf_compress_bpe.scores.stats import Row, ratio
from hf_compress_bpe.training.mixing.plan import BySource, shares_of

# Attention has 4 matrices of width by width, and a feed-forward block 4 times as wide has 8.
MATRICES_PER_LAYER = 12


def multiply_adds_per_token(vocab_size: int, model: ModelSize) -> int:
    """Looking an embedding up is free, but the output layer multiplies by all of them."""
    width = model.model_width
    return MATRICES_PER_LAYER * model.model_layers * width**2 + vocab_size * width


def add_overall(
    rows: Sequence[Row], resampled: Mapping[str, Resampled], fixed: BySource, model: ModelSize
) -> None:
    """`resampled` has each data set's bytes per token, if there are tokenizers to compare."""
    sizes = {row["data"]: row["bytes"] for row in rows}
    shares = shares_of(sizes, fixed)
    by_tokenizer = list(grouped(rows, "tokenizer").values())
    costs = np.array([multiply_adds_per_token(own[0]["vocab_size"], model) for own in by_tokenizer])
    per_byte = np.array(
        [sum(shares[r["data"]] * r["tokens"] / r["bytes"] for r in own) for own in by_tokenizer]
    )
    ranked = np.array([all(row["ranked"] for row in own) for own in by_tokenizer])
    ranked |= not ranked.any()
    work = costs * per_byte
    best = int(np.argmin(np.where(ranked, work, np.inf)))
    # A source that is too small to resample is taken as it is, unless all are.
    known = {name: each for name, each in resampled.items() if each.samples.shape[1] > 1}
    moves = (
        shares[name] * (1 / each.samples - 1 / each.values[:, None]) for name, each in known.items()
    )
    samples = costs[:, None] * (per_byte[:, None] + sum(moves)) if known else None

    def change(at: int, other: int) -> Row | None:
        if at == other or not work[other]:
            return None
        bounds = [None, None]
        if samples is not None and np.isfinite(ratios := samples[at] / samples[other]).all():
            bounds = (np.percentile(ratios, [2.5, 97.5]) - 1).tolist()
        value, baseline = float(work[at] / work[other] - 1), by_tokenizer[other][0]["tokenizer"]
        return {"baseline": baseline, "value": value, "low": bounds[0], "high": bounds[1]}

    for at, own in enumerate(by_tokenizer):
        overall = {
            "tokens": round(per_byte[at] * sum(sizes.values())),
            "bytes_per_token": ratio(1, float(per_byte[at])),
            "multiply_adds_per_byte": float(work[at]),
            **model.values_of(ModelSize),
            "ranked": bool(ranked[at]),
            "work_change": change(at, 0),
            "work_gap": change(at, best),
        }
        for row in own:
            row.update(share=shares[row["data"]], overall=overall)
