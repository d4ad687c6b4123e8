"""One pass over the sources: counting their words and keeping samples of their blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from hf_compress_bpe.corpus.account import Account
from hf_compress_bpe.corpus.blocks import Part, cut_blocks, split_at_markers
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counter import WordCounter
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.counting.shards import DOCUMENT_ID, read_shard
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.training.intake.held_out import HeldOut
from hf_compress_bpe.training.intake.shard_checks import check_shards, refuse_counted_markers
from hf_compress_bpe.training.intake.sources import Shards, WeightedSource, WordCounts
from hf_compress_bpe.training.settings import TrainSettings

SUPERWORD_SAMPLE_BYTES = 32_000_000
# A corpus may be one file, so a text longer than any book counts as several documents. The last
# bits of a document's number tell its sections apart, for a corpus of only a few files.
SECTION_BITS, _SECTION_BLOCKS = 3, 32
_SOURCE_SAMPLE_BYTES = 500_000
_STATS = ("documents", "bytes", "empty_rows", "skipped", "replaced")
_HOLDOUT_SEED = 1
_PROGRESS_STEP_BYTES = 1 << 20


@dataclass(frozen=True)
class Counting:
    """How text becomes words."""

    splitter: Splitter
    markers: Sequence[str]
    settings: TrainSettings

    def identity(self) -> dict[str, Any]:
        """What a shard must share with the run that reads it."""
        split, damp = self.settings.splitting.identity(), bool(self.settings.damp)
        return {**split, "special_tokens": sorted(self.markers), "damp": damp}

    def blocks(self, parts: Iterable[Part]) -> Iterator[bytes]:
        return (block for block, _ in self.placed_blocks(parts))

    def placed_blocks(self, parts: Iterable[Part]) -> Iterator[tuple[bytes, int]]:
        """Each block, with a number that stands for its document."""
        document = position = 0
        for block, is_last in cut_blocks(
            split_at_markers(parts, self.markers), self.splitter.find_cut
        ):
            position %= _SECTION_BLOCKS << SECTION_BITS
            if position == 0:
                document = _document_starting(block)
            yield block, document + position // _SECTION_BLOCKS
            position = 0 if is_last else position + 1


@dataclass
class SourceTally:
    name: str | None
    weight: float
    stats: Counter[str] = field(default_factory=Counter)
    sample: Sample = field(default_factory=lambda: Sample(_SOURCE_SAMPLE_BYTES))
    account: Account = field(default_factory=Account)


def word_counter(splitter: Splitter, resources: Resources, *, damp: bool) -> WordCounter:
    room = resources.counting_bytes
    return WordCounter(splitter, threads=resources.threads, max_bytes=room, damp=damp)


class Tally:
    """Use `counter` as a context manager around `read` and its `totals`."""

    def __init__(self, counting: Counting, sample_bytes: int, *, for_shard: bool = False) -> None:
        self._counting, settings, self._for_shard = counting, counting.settings, for_shard
        self._holdout_below = int(settings.holdout * 2**64)
        self.counter = word_counter(counting.splitter, settings.resources, damp=settings.damp)
        self.sample = Sample(sample_bytes, by_weight=settings.keeping.sample_by_weight)
        self.held_out = HeldOut()
        self.held_out_bytes = 0
        self.sources: list[SourceTally] = []
        # Blocks of the text to score on. Each is removed when the training text has it too.
        self.unseen: set[bytes] = set()

    def read(self, sources: Sequence[WeightedSource]) -> None:
        for source in sources:
            if isinstance(source.content, Shards):
                self._check(source.content)
        sizes = [_expected_bytes(source.content) for source in sources]
        total = sum(filter(None, sizes)) if all(sizes) else None
        with progress(
            "Counting", total, "B", show=self._counting.settings.show_progress
        ) as advance:
            for source in sources:
                self.sources.append(SourceTally(source.name, source.multiplier / source.unit))
                if isinstance(source.content, Source):
                    self._read_text(source.content, source.multiplier, advance)
                elif isinstance(source.content, Shards):
                    self._read_shards(source.content, source.multiplier, advance)
                else:
                    self._read_word_counts(source.content, source.multiplier, advance)

    def stats(self) -> dict[str, int]:
        return {stat: sum(source.stats[stat] for source in self.sources) for stat in _STATS}

    def _keep(self, block: bytes, document: int, weight: int, times: int = 1) -> bool:
        """Sample the block. Returns False if it is held out."""
        if self._holdout_below and xxh3_64_intdigest(block, _HOLDOUT_SEED) < self._holdout_below:
            self.held_out.offer(block, self.sources[-1].name)
            self.held_out_bytes += len(block)
            return False
        if self.unseen:
            self.unseen.discard(block)
        self.sample.offer(block, times * weight, document, weight)
        self.sources[-1].sample.offer(block)
        return True

    def _read_text(self, source: Source, weight: int, advance: Advance) -> None:
        blocks = self._counting.placed_blocks(_reported(source.parts(), advance))
        kept = (block for block, document in blocks if self._keep(block, document, weight))
        self.counter.add_blocks(kept, weight)
        self.sources[-1].stats.update(vars(source.stats))
        self.sources[-1].account = source.account

    def _read_word_counts(self, counts: WordCounts, weight: int, advance: Advance) -> None:
        self.counter.add_weighted_blocks(
            (block, count * weight)
            for word, count in counts.items()
            for block in self._counting.blocks([(word, True)])
            if self._keep(block, 0, weight, count)
        )
        size = sum(len(word) * count for word, count in counts.items())
        self.sources[-1].stats.update(documents=sum(counts.values()), bytes=size)
        self.sources[-1].account.add("word counts", size)
        advance(size)

    def _read_shards(self, shards: Shards, weight: int, advance: Advance) -> None:
        wanted = self._counting.identity()
        for path, header in shards.headers.items():
            sample: dict[bytes, int] = {}
            documents: list[int] = []
            for kind, rows in read_shard(path):
                if kind == "sample":
                    sample.update(rows.to_dict())
                elif kind == "document":
                    documents += rows.content.view(DOCUMENT_ID).tolist()
                elif header["counting"]["split"] == wanted["split"]:
                    self.counter.add(rows, weight)
                else:
                    self.counter.add(_split_again(rows, self._counting.splitter), weight)
            refuse_counted_markers(path, header, wanted, sample)
            # Version 1 does not say which blocks belong together.
            origins = documents or map(_document_starting, sample)
            for (block, times), document in zip(sample.items(), origins, strict=True):
                self._keep(block, document, weight, times)
            self.sources[-1].stats.update(header["corpus"])
            if "read" in header:
                self.sources[-1].account.add_record(header["read"])
            else:
                self.sources[-1].account.add("shard", header["corpus"]["bytes"])
            advance(header["corpus"]["bytes"])

    def _check(self, shards: Shards) -> None:
        if self._holdout_below:
            raise UsageError(f"Text cannot be held out of count shards. Use {option('eval_data')}.")
        preset = self._counting.settings.preset
        check_shards(shards, self._counting.identity(), preset, exactly=self._for_shard)


def _document_starting(block: bytes) -> int:
    return xxh3_64_intdigest(block) >> (SECTION_BITS + 1) << SECTION_BITS


def _split_again(words: Words, splitter: Splitter) -> Words:
    pieces = splitter.pieces(list(words.to_dict()))
    word = np.searchsorted(words.bounds, pieces.bounds[:-1], side="right") - 1
    return pieces._replace(counts=words.counts[word])


def _expected_bytes(content: Source | Shards | WordCounts) -> int | None:
    if isinstance(content, Shards):
        return sum(header["corpus"]["bytes"] for header in content.headers.values())
    return content.size_hint if isinstance(content, Source) else None


def _reported(parts: Iterable[Part], advance: Advance) -> Iterator[Part]:
    unreported = 0
    for part in parts:
        unreported += len(part[0])
        if unreported >= _PROGRESS_STEP_BYTES:
            advance(unreported)
            unreported = 0
        yield part
    advance(unreported)
