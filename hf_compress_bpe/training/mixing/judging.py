"""The text on which trial tokenizers are judged: set aside from a source, or aligned."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.counting.held_out import NOTABLE_OVERLAP
from hf_compress_bpe.counting.sample import ENTRY_BYTES
from hf_compress_bpe.counting.tally import SUPERWORD_SAMPLE_BYTES, Counting
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.training.mixing.shares import Name
from hf_compress_bpe.training.symbols import counted

SET_ASIDE_SHARE = 0.1
MOST_SET_ASIDE = 1_000_000
LEAST_SET_ASIDE = 2000
ROUGH_BYTES = 20_000
# Aligned text is held in memory, and encoded for every trial.
_MOST_ALIGNED_BYTES = 100_000_000

Texts = dict[Name, list[bytes]]


class Aligned(NamedTuple):
    """One language's aligned text, as blocks."""

    # Line by line, so that a file's layout costs no tokens.
    judged: list[bytes]
    # As training would cut the same file.
    as_read: list[bytes]
    documents: int
    lines: int


def with_text_set_aside(source: Counted, counting: Counting) -> Counted:
    """The blocks with the smallest hashes, or none if that would be too little to judge by."""
    wanted = min(SET_ASIDE_SHARE * source.sample_bytes, MOST_SET_ASIDE)
    blocks, size = {}, 0
    for entry in source.sample():
        if size >= wanted:
            break
        if size + len(entry.block) <= source.sample_bytes / 2:
            blocks[entry.block] = entry.weight
            size += len(entry.block)
    if size < LEAST_SET_ASIDE:
        return source
    return replace(_held_without(blocks, source, counting), set_aside=blocks)


def _held_without(blocks: Mapping[bytes, int], source: Counted, counting: Counting) -> Counted:
    """The text that judges must not be among the documents that a token needs.

    Holders cannot be taken back, so the source is counted again from its sample. One that is
    larger than that has common words enough to fill a vocabulary.
    """
    options, entries = counting.options, list(source.sample())
    is_sampled = source.sample_bytes + ENTRY_BYTES * len(entries) >= SUPERWORD_SAMPLE_BYTES
    if is_sampled or not options.holders:
        return source
    holders = {entry.block: entry.holder for entry in entries}
    words = counted(
        [(entry.block, entry.weight) for entry in entries],
        counting.splitter,
        counting.resources,
        damp=options.damp,
        privacy=options,
        holder_of=lambda block: 0 if block in blocks else holders[block],
    )
    return replace(source, word_places=list(map(source.shelf.put, words.in_chunks())))


def read_aligned(sources: Mapping[str, Source], counting: Counting) -> dict[Name, Aligned]:
    aligned: dict[Name, Aligned] = {}
    room = _MOST_ALIGNED_BYTES
    for name, source in sources.items():
        parts = []
        for part in source.parts():
            parts.append(part)
            if (room := room - len(part[0])) < 0:
                raise UsageError(
                    f"The text of {option('parity')} is over {_MOST_ALIGNED_BYTES // 10**6} MB. "
                    "A few thousand sentences in each language are enough."
                )
        whole = b"".join(text + b"\n" * is_last for text, is_last in parts)
        lines = [(text, True) for line in whole.splitlines() if (text := line.strip())]
        judged, as_read = list(counting.blocks(lines)), list(counting.blocks(parts))
        if not judged:
            raise UsageError(f"The aligned text of {name!r} is all special tokens. Pass real text.")
        aligned[name] = Aligned(judged, as_read, source.stats.documents, len(lines))
    _check_lengths(aligned)
    return aligned


def refuse_if_trained_on(aligned: Mapping[Name, Aligned], unseen: set[bytes]) -> None:
    def seen_share(blocks: list[bytes]) -> float:
        return sum(len(block) for block in blocks if block not in unseen) / sum(map(len, blocks))

    for name, text in aligned.items():
        if (seen := max(seen_share(text.judged), seen_share(text.as_read))) >= NOTABLE_OVERLAP:
            raise UsageError(
                f"{seen:.0%} of the aligned text of {name!r} is also training text, so it would "
                f"look cheaper than new text is. Give {option('parity')} other text, or take it "
                "out of the training text."
            )


def _check_lengths(aligned: Mapping[Name, Aligned]) -> None:
    """A text file is one document, so its lines stand for the rows of other inputs."""
    rows = {n: text.lines if text.documents == 1 else text.documents for n, text in aligned.items()}
    if len(set(rows.values())) > 1:
        fewest, most = min(rows, key=rows.__getitem__), max(rows, key=rows.__getitem__)
        raise UsageError(
            f"The text of {option('parity')} is not aligned: {most!r} has {rows[most]:,} rows or "
            f"lines with text, and {fewest!r} has {rows[fewest]:,}. Give each language the same "
            "sentences, translated."
        )
