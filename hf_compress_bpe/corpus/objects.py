"""Python objects that hold text: data sets, data frames, Arrow tables and plain iterables."""

import sys
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import pyarrow

from hf_compress_bpe.corpus.batches import Batch
from hf_compress_bpe.corpus.columns import ROWS_INSPECTED, is_list, outer_column
from hf_compress_bpe.corpus.log import ReadLog
from hf_compress_bpe.corpus.reading import Reading, refusal
from hf_compress_bpe.corpus.rows import columns_of, read_columns, read_rows, rows_of_columns
from hf_compress_bpe.corpus.tables import Table, candidate_columns, read_table, sliced

_DATASET_ROWS = 256


class InMemory(NamedTuple):
    data: Any
    name: str = "the data"
    split: str | None = None


def _is(value: object, module: str, *classes: str) -> bool:
    """isinstance without the import: if the library is not loaded, the value is not from it."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def is_table(value: object) -> bool:
    return (
        _is(value, "datasets", "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")
        or _is(value, "pandas", "DataFrame")
        or isinstance(value, pyarrow.Table)
    )


def has_columns(data: Mapping) -> bool:
    """Whether it is a dict of equally long lists."""
    return all(map(is_list, data.values())) and len(set(map(len, data.values()))) == 1


def read_object(data: Any, reading: Reading) -> Iterator[Batch]:
    reading.format = "table" if is_table(data) or isinstance(data, Mapping) else "iterable"
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        reading.split = training_split(list(map(str, data)), reading.name, reading.whole.log)
        data = data[reading.split]
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        reading.format = "data set"
        return _read_dataset(data, reading)
    if _is(data, "polars", "DataFrame", "Series"):
        data = data.to_arrow()
    if isinstance(data, pyarrow.Array | pyarrow.ChunkedArray):
        data = pyarrow.table(dict.fromkeys(reading.options.columns[:1] or ["text"], data))
    if isinstance(data, pyarrow.Table):
        return read_table(Table(data.schema, lambda _: sliced(data.to_batches())), reading)
    if _is(data, "pandas", "DataFrame") or (isinstance(data, Mapping) and has_columns(data)):
        table = dict(data.items())
        columns = columns_of(list(islice(rows_of_columns(table), ROWS_INSPECTED)), reading)
        names = [outer_column(table, column) for column in columns]
        needed = table if None in names else {name: table[name] for name in names}
        return read_columns(enumerate(rows_of_columns(needed)), columns, "row", reading)
    return read_rows(enumerate([data] if isinstance(data, Mapping) else data), "row", reading)


def _read_dataset(dataset: Any, reading: Reading) -> Iterator[Batch]:
    is_stored = _is(dataset, "datasets", "Dataset")
    if not dataset.features or (is_stored and dataset.format["type"] == "custom"):
        return read_rows(enumerate(dataset), "row", reading)  # Only its rows tell what it holds.
    schema = dataset.features.arrow_schema
    if not is_stored:  # Only some columns, so that no image or sound is decoded.
        rows = dataset.select_columns(candidate_columns(schema, reading) or schema.names)
        return read_rows(enumerate(rows.with_format(None)), "row", reading, schema.names)

    def batches(names: list[str]) -> Iterator[pyarrow.RecordBatch]:
        for table in dataset.with_format("arrow").select_columns(names).iter(_DATASET_ROWS):
            yield from sliced(table.combine_chunks().to_batches())

    return read_table(Table(schema, batches), reading)


def saved_dataset(folder: str) -> InMemory:
    import datasets

    try:
        return InMemory(datasets.load_from_disk(folder), folder)
    except Exception as error:  # Arrow, JSON and `datasets` each have their own.
        raise refusal(f"Cannot read the data set in {folder}: {error}. Save it again.") from error


def training_split(splits: Collection[str], name: str, log: ReadLog) -> str:
    if "train" not in splits and len(splits) != 1:
        raise refusal(f"{name} has no train split. Pass one of its splits: {', '.join(splits)}.")
    chosen = "train" if "train" in splits else next(iter(splits))
    log.passed_over.update(f"splits named {split!r}" for split in splits if split != chosen)
    return chosen
