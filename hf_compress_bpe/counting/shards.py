"""Count shards: Parquet files of word counts and sample blocks that add up exactly."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from hf_compress_bpe.arrays import padded
from hf_compress_bpe.corpus.batches import byte_strings
from hf_compress_bpe.corpus.tables import SHARD_KEY
from hf_compress_bpe.counting.holders import EVERYWHERE, PART_BITS, document_of
from hf_compress_bpe.counting.options import PRIVACY
from hf_compress_bpe.counting.sample import Entry, words_of
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.tokenizer.special_tokens import IMPLIED_TOKEN

# Version 1 has no `holders` column. Version 2 has none either, but a `document` row for each
# `sample` row.
FORMAT_VERSION = 3
_KINDS = {1: ("word", "sample"), 2: ("word", "sample", "document"), 3: ("word", "sample")}
CHECKSUM_KEY = b"hf_compress_bpe.checksum"

_ROW_GROUP_BYTES = 4_000_000
_ROW_GROUP_ROWS = 250_000
_FAULTS = (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError)
# Under these splits and any digits, the words are so alike that one's can stand in for another's.
_AKIN = {"gpt4", "gpt4-marks", "gpt4-joiners"}


class Shards(NamedTuple):
    headers: dict[Path, dict[str, Any]]
    # What their folders also hold, as in a `ReadLog`.
    passed_over: Counter[str]


class _Checksum:
    """Covers what Parquet's own checksums leave out: the footer, and which pages there are."""

    def __init__(self, header: bytes) -> None:
        self._header = header
        version = json.loads(header)["format_version"]
        # One for each column of each kind, so that the division into row groups does not matter.
        self._columns = {kind: [xxh3_64() for _ in _schema(version)] for kind in _KINDS[version]}

    def add(self, kind: str, rows: Words) -> None:
        arrays = (rows.lengths, rows.content, rows.counts, rows.holders.ravel())
        for column, array in zip(self._columns[kind], arrays, strict=False):
            column.update(np.ascontiguousarray(array).data)

    def value(self) -> bytes:
        digests = (column.digest() for kind in self._columns.values() for column in kind)
        return xxh3_64(b"".join([self._header, *digests])).hexdigest().encode()


def write_shard(
    file: BinaryIO,
    totals: Iterable[Words],
    sample: Sequence[Entry],
    header: Mapping[str, Any],
) -> None:
    import pyarrow.parquet as pq

    encoded_header = json.dumps({"format_version": FORMAT_VERSION, **header}).encode()
    schema = _schema(FORMAT_VERSION).with_metadata({SHARD_KEY: encoded_header})
    checksum = _Checksum(encoded_header)

    def write(kind: str, words: Words) -> None:
        if not (rows := len(words.counts)):
            return
        checksum.add(kind, words)
        # pa.array and pa.repeat would import pandas, which costs half a second and 50 MB.
        ends = np.arange(rows + 1, dtype=np.int32) * len(kind)
        kinds = pa.StringArray.from_buffers(rows, *map(pa.py_buffer, (ends, kind.encode() * rows)))
        counts = pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(words.counts)])
        text = byte_strings(words.data, words.bounds)
        steps = np.arange(rows + 1) * (words.holders.nbytes // rows)
        holders = byte_strings(words.holders.ravel(), steps)
        table = pa.Table.from_arrays([kinds, text, counts, holders], schema=schema)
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
            if words.holders.size:  # Who fills a row depends on the threads, and no longer matters.
                is_full = words.holders[:, -1] != 0
                words.holders[is_full] = 0
                words.holders[is_full, 0] = EVERYWHERE
            write("word", words)
        write("sample", words_of(sample))
        writer.add_key_value_metadata({CHECKSUM_KEY: checksum.value()})


def shard_header(path: Path) -> dict[str, Any] | None:
    """None if the file is not a shard."""
    if path.suffix.lower() != ".parquet":
        return None
    import pyarrow.parquet as pq

    with _named_if_damaged(path), pq.ParquetFile(path) as file:
        metadata = file.metadata.metadata or {}
        if SHARD_KEY not in metadata:
            if CHECKSUM_KEY in metadata or any(
                file.schema_arrow.equals(_schema(each)) for each in _KINDS
            ):
                raise ValueError("a count shard without its header")
            return None
        header = json.loads(metadata[SHARD_KEY])
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
                "Upgrade hf-compress-bpe."
            )
        if not (header["counting"].keys() and header["corpus"]["bytes"] >= 0):
            raise ValueError("a malformed header")
    return header


def read_shard(path: Path, add_words: Callable[[Words], None]) -> list[Entry]:
    """Hands the words over in chunks, and returns the sample. Use neither if it raises."""
    sample: dict[bytes, int] = {}
    documents: list[int] = []
    for kind, rows in _row_groups(path):
        if kind == "word":
            add_words(rows)
        elif kind == "sample":
            sample.update(rows.to_dict())
            documents += rows.holders.ravel().tolist()
        else:  # The same hash as today's, one bit lower.
            documents += (rows.content.view("<u8") >> PART_BITS << PART_BITS + 1).tolist()
    # Version 1 does not say which blocks belong together.
    origins = zip(sample.items(), documents or map(document_of, sample), strict=True)
    return [Entry(block, times, document, 1) for (block, times), document in origins]


