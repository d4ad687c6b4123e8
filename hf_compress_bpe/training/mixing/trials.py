"""Trial tokenizers: trained from the counts at some weights, only to count each source's tokens."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.sources import Inputs, weighted
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.mixing.shares import BySource, Name, allowed_weight
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.stages import Job, learn
from hf_compress_bpe.training.symbols import counted, encoded

# What a trial's sample and tables take beside its words, as a number of symbols.
_OVERHEAD_SYMBOLS = 4_000_000


class Trials:
    def __init__(
        self,
        sources: Mapping[Name, Counted],
        judging_texts: Mapping[Name, Sequence[bytes]],
        blueprint: Blueprint,
        settings: Settings,
        advance: Advance,
    ) -> None:
        self._sources, self._texts, self._blueprint = sources, judging_texts, blueprint
        self._settings, self._advance = _trial_settings(settings), advance
        self._words = cache(self._words_of)
        self._stop = threading.Event()
        self._results: dict[frozenset[tuple[Name, float]], dict[Name, int]] = {}
        # The sources that cannot fill the vocabulary by themselves.
        self.short: set[Name] = set()

    @property
    def count(self) -> int:
        return len(self._results)

    def tokens(self, *mixtures: BySource) -> list[dict[Name, int]]:
        """A mixture is the weights of the sources that take part. Several are trained at once."""
        keys = [frozenset(weights.items()) for weights in mixtures]
        new = dict(zip(keys, mixtures, strict=True))
        with ThreadPoolExecutor(self._most_at_once()) as pool:
            try:
                tasks = {
                    key: pool.submit(self._try, weights)
                    for key, weights in new.items()
                    if key not in self._results
                }
                for key, task in tasks.items():
                    self._results[key] = task.result()
                    self._advance(1)
            except BaseException:
                self._stop.set()
                raise
        return [self._results[key] for key in keys]

    def _most_at_once(self) -> int:
        settings, sources = self._settings, self._sources.values()
        if not self._blueprint.splitter.byte_level:
            return 1  # Building such a tokenizer goes through transformers.
        symbols = _OVERHEAD_SYMBOLS + sum(source.symbols for source in sources)
        if settings.superwords:
            symbols += max(source.sample_bytes for source in sources)
        return max(min(settings.resources.threads, settings.resources.max_symbols // symbols), 1)

    def _try(self, weights: BySource) -> dict[Name, int]:
        self._check(0)
        taking_part = {name: self._sources[name] for name in weights}
        # A source keeps its share of the mixture although some of its text is set aside.
        raised = {n: allowed_weight(weights[n] / s.kept_share) for n, s in taking_part.items()}
        sources = weighted(taking_part, raised if len(weights) > 1 else weights)
        corpus = gather(Inputs(sources, {}, None), self._blueprint.counting(self._settings))
        draft = learn(Job(corpus, self._blueprint, self._settings, on_progress=self._check))
        if len(weights) == 1 and len(draft.vocabulary.tokens) < self._settings.vocab_size:
            self.short.update(weights)
        return self._tokens_under(draft, [name for name in self._texts if name in weights])

    def _tokens_under(self, draft: Draft, names: list[Name]) -> dict[Name, int]:
        if not self._blueprint.splitter.byte_level:
            encode = self._blueprint.build(draft).encode_batch_fast
            texts = {name: list(map(bytes.decode, self._texts[name])) for name in names}
            return {
                name: sum(map(len, encode(texts[name], add_special_tokens=False))) for name in names
            }
        split = self._settings.loose_split if self._settings.superwords else draft.split
        each = [self._words(name, split) for name in names]
        words = Words.joined(each)
        sequences = encoded(words, draft.vocabulary, self._settings.resources)
        firsts = bounds_of(np.array([len(own.counts) for own in each]))
        totals = np.diff(bounds_of(np.diff(sequences.bounds) * words.counts)[firsts])
        return dict(zip(names, totals.tolist(), strict=True))

    def _words_of(self, name: Name, split: Split | None) -> Words:
        splitter = ScannerSplitter(split) if split else self._blueprint.splitter
        blocks = [(block, 1) for block in self._texts[name]]
        return counted(blocks, splitter, self._settings.resources, damp=False)

    def _check(self, _: int) -> None:
        if self._stop.is_set():
            raise CancelledError


def _trial_settings(settings: Settings) -> Settings:
    """A compressor takes minutes for each vocabulary, so code length stands in for it."""
    if settings.uses_compressor:
        settings = replace(settings, objective="code-length", exact=False, level=None)
    return replace(settings, id_order="merge", holdout=0.0, show_progress=False)
