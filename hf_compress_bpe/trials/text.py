"""The text of a trial, and the windows of it that a model reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.corpus.blocks import cut_blocks
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.held_out import MAX_HELD_OUT_SHARE, hold_out
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.progress import progress, say
from hf_compress_bpe.scores.reading import text_batches
from hf_compress_bpe.studies.texts import sample_blocks
from hf_compress_bpe.tokenizer.encoders import Encoder
from hf_compress_bpe.trials.sizes import Size

# Of each source.
LEAST_SCORED_BYTES, MOST_SCORED_BYTES = 100_000, 1_000_000
_HELD_OUT_SHARE = 0.1
_GOLDEN = (5**0.5 - 1) / 2


class Text(NamedTuple):
    """Distinct blocks in the order of their hashes, so that every prefix is a fair sample."""

    training: list[bytes]
    held_out: dict[str, list[bytes]]
    # What each held-out source counts for in the overall score: its share of the bytes given.
    shares: dict[str, float]

    def cut_to(self, training_bytes: float, scored_bytes: float) -> "Text":
        each = max(scored_bytes / len(self.held_out), LEAST_SCORED_BYTES)
        held_out = {name: hold_out(blocks, each) for name, blocks in self.held_out.items()}
        return Text(hold_out(self.training, training_bytes), held_out, self.shares)


def read_text(
    sources: Mapping[str, Source], scored: Mapping[str, Source], most_bytes: int, *, show: bool
) -> Text:
    """Without sources to score on, a part of each training source is held out."""
    held_out = {
        name: sample_blocks(source, MOST_SCORED_BYTES, name, show_progress=show)
        for name, source in scored.items()
    }
    pool = Sample(most_bytes)
    for name, source in sources.items():
        own = Sample(MOST_SCORED_BYTES)
        with progress(f"Reading {name}", source.size_hint, "B", show=show) as advance:
            for block, _ in cut_blocks(source.parts()):
                pool.offer(block)
                own.offer(block)
                advance(len(block))
        if show:
            source.report(name)
        if not scored:
            blocks, size = (block for block, _ in own.blocks()), source.stats.bytes
            held_out[name] = hold_out(
                blocks, _HELD_OUT_SHARE * size, limit=MAX_HELD_OUT_SHARE * size
            )
    if show and pool.share_of(1) < 1:
        say(f"Using a sample of {human_bytes(most_bytes)}. For more, raise {option('max_memory')}.")
    if short := [name for name, blocks in held_out.items() if not blocks]:
        cause = f"Too short to hold any of it out: {', '.join(short)}."
        if len(short) == len(held_out):
            raise UsageError(f"{cause} Pass more text, or {option('eval_data')}.")
        warn(f"{cause} That text is trained on, and not scored.")
        held_out = {name: blocks for name, blocks in held_out.items() if blocks}
    unseen = {block for blocks in held_out.values() for block in blocks}
    training = [block for block, _ in pool.blocks() if block not in unseen]
    sizes = {name: (scored or sources)[name].stats.bytes for name in held_out}
    return Text(training, held_out, {name: sizes[name] / sum(sizes.values()) for name in sizes})


class Stream:
    """Blocks as ids, end to end. An id beyond the vocabulary comes first, and after each block."""

    def __init__(self, encoder: Encoder, blocks: Sequence[bytes], threads: int | None) -> None:
        end, parts, lengths = encoder.vocab_size, [], [np.empty(0, np.int64)]
        for batch in text_batches((block, True) for block in blocks):
            encoded = encoder.encode_batch(batch.texts, threads)
            parts.append(np.insert(encoded.ids, np.cumsum(encoded.lengths), end))
            lengths.append(encoded.lengths + 1)
        self.ids = np.concatenate([np.array([end], np.int32), *parts])
        # Block `i` is the ids after `bounds[i]`, up to and with `bounds[i + 1]`.
        self.bounds = bounds_of(np.concatenate(lengths))
        self.byte_bounds = bounds_of(np.array(list(map(len, blocks)), np.int64))

    @property
    def bytes_per_id(self) -> float:
        return float(self.byte_bounds[-1] / self.bounds[-1])

    def training_windows(self, size: Size, seed: int, step: int) -> np.ndarray:
        """A seed fixes the places in the text where they start, whatever the tokenizer.

        Steps of the golden ratio leave the places evenly spread after any number of them.
        """
        numbers = step * size.batch + np.arange(size.batch)
        places = (np.random.default_rng(seed).random() + numbers * _GOLDEN) % 1
        starts = np.interp(places * self.byte_bounds[-1], self.byte_bounds, self.bounds)
        return self._windows(starts.astype(np.int64), size)

    def scored_windows(self, size: Size) -> np.ndarray:
        """They predict each id but the first once, and the last of them runs on past the end."""
        return self._windows(np.arange(0, self.bounds[-1], size.context), size)

    def _windows(self, starts: np.ndarray, size: Size) -> np.ndarray:
        return self.ids.take(starts[:, None] + np.arange(size.context + 1), mode="wrap")
