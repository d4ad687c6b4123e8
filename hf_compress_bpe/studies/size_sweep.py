"""Many vocabularies from one count, each exactly the one that `train` gives."""

import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import interruptibly
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.learn import Learned, Learner


class Point(NamedTuple):
    vocab_size: int
    superwords: float

    @property
    def word_tokens(self) -> int:
        return self.vocab_size - round(self.superwords * self.vocab_size)


class Sweep:
    """`learner.vocab_size` is the most tokens that any point learns inside words."""

    def __init__(self, learner: Learner, blueprint: Blueprint, loose_split: Split) -> None:
        self.learner, self.blueprint, self.loose_split = learner, blueprint, loose_split

    def inside_words(self, point: Point) -> Vocabulary:
        """A smaller vocabulary is a prefix of a larger one, so the word stage runs once."""
        return self._words.prefix(max(point.word_tokens, self._words.first_merged_id))

    def across_words(self, points: Iterable[Point]) -> Generator[tuple[Point, Learned], None, None]:
        """In the order that they finish. As many run at once as threads and memory allow."""
        resources = self.learner.resources
        running: dict[Future[Learned], tuple[Point, int]] = {}
        stop = threading.Event()

        def finished() -> Iterator[tuple[Point, Learned]]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future)[0], future.result()

        with ThreadPoolExecutor(resources.threads) as pool:
            try:
                for point, vocabulary, sequences in self._starts(points):
                    cells = len(sequences.symbols) + len(sequences.counts)
                    while running and (
                        len(running) >= resources.threads
                        or cells + sum(held for _, held in running.values()) > resources.max_symbols
                    ):
                        yield from finished()
                    if cells > resources.max_symbols:  # `train` knows what to leave out
                        alone = replace(self.learner, vocab_size=point.vocab_size)
                        yield point, alone.across_words(vocabulary, self.loose_split)
                    else:
                        task = pool.submit(self._continue, vocabulary, sequences, point, stop)
                        running[task] = point, cells
                while running:
                    yield from finished()
            finally:
                stop.set()

    @cached_property
    def _words(self) -> Vocabulary:
        return self.learner.within_words(self.blueprint, self.learner.vocab_size).vocabulary

    @cached_property
    def _loose_words(self) -> Words:
        return self.learner.loose_words(ScannerSplitter(self.loose_split))

    def _starts(self, points: Iterable[Point]) -> Iterator[tuple[Point, Vocabulary, Sequences]]:
        """Smallest first, so that each encoding of the sample continues the one before."""
        sequences = None
        for point in sorted(points, key=lambda point: point.word_tokens):
            vocabulary = self.inside_words(point)
            if sequences is None:
                sequences = self.learner.encoded(self._loose_words, vocabulary)
            else:
                threads = self.learner.resources.threads
                sequences = interruptibly(encode, sequences, vocabulary, threads)
            yield point, vocabulary, sequences

    def _continue(
        self, vocabulary: Vocabulary, sequences: Sequences, point: Point, stop: threading.Event
    ) -> Learned:
        def check(_: int) -> None:
            if stop.is_set():
                raise CancelledError

        settings, inside_words = self.learner.settings, len(vocabulary.tokens)
        engine = self.learner.engine(sequences, vocabulary, point.vocab_size)
        engine.merge_best(None if settings.objective == "frequency" else settings.token_cost, check)
        return Learned(vocabulary, engine.token_counts(), len(vocabulary.tokens) - inside_words)
