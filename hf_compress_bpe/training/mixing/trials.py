"""Trial tokenizers, trained only to count tokens: for the mixture, and for the size study."""

import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.sample import WeightedBlock, texts_of
from hf_compress_bpe.counting.sources import Inputs, weighted
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.mixing.plan import BySource, Name, allowed_weight
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.stages import Job, learn
from hf_compress_bpe.training.symbols import counted, encoded

# What a trial's sample and tables take beside its words, as a number of symbols.
_OVERHEAD_SYMBOLS = 4_000_000

Result = TypeVar("Result")
# A function that takes a job's `on_progress`, and how many symbols it holds while it runs.
Task = tuple[Callable[[Advance], Result], int]
Blocks = tuple[WeightedBlock, ...]


def in_threads(
    tasks: Iterable[Task[Result]], resources: Resources
) -> Generator[Result, None, None]:
    """Results as they come, from as many tasks as threads and memory allow. Closing stops them."""
    running: dict[Future[Result], int] = {}
    stop = threading.Event()

    def check(_: int) -> None:
        if stop.is_set():
            raise CancelledError

    with ThreadPoolExecutor(resources.threads) as pool:
        try:
            for function, symbols in tasks:
                room = max(resources.max_symbols - symbols, 0)
                while len(running) >= resources.threads or sum(running.values()) > room:
                    finished = next(as_completed(running))
                    del running[finished]
                    yield finished.result()
                running[pool.submit(function, check)] = symbols
            yield from (future.result() for future in as_completed(running))
        finally:
            stop.set()


class DraftEncoder:
    """Encodes the same texts with one byte-level draft after another, and splits each only once."""

    def __init__(self, blueprint: Blueprint, settings: Settings) -> None:
        self._splitter, self._settings = blueprint.splitter, settings
        self._words = cache(self._words_of)

    def uses(self, draft: Draft, *texts: Blocks) -> list[np.ndarray]:
        """For each text, how often it has each token."""
        split = self._settings.loose_split if self._settings.superwords else draft.split
        words = [self._words(blocks, split) for blocks in texts]
        sequences = encoded(Words.joined(words), draft.vocabulary, self._settings.resources)
        ends = sequences.bounds[np.cumsum([len(own.counts) for own in words])[:-1]]
        weights = np.repeat(sequences.counts, np.diff(sequences.bounds))
        each = zip(np.split(sequences.symbols, ends), np.split(weights, ends), strict=True)
        size = len(draft.vocabulary.tokens)
        return [np.bincount(ids, times, size).astype(np.int64) for ids, times in each]

    def _words_of(self, blocks: Blocks, split: Split | None) -> Words:
        splitter = ScannerSplitter(split) if split else self._splitter
        return counted(blocks, splitter, self._settings.resources, damp=False)


def once_each(blocks: Iterable[bytes]) -> Blocks:
    return tuple((block, 1) for block in blocks)


class Trials:
    """Trains from the counts at some weights, and counts the tokens of each source's `texts`."""

    def __init__(
        self,
        sources: Mapping[Name, Counted],
        texts: Mapping[Name, Sequence[bytes]],
        blueprint: Blueprint,
        settings: Settings,
        advance: Advance,
    ) -> None:
        self._sources, self._blueprint, self._advance = sources, blueprint, advance
        self._texts = {name: once_each(blocks) for name, blocks in texts.items()}
        self._settings = _trial_settings(settings)
        self._encoder = DraftEncoder(blueprint, self._settings)
        self.results: dict[frozenset[tuple[Name, float]], np.ndarray] = {}
        # The sources that cannot fill the vocabulary by themselves.
        self.short: set[Name] = set()

    def tokens(self, *mixtures: BySource) -> list[np.ndarray]:
        """For each mixture, which is the weights of the sources that take part, their tokens."""
        keys = [frozenset(weights.items()) for weights in mixtures]
        by_key = dict(zip(keys, mixtures, strict=True))
        new = [weights for key, weights in by_key.items() if key not in self.results]
        tasks = [(partial(self._try, weights), self._symbols()) for weights in new]
        with closing(in_threads(tasks, self._settings.resources)) as finished:
            for weights, tokens in finished:
                self.results[frozenset(weights.items())] = tokens
                self._advance(1)
        return [self.results[key] for key in keys]

    def _symbols(self) -> int:
        if not self._blueprint.splitter.byte_level:
            # One at a time, since building such a tokenizer goes through transformers.
            return self._settings.resources.max_symbols
        sources = self._sources.values()
        sample = max(source.sample_bytes for source in sources) if self._settings.superwords else 0
        return _OVERHEAD_SYMBOLS + sum(source.symbols for source in sources) + sample

    def _try(self, weights: BySource, on_progress: Advance) -> tuple[BySource, np.ndarray]:
        taking_part = {name: self._sources[name] for name in weights}
        # A source keeps its share of the mixture although some of its text is set aside.
        raised = {n: allowed_weight(weights[n] / s.kept_share) for n, s in taking_part.items()}
        sources = weighted(taking_part, raised if len(weights) > 1 else weights)
        corpus = gather(Inputs(sources, {}, None), self._blueprint.counting(self._settings))
        draft = learn(Job(corpus, self._blueprint, self._settings, on_progress=on_progress))
        if len(weights) == 1 and len(draft.vocabulary.tokens) < self._settings.vocab_size:
            self.short.update(weights)
        texts = [blocks for name, blocks in self._texts.items() if name in weights]
        if self._blueprint.splitter.byte_level:
            tokens = [uses.sum() for uses in self._encoder.uses(draft, *texts)]
        else:
            tokenizer = self._blueprint.build(draft)
            tokens = [sum(map(len, ids_of(tokenizer, texts_of(blocks)))) for blocks in texts]
        return weights, np.array(tokens, float)


def _trial_settings(settings: Settings) -> Settings:
    """A compressor takes minutes for each vocabulary, so code length stands in for it."""
    if settings.uses_compressor:
        settings = replace(settings, objective="code-length", exact=False, level=None)
    return replace(settings, id_order="merge", holdout=0.0, show_progress=False)
