"""Any tokenizers by any data sets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from hf_compress_bpe.comparing.fitting import FitText
from hf_compress_bpe.comparing.options import MeasureOptions
from hf_compress_bpe.comparing.passes import Measurement, add_rows, read_fit_text
from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.encoding.switching import accelerated
from hf_compress_bpe.errors import UsageError, as_list, option, require_choice
from hf_compress_bpe.memory import parse_size
from hf_compress_bpe.options import takes
from hf_compress_bpe.report.outputs import check_outputs
from hf_compress_bpe.scores.parity import add_parity, checked_reference
from hf_compress_bpe.scores.scoring import Scorer, compared_metrics
from hf_compress_bpe.scores.settings import BasicMetric, MetricSettings
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder


@takes(MeasureOptions)
def measure(options: MeasureOptions) -> list[Row]:
    """Score each tokenizer on each data set, and return a row for each pair.

    `tokenizers` is one tokenizer, a list or `{name: tokenizer}`, and `data` may be `{name: data}`.
    """
    return run_measurement(options).rows


def run_measurement(
    options: MeasureOptions, outputs: Sequence[Path] = (), *, overwrite: bool = False
) -> Measurement:
    """None of the `outputs` may be an input."""
    metrics, settings = _chosen(options.metrics), options.part(MetricSettings)
    tokenizers, threads, reference = options.tokenizers, options.threads, options.reference_language
    budget = parse_size(options.max_memory)
    sources = named_sources(options.data, options, "data", [reference] if reference else [])
    fitted_on = [] if options.fit_data is None else [one_source(options.fit_data, options)]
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
    plain, show = _named_encoders(tokenizers), options.show_progress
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
