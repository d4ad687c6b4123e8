"""Many vocabularies from one count, each exactly the one that `train` gives."""

import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import interruptibly
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE
from hf_compress_bpe.training.stages import Job, learn, merge_within_words
from hf_compress_bpe.training.superwords import loose_words
from hf_compress_bpe.training.symbols import encoded


class Point(NamedTuple):
    vocab_size: int
    superwords: float


class Sweep:
    """Runs the stages at `points` and at any size below them."""

    def __init__(self, job: Job, points: Sequence[Point]) -> None:
        self.job = job
        self._most_word_tokens = max(job.blueprint.min_vocab_size, *map(self._word_tokens, points))

    def drafts(self, points: Iterable[Point]) -> Generator[tuple[Point, Draft], None, None]:
        """In the order that they finish. As many run at once as threads and memory allow."""
        resources = self.job.settings.resources
        running: dict[Future[Draft], tuple[Point, int]] = {}
        stop = threading.Event()

        def finished() -> Iterator[tuple[Point, Draft]]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future)[0], future.result()

        def check(_: int) -> None:
            if stop.is_set():
                raise CancelledError

        with ThreadPoolExecutor(resources.threads) as pool:
            try:
                for point, vocabulary, sample in self._starts(points):
                    cells = len(sample.symbols) + len(sample.counts) if sample else 0
                    if self.job.settings.prune:
                        cells = len(self.job.corpus.selection.words.content)
                    while running and (
                        len(running) >= resources.threads
                        or cells + sum(held for _, held in running.values()) > resources.max_symbols
                    ):
                        yield from finished()
                    job = replace(self._job_at(point), on_progress=check)
                    if cells > resources.max_symbols:  # the stage knows what to leave out
                        yield point, learn(job, Draft.uncounted(vocabulary))
                    else:
                        task = pool.submit(learn, job, Draft.uncounted(vocabulary, sample))
                        running[task] = point, cells
                while running:
                    yield from finished()
            finally:
                stop.set()

    def _job_at(self, point: Point) -> Job:
        settings = replace(self.job.settings, **point._asdict(), show_progress=False)
        return replace(self.job, settings=settings)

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
        return loose_words(self.job.corpus, self.job.settings)

    def _starts(
        self, points: Iterable[Point]
    ) -> Iterator[tuple[Point, Vocabulary, Sequences | None]]:
        """Smallest first, so that each encoding of the sample continues the one before."""
        resources, sample = self.job.settings.resources, None
        for point in sorted(
            points, key=lambda point: (bool(point.superwords), self._word_tokens(point))
        ):
            words = self._words
            vocabulary = words.prefix(max(self._word_tokens(point), words.first_merged_id))
            if sample:
                sample = interruptibly(encode, sample, vocabulary, resources.threads)
            elif point.superwords:
                sample = encoded(self._loose_words, vocabulary, resources)
            yield point, vocabulary, sample
