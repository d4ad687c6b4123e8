"""Scoring the points of a size sweep with the compiled encoder, and keeping them in the journal."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, get_args

import numpy as np

from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.progress import progress
from hf_compress_bpe.scores.options import BasicMetric, MetricSettings
from hf_compress_bpe.scores.scoring import Scorer
from hf_compress_bpe.scores.stats import Row, TokenStats, ratio
from hf_compress_bpe.studies.journal import Journal, digest, key_of
from hf_compress_bpe.studies.sweep import Point, Sweep
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.symbols import counted, encoded, token_uses

# A token is rare if the training text uses it fewer times than this.
RARE_BELOW = 10


class ScoredSweep:
    def __init__(self, sweep: Sweep, journal: Journal) -> None:
        self._sweep, self._journal = sweep, journal
        self._corpus = corpus = sweep.job.corpus
        self._settings = settings = sweep.job.settings
        self._splitter, self._resources = sweep.job.blueprint.splitter, settings.resources
        self._scanner = cache(ScannerSplitter)
        self._pieces = cache(partial(counted, resources=settings.resources, damp=False))
        self._held_out = tuple((text.encode(), 1) for text in corpus.held_out)
        self._sample = tuple(corpus.sample)
        words = corpus.selection.words
        self._sources = {
            name: tuple((text.encode(), 1) for text in texts)
            for name, texts in corpus.held_out_sources
        }
        self._causes = [
            replace(settings, superwords=0.0).to_record(sweep.job.blueprint.markers),
            # A sum, since the order of the words depends on the threads.
            int((words.hashes() * words.counts.astype(np.uint64)).sum()),
            digest(block for block, _ in [*corpus.sample, (b"", 0), *self._held_out]),
            key_of([weight for _, weight in corpus.sample], corpus.unit, corpus.single_weights),
            key_of(corpus.holders, corpus.rule),
            [[name, digest(block for block, _ in own)] for name, own in self._sources.items()],
        ]

    def rows(self, points: Collection[Point], *, quietly: bool = False) -> list[Row]:
        keys = {point: key_of(point, self._causes) for point in points}
        missing = [point for point in points if keys[point] not in self._journal]
        show = self._settings.show_progress and bool(missing) and not quietly
        with (
            progress("Sweeping", len(missing), " points", show=show) as advance,
            closing(self._sweep.drafts(missing)) as drafts,
        ):
            for point, draft in drafts:
                self._journal[keys[point]] = self._scores(draft, bool(point.superwords))
                advance(1)
        return [
            {
                "requested_vocab_size": point.vocab_size,
                "superwords": point.superwords,
                **self._journal[keys[point]],
            }
            for point in points
        ]

    def _scores(self, draft: Draft, is_loose: bool) -> Row:
        vocabulary, size = draft.vocabulary, len(draft.vocabulary.tokens)
        split = self._settings.loose_split if is_loose else draft.split
        splitter = self._scanner(split) if split else self._splitter
        counts = self._uses(vocabulary, self._held_out, splitter)
        sample_uses = draft.counts
        if self._settings.damp or not is_loose:
            sample_uses = self._uses(vocabulary, self._sample, splitter)
        stats = TokenStats(
            counts,
            lengths=counts.sum(keepdims=True),
            ids=np.empty(0, np.int32),
            vocab_size=size,
            encoder=None,
            bytes=sum(len(block) for block, _ in self._held_out),
            characters=sum(map(len, self._corpus.held_out)),
        )
        uses = sample_uses * self._text_per_sample
        if self._text_per_sample > RARE_BELOW and not is_loose:
            # A token that the sample lacks need not be rare. The counts, even damped, are a floor.
            all_words = encoded(self._corpus.selection.words, vocabulary, self._resources)
            uses = np.maximum(uses, token_uses(all_words, size))
        learned_uses = uses[vocabulary.first_merged_id :]
        rare = int(np.count_nonzero(learned_uses < RARE_BELOW * self._corpus.unit))
        by_source = {
            "unnamed" if name is None else name: self._lengths(vocabulary, blocks, splitter)
            for name, blocks in self._sources.items()
        }
        words = draft.split or self._settings.word_split
        return {
            "split": words.name if words else None,
            "vocab_size": size,
            "bytes": stats.bytes,
            "characters": stats.characters,
            "tokens": stats.tokens,
            **stats.length_scores(),
            **Scorer(get_args(BasicMetric), MetricSettings()).scores(stats),
            "rare_tokens": rare,
            "rare_share": rare / size,
            "sources": by_source,
        }

    def _lengths(self, vocabulary: Vocabulary, blocks: tuple, splitter: Any) -> Row:
        size = sum(len(block) for block, _ in blocks)
        tokens = int(self._uses(vocabulary, blocks, splitter).sum()) if blocks else 0
        return {"bytes": size, "tokens": tokens, "bytes_per_token": ratio(size, tokens)}

    def _uses(self, vocabulary: Vocabulary, blocks: tuple, splitter: Any) -> np.ndarray:
        sequences = encoded(self._pieces(blocks, splitter), vocabulary, self._resources)
        return token_uses(sequences, len(vocabulary.tokens)).astype(np.int64)

    @cached_property
    def _text_per_sample(self) -> float:
        """Superwords are counted only in the sample, so uses are scaled up from there."""
        corpus, selection = self._corpus, self._corpus.selection
        sampled = sum(len(block) * weight for block, weight in corpus.sample)
        if self._settings.damp:  # The counts stand for less text than there is.
            text_bytes = sum(each.stats["bytes"] * each.weight for each in corpus.sources)
            trained_share = 1 - corpus.stats["held_out_bytes"] / corpus.stats["bytes"]
            return text_bytes * trained_share * corpus.unit / sampled
        return selection.words.text_bytes / (1 - selection.left_out_share) / sampled
