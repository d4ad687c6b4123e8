"""Any tokenizers by any data sets."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.corpus.reading import Documents, OnError, ReadOptions
from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, as_list, option, picked, require_choice, require_int
from hf_compress_bpe.measures.bootstrap import PairedUnits
from hf_compress_bpe.measures.conditional import BITS_BY_UNIT, fit_size, memory_needed
from hf_compress_bpe.measures.encoders import Encoder, load_encoder
from hf_compress_bpe.measures.fitting import FitText, warn_of_overlap
from hf_compress_bpe.measures.parity import add_parity, checked_reference
from hf_compress_bpe.measures.ranking import rank_by_held_out_bits, rank_by_length
from hf_compress_bpe.measures.reading import text_batches
from hf_compress_bpe.measures.scoring import Scorer, compared_metrics
from hf_compress_bpe.measures.settings import BasicMetric, MetricChoice, MetricSettings
from hf_compress_bpe.measures.stats import Row, TextBatch, TokenCounter
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, parse_size
from hf_compress_bpe.progress import progress
from hf_compress_bpe.tokenizer.saving import check_output_file, files_of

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
    fit_data: Any = None,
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
        fit_data: Other text to fit the held-out n-gram models on. By default, each half of a data
            set is scored by a model of the other half.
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


def run_measurement(keywords: Mapping[str, Any], outputs: Sequence[Path] = ()) -> Measurement:
    """`keywords` are all those of `measure`. None of the `outputs` may be an input."""
    metrics, settings = _chosen(keywords["metrics"]), picked(MetricSettings, keywords)
    threads, reference = keywords["threads"], keywords["reference_language"]
    threads = None if threads is None else require_int("threads", threads)
    budget = parse_size(keywords["max_memory"])
    names = [reference] if isinstance(reference, str) else []
    options, tokenizers = picked(ReadOptions, keywords), keywords["tokenizers"]
    sources = named_sources(keywords["data"], options, "data", names)
    fitted_on = [] if keywords["fit_data"] is None else [one_source(keywords["fit_data"], options)]
    if fitted_on and "conditional_entropy" not in metrics:
        raise UsageError(
            f"{option('fit_data')} serves only conditional_entropy. Add that to "
            f"{option('metrics')}, or leave {option('fit_data')} out."
        )
    check_outputs(outputs, tokenizers.values() if outputs else (), [*sources.values(), *fitted_on])
    if not sources:
        raise UsageError("data is empty; pass at least one data set.")
    if reference is not None:
        checked_reference(sources, reference)
    result, show = Measurement([], _named_encoders(tokenizers), {}), keywords["show_progress"]
    fit = FitText(fitted_on[0], list(result.encoders.values()), threads) if fitted_on else None
    if fit:
        _read_fit_text(fit, budget, show)
    for name, source in sources.items():
        _add_rows(result, name, source, Scorer(metrics, settings, threads), fit, budget, show)
    if reference is not None:
        for tokenizer in result.encoders:
            add_parity(
                {r["data"]: r for r in result.rows if r["tokenizer"] == tokenizer}, reference
            )
    return result


def check_outputs(
    outputs: Sequence[Path], tokenizers: Iterable[Any], sources: Collection[Source]
) -> None:
    taken = {path for tokenizer in tokenizers for path in files_of(tokenizer)}
    for path in outputs:
        if path.resolve() in taken:
            raise UsageError(f"{path} is also an input or another output; name another file.")
        check_output_file(path, overwrite=True)
        taken.add(path.resolve())
    lost = "{} is also an input, and would be lost. Name another file."
    refuse_inputs_among(outputs, sources, lost)


def _chosen(metrics: Any) -> list[str]:
    known = compared_metrics()
    asked = known if metrics is None else as_list(metrics)
    for name in asked:
        if name == "language_parity":
            raise UsageError(f"For {name}, name a data set with {option('reference_language')}.")
        if name == "vocabulary_health":
            raise UsageError(f"For {name}, use audit.")
        require_choice("Each metric", name, ("basic", *known))
    return [name for name in known if name in (*get_args(BasicMetric), *asked)]


def _read_fit_text(fit: FitText, budget: int, show: bool) -> None:
    name = option("fit_data")
    for batch, scale in _batches(fit.source, f"Reading {name}", show):
        fit.add(batch)
        _check_memory(name, fit.counters.values(), scale, budget)
    if show:
        fit.source.report(name)


def _add_rows(
    result: Measurement,
    name: str,
    source: Source,
    scorer: Scorer,
    fit: FitText | None,
    budget: int,
    show: bool,
) -> None:
    encoders = list(result.encoders.values())
    units = PairedUnits(encoders) if encoders[1:] or scorer.keeps_ids else None
    fitted, shared = fit.counters.values() if fit else (), 0
    for batch, scale in _batches(source, f"Measuring {name}", show):
        result.excerpts.setdefault(name, "\n".join(batch.texts[:20])[:EXCERPT_CHARACTERS])
        scorer.add_text(batch)
        ids = [scorer.add_tokens(encoder, batch).rows for encoder in encoders]
        if units:
            units.add(batch, ids)
        del ids  # or two batches of them would be held at once
        shared += fit.bytes_shared_with(batch) if fit else 0
        if scorer.keeps_ids:
            _check_memory(name, scorer.counters.values(), scale, budget, fitted)
    if show:
        source.report(name)
    warn_of_overlap(name, shared / source.stats.bytes)
    result.rows.extend(_scored_rows(name, result.encoders, scorer, units, fit))


def _batches(source: Source, label: str, show: bool) -> Iterator[tuple[TextBatch, float]]:
    """Each with how many times the text so far the whole is, as far as can be told."""
    read = 0
    with progress(label, source.size_hint, "B", show=show) as advance:
        for batch in text_batches(source.parts()):
            read += sum(batch.sizes)
            yield batch, source.expected_bytes() / read
            advance(sum(batch.sizes))


def _scored_rows(
    data: str,
    encoders: Mapping[str, Encoder],
    scorer: Scorer,
    units: PairedUnits | None,
    fit: FitText | None,
) -> list[Row]:
    rows = []
    for index, (name, encoder) in enumerate(encoders.items()):
        stats, fitting = scorer.counters.pop(encoder).finish(), {}
        if units and scorer.keeps_ids:
            fitted = fit.counters[encoder].finish() if fit else None
            stats = replace(stats, fit=fitted, unit_ends=units.token_ends(index, stats.lengths))
            fitting = {"kneser_ney_fit": fit_size(stats)}
        rows.append({"tokenizer": name, "data": data, **scorer.row_of(stats), **fitting})
    rank_by_length(rows, units)
    if units and BITS_BY_UNIT in rows[0]:
        rank_by_held_out_bits(rows, units, [row.pop(BITS_BY_UNIT) for row in rows])
    return rows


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


def _check_memory(
    name: str,
    counters: Collection[TokenCounter],
    scale: float,
    budget: int,
    fitted: Collection[TokenCounter] = (),
) -> None:
    needed, forecast = (memory_needed(counters, by, fitted) for by in (1, max(scale, 1)))
    if needed > budget or forecast > budget * _FORECAST_MARGIN:
        roughly = "about" if scale > _FORECAST_MARGIN else "at least"
        raise UsageError(
            f"Conditional entropy holds every token of {name}, which takes "
            f"{roughly} {human_bytes(forecast)}, and the budget is "
            f"{human_bytes(budget)}. Raise {option('max_memory')}, pass less text or fewer "
            f"tokenizers, or leave that metric out, as with {option('metrics', 'basic')}."
        )
