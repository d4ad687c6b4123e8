"""Sorting the `data` argument into weighted sources of text, word counts or shards."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Number
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.counting.shards import shard_header
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.training.settings import require_number

# Weights are rounded to thousandths, so that counts stay whole numbers.
WEIGHT_STEPS = 1000
MAX_WEIGHT = 1_000_000
_MAX_COUNTED_BYTES = 1 << 53


@dataclass(frozen=True)
class Shards:
    headers: dict[Path, dict[str, Any]]


WordCounts = dict[bytes, int]


@dataclass(frozen=True)
class WeightedSource:
    name: str | None
    content: Source | Shards | WordCounts
    # One occurrence counts `multiplier`; at weight 1 it would count `unit`.
    multiplier: int
    unit: int


def resolve_sources(
    data: Any, options: ReadOptions, weights: Mapping[str, float] | None = None
) -> list[WeightedSource]:
    """A mapping holds word counts if its values are numbers, and named sources if not."""
    if weights is not None and not isinstance(weights, Mapping):
        raise UsageError(f"weights must map names of sources to numbers; got {weights!r}.")
    if isinstance(data, Mapping) and (column := _text_column(data, options)):
        data = iter(data[column])
    is_named = (
        isinstance(data, Mapping)
        and data
        and not _is_word_counts(data)
        and not type(data).__module__.startswith("datasets.")
    )
    named = dict(data) if is_named else {None: data}
    steps = dict.fromkeys(named, WEIGHT_STEPS)
    for name, weight in (weights or {}).items():
        if name not in named:
            known = ", ".join(repr(name) for name in named if name is not None) or "none"
            raise UsageError(
                f"There is a weight for {name!r}, but no source of that name (named: {known}). "
                "Name a source as NAME=INPUT, or pass data={'NAME': ...}."
            )
        require_number(f"The weight of {name!r}", weight, 1 / WEIGHT_STEPS, MAX_WEIGHT)
        steps[name] = round(weight * WEIGHT_STEPS)
    common = math.gcd(WEIGHT_STEPS, *steps.values())
    return [
        WeightedSource(name, _content(item, options), steps[name] // common, WEIGHT_STEPS // common)
        for name, item in named.items()
    ]


def _text_column(data: Mapping[Any, Any], options: ReadOptions) -> str | None:
    """The text column, if the mapping is a table such as `dataset[:1000]`."""
    column = options.text_column or "text"
    lengths = {len(cells) if isinstance(cells, list) else None for cells in data.values()}
    is_table = column in data and isinstance(data[column], list) and len(lengths) == 1
    return column if is_table and not any(map(_names_a_file, data[column][:1])) else None


def _names_a_file(cell: Any) -> bool:
    return isinstance(cell, Path) or (isinstance(cell, str) and os.path.lexists(cell))


def _is_word_counts(data: Any) -> bool:
    return isinstance(data, Mapping) and isinstance(next(iter(data.values()), None), Number)


def _content(data: Any, options: ReadOptions) -> Source | Shards | WordCounts:
    if _is_word_counts(data):
        return _word_counts(data)
    source = Source(data, options)
    headers = {path: header for path in source.parquet_files if (header := shard_header(path))}
    if not headers:
        return source
    if len(source.parquet_files) > len(set(source.parquet_files)):
        twice = Counter(source.parquet_files).most_common(1)[0][0]
        raise UsageError(f"{twice} is given twice. Give each shard once.")
    if source.input_count > len(headers):
        other = next((path for path in source.files if path not in headers), "another input")
        raise UsageError(
            f"{next(iter(headers))} is a count shard and {other} is not. Count that too, or give "
            "the two as separate sources, as NAME=INPUT."
        )
    return Shards(headers)


def _word_counts(counts: Mapping[Any, Any]) -> WordCounts:
    encoded = {}
    for word, count in counts.items():
        if not isinstance(word, str) or not isinstance(count, Integral) or count < 0:
            raise UsageError(
                f"Word counts map strings to whole numbers from 0; got {word!r}: {count!r}."
            )
        try:
            if word and count:
                encoded[word.encode()] = int(count)
        except UnicodeEncodeError:
            raise UsageError(f"The word {word!r} holds a lone surrogate. Remove it.") from None
    if sum(len(word) * count for word, count in encoded.items()) > _MAX_COUNTED_BYTES:
        raise UsageError("The word counts stand for more than 2**53 bytes. Scale them down.")
    return encoded
