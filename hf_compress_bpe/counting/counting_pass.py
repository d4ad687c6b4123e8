"""One pass over the sources: counting their words and keeping samples of their blocks."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from hf_compress_bpe.corpus.batches import Batch
from hf_compress_bpe.corpus.blocks import Part
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counted import Counted, SourceFacts, TempStore
from hf_compress_bpe.counting.counter import WordCounter
from hf_compress_bpe.counting.cutting import Blocks, Cutter, Job
from hf_compress_bpe.counting.held_out import Withheld, is_held_out
from hf_compress_bpe.counting.holders import EVERYWHERE, hashes_of, parts_of
from hf_compress_bpe.counting.options import NO_PRIVACY, PRIVACY, CountingOptions, PrivacyOptions
from hf_compress_bpe.counting.sample import ENTRY_BYTES, Entry, Sample, Shortlist, words_of
from hf_compress_bpe.counting.shards import Shards, check_counted_markers, check_shards, read_shard
from hf_compress_bpe.counting.sources import Content, WeightedSource, WordCounts
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.words import NO_HOLDERS, Words
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.progress import Advance, progress

SUPERWORD_SAMPLE_BYTES = 32_000_000
_ENTRIES_PER_PLACE = 256
_STATS = ("documents", "bytes", "empty_rows", "skipped", "replaced")


@dataclass(frozen=True)
class Counting:
    """How text becomes words."""

    splitter: Splitter
    markers: Sequence[str]
    options: CountingOptions
    resources: Resources
    # What decides the words: the split, or its regex, and the digits.
    split: Mapping[str, Any]
    # The size of the stream that a compressor tries merges on, if there is one.
    validation_bytes: int = 0
    needs_sample: bool = False

    def identity(self) -> dict[str, Any]:
        """What a shard must share with the run that reads it."""
        return {
            **self.split,
            "special_tokens": sorted(self.markers),
            "damp": self.options.damp,
            "skip_secrets": self.options.skip_secrets,
            "min_documents": self.options.holders,
        }

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.splitter, self.markers)

    def blocks(self, parts: Iterable[Part]) -> Iterator[bytes]:
        batches = (Batch.of(text, is_open=not ends_document) for text, ends_document in parts)
        return (bytes(block) for job in self.cutter.jobs(batches) for block in job().texts)


def word_counter(
    splitter: Splitter, resources: Resources, *, damp: bool, privacy: PrivacyOptions = NO_PRIVACY
) -> WordCounter:
    return WordCounter(
        splitter,
        threads=resources.threads,
        max_bytes=resources.counting_bytes,
        damp=damp,
        skip_secrets=privacy.skip_secrets,
        holders=privacy.holders,
    )


class CountingPass:
    """Use `counter` as a context manager around `read` and its `totals`."""

    def __init__(
        self, counting: Counting, sample_bytes: int, withheld: Withheld | None = None
    ) -> None:
        self._counting, options = counting, counting.options
        self._withheld = withheld or Withheld()
        self.counter = word_counter(
            counting.splitter, counting.resources, damp=options.damp, privacy=options
        )
        self.sample = Sample(sample_bytes, by_weight=options.sample_by_weight)
        self.sources: list[SourceFacts] = []

    def read(self, sources: Sequence[WeightedSource], *, for_shard: bool = False) -> None:
        with _reading(sources, self._counting, for_shard=for_shard) as advance:
            for source in sources:
                self.read_source(source, advance)

    def read_source(self, source: WeightedSource, advance: Advance) -> None:
        self.sources.append(SourceFacts(source.name, source.weight))
        sample_bytes = max(self.sample.max_bytes, self.sources[-1].sample.max_bytes)
        holdout = self._counting.options.holdout
        self._filter = BlockFilter(self.sources[-1], self._withheld, holdout, sample_bytes)
        if isinstance(source.content, Source):
            self._read_text(source.content, source.multiplier, advance)
        elif isinstance(source.content, Shards):
            self._read_shards(source.content, source.multiplier, advance)
        elif isinstance(source.content, Counted):
            self._read_counted(source.content, source.multiplier)
        else:
            self._read_word_counts(source.content, source.multiplier, advance)
        weight, fits, fits_own = source.multiplier, True, True
        for block, times, document in self._filter.shortlist.entries():
            fits = fits and self.sample.offer(block, times * weight, document, weight)
            fits_own = fits_own and self.sources[-1].sample.offer(block, times, document)

    def stats(self) -> dict[str, int]:
        return {stat: sum(source.stats[stat] for source in self.sources) for stat in _STATS}

    def _read_text(self, source: Source, weight: int, advance: Advance) -> None:
        lock = threading.Lock()

        def reported(batch: Batch) -> Batch:
            with lock:
                advance(batch.size)
            return batch

        def kept(job: Job) -> Words:
            return self._filter.kept(job())

        def count(batches: Iterable[Batch]) -> None:
            for job in self._counting.cutter.jobs(map(reported, batches)):
                self.counter.add_made(partial(kept, job), weight)

        source.feed(count, self.counter.workers, self._counting.resources.files_at_once)
        self.counter.wait()
        self.sources[-1].stats.update(vars(source.stats))
        self.sources[-1].log = source.log

    def _read_word_counts(self, counts: WordCounts, weight: int, advance: Advance) -> None:
        everywhere = np.full((len(counts), 1), EVERYWHERE, np.uint64)
        for words in Words.of(counts)._replace(holders=everywhere).in_chunks():
            kept = self._filter.kept(Blocks.of(self._counting.cutter.cut(words)))
            blocks = zip(kept.to_list(), (kept.counts * weight).tolist(), strict=True)
            self.counter.add_weighted_blocks(blocks, lambda _: EVERYWHERE)
        size = sum(len(word) * count for word, count in counts.items())
        self.sources[-1].stats.update(documents=sum(counts.values()), bytes=size)
        self.sources[-1].log.add("word counts", size)
        advance(size)

    def _read_shards(self, shards: Shards, weight: int, advance: Advance) -> None:
        wanted, source = self._counting.identity(), self.sources[-1]
        source.log.passed_over += shards.passed_over
        for path, header in shards.headers.items():
            counted = header["counting"]
            lacks = {name for name in vars(PRIVACY) if counted.get(name, 0) < wanted[name]}
            sample = read_shard(path, partial(self._add_shard_words, counted, lacks, weight))
            check_counted_markers(path, header, wanted, (entry.block for entry in sample))
            for blocks in words_of(sample).in_chunks():
                self._filter.kept(Blocks.of(blocks))
            if lacks:
                self._check_by_sample(sample, weight, recount="skip_secrets" in lacks)
            documents = header.get("documents") or {}
            source.add_holders(documents.get("holders", []))
            source.longest_document = max(source.longest_document, documents.get("longest", 0))
            source.is_checked_by_sample |= documents.get("checked_by_sample", False)
            source.stats.update(header["corpus"])
            if "read" in header:
                source.log.add_record(header["read"])
            else:
                source.log.add("shard", header["corpus"]["bytes"])
            advance(header["corpus"]["bytes"])

    def _add_shard_words(
        self, counted: Mapping[str, Any], lacks: set[str], weight: int, words: Words
    ) -> None:
        if "min_documents" in lacks:
            words = words._replace(holders=NO_HOLDERS)
        if counted["split"] != self._counting.identity()["split"]:
            words = words.divided(self._counting.splitter.pieces(words.to_list()).bounds)
        self.counter.add(words, weight)

    def _check_by_sample(self, sample: list[Entry], weight: int, *, recount: bool) -> None:
        """For a shard that was counted without the rules. A word outside it has no holder."""
        blocks = [(entry.block, entry.weight * weight * recount) for entry in sample]
        holders = {entry.block: entry.holder for entry in sample}
        self.counter.add_weighted_blocks(blocks, holders.__getitem__)
        if recount:
            counting = self._counting
            resources, damp = counting.resources, counting.options.damp
            with word_counter(counting.splitter, resources, damp=damp) as with_secrets:
                with_secrets.add_weighted_blocks(blocks)
                for words in with_secrets.totals():
                    self.counter.add(words, -1)
        size = sum(len(entry.block) + ENTRY_BYTES for entry in sample)
        self.sources[-1].is_checked_by_sample |= size >= SUPERWORD_SAMPLE_BYTES

    def _read_counted(self, counted: Counted, weight: int) -> None:
        for words in counted.words():
            self.counter.add(words, weight)
        taken_back = ((block, -times * weight) for block, times in counted.set_aside.items())
        self.counter.add_weighted_blocks(taken_back)
        for block, times, document, _ in counted.sample():
            if not self.sample.offer(block, times * weight, document, weight):
                break
        self.sources[-1] = replace(counted.facts, weight=self.sources[-1].weight)


def count_apart(
    sources: Sequence[WeightedSource], counting: Counting, withheld: Withheld, store: TempStore
) -> dict[str | None, Counted]:
    """Read each source by itself, so that only one at a time takes memory."""
    counted = {}
    with _reading(sources, counting) as advance:
        for source in sources:
            reader, symbols = CountingPass(counting, SUPERWORD_SAMPLE_BYTES, withheld), 0
            word_places: list[int] = []
            with reader.counter:
                reader.read_source(source._replace(multiplier=1, unit=1), advance)
                for words in reader.counter.totals():
                    word_places += map(store.put, words.in_chunks())
                    symbols += len(words.content) + len(words.counts)
            sample = reader.sample.entries()
            starts = range(0, len(sample), _ENTRIES_PER_PLACE)
            counted[source.name] = Counted(
                reader.sources[0],
                store,
                word_places,
                [store.put(sample[at : at + _ENTRIES_PER_PLACE]) for at in starts],
                symbols,
                sum(len(entry.block) for entry in sample),
                source.is_word_counts,
            )
    return counted


def _reading(
    sources: Sequence[WeightedSource], counting: Counting, *, for_shard: bool = False
) -> AbstractContextManager[Advance]:
    """Checks all shards before any source is read, and then shows the progress."""
    options, contents = counting.options, [source.content for source in sources]
    for shards in (content for content in contents if isinstance(content, Shards)):
        if options.holdout:
            raise UsageError(f"Text cannot be held out of count shards. Use {option('eval_data')}.")
        check_shards(shards, counting.identity(), exactly=for_shard)
    sizes = list(map(_expected_bytes, contents))
    total = sum(filter(None, sizes)) if all(sizes) else None
    show = options.show_progress and not isinstance(contents[0], Counted)
    return progress("Counting", total, "B", show=show)


def _expected_bytes(content: Content) -> int | None:
    if isinstance(content, Shards):
        return sum(header["corpus"]["bytes"] for header in content.headers.values())
    return content.size_hint if isinstance(content, Source) else None


class BlockFilter:
    """Sets a source's blocks aside to score on, and shortlists the rest. Any thread may use it."""

    def __init__(
        self, source: SourceFacts, withheld: Withheld, holdout: float, sample_bytes: int
    ) -> None:
        self._source, self._withheld, self._holdout = source, withheld, holdout
        self._unseen = np.sort(hashes_of(list(withheld.unseen)))
        self._lock = threading.Lock()
        self.shortlist = Shortlist(sample_bytes)

    def kept(self, blocks: Blocks) -> Words:
        """Those that are to be counted, each with its holder."""
        words, texts, hashes, longest = blocks
        if self._holdout:
            is_held = np.array([is_held_out(text, self._holdout) for text in texts], np.bool_)
            with self._lock:
                for text in compress(texts, is_held):
                    self._withheld.held_out.offer(bytes(text), self._source.name)
                    self._withheld.held_out_bytes += len(text)
            words, hashes = words.take(np.flatnonzero(~is_held)), hashes[~is_held]
            texts = list(compress(texts, ~is_held))
        if self._unseen.size:
            nearest = self._unseen.take(np.searchsorted(self._unseen, hashes), mode="clip")
            seen = words.take(np.flatnonzero(nearest == hashes)).to_list()
            with self._lock:
                self._withheld.unseen.difference_update(seen)
        self.shortlist.add(words, texts)
        holders = words.holders.ravel() | parts_of(hashes)
        with self._lock:
            self._source.add_holders(holders)
            self._source.longest_document = max(self._source.longest_document, longest)
        return words._replace(holders=holders.reshape(-1, 1))
