"""The shape of a metric: it collects from batch after batch, and then gives its scores."""

from abc import ABC, abstractmethod
from typing import Any

from hf_compress_bpe.scores.settings import MetricSettings
from hf_compress_bpe.scores.stats import TextBatch, TokenStats
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder


class Accumulator(ABC):
    """One metric on one corpus, for any number of tokenizers."""

    # Whether lists of ids are not enough.
    needs_text = False
    needs_vocab_size = False
    # Whether `scores` reads `stats.ids`, which grows with the corpus.
    needs_every_id = False
    # Whether `measure` and the studies give it.
    compares = True

    def __init__(self, settings: MetricSettings, threads: int | None = None) -> None:
        self.settings, self.threads = settings, threads

    def add_text(self, batch: TextBatch) -> None:  # noqa: B027
        """Collect what is the same for every tokenizer."""

    def add_tokens(self, encoder: Encoder, batch: TextBatch, encoded: Encoded) -> None:  # noqa: B027
        """Collect what `TokenStats` lacks."""

    @abstractmethod
    def scores(self, stats: TokenStats) -> dict[str, Any]:
        """Called once for each tokenizer, after its last batch."""

    @abstractmethod
    def signed(self, stats: TokenStats) -> dict[str, object]:
        """What the scores depend on, besides the text and the tokenizer."""
