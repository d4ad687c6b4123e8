"""From a file's bytes to a stream that should be UTF-8: unpacked, and decoded by its BOM."""

import codecs
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from hf_compress_bpe.corpus.limits import PART_BYTES
from hf_compress_bpe.corpus.reading import refusal

HEAD_BYTES = 1 << 16

_ARCHIVES = {
    "gzip": (b"\x1f\x8b",),
    "bzip2": tuple(
        b"BZh%d%s" % (level, block) for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8")
    ),
    "xz": (b"\xfd7zXZ\0",),
    "zstd": (b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % skippable for skippable in range(80, 96))),
}
_LARGE_WINDOW = 1 << 25
_PADDING = b"\0 \r\n"
_BOMS = (  # UTF-32's first, since one of them starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file (unpack it, or save it as CSV or text)",
    b"\xd0\xcf\x11\xe0": "an Office file (save it as CSV or text)",
    b"\x04\x22\x4d\x18": "an LZ4 archive (unpack it)",
    b"7z\xbc\xaf": "a 7-Zip archive (unpack it)",
    b"%PDF-": "a PDF file (extract its text first)",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\xff\xff\xff\xff": "an Arrow file (pass a Dataset, or the folder that save_to_disk wrote)",
    b"version https://git-lfs.github.com/spec/": "a Git LFS pointer (run `git lfs pull`)",
}
TAR = "a tar archive (unpack it and pass the folder)"
PARQUET_START = b"PAR1\x15"
# A file that starts with none of these, and is valid UTF-8 without NUL, is plain text.
SIGNATURES = (*chain(*_ARCHIVES.values()), *_NOT_TEXT, PARQUET_START, codecs.BOM_UTF8)


class _Joined(io.RawIOBase):
    """Chunks of bytes as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def joined(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Joined(chunks), HEAD_BYTES)


def chunks_of(stream: Any, size: int = PART_BYTES) -> Iterator[bytes]:
    return iter(lambda: stream.read1(size), b"")


def _with_head(stream: BinaryIO) -> tuple[BinaryIO, bytes]:
    head = stream.read(HEAD_BYTES)
    if stream.seekable():
        stream.seek(-len(head), io.SEEK_CUR)
        return stream, head
    return joined(chain([head], chunks_of(stream))), head


def unwrap(
    stream: BinaryIO, name: str, go_alone: Callable[[], None] = lambda: None
) -> tuple[BinaryIO, bytes]:
    """The content, and a copy of its start. The bytes decide the compression, not the name."""
    stream, head = _with_head(stream)
    for kind, signatures in _ARCHIVES.items():
        if head.startswith(signatures):
            if kind == "zstd" and _may_have_large_window(head):
                go_alone()
            stream, head = _with_head(joined(_unpack(stream, kind, name)))
            break
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            stream, head = _with_head(joined(_transcode(stream, encoding, name)))
            break
    return stream, head


def _unpack(stream: BinaryIO, kind: str, name: str) -> Iterator[bytes]:
    import bz2
    import lzma

    from zlib_ng import gzip_ng, zlib_ng

    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    any_window: Any = {zstd.DecompressionParameter.window_log_max: 31}  # for `zstd --long=31`
    starts: dict[str, Callable[[], Any]] = {
        "bzip2": bz2.BZ2Decompressor,
        "xz": lzma.LZMADecompressor,
        "zstd": partial(zstd.ZstdDecompressor, options=any_window),
    }
    faults: Any = (EOFError, OSError, lzma.LZMAError, zlib_ng.error, zstd.ZstdError)
    try:
        if kind == "gzip":
            yield from chunks_of(gzip_ng.open(stream))
        else:
            yield from _unpack_joined(stream, starts[kind])
    except faults as error:
        fault = "truncated" if isinstance(error, EOFError) else f"damaged ({error})"
        raise refusal(f"The {kind} archive {name} is {fault}. Fetch or write it again.") from None


def _unpack_joined(stream: BinaryIO, start: Callable[[], Any]) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` end without a word at padding, or at a damaged later stream."""
    member = start()
    for data in chunks_of(stream, HEAD_BYTES):
        while data or not (member.eof or member.needs_input):
            if member.eof:
                if not (data := data.lstrip(_PADDING)):
                    break
                member = start()
            yield member.decompress(data, PART_BYTES)
            data = member.unused_data if member.eof else b""
    if not member.eof:
        raise EOFError


def _may_have_large_window(head: bytes) -> bool:
    """With `zstd --long=31`, unpacking one file takes 2 GB."""
    import zstandard

    try:
        return zstandard.get_frame_parameters(head).window_size > _LARGE_WINDOW
    except zstandard.ZstdError:  # Unpacking names the fault.
        return True


def _transcode(stream: BinaryIO, encoding: str, name: str) -> Iterator[bytes]:
    # Lone surrogates pass as invalid UTF-8, for the readers to treat as the user asked.
    try:
        for text in codecs.iterdecode(chunks_of(stream), encoding, "surrogatepass"):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise refusal(
            f"{name} starts as {encoding.upper()} but is damaged ({error.reason}). "
            "Save it again as UTF-8."
        ) from None


@contextmanager
def decoded(stream: BinaryIO, *, newline: str | None) -> Iterator[io.TextIOWrapper]:
    """A bad byte becomes a surrogate, so that only the row that holds it is at fault."""
    text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=newline)
    try:
        yield text
    finally:
        if not stream.closed:
            text.detach()  # or it would close standard input


def why_not_text(head: bytes) -> str | None:
    """What a file that starts like this is, if it is not text."""
    for signature, what in _NOT_TEXT.items():
        if head.startswith(signature):
            return what
    zeros = head.count(0)
    if not zeros:
        return None
    if head[257:262] == b"ustar":
        return TAR
    try:
        codecs.utf_8_decode(head, "strict", False)
    except UnicodeDecodeError:
        pass
    else:
        if zeros <= max(1, len(head) // 100):
            return None  # a stray NUL in text
    on_one_side = max(head[0::2].count(0), head[1::2].count(0))
    if on_one_side >= 0.9 * zeros:
        return "probably UTF-16 without a byte-order mark (save it as UTF-8)"
    return "a binary file (it has NUL bytes)"
