"""All scores of several tokenizers on one corpus, in one pass over it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hf_compress_bpe.measures.bootstrap import PairedUnits
from hf_compress_bpe.measures.compression import (
    StreamSizes,
    compression_scores,
    compression_settings,
    count_words,
    length_scores,
)
from hf_compress_bpe.measures.conditional import (
    conditional_scores,
    conditional_settings,
    working_bytes,
)
from hf_compress_bpe.measures.encoders import Encoder
from hf_compress_bpe.measures.entropy import unigram_scores, utilization_scores
from hf_compress_bpe.measures.prompts import PROMPT_SETTINGS, PromptCuts
from hf_compress_bpe.measures.roundtrip import RoundTrip
from hf_compress_bpe.measures.sample import Tally, TextBatch
from hf_compress_bpe.measures.streams import DEFAULT_LEVELS, id_type

_COMPRESSORS = tuple(DEFAULT_LEVELS)


class Settings(NamedTuple):
    conditional: bool
    compression: bool
    reconstruction: bool
    alpha: float
    orders: Sequence[int]
    threads: int | None


class CorpusScorer:
    def __init__(self, encoders: Sequence[Encoder], settings: Settings) -> None:
        self._settings = settings
        self._tallies = [
            Tally(encoder, keep_ids=settings.conditional, threads=settings.threads)
            for encoder in encoders
        ]
        self._units = PairedUnits(encoders) if len(encoders) > 1 else None
        self._round_trips = list(map(RoundTrip, encoders)) if settings.reconstruction else []
        self._cuts = PromptCuts()
        compressors = _COMPRESSORS if settings.compression else ()
        self._text = StreamSizes(compressors)
        self._streams = [StreamSizes(compressors) for _ in encoders]
        self.bytes = self._words = 0

    def add(self, batch: TextBatch) -> None:
        self.bytes += sum(batch.sizes)
        encoded = [tally.add(batch) for tally in self._tallies]
        if self._units:
            self._units.add(batch, [each.rows for each in encoded])
        if self._settings.reconstruction:
            self._cuts.add(batch.texts)
            for round_trip, each in zip(self._round_trips, encoded, strict=True):
                round_trip.add(batch, each)
        if self._settings.compression:
            self._words += count_words(batch.texts)
            self._text.add("".join(batch.texts).encode())
            for stream, each in zip(self._streams, encoded, strict=True):
                stream.add(each.ids.tobytes())

    def memory_needed(self, scale: float = 1.0) -> int:
        """For what grows with the text: every tokenizer's ids, and one's n-grams at a time."""
        if not self._settings.conditional:
            return 0
        held = sum(t.tokens * id_type(t.encoder.vocab_size).itemsize for t in self._tallies)
        return int(scale * held) + max(
            working_bytes(int(scale * tally.tokens), int(scale * tally.counts.max()))
            for tally in self._tallies
        )

    def differences(self) -> list[dict[str, Any]]:
        return self._units.differences() if self._units else []

    def scores(self) -> list[dict[str, Any]]:
        text_sizes = self._text.finish()
        return [self._scores_of(index, text_sizes) for index in range(len(self._tallies))]

    def _scores_of(self, index: int, text_sizes: dict[str, int]) -> dict[str, Any]:
        settings, tally = self._settings, self._tallies[index]
        sample = tally.finish()
        scores = length_scores(sample)
        scores |= unigram_scores(sample, settings.alpha)
        scores |= utilization_scores(sample, settings.alpha)
        signed: dict[str, object] = {"alpha": settings.alpha}
        if settings.conditional:
            scores |= conditional_scores(sample, settings.orders)
            signed |= conditional_settings(settings.orders)
        if settings.compression:
            stream_sizes = self._streams[index].finish()
            scores |= compression_scores(sample, self._words, text_sizes, stream_sizes)
            signed |= compression_settings(tally.encoder.vocab_size, _COMPRESSORS)
        if settings.reconstruction:
            scores |= self._round_trips[index].scores(sample) | self._cuts.scores(tally.encoder)
            signed |= PROMPT_SETTINGS
        return sample.describe(**signed) | scores
