"""A corpus as sections to encode: whole documents, or parts of a long one.

Where they are cut depends only on the text and the tokenizer, so a later run finds the same ones.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice, pairwise
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.batches import Batch
from hf_compress_bpe.corpus.blocks import (
    CONTEXT_BYTES,
    CUT_PATTERNS,
    MAX_BLOCK_BYTES,
    Part,
    cut_at_line_or_word,
    cut_blocks,
    joined_up_to,
    rest_of_document,
)
from hf_compress_bpe.corpus.formats import TEXT_FORMATS
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.held_out import is_held_out
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

# `tokenizers` needs over 100 bytes for each byte that it is given.
SECTION_BYTES = 500_000
_CUTS_TRIED = 32
# A longer document is held out in blocks, and so is each of fewer text files.
_LONGEST_HELD_WHOLE, _ENOUGH_FILES = 4_000_000, 16
_BETWEEN_TEXTS = b"\n\n"


class Section(NamedTuple):
    text: bytes
    is_held_out: bool
    is_first: bool = True
    is_last: bool = True
    # The end of the section before. It is encoded with the text, and its ids are dropped.
    context: bytes = b""


def sections_of(source: Source, encoder: Encoder, holdout: float) -> Iterator[Section]:
    plain = [file for file in source.files if file.format in TEXT_FORMATS]
    are_few = len(plain) == len(source.inputs) < _ENOUGH_FILES
    longest = MAX_BLOCK_BYTES if holdout and are_few else _LONGEST_HELD_WHOLE
    parts = chain.from_iterable(map(_rows, source.batches()))
    for text, ends in parts:
        if not ends:
            text, ends = joined_up_to(text, parts, longest)
        if ends and len(text) <= min(longest, SECTION_BYTES):
            yield Section(text, holdout > 0 and is_held_out(text, holdout))
        elif not holdout or (ends and len(text) <= longest):
            yield from _divided(
                rest_of_document((text, ends), parts), is_held_out(text, holdout), encoder
            )
        else:
            # Each run of blocks is a document, so that no text seems to go on across a gap.
            blocks = (block for block, _ in cut_blocks(rest_of_document((text, ends), parts)))
            for is_held, run in groupby(blocks, partial(is_held_out, share=holdout)):
                pieces = chain(((block, False) for block in run), [(b"", True)])
                yield from _divided(pieces, is_held, encoder)


def _rows(batch: Batch) -> list[Part]:
    """The texts of one row, such as a chat's turns, are one document."""
    texts = batch.texts.to_pylist()
    if batch.later_turns:
        firsts = [*np.flatnonzero(batch.starts_row()).tolist(), len(texts)]
        texts = [_BETWEEN_TEXTS.join(texts[first:stop]) for first, stop in pairwise(firsts)]
    return [(text, not batch.is_open) for text in texts]


def _divided(document: Iterable[Part], is_held: bool, encoder: Encoder) -> Iterator[Section]:
    context, sizes = b"", (SECTION_BYTES, SECTION_BYTES + MAX_BLOCK_BYTES)
    for text, is_last in cut_blocks(document, partial(_cut_between_tokens, encoder), sizes):
        yield Section(text, is_held, not context, is_last, context)
        context = text[-CONTEXT_BYTES:].decode(errors="ignore").encode()


def _cut_between_tokens(encoder: Encoder, text: bytes, start: int, stop: int) -> int:
    """A place where the ids so far do not depend on what follows."""
    for pattern in CUT_PATTERNS:
        for match in islice(pattern.finditer(text, start, stop), _CUTS_TRIED):
            cut = match.end()
            nearby = (text[cut - CONTEXT_BYTES : end] for end in (cut, cut + CONTEXT_BYTES))
            before, across = encoder.encode([each.decode(errors="ignore") for each in nearby])
            if across[: len(before)] == before:
                return cut
    return cut_at_line_or_word(text, start, stop)


def ids_of_sections(sections: list[Section], encoder: Encoder, threads: int | None) -> Encoded:
    """A document's sections together have the ids that it would get whole."""
    encoded = encoder.encode_utf8([each.context + each.text for each in sections], threads)
    if not any(each.context for each in sections):
        return encoded
    rows = np.split(encoded.ids, np.cumsum(encoded.lengths[:-1]))
    for at, section in enumerate(sections):
        if section.context:
            [known] = encoder.encode([section.context.decode()])
            if rows[at][: len(known)].tolist() == known:
                rows[at] = rows[at][len(known) :]
            else:  # No cut was clean, so a token or two differ. The text is still all there.
                rows[at] = encoder.encode_batch([section.text.decode()]).ids
    return Encoded(np.concatenate(rows), np.array(list(map(len, rows))))
