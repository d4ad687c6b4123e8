"""Sorting a run's data into weighted sources of text, word counts or shards."""

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.named import is_word_counts, named_sources, one_source, sources_or_row
from hf_compress_bpe.corpus.reading import ReadOptions
from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.counting.shards import shard_header
from hf_compress_bpe.errors import UsageError, is_command_line, picked, require_number
from hf_compress_bpe.tokenizer.folder import TOKENIZER_FILES
from hf_compress_bpe.tokenizer.saving import check_output, output_path
from hf_compress_bpe.training.resuming import CHECKPOINT_FILE

# Weights are rounded to thousandths, so that counts stay whole numbers.
WEIGHT_STEPS = 1000
MAX_WEIGHT = 1_000_000
_MAX_COUNTED_BYTES = 1 << 53


class Shards(NamedTuple):
    headers: dict[Path, dict[str, Any]]


WordCounts = dict[bytes, int]


class WeightedSource(NamedTuple):
    name: str | None
    content: Source | Shards | WordCounts
    # One occurrence counts `multiplier`; at weight 1 it would count `unit`.
    multiplier: int
    unit: int


class Inputs(NamedTuple):
    sources: list[WeightedSource]
    eval_sources: dict[str | None, Source]
    validation_source: Source | None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Inputs":
        """From a public function's keywords. A mistyped path fails here, before any work."""
        options = picked(ReadOptions, keywords)
        weights = keywords.get("weights")
        if weights is not None and not isinstance(weights, Mapping):
            raise UsageError(f"weights must map names of sources to numbers; got {weights!r}.")
        sources = _weighted(named_sources(keywords["data"], options, None, weights or ()), weights)
        scored, stream = keywords.get("eval_data"), keywords.get("validation_data")
        return cls(
            sources,
            {} if scored is None else sources_or_row(scored, options),
            None if stream is None else one_source(stream, options),
        )

    @property
    def has_word_counts(self) -> bool:
        return any(isinstance(source.content, dict) for source in self.sources)

    def texts(self) -> list[Source]:
        return [text for _, text in self._named_texts()]

    def _named_texts(self) -> list[tuple[str | None, Source]]:
        """Each source that is text, with its name or its use."""
        named: list[tuple[str | None, Any]] = [(each.name, each.content) for each in self.sources]
        named += [(f"scoring {name or ''}".strip(), it) for name, it in self.eval_sources.items()]
        named.append(("validation", self.validation_source))
        return [(name, each) for name, each in named if isinstance(each, Source)]

    def report(self, unnamed: str) -> None:
        for name, text in self._named_texts():
            text.report(name or unnamed)

    def checked_folder(self, output: Any, *, overwrite: bool) -> Path | None:
        """Where a tokenizer can be saved without replacing any of the text."""
        if output is None:
            return None
        folder = output_path(output)
        replaced = [folder / name for name in (*TOKENIZER_FILES, CHECKPOINT_FILE)]
        refuse_inputs_among(replaced, self.texts())
        check_output(folder, overwrite=overwrite)
        return folder


def _weighted(named: Mapping[Any, Source], weights: Any) -> list[WeightedSource]:
    steps = dict.fromkeys(named, WEIGHT_STEPS)
    for name, weight in (weights or {}).items():
        if name not in named:
            known = ", ".join(repr(name) for name in named if name is not None) or "none"
            raise UsageError(
                f"There is a weight for {name!r}, but no source of that name (named: {known}). "
                f"Name a source as {_named_source()}."
            )
        require_number(f"The weight of {name!r}", weight, 1 / WEIGHT_STEPS, MAX_WEIGHT)
        steps[name] = round(weight * WEIGHT_STEPS)
    common = math.gcd(WEIGHT_STEPS, *steps.values())
    return [
        WeightedSource(name, _content(item), steps[name] // common, WEIGHT_STEPS // common)
        for name, item in named.items()
    ]


def _content(source: Source) -> Source | Shards | WordCounts:
    if is_word_counts(source.data):
        return _word_counts(source.data)
    headers = {path: header for path in source.parquet_files if (header := shard_header(path))}
    if not headers:
        return source
    if len(source.parquet_files) > len(set(source.parquet_files)):
        twice = Counter(source.parquet_files).most_common(1)[0][0]
        raise UsageError(f"{twice} is given twice. Give each shard once.")
    if len(source.inputs) > len(headers):
        other = next((path for path in source.files if path not in headers), "another input")
        raise UsageError(
            f"{next(iter(headers))} is a count shard and {other} is not. Count that too, or give "
            f"the two as separate sources, as {_named_source()}."
        )
    return Shards(headers)


def _named_source() -> str:
    return "NAME=INPUT" if is_command_line() else "data={'NAME': ...}"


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
