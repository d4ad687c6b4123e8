"""Large arrays whose memory goes back to the system as soon as they are dropped."""

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

_HUGE_PAGE_BYTES = 1 << 21


def mapped_zeros(length: int, dtype: DTypeLike) -> np.ndarray:
    """Aligned to a page. malloc would keep an array of up to 32 MB for the thread that made it."""
    size = length * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    if size >= 2 * _HUGE_PAGE_BYTES:
        with suppress(AttributeError, OSError):  # Only Linux has them, and not every build.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype, length)
