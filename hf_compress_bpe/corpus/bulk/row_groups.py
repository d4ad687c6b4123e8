"""A Parquet column of strings, with several row groups decoded at once by the workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow

from hf_compress_bpe.arrays import bounds_of, padded
from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.bulk.crew import Crew
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.bulk.utf8 import valid_length
from hf_compress_bpe.corpus.objects import arrow_rows
from hf_compress_bpe.corpus.reading import Part, Reading
from hf_compress_bpe.corpus.rows import Rows

_OFFSETS = {pyarrow.string(): np.int32, pyarrow.large_string(): np.int64}
# A page is unpacked whole, and writers seldom end one before this many rows.
_PAGE_ROWS, _LARGEST_PAGE = 1024, 32_000_000
_LARGEST_IN_PARTS = 16


def suits_bulk(file: Any, column: str) -> bool:
    kinds = [field.type for field in file.schema_arrow if field.name == column]
    is_text = kinds[0] in _OFFSETS or pyarrow.types.is_string_view(kinds[0])
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    pages = (each.total_byte_size / max(each.num_rows / _PAGE_ROWS, 1) for each in groups)
    return is_text and not kinds[1:] and max(pages, default=0) <= _LARGEST_PAGE


def read_in_bulk(
    batches_of: Callable[[int], Iterator[Any]],
    metadata: Any,
    rows: Rows,
    reading: Reading,
    crew: Crew,
) -> Iterator[Part | Packed]:
    """A row group that meets a fault waits until it is the first, so that faults come in order."""
    numbers = range(metadata.num_row_groups)
    starts = accumulate((metadata.row_group(number).num_rows for number in numbers), initial=0)
    waiting = (
        _Group(batches_of(number), start, crew)
        for number, start in zip(numbers, starts, strict=False)
    )
    groups = list(islice(waiting, 1))
    while groups:
        for group in list(groups):
            if group is not groups[0] and group.coming.exception():
                continue
            batches, texts = group.coming.result()
            if not batches:
                groups.remove(group)
            elif texts and reading.current.is_inspected and rows.plain_keys:
                reading.stats.empty_rows += len(group.advance()) - texts.documents
                yield from [texts] if texts.documents else ()
            elif group is groups[0]:
                yield from rows.parts(zip(group.advance(), arrow_rows(batches), strict=True))
        wanted = crew.ahead if reading.current.is_inspected else 1
        groups += islice(waiting, max(wanted - len(groups), 0))


class _Group:
    def __init__(self, batches: Iterator[Any], first_row: int, crew: Crew) -> None:
        self._batches, self._row, self._crew = batches, first_row, crew
        self.coming = self._request(limits.PART_BYTES // 32)

    def advance(self) -> range:
        """Returns the numbers of the rows that were `coming`."""
        numbers = range(self._row, self._row + sum(map(len, self.coming.result()[0])))
        # A batch of rows is about one part, and may be a little short of it.
        size = self._crew.parts_per_job * limits.PART_BYTES - limits.PART_BYTES // 4
        self._row, self.coming = numbers.stop, self._request(size)
        return numbers

    def _request(self, size: int) -> Future[tuple[list[Any], Packed | None]]:
        return self._crew.workers.submit(self._read, size)

    def _read(self, wanted: int) -> tuple[list[Any], Packed | None]:
        batches, size = [], 0
        for batch in self._batches:
            batches.append(batch)
            if (size := size + batch.get_total_buffer_size()) >= wanted:
                break
        fits = batches and size <= _LARGEST_IN_PARTS * limits.PART_BYTES
        return batches, _packed([batch.column(0) for batch in batches]) if fits else None


def _packed(columns: list[Any]) -> Packed | None:
    """None if a string is not UTF-8. A null takes no bytes, so it goes with the empty strings."""
    contents, lengths = [], []
    for column in columns:
        column = column if column.type in _OFFSETS else column.cast(pyarrow.large_string())
        _, offsets, content = column.buffers()
        ends = np.frombuffer(offsets, _OFFSETS[column.type])[column.offset :][: len(column) + 1]
        contents.append(memoryview(content)[ends[0] : ends[-1]])
        lengths.append(ends[1:] - ends[:-1])
    all_lengths = np.concatenate(lengths)
    texts = Packed(padded(contents), bounds_of(all_lengths[all_lengths > 0]))
    divides_character = (texts.data[texts.bounds] & 0xC0 == 0x80).any()
    return None if divides_character or valid_length(texts.data.data) < len(texts.data) else texts
