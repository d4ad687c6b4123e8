"""Any tokenizers by any data sets."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.encoding.switching import accelerated
from hf_compress_bpe.errors import UsageError, as_list, option, picked, require_choice, require_int
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, parse_size
from hf_compress_bpe.report.outputs import check_outputs
from hf_compress_bpe.scores.fitting import FitText
from hf_compress_bpe.scores.parity import add_parity, checked_reference
from hf_compress_bpe.scores.passes import Measurement, add_rows, read_fit_text
from hf_compress_bpe.scores.scoring import Scorer, compared_metrics
from hf_compress_bpe.scores.settings import BasicMetric, MetricChoice, MetricSettings
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder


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


def run_measurement(
    keywords: Mapping[str, Any], outputs: Sequence[Path] = (), *, overwrite: bool = False
) -> Measurement:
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
    texts = [*sources.values(), *fitted_on]
    check_outputs(outputs, tokenizers.values() if outputs else (), texts, overwrite=overwrite)
    if not sources:
        raise UsageError("data is empty; pass at least one data set.")
    if reference is not None:
        checked_reference(sources, reference)
    plain, show = _named_encoders(tokenizers), keywords["show_progress"]
    encoders = {name: accelerated(each, show_progress=show) for name, each in plain.items()}
    result = Measurement([], encoders, {})
    fit = FitText(fitted_on[0], list(result.encoders.values()), threads) if fitted_on else None
    if fit:
        read_fit_text(fit, budget, show)
    for name, source in sources.items():
        add_rows(result, name, source, Scorer(metrics, settings, threads), fit, budget, show)
    if reference is not None:
        for tokenizer in result.encoders:
            add_parity(
                {r["data"]: r for r in result.rows if r["tokenizer"] == tokenizer}, reference
            )
    return result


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
