"""How each tokenizer stands against the first and against the best, on one data set."""

from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.comparing.bootstrap import PairedUnits, Resampled
from hf_compress_bpe.scores.stats import Row

# Dropping text saves tokens and bits, so a tokenizer that loses this much cannot win.
MAX_RANKED_LOSS = 0.01


def rank_by_length(rows: Sequence[Row], units: PairedUnits | None) -> None:
    keeps_text = [row.get("reconstruction_error", 0) < MAX_RANKED_LOSS for row in rows]
    for row, keeps in zip(rows, keeps_text, strict=True):
        row["ranked"] = keeps or not any(keeps_text)
        row["bytes_per_token_difference"] = row["bytes_per_token_gap"] = None
    if units and rows[1:]:
        _add_differences(rows, "bytes_per_token", units.bytes_per_token(), higher_wins=True)


def rank_by_held_out_bits(
    rows: Sequence[Row], units: PairedUnits, bits: Sequence[np.ndarray | None]
) -> None:
    resampled = units.bits_per_byte(bits)
    for index, row in enumerate(rows):
        row["kneser_ney_interval"] = resampled.interval(index)
        row["kneser_ney_difference"] = row["kneser_ney_gap"] = None
    _add_differences(rows, "kneser_ney", resampled, higher_wins=False)


def _add_differences(
    rows: Sequence[Row], figure: str, resampled: Resampled, *, higher_wins: bool
) -> None:
    costs = -resampled.values if higher_wins else resampled.values
    # An undefined figure sorts last.
    best = next(int(at) for at in np.argsort(costs, kind="stable") if rows[at]["ranked"])
    for key, other in ((f"{figure}_difference", 0), (f"{figure}_gap", best)):
        for index, row in enumerate(rows):
            if index != other:
                row[key] = {"baseline": rows[other]["tokenizer"], **resampled.less(index, other)}
