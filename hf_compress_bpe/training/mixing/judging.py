"""The text on which trial tokenizers are judged: set aside from a source, or aligned."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.counting.held_out import hold_out, overlap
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
    times = {entry.block: entry.weight for entry in source.sample()}
    blocks = {b: times[b] for b in hold_out(times, wanted, limit=source.sample_bytes / 2)}
    if sum(map(len, blocks)) < LEAST_SET_ASIDE:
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
        lines = [(line, True) for line in _lines([whole])]
        judged, as_read = list(counting.blocks(lines)), list(counting.blocks(parts))
        if not judged:
            raise UsageError(f"The aligned text of {name!r} is all special tokens. Pass real text.")
        aligned[name] = Aligned(judged, as_read, source.stats.documents, len(lines))
    _check_lengths(aligned)
    return aligned


def _lines(texts: Iterable[bytes]) -> list[bytes]:
    return [stripped for text in texts for line in text.splitlines() if (stripped := line.strip())]


def refuse_if_scored_on(aligned: Mapping[Name, Aligned], scored: Collection[bytes]) -> None:
    """Lines are compared, since one text may be a file and the other rows."""
    scored_lines = _lines(scored)
    distinct = set(scored_lines)
    for name, text in aligned.items():
        if overlap(text.judged, distinct) or overlap(scored_lines, set(text.judged)):
            raise UsageError(
                f"{option('eval_data')} has aligned text of {name!r}. That text chooses the "
                f"weights, so it is not held out. Give {option('eval_data')} and "
                f"{option('parity')} different text."
            )


def refuse_if_trained_on(aligned: Mapping[Name, Aligned], unseen: set[bytes]) -> None:
    for name, text in aligned.items():
        trained_on = {*text.judged, *text.as_read} - unseen
        if seen := max(overlap(text.judged, trained_on), overlap(text.as_read, trained_on)):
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
