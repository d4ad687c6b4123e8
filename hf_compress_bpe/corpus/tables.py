"""Tables with Arrow's types: Parquet and Arrow files, and the columns of data sets."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import pyarrow

from hf_compress_bpe.corpus.batches import BATCH_BYTES, Batch, strings_in
from hf_compress_bpe.corpus.columns import ROWS_INSPECTED, no_column, outer_column, text_columns
from hf_compress_bpe.corpus.reading import Reading, refusal
from hf_compress_bpe.corpus.rows import read_columns
from hf_compress_bpe.corpus.streams import Content, damaged

SHARD_KEY = b"hf_compress_bpe.shard"
SIGNATURES = {"parquet": b"PAR1\x15", "arrow": b"ARROW1\0\0"}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
# A repeated row is stored only once, so the size of a file says too little of its rows.
_MOST_ROWS, _FEW_ROWS, _LEAST_ROW_BYTES = 2048, 256, 16
# A page is unpacked whole, and writers seldom end one before a thousand rows.
_LARGE_ROW_BYTES = 30_000


class Table(NamedTuple):
    schema: pyarrow.Schema
    # Gives batches that have these columns, perhaps among others.
    batches: Callable[[list[str]], Iterable[Any]]


def read_table(table: Table, reading: Reading) -> Iterator[Batch]:
    names = candidate_columns(table.schema, reading)
    first: list[dict] = []
    for batch in table.batches(names) if names and not reading.options.columns else ():
        first += rows_in(batch.select(names).slice(0, ROWS_INSPECTED - len(first)))
        if len(first) == ROWS_INSPECTED:
            break
    columns = text_columns(first, table.schema.names, reading)
    names = list(dict.fromkeys(outer_column(table.schema.names, each) for each in columns))
    number = 0
    for batch in table.batches(names):
        # The cells of other types need Python.
        strings = strings_in(batch[names[0]]) if names == columns and not names[1:] else None
        if strings is None:
            rows = enumerate(rows_in(batch.select(names)), number)
            yield from read_columns(rows, columns, "row", reading)
        else:
            reading.count(empty_rows=len(batch) - len(strings.texts))
            yield strings
        number += len(batch)


def candidate_columns(schema: pyarrow.Schema, reading: Reading) -> list[str]:
    """Those that were named or, if none was, that may hold text. Images and sounds are binary."""
    for wanted in reading.options.columns:
        if outer_column(schema.names, wanted) is None:
            raise no_column(schema.names, wanted, reading.name)
    names = {outer_column(schema.names, each) for each in reading.options.wanted}
    if not reading.options.columns:
        kinds = {each.name: str(each.type) for each in schema}
        names |= {name for name, kind in kinds.items() if _holds_strings(kind) or len(kinds) == 1}
    candidates = [name for name in schema.names if name in names]
    if twice := [name for name in candidates if candidates.count(name) > 1]:
        raise refusal(f"{reading.name} has several columns named {twice[0]!r}. Rename them.")
    return candidates


def _holds_strings(kind: str) -> bool:
    return ("string" in kind or "arrow.json" in kind) and "binary" not in kind


def rows_in(batch: pyarrow.RecordBatch) -> list[dict[str, Any]]:
    columns = list(map(_cells_in, batch.columns))
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _cells_in(column: pyarrow.Array) -> list[Any]:
    try:
        cells = column.to_pylist()
    except UnicodeDecodeError:  # Arrow trusts whoever wrote the strings.
        return column.cast(pyarrow.large_binary()).to_pylist()
    has_json = "arrow.json" in str(column.type)
    return [_with_json_parsed(cell, column.type) for cell in cells] if has_json else cells


def _with_json_parsed(value: Any, kind: Any) -> Any:
    """`datasets` stores objects whose keys differ from row to row as strings of JSON."""
    if value is not None and getattr(kind, "extension_name", None) == "arrow.json":
        with suppress(ValueError):
            return json.loads(value)
    if isinstance(value, dict):
        return {key: _with_json_parsed(item, kind[key].type) for key, item in value.items()}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_with_json_parsed(item, kind.value_type) for item in value]
    return value


def sliced(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
    for batch in batches:
        rows = min(BATCH_BYTES * len(batch) // (batch.nbytes + 1) + 1, _MOST_ROWS)
        yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


@contextmanager
def opened_table(file: BinaryIO, content: Content, reading: Reading) -> Iterator[Table]:
    """Any fault that Arrow finds in the file meanwhile is explained."""
    if content.is_packed or not file.seekable():  # The index is at the end.
        file = reading.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.writelines(content.chunks)
    try:
        yield (_parquet if reading.format == "parquet" else _arrow)(file, reading)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damaged(f"The {reading.format.title()} file {reading.name}", error) from None


def _parquet(file: BinaryIO, reading: Reading) -> Table:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(
        file, buffer_size=BATCH_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    if SHARD_KEY in (table.schema_arrow.metadata or {}):
        raise refusal(
            f"{reading.name} is a shard of word counts, not text. Only `train` reads shards; "
            "pass the text that it was counted from."
        )
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    total = max(table.metadata.num_rows, 1)
    row_bytes = sum(group.total_byte_size for group in groups) // total + 1
    if row_bytes > _LARGE_ROW_BYTES:
        reading.claim_much_memory()
    most = _FEW_ROWS if row_bytes < _LEAST_ROW_BYTES else _MOST_ROWS
    rows, done = min(BATCH_BYTES // row_bytes + 1, most), 0

    def batches(names: list[str]) -> Iterator[pyarrow.RecordBatch]:
        nonlocal done
        done = 0
        for batch in table.iter_batches(rows, columns=names, use_threads=False):
            done += len(batch)
            yield batch

    # The place in the file says little, since only some columns are read.
    reading.share_read = lambda: done / total
    return Table(table.schema_arrow, batches)


def _arrow(file: BinaryIO, reading: Reading) -> Table:
    reading.claim_much_memory()  # Its writer chose the size of a batch.
    # Arrow would take a stream that is cut off between two batches for complete.
    file.seek(-len(_END_OF_STREAM), 2)
    is_stream = file.read() == _END_OF_STREAM

    def opened() -> tuple[pyarrow.Schema, Iterable[pyarrow.RecordBatch]]:
        file.seek(0)
        if is_stream:
            stream = pyarrow.ipc.open_stream(file)
            return stream.schema, stream
        indexed = pyarrow.ipc.open_file(file)
        return indexed.schema, map(indexed.get_batch, range(indexed.num_record_batches))

    def batches(_: list[str]) -> Iterator[pyarrow.RecordBatch]:
        for batch in opened()[1]:
            batch.validate(full=True)  # Damaged offsets would lead anywhere in memory.
            yield from sliced([batch])
        if is_stream and file.read(1):
            raise pyarrow.ArrowInvalid("more follows its end, as when files are joined")

    return Table(opened()[0], batches)
