"""Text files: checked as UTF-8 and divided into documents, with every byte kept."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from hf_compress_bpe.corpus.batches import BATCH_BYTES, Batch, byte_strings
from hf_compress_bpe.corpus.reading import Reading, remedies
from hf_compress_bpe.corpus.streams import Content, whole_lines

_PARAGRAPH_END = re.compile(rb"\n(?:[ \t\r]*+\n)++")
_LONGEST_GAP = 1 << 20  # of white space held back, which bounds memory
_REPLACEMENT = "\ufffd".encode()

# A chunk, and the offsets in it at which a document ends.
_Divided = tuple[bytes, list[int]]


def read_text(content: Content, reading: Reading) -> Iterator[Batch]:
    chunks = filter(None, _checked(content, reading))
    divide = {"file": _undivided, "line": _lines, "paragraph": _paragraphs}
    divided = chain(divide[reading.options.documents](chunks), [(b"", [])])
    text, is_begun = b"", False
    for (text, ends), (following, _) in pairwise(divided):
        bounds = [0, *ends] if following or len(text) in ends[-1:] else [0, *ends, len(text)]
        if is_begun and len(bounds) > 1:
            bounds.pop(0)
            yield Batch.of(text[: bounds[0]])
        if len(bounds) > 1:
            yield Batch(byte_strings(text, bounds))
        if is_begun := bounds[-1] < len(text):
            yield Batch.of(text[bounds[-1] :], is_open=True)
    if not text:
        reading.count(empty_rows=1)


def _undivided(chunks: Iterable[bytes]) -> Iterator[_Divided]:
    return ((chunk, []) for chunk in chunks)


def _lines(chunks: Iterable[bytes]) -> Iterator[_Divided]:
    for chunk in chunks:
        yield chunk, (np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n")) + 1).tolist()


def _paragraphs(chunks: Iterable[bytes]) -> Iterator[_Divided]:
    """A paragraph ends with the blank lines after it."""
    rest = b""
    for chunk in chunks:
        text = rest + chunk
        # White space at the end may go on in the next chunk, so no paragraph ends there yet.
        settled = len(text.rstrip(b" \t\r\n"))
        ends = [gap.end() for gap in _PARAGRAPH_END.finditer(text, 0, settled)]
        if len(text) - settled > _LONGEST_GAP:
            settled = len(text)
        if settled:
            yield text[:settled], ends
        rest = text[settled:]
    if rest:
        yield rest, []


def _checked(content: Content, reading: Reading) -> Iterator[bytes]:
    # A bad line is dropped whole, so it must be held whole.
    longest = reading.row_limit(10) if reading.options.on_error == "skip" else BATCH_BYTES
    offset = content.offset
    for chunk in whole_lines(content, longest, reading, ends=b"\n"):
        is_valid = chunk.isascii() or Batch.of(chunk).is_utf8
        yield chunk if is_valid else _repaired(chunk, offset, reading)
        offset += len(chunk)


def _repaired(chunk: bytes, offset: int, reading: Reading) -> bytes:
    if reading.options.on_error == "replace":
        repaired = chunk.decode(errors="replace").encode()
        reading.count(replaced=repaired.count(_REPLACEMENT) - chunk.count(_REPLACEMENT))
        return repaired
    good = []
    for line in io.BytesIO(chunk):
        try:
            line.decode()
        except UnicodeDecodeError as error:
            near = line[max(0, error.start - 20) : error.end + 10].decode(errors="replace")
            reading.reject(
                f"{reading.name} is not UTF-8 at byte offset {offset + error.start} "
                f"(0x{line[error.start]:02x} in {near!r})",
                f"Save it as UTF-8, or {remedies('line')}.",
            )
        else:
            good.append(line)
        offset += len(line)
    return b"".join(good)
