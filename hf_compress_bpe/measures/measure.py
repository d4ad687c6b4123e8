"""Any tokenizers by any data sets."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from hf_compress_bpe.corpus.named import named_sources
from hf_compress_bpe.corpus.reading import Documents, OnError, ReadOptions
from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, as_list, option, picked, require_choice, require_int
from hf_compress_bpe.measures.bootstrap import PairedUnits
from hf_compress_bpe.measures.conditional import memory_needed
from hf_compress_bpe.measures.encoders import Encoder, load_encoder
from hf_compress_bpe.measures.parity import add_parity, checked_reference
from hf_compress_bpe.measures.reading import text_batches
from hf_compress_bpe.measures.scoring import ACCUMULATORS, Scorer
from hf_compress_bpe.measures.settings import BasicMetric, MetricChoice, MetricSettings
from hf_compress_bpe.measures.stats import Row
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, parse_size
from hf_compress_bpe.progress import progress

EXCERPT_CHARACTERS = 400
# A forecast from the start of a corpus must be this far over the budget to be believed.
_FORECAST_MARGIN = 1.25


class Measurement(NamedTuple):
    rows: list[Row]
    encoders: dict[str, Encoder]
    excerpts: dict[str, str]  # how each data set begins


def measure(
    tokenizers: Any,
    data: Any,
    *,
    metrics: MetricChoice | Iterable[MetricChoice] | None = None,
    alpha: float = MetricSettings.alpha,
    orders: int | Iterable[int] = MetricSettings.orders,
    reference_language: str | None = None,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> list[Row]:
    """Score each tokenizer on each data set, and return a row for each pair.

    Args:
        tokenizers: One tokenizer, a list, or `{name: tokenizer}`. The first is the baseline. Each
            is an object, a folder, a `tokenizer.json`, a Hub name or `tiktoken:NAME`.
        data: Any text that `train` reads, or `{name: data}`.
        metrics: The default is all. Bytes per token, unigram entropy and utilization are always
            measured, and `"basic"` asks for nothing more.
        alpha: The order of the Rényi entropy.
        orders: The n-gram lengths for conditional entropy.
        reference_language: Take the data sets as translations of the one with this name.
        text_column, documents, on_error, threads, show_progress: As for `train`.
        max_memory: Refuse a text whose conditional entropy would need more than this.

    >>> from hf_compress_bpe import train
    >>> result = train({"moss": 7}, 260, show_progress=False)
    >>> [row] = measure(result, ["moss", "moss"], metrics="basic", show_progress=False)
    >>> row["tokens"], row["bytes_per_token"]
    (2, 4.0)
    """
    return run_measurement(locals()).rows


def run_measurement(keywords: Mapping[str, Any], outputs: Iterable[Path] = ()) -> Measurement:
    """`keywords` are all those of `measure`. None of the `outputs` may be an input."""
    metrics, settings = _chosen(keywords["metrics"]), picked(MetricSettings, keywords)
    threads, reference = keywords["threads"], keywords["reference_language"]
    threads = None if threads is None else require_int("threads", threads)
    budget = parse_size(keywords["max_memory"])
    names = [reference] if isinstance(reference, str) else []
    sources = named_sources(keywords["data"], picked(ReadOptions, keywords), "data", names)
    lost = "{} is also an input, and would be lost. Name another file."
    refuse_inputs_among(outputs, sources.values(), lost)
    if not sources:
        raise UsageError("data is empty; pass at least one data set.")
    if reference is not None:
        checked_reference(sources, reference)
    result = Measurement([], _named_encoders(keywords["tokenizers"]), {})
    for name, source in sources.items():
        scorer = Scorer(metrics, settings, threads)
        _add_rows(result, name, source, scorer, budget, keywords["show_progress"])
    if reference is not None:
        for tokenizer in result.encoders:
            add_parity(
                {r["data"]: r for r in result.rows if r["tokenizer"] == tokenizer}, reference
            )
    return result


def _chosen(metrics: Any) -> list[str]:
    asked = list(ACCUMULATORS) if metrics is None else as_list(metrics)
    for name in asked:
        if name == "language_parity":
            raise UsageError(f"For {name}, name a data set with {option('reference_language')}.")
        require_choice("Each metric", name, ("basic", *ACCUMULATORS))
    return [name for name in ACCUMULATORS if name in (*get_args(BasicMetric), *asked)]


def _add_rows(
    result: Measurement, name: str, source: Source, scorer: Scorer, budget: int, show: bool
) -> None:
    names, encoders = list(result.encoders), list(result.encoders.values())
    units = PairedUnits(encoders) if len(encoders) > 1 else None
    read = 0
    with progress(f"Measuring {name}", source.size_hint, "B", show=show) as advance:
        for batch in text_batches(source.parts()):
            if not read:
                result.excerpts[name] = "\n".join(batch.texts[:20])[:EXCERPT_CHARACTERS]
            scorer.add_text(batch)
            ids = [scorer.add_tokens(encoder, batch).rows for encoder in encoders]
            if units:
                units.add(batch, ids)
            del ids  # or two batches of them would be held at once
            read += sum(batch.sizes)
            advance(sum(batch.sizes))
            if scorer.keeps_ids:
                _check_memory(name, scorer, source.expected_bytes() / read, budget)
        others = [{"baseline": names[0], **each} for each in units.differences()] if units else []
        for tokenizer, encoder, difference in zip(names, encoders, [None, *others], strict=True):
            row = {"tokenizer": tokenizer, "data": name, **scorer.row(encoder)}
            result.rows.append({**row, "bytes_per_token_difference": difference})
    if show:
        source.report(name)


def _named_encoders(tokenizers: Any) -> dict[str, Encoder]:
    if isinstance(tokenizers, Mapping):
        named = {str(name): load_encoder(spec) for name, spec in tokenizers.items()}
    else:
        named = {}
        for spec in tokenizers if type(tokenizers) in (list, tuple) else [tokenizers]:
            encoder = load_encoder(spec)
            suffix = f" #{len(named) + 1}" if encoder.name in named else ""
            named[encoder.name + suffix] = encoder
    if not named:
        raise UsageError("tokenizers is empty; pass at least one.")
    return named


def _check_memory(name: str, scorer: Scorer, scale: float, budget: int) -> None:
    """The corpus is `scale` times what was read, as far as can be told."""
    needed, forecast = (memory_needed(scorer.counters.values(), by) for by in (1, max(scale, 1)))
    if needed > budget or forecast > budget * _FORECAST_MARGIN:
        roughly = "about" if scale > _FORECAST_MARGIN else "at least"
        raise UsageError(
            f"Conditional entropy holds every token of {name}, which takes "
            f"{roughly} {human_bytes(forecast)}, and the budget is "
            f"{human_bytes(budget)}. Raise {option('max_memory')}, pass less text or fewer "
            f"tokenizers, or leave that metric out, as with {option('metrics', 'basic')}."
        )
