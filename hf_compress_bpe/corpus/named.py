"""What a function is given as data, as sources with names."""

import os
import warnings
from collections.abc import Collection, Mapping
from itertools import chain
from numbers import Number
from typing import Any

from hf_compress_bpe.corpus.columns import is_wordy, named_column, plain
from hf_compress_bpe.corpus.inputs import holds_inputs
from hf_compress_bpe.corpus.objects import Column, is_table
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import excerpt, refusal
from hf_compress_bpe.corpus.repeats import refuse_repeats
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import TokenizerWarning, option

_CELLS_INSPECTED = 200
# Beside a column `text`, one with less than this share of its length is a title or the like.
_SOURCE_SHARE = 0.2


def named_sources(
    data: Any, options: ReadOptions, default_name: str | None, names: Collection[Any] = ()
) -> dict[Any, Source]:
    """A mapping names its sources. Anything else is one, named by its path or `default_name`.

    Training passes None, because what it records is published and must hold no path. It takes word
    counts, or a data set's splits, as one source. `names` are those that other options refer to.
    """
    sources = _named(data, options, default_name, names)
    each = [source.inputs for source in sources.values()]
    # Data sets that are scored apart may overlap.
    for inputs in [list(chain(*each))] if default_name is None else each:
        refuse_repeats(inputs)
    return sources


def _named(
    data: Any, options: ReadOptions, default_name: str | None, names: Collection[Any]
) -> dict[Any, Source]:
    is_training = default_name is None
    if not isinstance(data, Mapping) or (
        is_training and (not data or is_word_counts(data) or is_table(data))
    ):
        is_path = isinstance(data, str | os.PathLike) and not is_training
        return {os.fspath(data) if is_path else default_name: Source(data, options)}
    if not any(name in data for name in names):
        if is_table(data) and len(data) > 1:
            _warn(
                f"Each split of the data set is scored: {_listed(data)}. "
                "To score one, pass it alone. To keep all without this warning, pass dict(data)."
            )
        if (key := _text_column(data, options.text_column)) is not None:
            return {None if is_training else str(key): Source(Column(key, data[key]), options)}
    return {key if is_training else str(key): Source(each, options) for key, each in data.items()}


def one_source(data: Any, options: ReadOptions) -> Source:
    """For an option that takes one text. The sources of a mapping are read one after another."""
    return Source.joining(list(sources_or_row(data, options).values()))


def sources_or_row(data: Any, options: ReadOptions) -> dict[Any, Source]:
    text = data.get(options.text_column or "text") if isinstance(data, Mapping) else None
    if is_wordy(text) and not holds_inputs([text]):
        return {None: Source(data, options)}
    return named_sources(data, options, None)


def is_word_counts(data: Any) -> bool:
    return isinstance(data, Mapping) and isinstance(next(iter(data.values()), None), Number)


def _text_column(data: Mapping[Any, Any], wanted: str | None) -> Any:
    """The text column, if the mapping is a table such as `dataset[:1000]` and not named sources."""
    if not all(map(_is_column, data.values())) or len(set(map(len, data.values()))) != 1:
        return None
    heads = {key: list(cells[:_CELLS_INSPECTED]) for key, cells in data.items()}
    key = named_column(data, wanted)
    if key is None and wanted and (outer := wanted.partition(".")[0]) in data and outer != wanted:
        return outer
    if key is None:
        return _only_text(heads) if wanted is None else None
    others = {other: cells for other, cells in heads.items() if other != key}
    if holds_inputs(heads[key]) or any(isinstance(cell, Mapping) for cell in heads[key]):
        return None
    if any(isinstance(cell, os.PathLike) for cells in others.values() for cell in cells):
        return None
    wordy = [other for other, cells in others.items() if any(map(is_wordy, cells))]
    if wanted is not None or not wordy:
        return key
    least = _SOURCE_SHARE * _length(heads[key]) if plain(key) == "text" else 0
    if len(wordy) == len(others) and all(_length(cells) >= least for cells in others.values()):
        _warn(
            f"The dict is read as the sources {_listed(data)}. If it is one table, pass "
            f"{option('text_column', str(key))}. To keep this without the warning, pass each list "
            "as iter(texts)."
        )
        return None
    if longer := [other for other in wordy if _length(others[other]) > _length(heads[key])]:
        raise refusal(
            f"In the dict, {_listed(longer)} holds more text than {excerpt(key)}. If it is one "
            f"table, name the column with {option('text_column')}. If these are sources, pass "
            "each as iter(texts)."
        )
    _warn(
        f"The dict is read as a table, so only {excerpt(key)} is used, and not {_listed(wordy)}. "
        f"If these are sources, pass each as iter(texts). To keep this without the warning, pass "
        f"{option('text_column', str(key))}."
    )
    return key


def _only_text(heads: Mapping[Any, list[Any]]) -> Any:
    """For a mapping in which no name says that it is text."""
    numeric = [key for key, cells in heads.items() if any(isinstance(c, Number) for c in cells)]
    texts = [key for key in heads if key not in numeric]
    if numeric:  # A number is never text, so this is a table.
        return texts[0] if len(texts) == 1 else None
    wordy = [key for key in texts if any(map(is_wordy, heads[key]))]
    labels = [
        key
        for key, cells in heads.items()
        if key not in wordy and isinstance(next(iter(cells), None), str) and not holds_inputs(cells)
    ]
    if wordy and labels:
        raise refusal(
            f"In the dict, {_listed(labels)} holds labels rather than text. If it is one table, "
            f"pass {option('text_column', str(wordy[0]))}. If these are sources, pass each as "
            "iter(texts)."
        )
    return None


def _is_column(cells: Any) -> bool:
    is_array = type(cells).__name__ in ("ndarray", "Tensor") and cells.ndim > 0
    return isinstance(cells, list) or is_array


def _length(cells: list[Any]) -> int:
    return sum(len(cell) for cell in cells if isinstance(cell, str))


def _listed(keys: Collection[Any]) -> str:
    return ", ".join(map(excerpt, keys))


def _warn(message: str) -> None:
    warnings.warn(printable(message), TokenizerWarning, stacklevel=5)
