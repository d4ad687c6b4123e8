"""Sorting a run's data into weighted sources of text, word counts or shards."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.log import HIDDEN
from hf_compress_bpe.corpus.named import is_word_counts, named_sources, one_source, sources_or_row
from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.counting.options import CountingOptions
from hf_compress_bpe.counting.shards import Shards, shard_header
from hf_compress_bpe.errors import UsageError, is_command_line
from hf_compress_bpe.options import checked
from hf_compress_bpe.tokenizer.folder import CHECKPOINT_FILE, tokenizer_file_names
from hf_compress_bpe.tokenizer.saving import check_output, output_path

# Weights are rounded to thousandths, so that counts stay whole numbers.
WEIGHT_STEPS = 1000
MAX_WEIGHT = 1_000_000
_MAX_COUNTED_BYTES = 1 << 53
# The options that refer to sources by name: what one entry is called, and what the values are.
_BY_NAME = {
    "weights": ("a weight", "numbers"),
    "share": ("a share", "fractions"),
    "parity": ("aligned text", "their aligned text"),
}


WordCounts = dict[bytes, int]
Content = Source | Shards | WordCounts | Counted


class WeightedSource(NamedTuple):
    name: str | None
    content: Content
    # One occurrence counts `multiplier`; at weight 1 it would count `unit`.
    multiplier: int
    unit: int

    @property
    def weight(self) -> float:
        return self.multiplier / self.unit

    @property
    def is_word_counts(self) -> bool:
        content = self.content
        return content.is_word_counts if isinstance(content, Counted) else isinstance(content, dict)


class Inputs(NamedTuple):
    sources: list[WeightedSource]
    eval_sources: dict[str | None, Source]
    validation_source: Source | None
    # The same content in each of several languages, by the name of the language's source.
    aligned: Mapping[str, Source] = {}

    @classmethod
    def of(cls, data: Any, options: CountingOptions, stream: Any = None) -> "Inputs":
        """`stream` is the validation text. A mistyped path fails here, before any work."""
        by_name, scored = _options_by_name(options), options.eval_data
        names = [name for values in by_name.values() for name in values]
        if options.balance and isinstance(data, Mapping):
            names += data
        named = named_sources(data, options, None, names)
        for keyword, values in by_name.items():
            _require_sources(_BY_NAME[keyword][0], values, named)
        contents = {name: _content(source) for name, source in named.items()}
        return cls(
            weighted(contents, by_name["weights"]),
            {} if scored is None else sources_or_row(scored, options),
            None if stream is None else one_source(stream, options),
            {name: one_source(text, options) for name, text in by_name["parity"].items()},
        )

    @property
    def counted(self) -> Mapping[str, Any]:
        """How the shards were counted, if there are any. Reading checks that they all agree."""
        shards = (each.content for each in self.sources if isinstance(each.content, Shards))
        found = (header["counting"] for each in shards for header in each.headers.values())
        return min(found, key=repr, default={})

    def texts(self) -> list[Source]:
        return [text for _, text in self._named_texts()]

    def _named_texts(self) -> list[tuple[str | None, Source]]:
        """Each source that is text, with its name or its use."""
        named: list[tuple[str | None, Any]] = [(each.name, each.content) for each in self.sources]
        named += [(f"scoring {name or ''}".strip(), it) for name, it in self.eval_sources.items()]
        named += [(f"parity {name}", text) for name, text in self.aligned.items()]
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
        replaced = [folder / name for name in (*tokenizer_file_names(folder), CHECKPOINT_FILE)]
        refuse_inputs_among(replaced, self.texts())
        check_output(folder, overwrite=overwrite)
        return folder


def weighted(contents: Mapping[Any, Content], weights: Mapping[Any, Any]) -> list[WeightedSource]:
    steps = dict.fromkeys(contents, WEIGHT_STEPS)
    for name, weight in weights.items():
        checked(f"The weight of {name!r}", weight, float, low=1 / WEIGHT_STEPS, below=MAX_WEIGHT)
        steps[name] = round(weight * WEIGHT_STEPS)
    common = math.gcd(WEIGHT_STEPS, *steps.values())
    return [
        WeightedSource(name, content, steps[name] // common, WEIGHT_STEPS // common)
        for name, content in contents.items()
    ]


def _options_by_name(options: CountingOptions) -> dict[str, Mapping[Any, Any]]:
    for keyword, (_, values) in _BY_NAME.items():
        if not isinstance(given := getattr(options, keyword), Mapping | None):
            raise UsageError(f"{keyword} must map names of sources to {values}; got {given!r}.")
    return {keyword: getattr(options, keyword) or {} for keyword in _BY_NAME}


def _require_sources(what: str, names: Iterable[Any], named: Collection[Any]) -> None:
    for name in names:
        if name not in named:
            known = ", ".join(repr(name) for name in named if name is not None) or "none"
            raise UsageError(
                f"There is {what} for {name!r}, but no source of that name (named: {known}). "
                f"Name a source as {named_source()}."
            )


def _content(source: Source) -> Source | Shards | WordCounts:
    if is_word_counts(source.data):
        return _word_counts(source.data)
    named = sorted(Path(file.path) for file in source.files if file.format == "parquet")
    headers = {path: header for path in named if (header := shard_header(path))}
    if not headers:
        return source
    if len(source.inputs) > len(headers):
        other = next(item.name for item in source.inputs if Path(item.name) not in headers)
        raise UsageError(
            f"{next(iter(headers))} is a count shard and {other} is not. Count that too, or give "
            f"the two as separate sources, as {named_source()}."
        )
    passed_over = source.passed_over
    del passed_over[HIDDEN]  # such as what a killed task left, which should not change the record
    return Shards(headers, passed_over)


def named_source() -> str:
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
