"""The separate text on which `measure` fits its Kneser-Ney models."""

from array import array
from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.held_out import NOTABLE_OVERLAP
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.scores.stats import TextBatch, TokenCounter
from hf_compress_bpe.tokenizer.encoders import Encoder


class FitText:
    def __init__(self, source: Source, encoders: Sequence[Encoder], threads: int | None) -> None:
        self.source = source
        self.counters = {encoder: TokenCounter(encoder, True, threads) for encoder in encoders}
        self._hashes = array("q")
        self._sorted: np.ndarray | None = None

    def add(self, batch: TextBatch) -> None:
        self._hashes.extend(map(hash, batch.texts))
        for counter in self.counters.values():
            counter.add(batch)

    def bytes_shared_with(self, batch: TextBatch) -> int:
        """Call it once all is added."""
        if self._sorted is None:
            self._sorted = np.unique(self._hashes)
        hashes = np.fromiter(map(hash, batch.texts), np.int64)
        nearest = self._sorted.take(np.searchsorted(self._sorted, hashes), mode="clip")
        return int(np.dot(nearest == hashes, batch.sizes))


def refuse_overlap(name: str, share: float) -> None:
    if share >= NOTABLE_OVERLAP:
        raise UsageError(
            f"{share:.0%} of {name} is also in {option('fit_data')}, so its bits per byte would "
            f"not be those of held-out text. Fit on other text, or leave {option('fit_data')} out."
        )
