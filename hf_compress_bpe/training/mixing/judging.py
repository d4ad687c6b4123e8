"""The text on which trial tokenizers are judged: set aside from a source, or aligned."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.counting.counting_pass import SUPERWORD_SAMPLE_BYTES, Counting
from hf_compress_bpe.counting.held_out import hold_out, overlap
from hf_compress_bpe.counting.sample import ENTRY_BYTES
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.scores.parity import check_aligned
from hf_compress_bpe.training.mixing.plan import Name
from hf_compress_bpe.training.symbols import counted

_SET_ASIDE_SHARE = 0.1
_LEAST_SET_ASIDE, _MOST_SET_ASIDE = 2000, 1_000_000
# Aligned text is held in memory, and encoded for every trial.
_MOST_ALIGNED_BYTES = 100_000_000


class Aligned(NamedTuple):
    """One language's aligned text, as blocks."""

    # Line by line, so that a file's layout costs no tokens.
    judged: list[bytes]
    # As training would cut the same file.
    as_read: list[bytes]


def with_text_set_aside(source: Counted, counting: Counting) -> Counted:
    """The source as it is, if it could spare too little to judge by."""
    sample = {entry.block: entry for entry in source.sample()}
    wanted = min(_SET_ASIDE_SHARE * source.sample_bytes, _MOST_SET_ASIDE)
    blocks = hold_out(sample, wanted, limit=source.sample_bytes / 2)
    if sum(map(len, blocks)) < _LEAST_SET_ASIDE:
        return source
    set_aside = {block: sample[block].weight for block in blocks}
    source, options = replace(source, set_aside=set_aside), counting.options
    # A source that is larger than its sample has common words enough to fill a vocabulary.
    is_sampled = source.sample_bytes + ENTRY_BYTES * len(sample) >= SUPERWORD_SAMPLE_BYTES
    if is_sampled or not options.holders:
        return source
    # The text that judges must not be among the documents that a token needs. A document cannot be
    # taken back as a count can, so the words are counted again.
    words = counted(
        [(block, entry.weight) for block, entry in sample.items()],
        counting.splitter,
        counting.resources,
        damp=options.damp,
        privacy=options,
        holder_of=lambda block: 0 if block in set_aside else sample[block].holder,
    )
    return replace(source, word_places=list(map(source.store.put, words.in_chunks())))


def read_aligned(sources: Mapping[str, Source], counting: Counting) -> dict[Name, Aligned]:
    aligned: dict[Name, Aligned] = {}
    rows, room = {}, _MOST_ALIGNED_BYTES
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
        aligned[name] = Aligned(judged, as_read)
        # A text file is one document, so its lines stand for the rows of other inputs.
        rows[name] = len(lines) if source.stats.documents == 1 else source.stats.documents
    check_aligned(rows)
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
