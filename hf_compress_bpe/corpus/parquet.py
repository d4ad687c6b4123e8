"""Parquet files: one column, in small batches."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from hf_compress_bpe.corpus.limits import PART_BYTES
from hf_compress_bpe.corpus.objects import arrow_column, arrow_rows
from hf_compress_bpe.corpus.reading import Part, Reading, refusal
from hf_compress_bpe.corpus.rows import Rows

SHARD_KEY = b"hf_compress_bpe.shard"


def read_parquet(stream: BinaryIO, name: str, reading: Reading) -> Iterator[Part]:
    if not stream.seekable():  # a pipe or an archive, and Parquet's index is at the end
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield from read_parquet(copy, name, reading)
        return

    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(
            stream, buffer_size=PART_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        if SHARD_KEY in (file.schema_arrow.metadata or {}):
            raise refusal(
                f"{name} is a shard of word counts, not text. Only `train` reads shards; "
                "pass the text that it was counted from."
            )
        column = arrow_column(file.schema_arrow, name, reading)
        batches = file.iter_batches(_batch_rows(file.metadata), columns=[column], use_threads=False)
        reading.current.format = "parquet"
        rows = arrow_rows(_tracked(batches, file.metadata.num_rows, reading))
        yield from Rows(name, "row", reading).parts(enumerate(rows))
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


def _batch_rows(metadata: Any) -> int:
    """About a megabyte's worth. The cap is for repeated rows, which are stored only once."""
    size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    return max(1, min(256, metadata.num_rows * PART_BYTES // max(1, size)))
