"""One pass of `measure` over one text, within the memory budget."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from hf_compress_bpe.comparing.bootstrap import PairedUnits
from hf_compress_bpe.comparing.fitting import FitText, refuse_overlap
from hf_compress_bpe.comparing.ranking import rank_by_held_out_bits, rank_by_length
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.scores.conditional import BITS_BY_UNIT, fit_size, memory_needed
from hf_compress_bpe.scores.reading import read_batches
from hf_compress_bpe.scores.scoring import Scorer
from hf_compress_bpe.scores.stats import Row, TokenCounter
from hf_compress_bpe.tokenizer.encoders import Encoder

EXCERPT_CHARACTERS = 400
# A forecast from the start of a corpus must be this far over the budget to be believed.
_FORECAST_MARGIN = 1.25


class Measurement(NamedTuple):
    rows: list[Row]
    encoders: dict[str, Encoder]
    excerpts: dict[str, str]  # how each data set begins


def read_fit_text(fit: FitText, budget: int, show: bool) -> None:
    name = option("fit_data")
    for batch, scale in read_batches(fit.source, "Reading", name, show):
        fit.add(batch)
        _check_memory(name, fit.counters.values(), scale, budget)


def add_rows(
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
    for batch, scale in read_batches(source, "Measuring", name, show):
        result.excerpts.setdefault(name, "\n".join(batch.texts[:20])[:EXCERPT_CHARACTERS])
        scorer.add_text(batch)
        ids = [scorer.add_tokens(encoder, batch) for encoder in encoders]
        if units:
            units.add(batch, ids)
        del ids  # or two batches of them would be held at once
        shared += fit.bytes_shared_with(batch) if fit else 0
        if scorer.keeps_ids:
            _check_memory(name, scorer.counters.values(), scale, budget, fitted)
    refuse_overlap(name, shared / source.stats.bytes)
    result.rows.extend(_scored_rows(name, result.encoders, scorer, units, fit))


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
        if fit:
            stats = replace(stats, fit=fit.counters[encoder].finish())
        if units and scorer.keeps_ids and max(scorer.settings.orders) > 1:
            stats = replace(stats, unit_ends=units.token_ends(index, stats.lengths))
            fitting = {"kneser_ney_fit": fit_size(stats)}
        rows.append({"tokenizer": name, "data": data, **scorer.row_of(stats), **fitting})
    rank_by_length(rows, units)
    if units and BITS_BY_UNIT in rows[0]:
        rank_by_held_out_bits(rows, units, [row.pop(BITS_BY_UNIT) for row in rows])
    return rows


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
