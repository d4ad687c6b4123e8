"""Counts that did not fit in memory, kept in a temporary file and read back by hash range."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.arrays import bounds_of, padded
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError

_BUCKET_BITS = 12
_BUCKETS = 1 << _BUCKET_BITS
# A word in a table that is a quarter full, with its bound and count.
_TABLE_BYTES_PER_WORD = 160


@contextmanager
def explaining_no_room(other_fix: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write counts to {tempfile.gettempdir()}: {error.strerror}. "
            f"Set TMPDIR to a folder with more room{other_fix}."
        ) from error


class _Run(NamedTuple):
    """One table's words in bucket order: all lengths, all counts, all holders, then the text."""

    offset: int
    first_word: np.ndarray
    first_byte: np.ndarray


class Spill:
    def __init__(self, holders: int) -> None:
        self._width = holders
        self._runs: list[_Run] = []
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._runs)

    def write(self, words: Words) -> None:
        buckets = (words.hashes() >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint16)
        words = words.take(np.argsort(buckets, kind="stable"))
        first_word = bounds_of(np.bincount(buckets, minlength=_BUCKETS))
        with self._lock, explaining_no_room(", or raise max_memory"):
            if not self._runs:
                # It has no name, so it goes even if the process is killed.
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._runs.append(_Run(self._file.tell(), first_word, words.bounds[first_word]))
            for array in (words.lengths, words.counts, words.holders.ravel(), words.content):
                self._file.write(array.data)
            self._file.flush()

    def ranges(self, max_bytes: int) -> Iterator[Iterator[Words]]:
        """Each word comes in one range only, and a range's words fit in a table of this size."""
        size = sum(
            run.first_word[-1] * (_TABLE_BYTES_PER_WORD + 16 * self._width) + 2 * run.first_byte[-1]
            for run in self._runs
        )
        width = max(_BUCKETS * max_bytes // int(size), 1)
        for start in range(0, _BUCKETS, width):
            yield (self._read(run, start, min(start + width, _BUCKETS)) for run in self._runs)

    def close(self) -> None:
        if self._runs:
            self._file.close()

    def _read(self, run: _Run, start: int, stop: int) -> Words:
        def section(offset: int, firsts: np.ndarray, item_bytes: int) -> bytes:
            self._file.seek(run.offset + offset + firsts[start] * item_bytes)
            return self._file.read((firsts[stop] - firsts[start]) * item_bytes)

        column_bytes = 8 * run.first_word[-1]
        lengths = np.frombuffer(section(0, run.first_word, 8), np.int64)
        counts = np.frombuffer(section(column_bytes, run.first_word, 8), np.int64)
        rows = np.frombuffer(section(2 * column_bytes, run.first_word, 8 * self._width), np.uint64)
        text = section((2 + self._width) * column_bytes, run.first_byte, 1)
        holders = rows.reshape(len(counts), self._width).copy()
        return Words(padded([text]), bounds_of(lengths), counts.copy(), holders)
