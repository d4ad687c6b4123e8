"""The registry of metrics, and scoring by any choice of them in one pass over a corpus."""

from collections.abc import Iterable, Sequence
from typing import Any

from hf_compress_bpe.scores.compression import CompressedSizes
from hf_compress_bpe.scores.conditional import ContextEntropy
from hf_compress_bpe.scores.entropy import TokenEntropy, Utilization
from hf_compress_bpe.scores.health.checks import VocabularyHealth
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.roundtrip import RoundTrips
from hf_compress_bpe.scores.stats import (
    Accumulator,
    Row,
    TextBatch,
    TokenCounter,
    TokenStats,
    batched,
    stats_of_ids,
)
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

ACCUMULATORS: dict[str, type[Accumulator]] = {
    "unigram_entropy": TokenEntropy,
    "capacity_utilization": Utilization,
    "conditional_entropy": ContextEntropy,
    "compression_ratio": CompressedSizes,
    "reconstruction_error": RoundTrips,
    "vocabulary_health": VocabularyHealth,
}


def compared_metrics() -> list[str]:
    return [name for name, accumulator in ACCUMULATORS.items() if accumulator.compares]


class Scorer:
    """Give it each batch once with `add_text`, and once for each tokenizer with `add_tokens`."""

    def __init__(
        self, metrics: Iterable[str], settings: MetricSettings, threads: int | None = None
    ) -> None:
        self._accumulators = [ACCUMULATORS[name](settings, threads) for name in metrics]
        self.settings, self._threads = settings, threads
        self.keeps_ids = any(each.needs_every_id for each in self._accumulators)
        self.counters: dict[Encoder, TokenCounter] = {}

    def add_text(self, batch: TextBatch) -> None:
        for accumulator in self._accumulators:
            accumulator.add_text(batch)

    def add_tokens(self, encoder: Encoder, batch: TextBatch) -> Encoded:
        if encoder not in self.counters:
            self.counters[encoder] = TokenCounter(encoder, self.keeps_ids, self._threads)
        encoded = self.counters[encoder].add(batch)
        for accumulator in self._accumulators:
            accumulator.add_tokens(encoder, batch, encoded)
        return encoded

    def add_documents(
        self, rows: Sequence[Any], encoder: Encoder | None, vocab_size: int | None
    ) -> TokenStats:
        """A whole corpus at once: texts and their tokenizer, or lists of ids."""
        if encoder is None or not isinstance(rows[0], str):
            return stats_of_ids(rows, encoder, vocab_size)
        for batch in batched((text, len(text.encode()), True) for text in rows):
            self.add_text(batch)
            self.add_tokens(encoder, batch)
        return self.counters.pop(encoder).finish()

    def scores(self, stats: TokenStats) -> Row:
        for accumulator in self._accumulators:
            accumulator.begin_scoring(stats)
        return {key: v for each in self._accumulators for key, v in each.scores(stats).items()}

    def describe(self, stats: TokenStats) -> Row:
        signed = {key: v for each in self._accumulators for key, v in each.signed(stats).items()}
        return stats.describe(**signed)

    def row(self, encoder: Encoder) -> Row:
        """All that is known of a tokenizer, after its last batch."""
        return self.row_of(self.counters.pop(encoder).finish())

    def row_of(self, stats: TokenStats) -> Row:
        return self.describe(stats) | stats.length_scores() | self.scores(stats)
