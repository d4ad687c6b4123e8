"""A paired bootstrap interval for the difference of two tokenizers' bytes per token."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.measures.encoders import Encoder
from hf_compress_bpe.measures.stats import TextBatch

RESAMPLES = 2000
SEED = 0
BLOCK_BYTES = 16_000
ENOUGH_DOCUMENTS = 30  # with fewer, blocks are resampled
MIN_UNITS = 5  # with fewer, an interval would mislead
MAX_UNITS = 5000  # more are pooled; sums of independent units are still independent


class PairedUnits:
    """The bytes of each document and block, and each tokenizer's tokens in it."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._encoders = encoders
        self._documents = 0
        self._by_document = np.zeros((1 + len(encoders), MAX_UNITS))
        self._by_block: list[np.ndarray] = []

    def add(self, batch: TextBatch, rows_by_encoder: Sequence[list[list[int]]]) -> None:
        ends = np.array(batch.ends)
        slots = (self._documents + np.cumsum(ends) - ends) % MAX_UNITS
        amounts = [batch.sizes, *(list(map(len, rows)) for rows in rows_by_encoder)]
        self._by_document += [np.bincount(slots, each, MAX_UNITS) for each in amounts]
        self._documents += int(ends.sum())
        if self._documents < ENOUGH_DOCUMENTS:
            for size, *rows in zip(batch.sizes, *rows_by_encoder, strict=True):
                edges = np.linspace(0, size, max(1, round(size / BLOCK_BYTES)) + 1)
                tokens = map(_tokens_by_block, self._encoders, rows, [edges] * len(rows))
                self._by_block.append(np.array([np.diff(edges), *tokens]))

    def differences(self) -> list[dict[str, Any]]:
        """For each tokenizer after the first: its bytes per token less the first one's."""
        units, kind = self._by_document[:, : self._documents], "documents"
        count = self._documents
        if count < ENOUGH_DOCUMENTS and (blocks := np.hstack(self._by_block)).shape[1] > count:
            units, kind, count = blocks, "blocks", blocks.shape[1]
        values = _differences(units.sum(axis=1, keepdims=True))[:, 0]
        lows = highs = np.full(len(values), np.nan)
        if count >= MIN_UNITS:
            lows, highs = np.percentile(_differences(_resample(units)), [2.5, 97.5], axis=1)
        return [
            {
                "value": _defined(value),
                "low": _defined(low),
                "high": _defined(high),
                "resampled": kind,
                "units": count,
            }
            for value, low, high in zip(values, lows, highs, strict=True)
        ]


def _tokens_by_block(encoder: Encoder, ids: list[int], edges: np.ndarray) -> np.ndarray:
    """Place the tokens by their lengths, so that the document is still tokenized whole and once."""
    if len(edges) == 2 or not ids:
        return np.full(len(edges) - 1, len(ids))
    types, positions = np.unique(ids, return_inverse=True)
    widths = np.array([len(encoder.token_bytes(int(token)) or b" ") for token in types])
    ends = np.cumsum(widths[positions])
    return np.diff(np.searchsorted(ends / ends[-1], edges / edges[-1], side="right"))


def _resample(units: np.ndarray) -> np.ndarray:
    """Totals of each row, with the same units drawn for all rows."""
    random, count = np.random.default_rng(SEED), units.shape[1]
    draws = (random.integers(count, size=count) for _ in range(RESAMPLES))
    return np.column_stack([units @ np.bincount(draw, minlength=count) for draw in draws])


def _differences(totals: np.ndarray) -> np.ndarray:
    bytes_per_token = totals[0] / np.where(totals[1:] > 0, totals[1:], np.nan)
    return bytes_per_token[1:] - bytes_per_token[0]


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
