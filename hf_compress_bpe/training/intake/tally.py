"""One pass over the sources: counting their words and keeping samples of their blocks."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_64_intdigest

from hf_compress_bpe.corpus.blocks import Part, cut_blocks, split_at_markers
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counter import WordCounter
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.counting.shards import read_shard
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.errors import TokenizerWarning, UsageError, option
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.training.intake.sources import Shards, WeightedSource, WordCounts
from hf_compress_bpe.training.settings import TrainSettings

SUPERWORD_SAMPLE_BYTES = 32_000_000
HELD_OUT_BYTES = 8_000_000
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
        segments = split_at_markers(parts, self.markers)
        return (block for block, _ in cut_blocks(segments, self.splitter.find_cut))


@dataclass
class SourceTally:
    name: str | None
    weight: float
    stats: Counter[str] = field(default_factory=Counter)
    sample: Sample = field(default_factory=lambda: Sample(_SOURCE_SAMPLE_BYTES))


def word_counter(splitter: Splitter, resources: Resources, *, damp: bool) -> WordCounter:
    room = resources.counting_bytes
    return WordCounter(splitter, threads=resources.threads, max_bytes=room, damp=damp)


class Tally:
    """Use `counter` as a context manager around `read` and its `totals`."""

    def __init__(self, counting: Counting, sample_bytes: int) -> None:
        self._counting, settings = counting, counting.settings
        self._holdout_below = int(settings.holdout * 2**64)
        self.counter = word_counter(counting.splitter, settings.resources, damp=settings.damp)
        self.sample = Sample(sample_bytes)
        self.held_out = Sample(HELD_OUT_BYTES)
        self.held_out_bytes = 0
        self.sources: list[SourceTally] = []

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

    def _keep(self, block: bytes, weight: int) -> bool:
        """Sample the block. Returns False if it is held out."""
        if self._holdout_below and xxh3_64_intdigest(block, _HOLDOUT_SEED) < self._holdout_below:
            self.held_out.offer(block)
            self.held_out_bytes += len(block)
            return False
        self.sample.offer(block, weight)
        self.sources[-1].sample.offer(block)
        return True

    def _read_text(self, source: Source, weight: int, advance: Advance) -> None:
        blocks = self._counting.blocks(_reported(source.parts(), advance))
        self.counter.add_blocks((block for block in blocks if self._keep(block, weight)), weight)
        self.sources[-1].stats.update(vars(source.stats))

    def _read_word_counts(self, counts: WordCounts, weight: int, advance: Advance) -> None:
        self.counter.add_weighted_blocks(
            (block, count * weight)
            for word, count in counts.items()
            for block in self._counting.blocks([(word, True)])
            if self._keep(block, count * weight)
        )
        size = sum(len(word) * count for word, count in counts.items())
        self.sources[-1].stats.update(documents=sum(counts.values()), bytes=size)
        advance(size)

    def _read_shards(self, shards: Shards, weight: int, advance: Advance) -> None:
        for path, header in shards.headers.items():
            for kind, rows in read_shard(path):
                if kind == "word":
                    self.counter.add(rows, weight)
                else:
                    for block, times in rows.to_dict().items():
                        self._keep(block, times * weight)
            self.sources[-1].stats.update(header["corpus"])
            advance(header["corpus"]["bytes"])

    def _check(self, shards: Shards) -> None:
        if self._holdout_below:
            raise UsageError(f"Text cannot be held out of count shards. Use {option('eval_data')}.")
        wanted = self._counting.identity()
        for path, header in shards.headers.items():
            for name, value in header["counting"].items():
                if wanted.get(name) != value:
                    raise UsageError(
                        f"{path} was counted with {option(name)}={value!r}, but this run has "
                        f"{wanted.get(name)!r}. Give count and train the same value for it."
                    )
        _warn_of_missing_parts(shards)


def _warn_of_missing_parts(shards: Shards) -> None:
    parts = [header["part"] for header in shards.headers.values() if header.get("part")]
    for total in {total for _, total in parts}:
        if missing := sorted(set(range(total)) - {rank for rank, of in parts if of == total}):
            warnings.warn(
                f"{len(missing)} of a job's {total} shards are missing, first that of task "
                f"{missing[0]}. Run the job again to complete it.",
                TokenizerWarning,
                stacklevel=2,
            )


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
