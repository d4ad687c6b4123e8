"""Any tokenizers by any data sets."""

from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from hf_compress_bpe.comparing.bootstrap import (
    PairedUnits,
    Resampled,
    rank_by_held_out_bits,
    rank_by_length,
)
from hf_compress_bpe.comparing.figures import figure_paths, write_figures
from hf_compress_bpe.comparing.options import MeasureOptions
from hf_compress_bpe.comparing.overall import add_overall
from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.held_out import NOTABLE_OVERLAP
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.errors import UsageError, as_list, option, require_choice
from hf_compress_bpe.memory import parse_size
from hf_compress_bpe.options import takes
from hf_compress_bpe.report.outputs import check_outputs
from hf_compress_bpe.scores.conditional import BITS_BY_UNIT, fit_size, memory_needed
from hf_compress_bpe.scores.options import BasicMetric, MetricSettings
from hf_compress_bpe.scores.parity import add_parity, checked_reference
from hf_compress_bpe.scores.reading import read_batches
from hf_compress_bpe.scores.scoring import Scorer, compared_metrics
from hf_compress_bpe.scores.stats import Row, TextBatch, TokenCounter
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder
from hf_compress_bpe.tokenizer.saving import output_path
from hf_compress_bpe.training.mixing.plan import checked_shares

EXCERPT_CHARACTERS = 400
# A forecast from the start of a corpus must be this far over the budget to be believed.
_FORECAST_MARGIN = 1.25


class Measurement(NamedTuple):
    rows: list[Row]
    encoders: dict[str, Encoder]
    excerpts: dict[str, str]  # how each data set begins


class _FitText:
    """The separate text on which the Kneser-Ney models are fitted."""

    def __init__(
        self, source: Source, encoders: Iterable[Encoder], options: MeasureOptions
    ) -> None:
        self.counters = {each: TokenCounter(each, True, options.threads) for each in encoders}
        name, hashes = option("fit_data"), array("q")
        for batch, scale in read_batches(source, "Reading", name, options.show_progress):
            hashes.extend(map(hash, batch.texts))
            for counter in self.counters.values():
                counter.add(batch)
            _check_memory(name, self.counters.values(), scale, options)
        self._hashes = np.unique(hashes)

    def bytes_shared_with(self, batch: TextBatch) -> int:
        hashes = np.fromiter(map(hash, batch.texts), np.int64)
        nearest = self._hashes.take(np.searchsorted(self._hashes, hashes), mode="clip")
        return int(np.dot(nearest == hashes, batch.sizes))


@takes(MeasureOptions)
def measure(options: MeasureOptions) -> list[Row]:
    """Score each tokenizer on each data set, and return a row for each pair.

    `tokenizers` is one tokenizer, a list or `{name: tokenizer}`, and `data` may be `{name: data}`.
    """
    rows = run_measurement(options).rows
    if options.plots is not None:
        write_figures(output_path(options.plots), rows)
    return rows


def run_measurement(options: MeasureOptions, outputs: Sequence[Path] = ()) -> Measurement:
    """`outputs` and the files of the figures are checked, for the caller to write."""
    metrics, settings = _chosen(options.metrics), options.part(MetricSettings)
    tokenizers, reference = options.tokenizers, options.reference_language
    parse_size(options.max_memory)  # A mistyped size is refused whatever the metrics.
    shares = options.share or {}
    sources = named_sources(options.data, options, "data", [*shares, *filter(None, [reference])])
    fitted_on = [] if options.fit_data is None else [one_source(options.fit_data, options)]
    if fitted_on and "conditional_entropy" not in metrics:
        raise UsageError(
            f"{option('fit_data')} serves only conditional_entropy. Add that to "
            f"{option('metrics')}, or leave {option('fit_data')} out."
        )
    texts = [*sources.values(), *fitted_on]
    if options.plots is not None:
        outputs = [*outputs, *figure_paths(output_path(options.plots, "plots"), sources)]
    specs = tokenizers.values() if isinstance(tokenizers, Mapping) else ()
    check_outputs(outputs, specs, texts, overwrite=options.overwrite)
    if not sources:
        raise UsageError("data is empty; pass at least one data set.")
    if reference is not None:
        checked_reference(sources, reference)
    for name in shares:
        require_choice(f"Each name in {option('share')}", name, sources)
    fixed = checked_shares(shares, {}, list(sources))
    plain, show = named_encoders(tokenizers), options.show_progress
    encoders = {name: compiled_encoder(each, show_progress=show) for name, each in plain.items()}
    fit = _FitText(fitted_on[0], encoders.values(), options) if fitted_on else None
    result, resampled = Measurement([], encoders, {}), {}
    for name, source in sources.items():
        scorer = Scorer(metrics, settings, options.threads)
        if lengths := _add_rows(result, name, source, scorer, fit, options):
            resampled[name] = lengths
    if reference is not None:
        for tokenizer in result.encoders:
            add_parity(
                {r["data"]: r for r in result.rows if r["tokenizer"] == tokenizer}, reference
            )
    add_overall(result.rows, resampled, fixed, options)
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


