"""Parquet files: one column, in small batches."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.columns import ROWS_INSPECTED
from hf_compress_bpe.corpus.limits import PART_BYTES
from hf_compress_bpe.corpus.objects import arrow_column, arrow_rows, other_text_columns, weigh_batch
from hf_compress_bpe.corpus.reading import Part, Reading, refusal
from hf_compress_bpe.corpus.rows import Rows

SHARD_KEY = b"hf_compress_bpe.shard"
# Rows that take less than this are mostly repeats.
_LEAST_ROW_BYTES = 16


def read_parquet(
    stream: BinaryIO, name: str, reading: Reading, *, is_local: bool = False
) -> Iterator[Part | Packed]:
    """A local file can be opened again by its name, once for each thread that reads it."""
    if not stream.seekable():  # a pipe or an archive, and Parquet's index is at the end
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield from read_parquet(copy, name, reading)
        return

    import pyarrow
    import pyarrow.parquet

    opened = partial(
        pyarrow.parquet.ParquetFile,
        buffer_size=PART_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
    )
    try:
        file = opened(stream)
        if SHARD_KEY in (file.schema_arrow.metadata or {}):
            raise refusal(
                f"{name} is a shard of word counts, not text. Only `train` reads shards; "
                "pass the text that it was counted from."
            )
        column = arrow_column(file.schema_arrow, name, reading)
        if others := other_text_columns(file.schema_arrow, column, reading):
            batches = file.iter_batches(ROWS_INSPECTED, columns=others, use_threads=False)
            for batch in islice(batches, 1):
                weigh_batch(batch, reading)
        reading.current.format = "parquet"
        rows, metadata = Rows(name, "row", reading), file.metadata
        batch_rows, bulk_rows = _batch_rows(metadata)

        def read_group(group: int) -> Iterator[Any]:
            with open(name, "rb") as own:  # noqa: PTH123
                again = opened(own, metadata=metadata)
                yield from again.iter_batches(bulk_rows, [group], [column], use_threads=False)

        if reading.crew and is_local:
            from hf_compress_bpe.corpus.bulk.row_groups import read_in_bulk, suits_bulk

            if suits_bulk(file, column):
                yield from read_in_bulk(read_group, metadata, rows, reading, reading.crew)
                return
        reading.go_alone()
        batches = file.iter_batches(batch_rows, columns=[column], use_threads=False)
        yield from rows.parts(enumerate(arrow_rows(_tracked(batches, metadata.num_rows, reading))))
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())
        raise refusal(
            f"The Parquet file {name} is damaged or truncated ({cause}). Fetch or write it again."
        ) from None


def _tracked(batches: Iterable[Any], rows: int, reading: Reading) -> Iterator[Any]:
    """The place in the file says little, since only one column is read."""
    done = 0
    reading.current.share_read = lambda: done / max(rows, 1)
    for batch in batches:
        done += len(batch)
        yield batch


def _batch_rows(metadata: Any) -> tuple[int, int]:
    """About a megabyte's worth, for rows read one by one and for rows read in bulk.

    The caps are for repeated rows, which are stored only once.
    """
    size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    rows = max(1, metadata.num_rows * PART_BYTES // max(1, size))
    return min(rows, 256), min(rows, 256 if size < _LEAST_ROW_BYTES * metadata.num_rows else 2048)
