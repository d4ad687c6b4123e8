"""Count shards: Parquet files of word counts and sample blocks that add up exactly."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from xxhash import xxh3_64

from hf_compress_bpe.corpus.bulk.packed import bounds_of, padded
from hf_compress_bpe.counting.sample import WeightedBlock
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError

# Version 2 adds a `document` row for each `sample` row. Without those, version 1 is written.
FORMAT_VERSION = 2
DOCUMENT_ID = np.dtype("<i8")
METADATA_KEY = b"hf_compress_bpe.shard"
CHECKSUM_KEY = b"hf_compress_bpe.checksum"

_ROW_GROUP_BYTES = 4_000_000
_ROW_GROUP_ROWS = 250_000


class _Checksum:
    """Covers what Parquet's own checksums leave out: the footer, and which pages there are."""

    def __init__(self, header: bytes) -> None:
        self._header = header
        kinds = ("word", "sample", "document")[: json.loads(header)["format_version"] + 1]
        # One for each column of each kind, so that the division into row groups does not matter.
        self._columns = {kind: [xxh3_64() for _ in range(3)] for kind in kinds}

    def add(self, kind: str, rows: Words) -> None:
        arrays = (rows.lengths, rows.content, rows.counts)
        for column, array in zip(self._columns[kind], arrays, strict=True):
            column.update(np.ascontiguousarray(array).data)

    def value(self) -> bytes:
        digests = (column.digest() for kind in self._columns.values() for column in kind)
        return xxh3_64(b"".join([self._header, *digests])).hexdigest().encode()


def write_shard(
    file: BinaryIO,
    totals: Iterable[Words],
    sample: list[WeightedBlock],
    header: Mapping[str, Any],
    documents: Sequence[int] | None = None,
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    version = 1 if documents is None else FORMAT_VERSION
    encoded_header = json.dumps({"format_version": version, **header}).encode()
    schema = _schema().with_metadata({METADATA_KEY: encoded_header})
    checksum = _Checksum(encoded_header)

    def write(kind: str, words: Words) -> None:
        if not (rows := len(words.counts)):
            return
        checksum.add(kind, words)
        buffers = [None, pa.py_buffer(words.bounds), pa.py_buffer(words.data)]
        text = pa.Array.from_buffers(pa.large_binary(), rows, buffers)
        # pa.array and pa.repeat would import pandas, which costs half a second and 50 MB.
        ends = np.arange(rows + 1, dtype=np.int32) * len(kind)
        kinds = pa.StringArray.from_buffers(rows, *map(pa.py_buffer, (ends, kind.encode() * rows)))
        counts = pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(words.counts)])
        table = pa.Table.from_arrays([kinds, text, counts], schema=schema)
        group_rows = _ROW_GROUP_BYTES * rows // len(words.data) + 1
        writer.write_table(table, row_group_size=min(group_rows, _ROW_GROUP_ROWS))

    with pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        use_dictionary=["kind"],
        write_statistics=["kind"],
        write_page_checksum=True,
    ) as writer:
        for words in totals:
            write("word", words)
        write("sample", Words.of(dict(sample)))
        if documents is not None:
            ids, ones = np.array(documents, DOCUMENT_ID), np.ones(len(documents), np.int64)
            write("document", Words(padded([ids.tobytes()]), bounds_of(ones * ids.itemsize), ones))
        writer.add_key_value_metadata({CHECKSUM_KEY: checksum.value()})


def shard_header(path: Path) -> dict[str, Any] | None:
    """None if the file is not a shard."""
    if path.suffix.lower() != ".parquet":
        return None
    import pyarrow.parquet as pq

    with _named_if_damaged(path), pq.ParquetFile(path) as file:
        metadata = file.metadata.metadata or {}
        if METADATA_KEY not in metadata:
            if CHECKSUM_KEY in metadata or file.schema_arrow.equals(_schema()):
                raise ValueError("a count shard without its header")
            return None
        header = json.loads(metadata[METADATA_KEY])
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
                "Upgrade hf-compress-bpe."
            )
        if not (header["counting"].keys() and header["corpus"]["bytes"] >= 0):
            raise ValueError("a malformed header")
    return header


def read_shard(path: Path) -> Iterator[tuple[str, Words]]:
    """Each row group's kind and its rows. Read them all before using any."""
    import pyarrow.parquet as pq

    with _named_if_damaged(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        metadata = file.metadata.metadata
        checksum = _Checksum(metadata[METADATA_KEY])
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            if len(table):
                kind, rows = table["kind"][0].as_py(), _words_of(table)
                checksum.add(kind, rows)
                yield kind, rows
        if checksum.value() != metadata.get(CHECKSUM_KEY):
            raise ValueError("its checksum does not match")


def _schema() -> Any:
    import pyarrow as pa

    return pa.schema([("kind", pa.string()), ("text", pa.large_binary()), ("count", pa.int64())])


def _words_of(table: Any) -> Words:
    # The kernels check no bounds, so they must get nothing that `Words` rules out.
    table.validate(full=True)
    if not table.schema.equals(_schema()) or any(column.null_count for column in table.columns):
        raise ValueError("not the columns of a count shard")
    _, offsets, text = table["text"].combine_chunks().buffers()
    bounds = np.frombuffer(offsets, np.int64, len(table) + 1).copy()
    counts = np.frombuffer(table["count"].combine_chunks().buffers()[1], np.int64, len(table))
    words = Words(padded([text]), bounds, counts.copy())
    if words.lengths.min() < 1 or counts.min() < 1:
        raise ValueError("an empty row")
    return words


@contextmanager
def _named_if_damaged(path: Path) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"Cannot read {path}: permission denied.") from error
    except (ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())
        raise UsageError(
            f"{path} is truncated, damaged or not Parquet ({cause}). Write or copy it again."
        ) from error