def named_encoders(tokenizers: Any) -> dict[str, Encoder]:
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


def _add_rows(
    result: Measurement,
    name: str,
    source: Source,
    scorer: Scorer,
    fit: _FitText | None,
    options: MeasureOptions,
) -> Resampled | None:
    """One pass over one data set, for all the tokenizers. Returns their bytes per token."""
    encoders = list(result.encoders.values())
    units = PairedUnits(encoders) if encoders[1:] or scorer.keeps_ids else None
    fitted, shared = fit.counters.values() if fit else (), 0
    for batch, scale in read_batches(source, "Measuring", name, options.show_progress):
        result.excerpts.setdefault(name, "\n".join(batch.texts[:20])[:EXCERPT_CHARACTERS])
        scorer.add_text(batch)
        ids = [scorer.add_tokens(encoder, batch) for encoder in encoders]
        if units:
            units.add(batch, ids)
        del ids  # or two batches of them would be held at once
        shared += fit.bytes_shared_with(batch) if fit else 0
        if scorer.keeps_ids:
            _check_memory(name, scorer.counters.values(), scale, options, fitted)
    if (share := shared / source.stats.bytes) >= NOTABLE_OVERLAP:
        raise UsageError(
            f"{share:.0%} of {name} is also in {option('fit_data')}, so its bits per byte would "
            f"not be those of held-out text. Fit on other text, or leave {option('fit_data')} out."
        )
    lengths = units.bytes_per_token() if units and encoders[1:] else None
    result.rows.extend(_scored_rows(name, result.encoders, scorer, units, lengths, fit))
    return lengths


def _scored_rows(
    data: str,
    encoders: Mapping[str, Encoder],
    scorer: Scorer,
    units: PairedUnits | None,
    lengths: Resampled | None,
    fit: _FitText | None,
) -> list[Row]:
    rows: list[Row] = []
    for index, (name, encoder) in enumerate(encoders.items()):
        stats, fitting = scorer.counters.pop(encoder).finish(), {}
        if fit:
            stats = replace(stats, fit=fit.counters[encoder].finish())
        if units and scorer.keeps_ids and max(scorer.settings.orders) > 1:
            stats = replace(stats, unit_ends=units.token_ends(index, stats.lengths))
            fitting = {"kneser_ney_fit": fit_size(stats)}
        row = {"tokenizer": name, "data": data, **scorer.row_of(stats), **fitting}
        # This much of a loss shows whatever the metrics.
        rows.append(row | {"unknown_token_rate": stats.unknown_token_rate()})
    rank_by_length(rows, lengths)
    if units and BITS_BY_UNIT in rows[0]:
        rank_by_held_out_bits(rows, units, [row.pop(BITS_BY_UNIT) for row in rows])
    return rows


def _check_memory(
    name: str,
    counters: Collection[TokenCounter],
    scale: float,
    options: MeasureOptions,
    fitted: Collection[TokenCounter] = (),
) -> None:
    budget = parse_size(options.max_memory)
    needed, forecast = (memory_needed(counters, by, fitted) for by in (1, max(scale, 1)))
    if needed > budget or forecast > budget * _FORECAST_MARGIN:
        roughly = "about" if scale > _FORECAST_MARGIN else "at least"
        raise UsageError(
            f"Conditional entropy holds every token of {name}, which takes "
            f"{roughly} {human_bytes(forecast)}, and the budget is "
            f"{human_bytes(budget)}. Raise {option('max_memory')}, pass less text or fewer "
            f"tokenizers, or leave that metric out, as with {option('metrics', 'basic')}."
        )
