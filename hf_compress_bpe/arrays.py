"""Arrays for the kernels: packed byte strings, and large ones that are freed at once."""

import mmap
import sys
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

# Kernels look at 64 bytes at a time, starting up to a few bytes past the end of the text.
PADDING = 80
_HUGE_PAGE_BYTES = 1 << 21


def padded(chunks: Iterable[bytes | memoryview]) -> np.ndarray:
    return np.frombuffer(bytearray().join([*chunks, bytes(PADDING)]), np.uint8)


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    """Where strings of these lengths start if they lie end to end, and where the last ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def mapped_zeros(length: int, dtype: DTypeLike) -> np.ndarray:
    """glibc would keep an array of up to 32 MB for the thread that made it."""
    if sys.platform != "linux":
        return np.zeros(length, dtype)
    size = length * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
    if size >= 2 * _HUGE_PAGE_BYTES:
        with suppress(AttributeError, OSError):  # Not every build has them.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype, length)


def release_from(array: np.ndarray, start: int) -> None:
    """Give back the memory of `array[start:]`. The array must come from `mapped_zeros`."""
    first = -(-start * array.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
    if sys.platform == "linux" and first < array.nbytes:
        memoryview(array.base).obj.madvise(mmap.MADV_DONTNEED, first)  # type: ignore
