"""The text that a study scores on, read once and kept."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from hf_compress_bpe.corpus.blocks import cut_blocks
from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.measures.checks import DEFAULT_ALPHA, DEFAULT_ORDERS
from hf_compress_bpe.measures.compression import (
    compression_scores,
    compression_settings,
    count_words,
    length_scores,
)
from hf_compress_bpe.measures.conditional import conditional_scores, conditional_settings
from hf_compress_bpe.measures.encoders import Encoder
from hf_compress_bpe.measures.entropy import unigram_scores, utilization_scores
from hf_compress_bpe.measures.reading import text_batches
from hf_compress_bpe.measures.roundtrip import RoundTrip
from hf_compress_bpe.measures.sample import Tally
from hf_compress_bpe.measures.streams import DEFAULT_LEVELS, compressed_size
from hf_compress_bpe.progress import progress, say
from hf_compress_bpe.studies.journal import digest
from hf_compress_bpe.studies.result import Row

DEFAULT_EVAL_BYTES = 1_000_000
# Counting n-grams takes up to 200 bytes a token, and this is far more text than a curve needs.
MAX_EVAL_BYTES = 100_000_000


def named_sources(data: Any, options: ReadOptions, default_name: str) -> dict[str, Source]:
    """From `{name: data}`, from one data set, or from None."""
    if data is None:
        return {}
    if isinstance(data, Mapping):
        return {str(name): Source(each, options) for name, each in data.items()}
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else default_name
    return {name: Source(data, options)}


def sample_blocks(source: Source, max_bytes: int, name: str, *, show_progress: bool) -> list[bytes]:
    """Distinct blocks in the order of their hashes, so that every prefix is a fair sample."""
    sample = Sample(max_bytes)
    with progress(f"Reading {name}", source.size_hint, "B", show=show_progress) as advance:
        for block, _ in cut_blocks(source.parts()):
            sample.offer(block)
            advance(len(block))
    if show_progress and (source.stats.skipped or source.stats.replaced):
        say(
            f"{name}: {source.stats.skipped:,} bad rows or files skipped, "
            f"{source.stats.replaced:,} characters replaced."
        )
    return [block for block, _ in sample.blocks()]


class EvalText:
    """Gives the scores of `measure`, but compresses the text itself only once."""

    def __init__(self, documents: Sequence[bytes]) -> None:
        self.documents = documents
        self.digest = digest(documents)

    def score(self, encoder: Encoder, threads: int | None) -> Row:
        tally = Tally(encoder, keep_ids=True, threads=threads)
        round_trip, words = RoundTrip(encoder), 0
        for batch in text_batches((document, True) for document in self.documents):
            round_trip.add(batch, tally.add(batch))
            words += count_words(batch.texts)
        sample = tally.finish()
        raw, tokenized = self._compressed_sizes, _compressed_sizes(sample.ids.tobytes())
        return {
            **sample.describe(
                alpha=DEFAULT_ALPHA,
                **conditional_settings(DEFAULT_ORDERS),
                **compression_settings(encoder.vocab_size, list(DEFAULT_LEVELS)),
            ),
            **length_scores(sample),
            **round_trip.scores(sample),
            **unigram_scores(sample, DEFAULT_ALPHA),
            **utilization_scores(sample, DEFAULT_ALPHA),
            **conditional_scores(sample, DEFAULT_ORDERS),
            **compression_scores(sample, words, raw, tokenized),
            "lz_saving": {name: 1 - tokenized[name] / raw[name] for name in raw},
        }

    @cached_property
    def _compressed_sizes(self) -> dict[str, int]:
        return _compressed_sizes(b"".join(self.documents))


def _compressed_sizes(data: bytes) -> dict[str, int]:
    return {name: compressed_size(data, name) for name in DEFAULT_LEVELS}
