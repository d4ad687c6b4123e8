"""Ranking tokenizers by bytes per token and held-out bits, with paired bootstrap intervals."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_compress_bpe.scores.stats import Row, TextBatch
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

RESAMPLES = 2000
SEED = 0
BLOCK_BYTES = 16_000
ENOUGH_DOCUMENTS = 30  # with fewer, blocks are resampled
MIN_UNITS = 5  # with fewer, an interval would mislead
MAX_UNITS = 5000  # more are pooled; sums of independent units are still independent
# Dropping text saves tokens and bits, so a tokenizer that loses this much cannot win.
MAX_RANKED_LOSS = 0.01


class Resampled(NamedTuple):
    """A figure for each tokenizer, and a row of what it is in each resample."""

    values: np.ndarray
    samples: np.ndarray
    kind: str
    units: int

    def interval(self, index: int) -> dict[str, Any]:
        return self._described(self.values[index], self.samples[index])

    def less(self, index: int, other: int) -> dict[str, Any]:
        value = self.values[index] - self.values[other]
        return self._described(value, self.samples[index] - self.samples[other])

    def _described(self, value: float, samples: np.ndarray) -> dict[str, Any]:
        low, high = np.percentile(samples, [2.5, 97.5])
        bounds = {"value": _defined(value), "low": _defined(low), "high": _defined(high)}
        return {**bounds, "resampled": self.kind, "units": self.units}


class PairedUnits:
    """The bytes of each document and block, and each tokenizer's tokens in it."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._encoders = encoders
        self._documents = 0
        self._by_document = np.zeros((1 + len(encoders), MAX_UNITS))
        self._by_block: list[np.ndarray] = []
        self._bytes, self._document_ends = 0, array("q")

    def add(self, batch: TextBatch, by_encoder: Sequence[Encoded]) -> None:
        ends = np.array(batch.ends)
        slots = (self._documents + np.cumsum(ends) - ends) % MAX_UNITS
        amounts: list[Any] = [batch.sizes, *(encoded.lengths for encoded in by_encoder)]
        self._by_document += [np.bincount(slots, each, MAX_UNITS) for each in amounts]
        self._documents += int(ends.sum())
        self._document_ends.frombytes((self._bytes + np.cumsum(batch.sizes)[ends]).tobytes())
        self._bytes += sum(batch.sizes)
        if self._documents < ENOUGH_DOCUMENTS:
            rows_by_encoder = [
                np.split(ids, np.cumsum(lengths[:-1])) for ids, lengths in by_encoder
            ]
            for size, *rows in zip(batch.sizes, *rows_by_encoder, strict=True):
                edges = np.linspace(0, size, max(1, round(size / BLOCK_BYTES)) + 1)
                tokens = map(_tokens_by_block, self._encoders, rows, [edges] * len(rows))
                self._by_block.append(np.array([np.diff(edges), *tokens]))

    def bytes_per_token(self) -> Resampled:
        units = self._blocks() if self._uses_blocks() else self._by_document[:, : self._documents]
        return self._resampled(units, lambda size, tokens: size / np.where(tokens, tokens, np.nan))

    def token_ends(self, index: int, lengths: np.ndarray) -> np.ndarray:
        """Where the units of `bits_per_byte` end, for a tokenizer whose documents are this long."""
        if self._uses_blocks():
            return np.cumsum(self._blocks()[1 + index]).astype(np.int64)
        return np.cumsum(lengths)[self._last_of_each_run()]

    def bits_per_byte(self, bits: Sequence[np.ndarray | None]) -> Resampled:
        if self._uses_blocks():
            sizes = self._blocks()[0]
        else:
            sizes = np.diff(np.array(self._document_ends)[self._last_of_each_run()], prepend=0)
        rows = [np.full(len(sizes), np.nan) if each is None else each for each in bits]
        return self._resampled(np.array([sizes, *rows]), lambda size, costs: costs / size)

    def _last_of_each_run(self) -> np.ndarray:
        runs = min(self._documents, MAX_UNITS)
        return np.arange(1, runs + 1) * self._documents // runs - 1

    def _blocks(self) -> np.ndarray:
        return np.hstack(self._by_block)

    def _uses_blocks(self) -> bool:
        return self._documents < ENOUGH_DOCUMENTS and self._blocks().shape[1] > self._documents

    def _resampled(self, units: np.ndarray, figure: Callable[..., np.ndarray]) -> Resampled:
        """The first row of `units` is their bytes."""
        kind, count = "documents", self._documents
        if self._uses_blocks():
            kind, count = "blocks", units.shape[1]
        totals = units.sum(axis=1, keepdims=True)
        drawn = _resample(units) if count >= MIN_UNITS else np.full_like(totals, np.nan)
        return Resampled(
            figure(totals[0], totals[1:])[:, 0], figure(drawn[0], drawn[1:]), kind, count
        )


def _tokens_by_block(encoder: Encoder, ids: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Place the tokens by their lengths, so that the document is still tokenized whole and once."""
    if len(edges) == 2 or not ids.size:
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


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def competes(row: Row, rivals: Sequence[Row], figure: str) -> bool:
    """Normalizing saves few tokens, but it saves every bit that the case of a letter takes."""
    key = "lost_share" if figure == "bytes_per_token" else "reconstruction_error"
    key = key if key in row else "unknown_token_rate"
    keeping = [each for each in rivals if (each[key] or 0) < MAX_RANKED_LOSS]
    return not keeping or any(each is row for each in keeping)


def rank_by_length(rows: Sequence[Row], resampled: Resampled | None) -> None:
    for row in rows:
        row["ranked"] = competes(row, rows, "bytes_per_token")
        row["bytes_per_token_difference"] = row["bytes_per_token_gap"] = None
    if resampled:
        _add_differences(rows, "bytes_per_token", resampled, higher_wins=True)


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
    in_order = np.argsort(costs, kind="stable").tolist()
    best = next(at for at in in_order if competes(rows[at], rows, figure))
    for key, other in ((f"{figure}_difference", 0), (f"{figure}_gap", best)):
        for index, row in enumerate(rows):
            if index != other:
                row[key] = {"baseline": rows[other]["tokenizer"], **resampled.less(index, other)}
