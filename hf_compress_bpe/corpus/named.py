"""What a function is given as data, as sources with names."""

import os
from collections.abc import Mapping
from numbers import Number
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.reading import ReadOptions
from hf_compress_bpe.corpus.source import Source


def named_sources(data: Any, options: ReadOptions, default_name: str | None) -> dict[Any, Source]:
    """A mapping names its sources. Anything else is one, named by its path or `default_name`.

    Training passes None, because what it records is published and must hold no path. It also
    takes word counts, a data set's splits or a table's columns as one source.
    """
    if default_name is not None:
        if isinstance(data, Mapping):
            return {str(name): Source(each, options) for name, each in data.items()}
        name = os.fspath(data) if isinstance(data, str | os.PathLike) else default_name
        return {name: Source(data, options)}
    if isinstance(data, Mapping) and (column := _text_column(data, options)):
        return {None: Source(iter(data[column]), options)}
    is_data_set = type(data).__module__.startswith("datasets.")
    if isinstance(data, Mapping) and data and not (is_word_counts(data) or is_data_set):
        return {name: Source(each, options) for name, each in data.items()}
    return {None: Source(data, options)}


def is_word_counts(data: Any) -> bool:
    return isinstance(data, Mapping) and isinstance(next(iter(data.values()), None), Number)


def _text_column(data: Mapping[Any, Any], options: ReadOptions) -> str | None:
    """The text column, if the mapping is a table such as `dataset[:1000]`."""
    column = options.text_column or "text"
    lengths = {len(cells) if isinstance(cells, list) else None for cells in data.values()}
    has_rows = column in data and isinstance(data[column], list) and len(lengths) == 1
    return column if has_rows and not any(map(_names_a_file, data[column][:1])) else None


def _names_a_file(cell: Any) -> bool:
    return isinstance(cell, Path) or (isinstance(cell, str) and os.path.lexists(cell))
