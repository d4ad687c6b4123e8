"""Python objects that hold text: data sets, data frames, Arrow tables and plain iterables."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hf_compress_bpe.corpus.reading import Part, Reading, refusal
from hf_compress_bpe.corpus.rows import Rows, choose_column

_BATCH_ROWS = 256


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
    return Rows(name, "row", reading).parts(enumerate(_rows(data, name, reading)))


def _rows(data: Any, name: str, reading: Reading) -> Iterable[Any]:
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        data = _training_split(data, name)
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        return _dataset_rows(data, name, reading)
    if _is(data, "pandas", "DataFrame"):
        may_be_text = {column: kind.kind in "OUS" for column, kind in data.dtypes.items()}
        column = _choose(may_be_text, name, reading)
        return ({column: cell} for cell in data.iloc[:, list(data.columns).index(column)])
    if _is(data, "polars", "DataFrame", "Series"):
        data = data.to_arrow()
    if _is(data, "pyarrow", "Array", "ChunkedArray"):
        column = reading.options.text_column or "text"
        data = sys.modules["pyarrow"].table({column: data})
    if _is(data, "pyarrow", "Table"):
        column = arrow_column(data.schema, name, reading)
        return arrow_rows(data.select([column]).to_batches(_BATCH_ROWS))
    return [data] if isinstance(data, Mapping) else data


def _training_split(splits: Mapping[str, Any], name: str) -> Any:
    if "train" in splits:
        return splits["train"]
    if len(splits) == 1:
        return next(iter(splits.values()))
    raise refusal(f"{name} has no train split. Pass one of its splits: {', '.join(splits)}.")


def _dataset_rows(dataset: Any, name: str, reading: Reading) -> Iterable[Any]:
    stored = _is(dataset, "datasets", "Dataset")
    if not dataset.features or (stored and dataset.format["type"] == "custom"):
        return dataset  # only its rows can tell what it holds
    column = arrow_column(dataset.features.arrow_schema, name, reading)
    dataset = dataset.select_columns([column])  # so that no image or sound is decoded
    if stored:
        return arrow_rows(dataset.with_format("arrow").iter(_BATCH_ROWS))
    return dataset.with_format(None)


def _choose(may_be_text: Mapping[Any, bool], name: str, reading: Reading) -> Any:
    wanted = reading.options.text_column
    if wanted and wanted not in may_be_text and wanted.partition(".")[0] in may_be_text:
        return wanted.partition(".")[0]  # the rest of the path is followed row by row
    return choose_column(may_be_text, wanted, name)


def arrow_column(schema: Any, name: str, reading: Reading) -> str:
    from pyarrow import types

    may_be_text = {
        field.name: not (types.is_primitive(field.type) or types.is_decimal(field.type))
        for field in schema
    }
    return _choose(may_be_text, name, reading)


def arrow_rows(batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """The rows of batches that have one column."""
    for batch in batches:
        name, column = batch.schema.names[0], batch.column(0)
        try:
            cells = column.to_pylist()
        except UnicodeDecodeError:  # Arrow trusts whoever wrote the strings
            cells = column.cast("large_binary").to_pylist()
        yield from ({name: cell} for cell in cells)
