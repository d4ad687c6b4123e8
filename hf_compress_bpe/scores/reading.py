"""A corpus as batches of text to tokenize."""

from collections.abc import Iterable, Iterator

from hf_compress_bpe.corpus.blocks import Part, cut_blocks, joined_up_to, rest_of_document
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.progress import progress
from hf_compress_bpe.scores.stats import TextBatch, batched

# A cut can change a token or two, but tokenizers needs over 100 bytes for each byte it is given.
MAX_WHOLE_BYTES = 4_000_000
SECTION_BYTES = 500_000


def text_batches(parts: Iterable[Part]) -> Iterator[TextBatch]:
    return batched((data.decode(), len(data), ends) for data, ends in _sections(iter(parts)))


def read_batches(
    source: Source, verb: str, name: str, show: bool
) -> Iterator[tuple[TextBatch, float]]:
    """With progress, and then a report. Each comes with how many times the text so far all is."""
    read = 0
    with progress(f"{verb} {name}", source.size_hint, "B", show=show) as advance:
        for batch in text_batches(source.parts()):
            read += sum(batch.sizes)
            yield batch, source.expected_bytes() / read
            advance(sum(batch.sizes))
    if show:
        source.report(name)


def _sections(parts: Iterator[Part]) -> Iterator[Part]:
    """Whole documents, but very long ones in sections."""
    for data, ends_document in parts:
        if not ends_document:
            data, ends_document = joined_up_to(data, parts, MAX_WHOLE_BYTES)
        if len(data) <= MAX_WHOLE_BYTES:
            yield data, True
            continue
        blocks = cut_blocks(rest_of_document((data, ends_document), parts))
        for block, is_last in blocks:
            yield (block, True) if is_last else joined_up_to(block, blocks, SECTION_BYTES)
