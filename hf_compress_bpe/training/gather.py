"""The first stage: from sources to the words and samples that merging works on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.sample import Sample, WeightedBlock, texts_of
from hf_compress_bpe.counting.selection import Selection, keep_commonest
from hf_compress_bpe.errors import TokenizerWarning, UsageError
from hf_compress_bpe.jit import interruptibly
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.training.settings import MergeSettings
from hf_compress_bpe.training.sources import WeightedSource
from hf_compress_bpe.training.tally import (
    HELD_OUT_BYTES,
    SUPERWORD_SAMPLE_BYTES,
    Counting,
    SourceTally,
    Tally,
)

# A validation stream that comes out of the training text takes at most this share of it.
_MAX_VALIDATION_SHARE = 0.2
_MAX_WEIGHTED_BYTES = 2.0**62


@dataclass(frozen=True)
class Corpus:
    selection: Selection
    # What one occurrence at weight 1 adds to a count.
    unit: int
    damped: bool
    sample: list[WeightedBlock]
    validation: list[bytes]
    held_out: list[str]
    stats: dict[str, int]
    sources: list[SourceTally]

    def to_record(self) -> dict[str, Any]:
        threshold = self.selection.threshold
        return {
            **self.stats,
            "validation_bytes": sum(map(len, self.validation)),
            "distinct_words": len(self.selection.words.counts),
            "count_threshold": None if threshold is None else threshold / self.unit,
            "left_out_share": round(self.selection.left_out_share, 9),
        }


def gather(
    sources: Sequence[WeightedSource],
    counting: Counting,
    merging: MergeSettings,
    resources: Resources,
    *,
    superwords: bool = False,
    holdout: float = 0.0,
    eval_source: Source | None = None,
    validation_source: Source | None = None,
    show_progress: bool = True,
) -> Corpus:
    if holdout and eval_source:
        raise UsageError("Give holdout or eval_data, not both.")
    if validation_source and not merging.uses_compressor:
        raise UsageError("validation_data applies only to a compressor. Did you mean eval_data?")
    held_out = _sample_of(eval_source, counting, Sample(HELD_OUT_BYTES))
    validation = _sample_of(validation_source, counting, _stream_sample(merging.validation_bytes))

    sample_bytes = SUPERWORD_SAMPLE_BYTES if superwords or merging.uses_compressor else 0
    tally = Tally(counting, resources, sample_bytes, holdout)
    with tally.counter:
        tally.read(sources, show_progress=show_progress)
        if sum(s.stats["bytes"] * s.weight for s in tally.sources) > _MAX_WEIGHTED_BYTES / 1000:
            raise UsageError("The weighted counts are too large to add up. Scale them down.")
        sample = tally.sample.blocks()
        if merging.uses_compressor and not validation_source:
            text_bytes = tally.stats()["bytes"]
            validation = _validation_blocks(sample, merging.validation_bytes, text_bytes)
            tally.counter.add_weighted_blocks((block, -weight) for block, weight in validation)
            sample = sample[len(validation) :]
        selection = interruptibly(keep_commonest, tally.counter.totals(), resources.max_symbols)

    if not len(selection.words.counts):
        raise UsageError(
            "No text is left to train on: all of it is held out, special tokens, or dropped by "
            "the pre-tokenizer. Pass more text."
        )
    held_out = held_out or tally.held_out.blocks()
    if holdout and not held_out:
        message = f"The text is too short for holdout {holdout:g} to hold any of it out."
        warnings.warn(message, TokenizerWarning, stacklevel=2)
    return Corpus(
        selection,
        sources[0].unit,
        bool(counting.damp),
        sample,
        [block for block, _ in validation],
        texts_of(held_out),
        {**tally.stats(), "held_out_bytes": tally.held_out_bytes},
        tally.sources,
    )


def _stream_sample(text_bytes: int) -> Sample:
    """A stream is small, and its size is asked for in text, so entries are free."""
    return Sample(text_bytes, entry_bytes=0)


def _sample_of(source: Source | None, counting: Counting, sample: Sample) -> list[WeightedBlock]:
    if source is None:
        return []
    for block in counting.blocks(source.parts()):
        sample.offer(block)
    if not (blocks := sample.blocks()):
        raise UsageError("The evaluation or validation text is all special tokens. Pass real text.")
    return blocks


def _validation_blocks(
    sample: list[WeightedBlock], wanted_bytes: int, text_bytes: int
) -> list[WeightedBlock]:
    """The start of the sample, which is the blocks with the smallest hashes."""
    if len(sample) < 2 and sum(len(block) for block, _ in sample) < wanted_bytes:
        raise UsageError(
            "The text is too short to hold a validation stream out of it. "
            "Pass more text, or give the stream with --validation-data."
        )
    first = _stream_sample(min(wanted_bytes, int(text_bytes * _MAX_VALIDATION_SHARE) + 1))
    for block, weight in sample:
        first.offer(block, weight)
    return first.blocks()
