"""What every reader yields: documents, side by side in an Arrow array."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.corpus.blocks import Part

BATCH_BYTES = 1 << 20
BATCH_ROWS = 1 << 14
# Only a long line or row makes one larger, and then it needs care not to be copied many times.
LARGE_BATCH_BYTES = 4 * BATCH_BYTES


class Turn(bytes):
    """One of a row's several texts, as in a chat. For privacy, they are all one document."""

    row: bytes


class Batch(NamedTuple):
    """Whole documents, or one piece of a long one. Each is valid UTF-8, and not empty."""

    texts: pyarrow.LargeBinaryArray
    # The places of the texts that come from the same row as the text before.
    later_turns: Sequence[int] = ()
    # Whether the document goes on in the next batch.
    is_open: bool = False

    @classmethod
    def of(cls, text: bytes, *, is_open: bool = False) -> "Batch":
        return cls(byte_strings(text, [0, len(text)]), is_open=is_open)

    @property
    def size(self) -> int:
        return self.texts.total_values_length

    @property
    def is_utf8(self) -> bool:
        """Arrow checks that many times faster than `bytes.decode`, and without the GIL."""
        try:
            self.texts.view(pyarrow.large_string()).validate(full=True)
        except pyarrow.ArrowInvalid:
            return False
        return True

    def content(self) -> memoryview:
        """The texts end to end, without a copy."""
        _, offsets, content = self.texts.buffers()
        start = int(np.frombuffer(offsets, np.int64, 1)[0])
        return memoryview(content)[start : start + self.size]

    def lengths(self) -> np.ndarray:
        return np.diff(np.frombuffer(self.texts.buffers()[1], np.int64, len(self.texts) + 1))

    def starts_row(self) -> np.ndarray:
        """Whether each text is its row's first."""
        starts = np.ones(len(self.texts), np.bool_)
        starts[list(self.later_turns)] = False
        return starts

    def parts(self) -> list[Part]:
        texts = self.texts.to_pylist()
        firsts = np.flatnonzero(self.starts_row()).tolist() if self.later_turns else []
        for first, stop in pairwise([*firsts, len(texts)]):
            row = b"".join(texts[first:stop])
            for place in range(first, stop):
                texts[place] = Turn(texts[place])
                texts[place].row = row
        return [(text, not self.is_open) for text in texts]


def byte_strings(content: Any, bounds: Any) -> pyarrow.LargeBinaryArray:
    """`pyarrow.array` would copy the content, and import pandas, which takes half a second."""
    buffers = [None, pyarrow.py_buffer(np.asarray(bounds, np.int64)), pyarrow.py_buffer(content)]
    return pyarrow.Array.from_buffers(pyarrow.large_binary(), len(bounds) - 1, buffers)


def batched(rows: Iterable[list[bytes]]) -> Iterator[Batch]:
    """Each row is a list of its texts."""
    texts: list[bytes] = []
    later_turns: list[int] = []
    size = 0
    for row in rows:
        if len(row) > 1:
            later_turns += range(len(texts) + 1, len(texts) + len(row))
        for text in row:
            texts.append(text)
            size += len(text)
        if size >= BATCH_BYTES or len(texts) >= BATCH_ROWS:
            yield _joined(texts, later_turns)
            texts, later_turns, size = [], [], 0
    if texts:
        yield _joined(texts, later_turns)


def _joined(texts: list[bytes], later_turns: list[int]) -> Batch:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return Batch(byte_strings(b"".join(texts), bounds_of(lengths)), later_turns)


def strings_in(column: pyarrow.Array) -> Batch | None:
    """A column without its nulls and empty strings. None unless it holds valid strings."""
    offset_type = {pyarrow.string(): np.int32, pyarrow.large_string(): np.int64}.get(column.type)
    if offset_type is None:
        return None
    column = column.drop_null() if column.null_count else column
    _, offsets, content = column.buffers()
    bounds = np.frombuffer(offsets, offset_type)[column.offset :][: len(column) + 1]
    batch = Batch(byte_strings(content or b"", bounds[np.diff(bounds, prepend=-1) != 0]))
    return batch if batch.is_utf8 else None
