"""Token ids as bytes, and the size of bytes under a general-purpose compressor."""

import lzma
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.errors import require_choice

DEFAULT_LEVELS = {"gzip": 6, "zstd": 3, "lzma": 6}


def id_type(vocab_size: int) -> np.dtype:
    return np.dtype("<u4" if vocab_size > 65536 else "<u2")


def stream_bytes(ids: Sequence[int] | np.ndarray, vocab_size: int) -> bytes:
    """Little-endian uint16, or uint32 for more than 65,536 tokens."""
    return np.asarray(ids, dtype=id_type(vocab_size)).tobytes()


def compressed_size(data: bytes, compressor: str = "gzip", level: int | None = None) -> int:
    """`gzip` is `zlib.compress`: gzip's DEFLATE stream, with a header 12 bytes shorter."""
    counter = SizeCounter(compressor, level)
    counter.add(data)
    return counter.finish()


class SizeCounter:
    """The compressed size of a stream that arrives in parts."""

    def __init__(self, compressor: str, level: int | None = None) -> None:
        require_choice("compressor", compressor, DEFAULT_LEVELS)
        level = DEFAULT_LEVELS[compressor] if level is None else level
        self._size = 0
        self._stream: Any
        if compressor == "gzip":
            self._stream = zlib.compressobj(level)
        elif compressor == "lzma":
            self._stream = lzma.LZMACompressor(preset=level)
        else:
            import zstandard

            self._stream = zstandard.ZstdCompressor(level=level).compressobj()

    def add(self, data: bytes) -> None:
        self._size += len(self._stream.compress(data))

    def finish(self) -> int:
        return self._size + len(self._stream.flush())
