"""Count shards: Parquet files of word counts and sample blocks that add up exactly."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hf_compress_bpe.counting.sample import WeightedBlock
from hf_compress_bpe.counting.words import Words, padded
from hf_compress_bpe.errors import UsageError

FORMAT_VERSION = 1
METADATA_KEY = b"hf_compress_bpe.shard"

_ROW_GROUP_BYTES = 4_000_000
_ROW_GROUP_ROWS = 250_000


def write_shard(
    path: Path, totals: Iterable[Words], sample: list[WeightedBlock], header: Mapping[str, Any]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        [("kind", pa.string()), ("text", pa.large_binary()), ("count", pa.int64())],
        metadata={METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **header})},
    )

    def write(kind: str, words: Words) -> None:
        rows = len(words.counts)
        buffers = [None, pa.py_buffer(words.bounds), pa.py_buffer(words.data)]
        text = pa.Array.from_buffers(pa.large_binary(), rows, buffers)
        table = pa.table([pa.repeat(kind, rows), text, words.counts], schema=schema)
        group_rows = _ROW_GROUP_BYTES * rows // len(words.data) + 1
        writer.write_table(table, row_group_size=min(group_rows, _ROW_GROUP_ROWS))

    with pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=["kind"], write_page_checksum=True
    ) as writer:
        for words in totals:
            write("word", words)
        write("sample", Words.of(dict(sample)))


def shard_header(path: Path) -> dict[str, Any] | None:
    """None if the file is not a shard."""
    if path.suffix.lower() != ".parquet":
        return None
    import pyarrow.parquet as pq

    with _named_if_damaged(path):
        metadata = pq.read_schema(path).metadata or {}
        header = json.loads(metadata.get(METADATA_KEY, "null"))
    if header and header["format_version"] != FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {header['format_version']}. Upgrade hf-compress-bpe."
        )
    return header


def read_shard(path: Path) -> Iterator[tuple[str, Words]]:
    """Each row group's kind, `word` or `sample`, and its rows."""
    import pyarrow.parquet as pq

    with _named_if_damaged(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            if not len(table):
                continue
            _, offsets, text = table["text"].combine_chunks().buffers()
            bounds = np.frombuffer(offsets, np.int64, len(table) + 1).copy()
            counts = np.frombuffer(table["count"].combine_chunks().buffers()[1], np.int64).copy()
            yield table["kind"][0].as_py(), Words(padded([text]), bounds, counts[: len(table)])


@contextmanager
def _named_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(
            f"{path} is truncated, damaged or not Parquet ({error}). Write or copy it again."
        ) from error
