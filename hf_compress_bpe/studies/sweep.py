"""Many vocabularies from one count, each exactly the one that `train` gives, and their scores."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, get_args

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.kernels import interruptibly
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.scores.options import BasicMetric, MetricSettings
from hf_compress_bpe.scores.scoring import Scorer
from hf_compress_bpe.scores.stats import Row, TokenStats, ratio
from hf_compress_bpe.studies.journal import Journal, digest, key_of
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.mixing.trials import Blocks, DraftEncoder, Task, in_threads, once_each
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE
from hf_compress_bpe.training.stages import Job, learn, merge_within_words
from hf_compress_bpe.training.superwords import loose_words
from hf_compress_bpe.training.symbols import encoded, token_uses

# A token is rare if the training text uses it fewer times than this.
RARE_BELOW = 10


class Point(NamedTuple):
    vocab_size: int
    superwords: float


class Sweep:
    """Runs the stages at `points` and at any size below them. All have superwords, or none has."""

    def __init__(self, job: Job, points: Sequence[Point], journal: Journal) -> None:
        self._job, self._journal, self._scorer = job, journal, _Scorer(job)
        self._most_word_tokens = max(job.blueprint.min_vocab_size, *map(self._word_tokens, points))
        self._causes = _causes(job)

    def rows(self, points: Collection[Point], *, quietly: bool = False) -> list[Row]:
        keys = {point: key_of(point, self._causes) for point in points}
        missing = [point for point in points if keys[point] not in self._journal]
        show = self._job.settings.show_progress and bool(missing) and not quietly
        with (
            progress("Sweeping", len(missing), " points", show=show) as advance,
            closing(in_threads(self._tasks(missing), self._job.settings.resources)) as drafts,
        ):
            for point, draft in drafts:
                self._journal[keys[point]] = self._scorer.scores(draft)
                advance(1)
        return [
            {"requested_vocab_size": size, "superwords": share, **self._journal[key]}
            for (size, share), key in keys.items()
        ]

    def _tasks(self, points: Iterable[Point]) -> Iterator[Task[tuple[Point, Draft]]]:
        """Smallest first, so that each encoding of the sample continues the one before."""
        settings, resources, sample = self._job.settings, self._job.settings.resources, None
        for point in sorted(points, key=self._word_tokens):
            words = self._words
            vocabulary = words.prefix(max(self._word_tokens(point), words.first_merged_id))
            if sample:
                sample = interruptibly(encode, sample, vocabulary, resources.threads)
            elif point.superwords:
                sample = encoded(self._loose_words, vocabulary, resources)
            symbols = len(sample.symbols) + len(sample.counts) if sample else 0
            if settings.prune:
                symbols = len(self._job.corpus.selection.words.content)
            # The stage knows what to leave out of a sample that does not fit.
            fitting = sample if symbols <= resources.max_symbols else None
            yield partial(self._learn, point, Draft.uncounted(vocabulary, fitting)), symbols

    def _learn(self, point: Point, start: Draft, on_progress: Advance) -> tuple[Point, Draft]:
        return point, learn(replace(self._job_at(point), on_progress=on_progress), start)

    def _job_at(self, point: Point) -> Job:
        settings = replace(self._job.settings, **point._asdict(), show_progress=False)
        return replace(self._job, settings=settings)

    def _word_tokens(self, point: Point) -> int:
        return self._job_at(point).settings.word_tokens

    @cached_property
    def _words(self) -> Vocabulary:
        """A smaller vocabulary is a prefix of a larger one, so the first stage runs once."""
        job = self._job_at(Point(min(self._most_word_tokens, MAX_VOCAB_SIZE), 0.0))
        job = replace(job, settings=replace(job.settings, prune=0.0))
        return merge_within_words(job, Draft.uncounted(Vocabulary([]))).vocabulary

    @cached_property
    def _loose_words(self) -> Words:
        return loose_words(self._job.corpus, self._job.settings)


def _causes(job: Job) -> list[Any]:
    """All that decides a point's scores, beside its size and share."""
    corpus, words = job.corpus, job.corpus.selection.words
    blocks = [*(block for block, _ in corpus.sample), b"", *map(str.encode, corpus.held_out)]
    return [
        replace(job.settings, superwords=0.0).to_record(job.blueprint.markers),
        # A sum, since the order of the words depends on the threads.
        int((words.hashes() * words.counts.astype(np.uint64)).sum()),
        digest(blocks),
        key_of([weight for _, weight in corpus.sample], corpus.unit, corpus.single_weights),
        key_of(corpus.holders, corpus.rule),
        [[name, digest(map(str.encode, texts))] for name, texts in corpus.held_out_sources],
    ]


class _Scorer:
    def __init__(self, job: Job) -> None:
        self._corpus, self._settings = job.corpus, job.settings
        self._encoder = DraftEncoder(job.blueprint, job.settings)
        self._held_out = once_each(map(str.encode, job.corpus.held_out))
        self._sources = {
            "unnamed" if name is None else name: once_each(map(str.encode, texts))
            for name, texts in job.corpus.held_out_sources
        }

    def scores(self, draft: Draft) -> Row:
        size, split = len(draft.vocabulary.tokens), draft.split or self._settings.word_split
        counts, *by_source = self._encoder.uses(draft, self._held_out, *self._sources.values())
        stats = TokenStats(
            counts,
            lengths=counts.sum(keepdims=True),
            ids=np.empty(0, np.int32),
            vocab_size=size,
            encoder=None,
            bytes=_size_of(self._held_out),
            characters=sum(map(len, self._corpus.held_out)),
        )
        rare = self._rare_tokens(draft)
        return {
            "split": split.name if split else None,
            "vocab_size": size,
            "bytes": stats.bytes,
            "characters": stats.characters,
            "tokens": stats.tokens,
            **stats.length_scores(),
            **Scorer(get_args(BasicMetric), MetricSettings()).scores(stats),
            "rare_tokens": rare,
            "rare_share": rare / size,
            "sources": {
                name: _lengths(_size_of(blocks), int(uses.sum()))
                for (name, blocks), uses in zip(self._sources.items(), by_source, strict=True)
            },
        }

    def _rare_tokens(self, draft: Draft) -> int:
        corpus, settings, vocabulary = self._corpus, self._settings, draft.vocabulary
        in_sample = draft.counts
        if settings.damp or not settings.superwords:
            [in_sample] = self._encoder.uses(draft, tuple(corpus.sample))
        uses = in_sample * self._text_per_sample
        if self._text_per_sample > RARE_BELOW and not settings.superwords:
            # A token that the sample lacks need not be rare. The counts, even damped, are a floor.
            all_words = encoded(corpus.selection.words, vocabulary, settings.resources)
            uses = np.maximum(uses, token_uses(all_words, len(vocabulary.tokens)))
        return int(np.count_nonzero(uses[vocabulary.first_merged_id :] < RARE_BELOW * corpus.unit))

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


def _size_of(blocks: Blocks) -> int:
    return sum(len(block) for block, _ in blocks)


def _lengths(size: int, tokens: int) -> Row:
    return {"bytes": size, "tokens": tokens, "bytes_per_token": ratio(size, tokens)}