def _row_groups(path: Path) -> Iterator[tuple[str, Words]]:
    import pyarrow.parquet as pq

    with _named_if_damaged(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        metadata = file.metadata.metadata
        checksum = _Checksum(metadata[SHARD_KEY])
        schema = _schema(json.loads(metadata[SHARD_KEY])["format_version"])
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            if len(table):
                kind, rows = table["kind"][0].as_py(), _checked_words(table, schema)
                checksum.add(kind, rows)
                yield kind, rows
        if checksum.value() != metadata.get(CHECKSUM_KEY):
            raise ValueError("its checksum does not match")


def _schema(version: int) -> Any:
    columns = [("kind", pa.string()), ("text", pa.large_binary()), ("count", pa.int64())]
    return pa.schema(columns + [("holders", pa.large_binary())] * (version >= 3))


def _checked_words(table: Any, schema: Any) -> Words:
    # The kernels check no bounds, so they must get nothing that `Words` rules out.
    table.validate(full=True)
    if not table.schema.equals(schema) or any(column.null_count for column in table.columns):
        raise ValueError("not the columns of a count shard")
    counts = np.frombuffer(table["count"].combine_chunks().buffers()[1], np.int64, len(table))
    words = Words(*_bytes_of(table["text"]), counts.copy())
    if words.lengths.min() < 1 or counts.min() < 1:
        raise ValueError("an empty row")
    if "holders" not in schema.names:
        return words
    data, bounds = _bytes_of(table["holders"])
    return words._replace(holders=data[: bounds[-1]].view(np.uint64).reshape(len(table), -1))


def _bytes_of(column: Any) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, content = column.combine_chunks().buffers()
    return padded([content]), np.frombuffer(offsets, np.int64, len(column) + 1).copy()


@contextmanager
def _named_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"Cannot read {path}: permission denied.") from error
    except _FAULTS as error:
        cause = " ".join(str(error).split())
        raise UsageError(
            f"{path} is truncated, damaged or not Parquet ({cause}). Write or copy it again."
        ) from error


def check_shards(shards: Shards, wanted: Mapping[str, Any], *, exactly: bool) -> None:
    """Shards that are added into another must match `exactly`, or its header would be untrue."""
    inexact = []
    for path, header in shards.headers.items():
        counted = header["counting"]
        differing = {name for name, value in counted.items() if wanted.get(name) != value}
        # The sample makes up for a rule that the shard was counted without.
        differing -= {"min_documents"} if counted.get("skip_secrets") else set(vars(PRIVACY))
        markers = set(counted["special_tokens"]) ^ set(wanted["special_tokens"])
        if all(map(IMPLIED_TOKEN.fullmatch, markers)):
            differing.discard("special_tokens")
        close = {"damp", "skip_secrets"}
        if {counted["split"], wanted["split"]} <= _AKIN:
            close |= {"split", "digits"}
        if differing and "digits" not in wanted:
            raise UsageError(
                f"{path} is a count shard, but this run counts with the tokenizer's own split. "
                "Pass the text itself."
            )
        for name in sorted(differing if exactly else differing - close):
            options = [name, "eos_token"] if name == "special_tokens" else [name]
            raise UsageError(
                f"{path} was counted with {name}={counted[name]!r}, but this run has "
                f"{name}={wanted[name]!r}. Give every count and the train the same "
                f"{' and '.join(map(option, options))}."
            )
        inexact += [(path, sorted(differing))] if differing else []
    for path, names in inexact[:1]:
        warn(
            f"{path} was counted with another {' and '.join(map(option, names))} than this run "
            "has, so the tokenizer will be close to what the text would give, but not the same. "
            "For that, count with this run's preset and options."
        )
    _check_parts(shards, may_lack=exactly)


def check_counted_markers(
    path: Path, header: Mapping[str, Any], wanted: Mapping[str, Any], sample: Iterable[bytes]
) -> None:
    """A token that an option adds need not be known to `count`, unless the text holds it."""
    if unknown := set(wanted["special_tokens"]) - set(header["counting"]["special_tokens"]):
        found = (IMPLIED_TOKEN.findall(block.decode()) for block in sample)
        for marker in sorted(unknown.intersection(set().union(*found))):
            fault = f"The text of {path} holds {marker}, which was counted as words"
            fix = f"Count again, and give it with {option('special_tokens')}."
            # Any large corpus mentions [MASK] or <think>, whose pieces are ordinary words.
            if marker.startswith("<|"):
                raise UsageError(f"{fault}. {fix}")
            warn(f"{fault}, so the tokenizer can differ a little from what the text gives. {fix}")


def _check_parts(shards: Shards, *, may_lack: bool) -> None:
    parts = [header["part"] for header in shards.headers.values() if header.get("part")]
    for total in {total for _, total in parts}:
        if missing := sorted(set(range(total)) - {rank for rank, of in parts if of == total}):
            fault = (
                f"{len(missing)} of a job's {total} shards are missing, first that of task "
                f"{missing[0]}. Run the job again to complete it."
            )
            if not may_lack:
                raise UsageError(f"{fault} To train on these alone, first add them up with count.")
            warn(fault)
