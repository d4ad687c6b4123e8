"""Token ids as bytes, and the size of bytes under a general-purpose compressor."""

import lzma
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_compress_bpe.measures.settings import COMPRESSOR_LEVELS


def id_type(vocab_size: int) -> np.dtype:
    return np.dtype("<u4" if vocab_size > 65536 else "<u2")


def gzip_size(ids: np.ndarray, vocab_size: int) -> int:
    return len(zlib.compress(ids.astype(id_type(vocab_size)).tobytes(), COMPRESSOR_LEVELS["gzip"]))


def _zstd(level: int) -> Any:
    import zstandard

    return zstandard.ZstdCompressor(level=level).compressobj()


# zlib writes gzip's DEFLATE stream, with a header 12 bytes shorter.
_COMPRESSORS: dict[str, Callable[[int], Any]] = {
    "gzip": zlib.compressobj,
    "zstd": _zstd,
    "lzma": lambda level: lzma.LZMACompressor(preset=level),
}


class SizeCounter:
    """The compressed size of a stream that arrives in parts."""

    def __init__(self, compressor: str) -> None:
        self._stream, self._size = _COMPRESSORS[compressor](COMPRESSOR_LEVELS[compressor]), 0

    def add(self, data: bytes) -> None:
        self._size += len(self._stream.compress(data))

    def finish(self) -> int:
        return self._size + len(self._stream.flush())
