"""Which documents hold a word, as far as that decides whether enough of them hold a token.

A holder is 64 bits: a document's number, and below it a bit for each class of its blocks that has
the word. A word has a row of holders, which stops growing when it is full. A row that is not full
is exact, so rows add up in any order.
"""

from collections.abc import Collection, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from hf_compress_bpe.jit.intrinsics import prefetch
from hf_compress_bpe.jit.kernels import kernel

# Longer than any book. Such a document is a collection, and its number is odd.
LONG_BYTES = 4_000_000
PART_BITS = 32
PARTS = (1 << PART_BITS) - 1
# Every part of a collection, so enough for any rule. Word counts come from no document.
EVERYWHERE = 1 << PART_BITS | PARTS

_SHIFT, _ONE = np.uint64(PART_BITS), np.uint64(1)
_PREFETCH_DISTANCE = 16


def document_of(text: bytes | memoryview) -> int:
    """The holder that has no parts yet. Copies of a document share it."""
    number = xxh3_64_intdigest(text[:LONG_BYTES]) >> PART_BITS + 1 << 1 | (len(text) > LONG_BYTES)
    return number << PART_BITS


def hashes_of(texts: Sequence[bytes | memoryview]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))


def documents_of(
    texts: Sequence[bytes | memoryview], hashes: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    documents = hashes >> _SHIFT + _ONE << _SHIFT + _ONE
    for index in np.flatnonzero(lengths > LONG_BYTES).tolist():
        documents[index] = document_of(texts[index])
    return documents


def part_of(block: bytes) -> int:
    return 1 << xxh3_64_intdigest(block) % PART_BITS


def parts_of(hashes: np.ndarray) -> np.ndarray:
    return _ONE << hashes % _SHIFT


def is_long(holder: int) -> bool:
    return bool(holder >> PART_BITS & 1)


@kernel
def add_holders(rows: np.ndarray, numbers: np.ndarray, added: np.ndarray) -> None:
    """Add each row of `added` to the row with its number."""
    width = rows.shape[1]
    for index in range(len(numbers)):
        prefetch(rows, numbers[min(index + _PREFETCH_DISTANCE, len(numbers) - 1)] * width)
        row = numbers[index]
        for column in range(added.shape[1]):
            holder = added[index, column]
            if rows[row, width - 1] or not holder:
                break
            place = 0
            while rows[row, place] and rows[row, place] >> _SHIFT != holder >> _SHIFT:
                place += 1
            rows[row, place] |= holder


def add_to_row(row: np.ndarray, added: np.ndarray) -> None:
    add_holders(row, np.zeros(len(added), np.uint32), added.reshape(-1, 1))


def count_by_parts(rows: np.ndarray, collections: Collection[int]) -> None:
    """Give each document one holder of its own, and each part of a collection another."""
    listed = np.array(sorted({each >> PART_BITS for each in collections}), np.uint64)
    _count_by_parts(rows, listed, np.empty(rows.shape[1], np.uint64))


@kernel
def _count_by_parts(rows: np.ndarray, collections: np.ndarray, before: np.ndarray) -> None:
    width = rows.shape[1]
    for row in range(len(rows)):
        for place in range(width):
            before[place] = rows[row, place]
        filled = 0
        for holder in before:
            if not holder:
                break
            document = holder >> _SHIFT
            is_collection = document & _ONE == _ONE
            for listed in collections:
                is_collection |= listed == document
            parts = holder & np.uint64(PARTS) if is_collection else _ONE
            while parts and filled < width:
                rest = parts & parts - _ONE
                rows[row, filled] = document << _SHIFT | parts ^ rest
                parts, filled = rest, filled + 1
