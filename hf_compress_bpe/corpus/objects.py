"""Python objects that hold text: data sets, data frames, Arrow tables and plain iterables."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.columns import ROWS_INSPECTED, choose_column, weigh_columns
from hf_compress_bpe.corpus.origins import hub_origins
from hf_compress_bpe.corpus.reading import Part, Reading, refusal
from hf_compress_bpe.corpus.rows import Rows

_BATCH_ROWS = 256


class InMemory(NamedTuple):
    data: Any
    name: str = "the data"
    split: str | None = None


class Column:
    """One column of a dict of lists, as rows."""

    def __init__(self, name: Any, cells: Iterable[Any]) -> None:
        self._name, self._cells = name, cells

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        return ({self._name: cell} for cell in self._cells)


def _is(value: object, module: str, *classes: str) -> bool:
    """isinstance without the import: if the library is not loaded, the value is not from it."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def is_table(value: object) -> bool:
    return (
        _is(value, "datasets", "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")
        or _is(value, "pandas", "DataFrame")
        or _is(value, "pyarrow", "Table")
    )


def read_object(data: Any, name: str, reading: Reading) -> Iterator[Part]:
    is_tabular = is_table(data) or isinstance(data, Column | Mapping)
    reading.current.format = "table" if is_tabular else "iterable"
    reading.account.hub_sources |= hub_origins(data)
    return Rows(name, "row", reading).parts(enumerate(_rows(data, name, reading)))


def read_saved_dataset(folder: str, reading: Reading) -> Iterator[Part]:
    import datasets

    try:
        dataset = datasets.load_from_disk(folder)
    except Exception as error:  # Arrow, JSON and `datasets` each have their own
        raise refusal(f"Cannot read the data set in {folder}: {error}. Save it again.") from error
    return read_object(dataset, folder, reading)


def _rows(data: Any, name: str, reading: Reading) -> Iterable[Any]:
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        reading.current.split = split = training_split(list(map(str, data)), name, reading)
        data = data[split]
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        reading.current.format = "data set"
        return _dataset_rows(data, name, reading)
    if _is(data, "pandas", "DataFrame"):
        may_be_text = {column: kind.kind in "OUS" for column, kind in data.dtypes.items()}
        column = choose_column(may_be_text, reading.options.text_column, name)
        places = [at for at, each in enumerate(data.columns) if each != column]
        weigh_columns((row for _, row in data.iloc[:ROWS_INSPECTED, places].iterrows()), reading)
        return ({column: cell} for cell in data.iloc[:, list(data.columns).index(column)])
    if _is(data, "polars", "DataFrame", "Series"):
        data = data.to_arrow()
    if _is(data, "pyarrow", "Array", "ChunkedArray"):
        column = reading.options.text_column or "text"
        data = sys.modules["pyarrow"].table({column: data})
    if _is(data, "pyarrow", "Table"):
        column = arrow_column(data.schema, name, reading)
        others = other_text_columns(data.schema, column, reading)
        weigh_batch(data.select(others), reading)
        return arrow_rows(data.select([column]).to_batches(_BATCH_ROWS))
    return [data] if isinstance(data, Mapping) else data


def training_split(splits: Collection[str], name: str, reading: Reading) -> str:
    if "train" not in splits and len(splits) != 1:
        raise refusal(f"{name} has no train split. Pass one of its splits: {', '.join(splits)}.")
    chosen = "train" if "train" in splits else next(iter(splits))
    reading.account.passed_over.update(f"splits named {s!r}" for s in splits if s != chosen)
    return chosen


def _dataset_rows(dataset: Any, name: str, reading: Reading) -> Iterable[Any]:
    stored = _is(dataset, "datasets", "Dataset")
    if not dataset.features or (stored and dataset.format["type"] == "custom"):
        return dataset  # only its rows can tell what it holds
    column = arrow_column(dataset.features.arrow_schema, name, reading)
    others = other_text_columns(dataset.features.arrow_schema, column, reading)
    if not stored:  # Only these, so that no image or sound is decoded.
        return dataset.select_columns([column, *others]).with_format(None)
    dataset = dataset.with_format("arrow")
    weigh_batch(dataset[:ROWS_INSPECTED].select(others), reading)
    return arrow_rows(dataset.select_columns([column]).iter(_BATCH_ROWS))


def arrow_column(schema: Any, name: str, reading: Reading) -> str:
    from pyarrow import types

    may_be_text = {
        field.name: not (types.is_primitive(field.type) or types.is_decimal(field.type))
        for field in schema
    }
    return choose_column(may_be_text, reading.options.text_column, name)


def other_text_columns(schema: Any, column: str, reading: Reading) -> list[str]:
    """Those that a guessed column must be weighed against. Images and sounds hold binary."""
    kinds = {field.name: str(field.type) for field in schema if field.name != column}
    found = [name for name, kind in kinds.items() if "string" in kind and "binary" not in kind]
    return found if reading.options.text_column is None else []


def weigh_batch(batch: Any, reading: Reading) -> None:
    for name in batch.schema.names:
        weigh_columns(arrow_rows([batch.select([name]).slice(0, ROWS_INSPECTED)]), reading)


def arrow_rows(batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """The rows of batches that have one column."""
    for batch in batches:
        name, column = batch.schema.names[0], batch.column(0)
        try:
            cells = column.to_pylist()
        except UnicodeDecodeError:  # Arrow trusts whoever wrote the strings
            cells = column.cast("large_binary").to_pylist()
        if "arrow.json" in str(column.type):
            cells = [_with_json_parsed(cell, column.type) for cell in cells]
        yield from ({name: cell} for cell in cells)


def _with_json_parsed(value: Any, kind: Any) -> Any:
    """`datasets` stores objects whose keys differ from row to row as strings of JSON."""
    if value is not None and getattr(kind, "extension_name", None) == "arrow.json":
        try:
            return json.loads(value)
        except ValueError:
            return value
    if isinstance(value, dict):
        return {key: _with_json_parsed(item, kind[key].type) for key, item in value.items()}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_with_json_parsed(item, kind.value_type) for item in value]
    return value
