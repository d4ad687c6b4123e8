"""From sources to the words and samples that merging works on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xxhash import xxh3_128_intdigest

from hf_compress_bpe.corpus.log import log_record
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counted import SourceFacts
from hf_compress_bpe.counting.counter import Selection, keep_commonest
from hf_compress_bpe.counting.counting_pass import (
    SUPERWORD_SAMPLE_BYTES,
    Counting,
    CountingPass,
)
from hf_compress_bpe.counting.document_rule import DocumentRule, privacy_record
from hf_compress_bpe.counting.held_out import (
    MAX_HELD_OUT_SHARE,
    HeldOut,
    HeldOutSource,
    Withheld,
    hold_out,
    overlap,
)
from hf_compress_bpe.counting.sample import Sample, WeightedBlock, texts_of
from hf_compress_bpe.counting.sources import WEIGHT_STEPS, Inputs, WeightedSource
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.jit.kernels import announce_compiling

_MAX_WEIGHTED_BYTES = 2.0**62
# Weights in a sample drawn by weight are rounded to this many steps.
_SAMPLE_STEPS = 16
_ONLY_MARKERS = "The evaluation or validation text is all special tokens. Pass real text."


@dataclass(frozen=True)
class Corpus:
    selection: Selection
    # What one occurrence at weight 1 adds to a count.
    unit: int
    sample: list[WeightedBlock]
    # The same for the sample's weights.
    sample_unit: int
    # For each block of the sample, its weight had it occurred once.
    single_weights: list[int]
    # For each, its holder.
    holders: list[int]
    rule: DocumentRule
    validation: list[bytes]
    held_out: list[str]
    # Empty unless the held-out text has several sources.
    held_out_sources: list[HeldOutSource]
    # The counts of the record, and what was read as what.
    stats: dict[str, Any]
    sources: list[SourceFacts]


def gather(inputs: Inputs, counting: Counting, *, keep_sample: bool = False) -> Corpus:
    return Intake(inputs, counting).corpus(inputs.sources, keep_sample=keep_sample)


class Intake:
    """Reads the text to score on first, so that a fault in it stops the run early."""

    def __init__(self, inputs: Inputs, counting: Counting) -> None:
        self._inputs, self._counting, options = inputs, counting, counting.options
        if options.holdout and inputs.eval_sources:
            raise UsageError(f"Give {option('holdout')} or {option('eval_data')}, not both.")
        if inputs.validation_source and not counting.validation_bytes:
            raise UsageError(
                f"{option('validation_data')} applies only to a compressor. "
                f"Did you mean {option('eval_data')}?"
            )
        if options.show_progress:
            announce_compiling()
        self._given = _read_held_out(inputs.eval_sources, counting)
        self._validation = _given_stream(inputs.validation_source, counting)
        self.withheld = Withheld(unseen={block for block, _ in self._given.blocks()})

    def corpus(self, sources: Sequence[WeightedSource], *, keep_sample: bool = False) -> Corpus:
        """The sample is kept only if a stage needs it, or with `keep_sample`."""
        counting, options = self._counting, self._counting.options
        unit, validation = sources[0].unit, self._validation
        is_weighted = len({source.multiplier for source in sources}) > 1
        keep_sample |= counting.needs_sample
        sample_bytes = SUPERWORD_SAMPLE_BYTES if keep_sample else 0
        reader = CountingPass(counting, sample_bytes, self.withheld)
        with reader.counter:
            reader.read(sources)
            weighted_bytes = sum(each.stats["bytes"] * each.weight for each in reader.sources)
            if weighted_bytes * WEIGHT_STEPS > _MAX_WEIGHTED_BYTES:
                raise UsageError("The weighted counts are too large to add up. Scale them down.")
            sample = reader.sample.entries()
            if counting.validation_bytes and not validation:
                text_bytes = reader.stats()["bytes"]
                validation = _validation_blocks(
                    reader.sample, counting.validation_bytes, text_bytes
                )
                reader.counter.add_weighted_blocks((block, -weight) for block, weight in validation)
                taken = {block for block, _ in validation}
                sample = [entry for entry in sample if entry.block not in taken]
            room = counting.resources.max_symbols
            selection = keep_commonest(reader.counter.totals(), room)

        if not len(selection.words.counts):
            raise UsageError(
                "No text is left to train on: all of it is held out, special tokens, or dropped by "
                "the pre-tokenizer. Pass more text."
            )
        single = {source.multiplier: source.multiplier for source in sources}
        if by_weight := options.sample_by_weight and is_weighted and keep_sample:
            # The more of a source is in the sample, the less each of its blocks must stand for.
            scale = _SAMPLE_STEPS * reader.sample.share_of(unit)
            single = {each: round(scale * each / reader.sample.share_of(each)) for each in single}
        rule = DocumentRule.of(options.holders, reader.sources)
        return Corpus(
            selection._replace(words=rule.applied_to(selection.words)),
            unit,
            [(e.block, e.weight * single[e.multiplier] // e.multiplier) for e in sample],
            unit * (_SAMPLE_STEPS if by_weight else 1),
            [single[entry.multiplier] for entry in sample],
            [entry.holder for entry in sample],
            rule,
            [block for block, _ in validation],
            *self._held_out(),
            self._stats(reader) | {"privacy": privacy_record(rule, options, reader.sources)},
            reader.sources,
        )

    def _held_out(self) -> tuple[list[str], list[HeldOutSource]]:
        inputs, drawn = self._inputs, self.withheld.held_out
        if inputs.eval_sources:
            return texts_of(self._given.blocks()), self._given.by_source(inputs.eval_sources)
        if (holdout := self._counting.options.holdout) and not drawn.blocks():
            message = (
                f"The text is too short for {option('holdout', holdout)} to hold any of it out."
            )
            warn(message)
        return texts_of(drawn.blocks()), drawn.by_source(source.name for source in inputs.sources)

    def _stats(self, reader: CountingPass) -> dict[str, Any]:
        _, eval_sources, stream, aligned = self._inputs
        logs = [(source.name, source.log) for source in reader.sources]
        logs += [(_eval_label(name), source.log) for name, source in eval_sources.items()]
        logs += [("validation_data", stream.log)] if stream else []
        logs += [(f"parity {name}", source.log) for name, source in aligned.items()]
        held_out_bytes = self.withheld.held_out_bytes
        stats = {**reader.stats(), "held_out_bytes": held_out_bytes, **log_record(*logs)}
        seen = _share_trained_on(self._given.blocks(), self.withheld.unseen)
        return stats | ({"held_out_seen_share": seen} if seen else {})


def _read_held_out(sources: Mapping[str | None, Source], counting: Counting) -> HeldOut:
    held_out = HeldOut()
    for name, source in sources.items():
        for block in counting.blocks(source.parts()):
            held_out.offer(block, name)
    if sources and not held_out.blocks():
        raise UsageError(_ONLY_MARKERS)
    return held_out


def _eval_label(name: str | None) -> str:
    return "eval_data" if name is None else f"eval_data {name}"


def _share_trained_on(held_out: list[WeightedBlock], unseen: set[bytes]) -> float:
    """0 if it is too little to warn of."""
    blocks = {block for block, _ in held_out}
    if not (share := overlap(blocks, blocks - unseen)):
        return 0.0
    warn(
        f"{share:.0%} of {option('eval_data')} is also training text, so the held-out figures are "
        f"too good. Give it other text, or use {option('holdout', 0.02)} instead."
    )
    return round(share, 4)


def _given_stream(source: Source | None, counting: Counting) -> list[WeightedBlock]:
    if source is None:
        return []
    # A stream is small, and its size is asked for in text, so entries are free.
    sample = Sample(counting.validation_bytes, entry_bytes=0)
    for block in counting.blocks(source.parts()):
        sample.offer(block)
    if not (blocks := sample.blocks()):
        raise UsageError(_ONLY_MARKERS)
    return blocks


def _validation_blocks(drawn: Sample, wanted_bytes: int, text_bytes: int) -> list[WeightedBlock]:
    """The sample's blocks with the smallest hashes."""
    sample = drawn.blocks()
    if len(sample) < 2 and sum(len(block) for block, _ in sample) < wanted_bytes:
        raise UsageError(
            "The text is too short to hold a validation stream out of it. "
            f"Pass more text, or give the stream with {option('validation_data')}."
        )
    # A sample that is drawn by weight is in another order, and can have a block once for each.
    weights = Counter[bytes]()
    for block, weight in sample:
        weights[block] += weight
    amount = min(wanted_bytes, int(text_bytes * MAX_HELD_OUT_SHARE) + 1)
    held_out = hold_out(sorted(weights, key=xxh3_128_intdigest), amount)
    return [(block, weights[block]) for block in held_out]
