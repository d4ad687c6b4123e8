"""Scoring the points of a size sweep with the compiled encoder, and keeping them in the journal."""

from collections.abc import Collection, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from hf_compress_bpe.counting.counter import WordCounter
from hf_compress_bpe.counting.sample import WeightedBlock
from hf_compress_bpe.counting.splitters import ScannerSplitter, Splitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.measures.checks import DEFAULT_ALPHA
from hf_compress_bpe.measures.compression import length_scores
from hf_compress_bpe.measures.entropy import unigram_scores, utilization_scores
from hf_compress_bpe.measures.sample import Sample
from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.progress import progress
from hf_compress_bpe.studies.journal import Journal, digest, key_of
from hf_compress_bpe.studies.result import Row
from hf_compress_bpe.studies.size_sweep import Point, Sweep

# A token is rare if the training text uses it fewer times than this.
RARE_BELOW = 10


class ScoredSweep:
    def __init__(self, sweep: Sweep, journal: Journal, settings: Any, show_progress: bool) -> None:
        self._sweep, self._journal, self._show_progress = sweep, journal, show_progress
        self._corpus = corpus = sweep.learner.corpus
        self._held_out = [(text.encode(), 1) for text in corpus.held_out]
        words = corpus.selection.words
        self._causes = [
            settings,
            # A sum, since the order of the words depends on the threads.
            int((words.hashes() * words.counts.astype(np.uint64)).sum()),
            digest(block for block, _ in [*corpus.sample, (b"", 0), *self._held_out]),
            key_of([weight for _, weight in corpus.sample], corpus.unit),
        ]

    def rows(self, points: Collection[Point], *, quietly: bool = False) -> list[Row]:
        keys = {point: key_of(point, self._causes) for point in points}
        missing = [point for point in points if keys[point] not in self._journal]
        show = self._show_progress and bool(missing) and not quietly
        with (
            progress("Sweeping", len(missing), " points", show=show) as advance,
            closing(self._sweep.across_words(p for p in missing if p.superwords)) as superwords,
        ):
            for point in (point for point in missing if not point.superwords):
                self._journal[keys[point]] = self._plain_scores(point)
                advance(1)
            for point, learned in superwords:
                scores = self._scores(learned.vocabulary, self._loose_pieces, learned.token_counts)
                self._journal[keys[point]] = scores
                advance(1)
        return [
            {
                "requested_vocab_size": point.vocab_size,
                "superwords": point.superwords,
                **self._journal[keys[point]],
            }
            for point in points
        ]

    def _plain_scores(self, point: Point) -> Row:
        vocabulary = self._sweep.inside_words(point)
        return self._scores(vocabulary, self._pieces, self._uses(vocabulary, self._sample_pieces))

    def _scores(self, vocabulary: Vocabulary, pieces: Words, sample_uses: np.ndarray) -> Row:
        counts, size = self._uses(vocabulary, pieces), len(vocabulary.tokens)
        sample = Sample(
            counts,
            lengths=counts.sum(keepdims=True),
            ids=np.empty(0, np.int32),
            vocab_size=size,
            encoder=None,
            bytes=sum(len(block) for block, _ in self._held_out),
            characters=sum(map(len, self._corpus.held_out)),
        )
        learned_uses = sample_uses[vocabulary.first_merged_id :] * self._text_per_sample
        rare = int(np.count_nonzero(learned_uses < RARE_BELOW * self._corpus.unit))
        return {
            "vocab_size": size,
            "bytes": sample.bytes,
            "characters": sample.characters,
            "tokens": sample.tokens,
            **length_scores(sample),
            **unigram_scores(sample, DEFAULT_ALPHA),
            **utilization_scores(sample, DEFAULT_ALPHA),
            "rare_tokens": rare,
            "rare_share": rare / size,
        }

    def _uses(self, vocabulary: Vocabulary, pieces: Words) -> np.ndarray:
        encoded = self._sweep.learner.encoded(pieces, vocabulary)
        weights = np.repeat(encoded.counts, np.diff(encoded.bounds))
        return np.bincount(encoded.symbols, weights, len(vocabulary.tokens)).astype(np.int64)

    @cached_property
    def _text_per_sample(self) -> float:
        """Superwords are counted only in the sample, so uses are scaled up from there."""
        selection = self._corpus.selection
        sampled = sum(len(block) * weight for block, weight in self._corpus.sample)
        return selection.words.text_bytes / (1 - selection.left_out_share) / sampled

    @cached_property
    def _pieces(self) -> Words:
        return self._counted(self._sweep.blueprint.splitter, self._held_out)

    @cached_property
    def _loose_pieces(self) -> Words:
        return self._counted(ScannerSplitter(self._sweep.loose_split), self._held_out)

    @cached_property
    def _sample_pieces(self) -> Words:
        return self._counted(self._sweep.blueprint.splitter, self._corpus.sample)

    def _counted(self, splitter: Splitter, blocks: Sequence[WeightedBlock]) -> Words:
        resources = self._sweep.learner.resources
        with WordCounter(
            splitter, threads=resources.threads, max_bytes=resources.counting_bytes, damp=False
        ) as counter:
            counter.add_weighted_blocks(blocks)
            return Words.joined(list(counter.totals()))
