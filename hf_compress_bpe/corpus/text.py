"""Text files: checked as UTF-8 and divided into documents, with every byte kept."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.bulk.packed import Packed, packed_lines
from hf_compress_bpe.corpus.reading import Part, Reading, remedies

_PARAGRAPH_END = re.compile(rb"\n(?:[ \t\r]*+\n)++")
_LONGEST_GAP = 1 << 20  # of white space held back, which bounds memory
_REPLACEMENT = "\ufffd".encode()


def checked_chunks(stream: BinaryIO, name: str, reading: Reading, offset: int) -> Iterator[bytes]:
    """Valid UTF-8 in pieces of about `PART_BYTES`. `offset` is where the stream now stands."""
    carried, longest = b"", limits.row_limit(reading.options, bytes_per_character=10)
    while chunk := carried + (fresh := stream.read(limits.PART_BYTES)):
        may_go_on = bool(fresh)
        if reading.options.on_error == "skip" and not chunk.endswith(b"\n"):
            # A line is dropped whole or not at all.
            rest = stream.readline(min(limits.PART_BYTES, longest))
            if len(rest) == limits.PART_BYTES and not rest.endswith(b"\n"):
                reading.go_alone()
                rest += stream.readline(longest - len(rest))
            chunk, may_go_on = chunk + rest, len(rest) == longest
        try:
            end = _known_valid(chunk, reading)
            end += codecs.utf_8_decode(chunk[end:], "strict", not may_go_on)[1]
        except UnicodeDecodeError:
            end = codecs.utf_8_decode(chunk, "replace", not may_go_on)[1]
            yield _repair(chunk[:end], name, reading, offset)
        else:
            yield chunk[:end]
        carried = chunk[end:]
        offset += end


def _known_valid(chunk: bytes, reading: Reading) -> int:
    if not reading.crew or len(chunk) < limits.PART_BYTES:
        return 0
    from hf_compress_bpe.corpus.bulk.utf8 import valid_length

    return valid_length(chunk)


def _repair(chunk: bytes, name: str, reading: Reading, offset: int) -> bytes:
    if reading.options.on_error == "replace":
        repaired = chunk.decode(errors="replace").encode()
        reading.stats.replaced += repaired.count(_REPLACEMENT) - chunk.count(_REPLACEMENT)
        return repaired
    good = []
    for line in io.BytesIO(chunk):
        try:
            line.decode()
        except UnicodeDecodeError as error:
            near = line[max(0, error.start - 20) : error.end + 10].decode(errors="replace")
            reading.reject(
                f"{name} is not UTF-8 at byte offset {offset + error.start} "
                f"(0x{line[error.start]:02x} in {near!r})",
                f"Save it as UTF-8, or {remedies('line')}.",
            )
        else:
            good.append(line)
        offset += len(line)
    return b"".join(good)


def divide(chunks: Iterable[bytes], reading: Reading) -> Iterator[Part | Packed]:
    """One file's text as documents."""
    chunks = filter(None, chunks)
    parts: Iterator[Part | Packed]
    if reading.options.documents == "line":
        parts = (line for chunk in chunks for line in _lines(chunk, reading))
    elif reading.options.documents == "paragraph":
        reading.go_alone()
        parts = _paragraphs(chunks)
    else:
        parts = ((chunk, False) for chunk in chunks)
    held = next(parts, None)
    if held is None:
        reading.stats.empty_rows += 1
        return
    for part in parts:
        yield held
        held = part
    yield held if isinstance(held, Packed) else (held[0], True)


def _lines(chunk: bytes, reading: Reading) -> Iterator[Part | Packed]:
    if reading.crew and reading.current.is_inspected:
        return packed_lines(chunk)
    return ((line, line[-1] == 0x0A) for line in io.BytesIO(chunk))


def _paragraphs(chunks: Iterable[bytes]) -> Iterator[Part]:
    """A paragraph ends with the blank lines after it."""
    rest = b""
    for chunk in chunks:
        text = rest + chunk
        # White space at the end may go on in the next chunk, so no paragraph ends there yet.
        settled = len(text.rstrip(b" \t\r\n"))
        start = 0
        for gap in _PARAGRAPH_END.finditer(text, 0, settled):
            yield text[start : gap.end()], True
            start = gap.end()
        if len(text) - settled > _LONGEST_GAP:
            settled = len(text)
        if start < settled:
            yield text[start:settled], False
        rest = text[settled:]
    if rest:
        yield rest, True
