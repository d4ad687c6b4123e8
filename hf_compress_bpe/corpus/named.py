"""What a function is given as data, as sources with names."""

import os
from collections.abc import Collection, Mapping
from itertools import chain
from numbers import Number
from typing import Any

from hf_compress_bpe.corpus.columns import is_wordy, listed, outer_column
from hf_compress_bpe.corpus.folders import repeated_files
from hf_compress_bpe.corpus.formats import File
from hf_compress_bpe.corpus.inputs import Input, holds_inputs
from hf_compress_bpe.corpus.objects import InMemory, has_columns, is_table
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import refusal
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import option, warn

_CELLS_INSPECTED = 200


def named_sources(
    data: Any, options: ReadOptions, default_name: str | None, names: Collection[Any] = ()
) -> dict[Any, Source]:
    """A mapping names its sources. Anything else is one, named by its path or `default_name`.

    Training passes None, because what it records is published and must hold no path. It takes word
    counts, or a data set's splits, as one source. `names` are those that other options refer to.
    """
    is_training = default_name is None
    if not isinstance(data, Mapping):
        is_path = isinstance(data, str | os.PathLike) and not is_training
        parts = {os.fspath(data) if is_path else default_name: data}
    elif is_training and (not data or is_word_counts(data) or is_table(data)):
        parts = {None: data}
    elif not any(name in data for name in names) and _is_one_table(data, options):
        parts = {default_name: data}
    else:
        parts = {key if is_training else str(key): each for key, each in data.items()}
        if is_table(data) and len(data) > 1 and not any(name in data for name in names):
            message = (
                f"Each split of the data set is scored: {listed(data)}. "
                "To score one, pass it alone. To keep all without this warning, pass dict(data)."
            )
            warn(message)
    sources = {name: Source(part, options) for name, part in parts.items()}
    each = [source.inputs for source in sources.values()]
    # Data sets that are scored apart may overlap.
    for inputs in [list(chain(*each))] if is_training else each:
        _refuse_repeats(inputs)
    return sources


def one_source(data: Any, options: ReadOptions) -> Source:
    """For an option that takes one text. The sources of a mapping are read one after another."""
    return Source.joining(list(sources_or_row(data, options).values()))


def sources_or_row(data: Any, options: ReadOptions) -> dict[Any, Source]:
    text = data.get(options.wanted[0] or "text") if isinstance(data, Mapping) else None
    if is_wordy(text) and not holds_inputs([text]):
        return {None: Source(data, options)}
    return named_sources(data, options, None)


def is_word_counts(data: Any) -> bool:
    return isinstance(data, Mapping) and isinstance(next(iter(data.values()), None), Number)


def _is_one_table(data: Mapping, options: ReadOptions) -> bool:
    """Equally long lists may be columns, as in `dataset[:1000]`, or sources."""
    if not has_columns(data):
        return False
    heads = {key: list(cells[:_CELLS_INSPECTED]) for key, cells in data.items()}
    column = outer_column(data, options.wanted[0])
    # A column holds neither rows nor places to read from.
    is_source = (
        any(isinstance(cell, os.PathLike) for cell in chain(*heads.values()))
        or any(isinstance(cell, Mapping) for cell in heads.get(column, ()))
        or holds_inputs(heads.get(column, ()))
    )
    if is_source or options.columns:
        return column is not None and not is_source
    wordy = [key for key, cells in heads.items() if any(map(is_wordy, cells))]
    if column is not None and set(wordy) <= {column}:
        return True
    others = (cells for key, cells in heads.items() if key not in wordy and not holds_inputs(cells))
    has_labels = any(
        isinstance(cell, (Number, str) if wordy else Number) for cell in chain(*others)
    )
    if column is not None or has_labels:
        raise refusal(
            f"The dict of {listed(data)} could be one table, or sources. If it is a table, name "
            f"the column, as with {option('text_column', next(iter(wordy), None))}. If these are "
            "sources, pass each list as iter(texts)."
        )
    return False


def _refuse_repeats(inputs: list[Input]) -> None:
    repeats = repeated_files(inputs)
    first: dict[object, int] = {}
    for at, item in enumerate(inputs):
        identity = id(item.data) if isinstance(item, InMemory) else item
        if not isinstance(item, File) and first.setdefault(identity, at) != at:
            repeats[at] = first[identity]
    for pair in repeats.items():
        one, other = (inputs[at].name for at in pair)
        what = f"{one} is given twice" if one == other else f"{one} is the same as {other}"
        raise refusal(f"{what}, so that text would count twice. Give each input once.")
