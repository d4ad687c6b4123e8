"""Token ids as bytes, and the size of bytes under a general-purpose compressor."""

import lzma
import threading
import weakref
import zlib
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_compress_bpe.scores.settings import COMPRESSOR_LEVELS

# The compressors go on with this much while the n-grams are counted.
_BACKLOG_BYTES = 24_000_000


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
    """The compressed size of a stream that arrives in parts, worked out in a thread of its own.

    lzma takes longer than all other scoring, and one stream cannot be divided.
    """

    def __init__(self, compressor: str, turns: threading.Semaphore) -> None:
        self._work = work = _Work(_COMPRESSORS[compressor](COMPRESSOR_LEVELS[compressor]), turns)
        # After an error, nobody wants the rest.
        weakref.finalize(self, work.waiting.clear)

    def add(self, data: bytes) -> None:
        work = self._work
        with work.changed:
            work.changed.wait_for(lambda: sum(map(len, work.waiting)) < _BACKLOG_BYTES)
            work.waiting.append(data)
            if not work.is_running:
                threading.Thread(target=work.run, daemon=True).start()
                work.is_running = True

    def finish(self) -> int:
        work = self._work
        with work.changed:
            work.changed.wait_for(lambda: not work.is_running)
        if work.fault:
            raise work.fault
        return work.size + len(work.stream.flush())


class _Work:
    def __init__(self, stream: Any, turns: threading.Semaphore) -> None:
        self.stream, self._turns = stream, turns
        self.waiting: deque[bytes] = deque()
        self.changed, self.is_running, self.size = threading.Condition(), False, 0
        self.fault: Exception | None = None

    def run(self) -> None:
        while (data := self._next()) is not None:
            try:
                with self._turns:
                    self.size += len(self.stream.compress(data))
            except Exception as error:
                self.fault = error

    def _next(self) -> bytes | None:
        with self.changed:
            self.is_running = bool(self.waiting)
            self.changed.notify_all()
            return self.waiting.popleft() if self.waiting else None
