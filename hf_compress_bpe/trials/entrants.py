"""A tokenizer in a trial: what its models are built from, and the text in its ids."""

from functools import cached_property
from typing import Any

from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.reading import text_batches
from hf_compress_bpe.scores.scoring import Scorer
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.spelling.features import Features, features_of
from hf_compress_bpe.studies.journal import digest
from hf_compress_bpe.tokenizer.encoders import Encoder
from hf_compress_bpe.trials.text import Stream, Text


class Entrant:
    def __init__(
        self, name: str, encoder: Encoder, text: Text, threads: int | None, *, shares: bool
    ) -> None:
        self.name, self.encoder, self._text, self._threads = name, encoder, text, threads
        # One more, for the end of a block. Not every tokenizer has a token for that.
        self.rows = encoder.vocab_size + 1
        self.features: Features | None = features_of(encoder, self.rows) if shares else None
        self.training = Stream(encoder, text.training, threads)
        self.held_out = {
            source: Stream(encoder, blocks, threads) for source, blocks in text.held_out.items()
        }

    def on(self, text: Text) -> "Entrant":
        other = Entrant(self.name, self.encoder, text, self._threads, shares=False)
        other.features = self.features  # They take seconds to find in a large vocabulary.
        return other

    @cached_property
    def causes(self) -> list[Any]:
        """All of it that decides a model's scores."""
        streams = (self.training, *self.held_out.values())
        arrays = [array for each in streams for array in (each.ids, each.byte_bounds)]
        return [self.rows, digest(array.tobytes() for array in (*arrays, *(self.features or ())))]

    def on_held_out(self) -> Row:
        """Its bytes per token, and what it loses."""
        scorer = Scorer(["reconstruction_error"], MetricSettings(cut_prompts=False), self._threads)
        blocks = (block for each in self._text.held_out.values() for block in each)
        for batch in text_batches((block, True) for block in blocks):
            scorer.add_tokens(self.encoder, batch)
        row = scorer.row(self.encoder)
        return {key: row[key] for key in ("bytes_per_token", "lossless", "reconstruction_error")}
