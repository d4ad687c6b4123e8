"""A file's content as chunks that should be UTF-8: unpacked, and decoded by its byte-order mark."""

import bz2
import codecs
import lzma
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import zstandard
from zlib_ng import zlib_ng

from hf_compress_bpe.corpus.batches import BATCH_BYTES, LARGE_BATCH_BYTES
from hf_compress_bpe.corpus.reading import Reading, refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEAD_BYTES = 1 << 16
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
# `pyarrow.input_stream` has no xz, refuses `zstd --long`, and takes twice as long on gzip.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": partial(zlib_ng.decompressobj, wbits=31),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstd": partial(zstd.ZstdDecompressor, None, {zstd.DecompressionParameter.window_log_max: 31}),
}
_DAMAGE: Any = (OSError, lzma.LZMAError, zlib_ng.error, zstd.ZstdError)
_LARGE_WINDOW = 1 << 25
_WIDE_BOM = re.compile(rb"(?P<utf_32>\xff\xfe\0\0|\0\0\xfe\xff)|(?P<utf_16>\xff\xfe|\xfe\xff)")
_UNFINISHED_CHARACTER = re.compile(rb"(?:[\xc0-\xff][\x80-\xbf]{0,2})?\Z")


class Content(NamedTuple):
    # A copy of the start.
    head: bytes
    chunks: Iterator[bytes]
    # The bytes of the UTF-8 byte-order mark that was dropped.
    offset: int = 0
    is_packed: bool = False


def content_of(
    file: BinaryIO, name: str, claim_much_memory: Callable[[], None] = lambda: None
) -> Content:
    """The bytes decide the compression, not the name."""
    head = file.read(_HEAD_BYTES)
    packed = _COMPRESSION.match(head)
    read = partial(file.read, _HEAD_BYTES if packed else BATCH_BYTES)
    rest: Iterator[bytes] = iter(read, b"") if len(head) == _HEAD_BYTES else iter(())
    if packed:
        if packed["zstd"] and _may_have_large_window(head):
            claim_much_memory()
        head, rest = _head_and_rest(_unpacked(chain([head], rest), str(packed.lastgroup), name))
    if bom := _WIDE_BOM.match(head):
        head, rest = _head_and_rest(_transcoded(chain([head], rest), str(bom.lastgroup), name))
    offset = 0
    while head.startswith(codecs.BOM_UTF8, offset):
        offset += len(codecs.BOM_UTF8)
    head = head[offset:]
    return Content(head[:_HEAD_BYTES], chain([head], rest), offset, bool(packed))


def _head_and_rest(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head, chunks


def _unpacked(chunks: Iterable[bytes], kind: str, name: str) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` end without a word at padding, or at a damaged later stream."""
    stream = _DECOMPRESSORS[kind]()
    for data in chunks:
        # zlib hands back the input that it has not used. The others keep it.
        while data or not (stream.eof or getattr(stream, "needs_input", True)):
            if stream.eof:
                if not (data := data.lstrip(b"\0 \r\n")):
                    break
                stream = _DECOMPRESSORS[kind]()
            try:
                yield stream.decompress(data, BATCH_BYTES)
            except _DAMAGE as error:
                raise damaged(f"The {kind} archive {name}", error) from None
            data = stream.unused_data if stream.eof else getattr(stream, "unconsumed_tail", b"")
    if not stream.eof:
        raise damaged(f"The {kind} archive {name}", "it ends too early")


def damaged(subject: str, cause: object) -> Exception:
    """This stops the run even if faults are skipped, since part of the file may have been used."""
    cause = " ".join(str(cause).split())
    return refusal(f"{subject} is damaged or truncated ({cause}). Fetch or write it again.")


def _may_have_large_window(head: bytes) -> bool:
    """With `zstd --long=31`, unpacking one file takes 2 GB."""
    try:
        return zstandard.get_frame_parameters(head).window_size > _LARGE_WINDOW
    except zstandard.ZstdError:  # Unpacking names the fault.
        return True


def _transcoded(chunks: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    # Lone surrogates pass as invalid UTF-8, for the readers to treat as the user asked.
    try:
        for text in codecs.iterdecode(chunks, encoding, "surrogatepass"):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise damaged(f"The UTF-{encoding[-2:]} file {name}", error.reason) from None


def whole_lines(
    content: Content, longest: int, reading: Reading, ends: bytes = b"\n\r"
) -> Iterator[bytes]:
    """About a batch's worth at a time. Only a line over `longest` bytes is divided."""
    held: list[bytes] = []
    size = 0
    for chunk in content.chunks:
        held.append(chunk)
        size += len(chunk)
        if size > LARGE_BATCH_BYTES:
            reading.claim_much_memory()
        is_too_long = size > longest + BATCH_BYTES
        if is_too_long or (size >= BATCH_BYTES and any(end in chunk for end in ends)):
            text = b"".join(held)
            # A carriage return at the very end may yet be followed by its line feed.
            end = text.rfind(b"\n") + 1 or text.rfind(ends[-1], 0, -1) + 1
            if is_too_long and not end:
                end = _UNFINISHED_CHARACTER.search(text, size - 3).start()  # type: ignore
            text, held, size = text[:end], [text[end:]], size - end
            yield text
    if size:
        yield b"".join(held)
