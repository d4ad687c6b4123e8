"""From the scores of a trial's models to its rows, its verdict and its curves."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from hf_compress_bpe.comparing.bootstrap import MAX_RANKED_LOSS
from hf_compress_bpe.comparing.summary import cell
from hf_compress_bpe.comparing.verdict import listed, percent
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import LOSS_MARK, Line, line_plot
from hf_compress_bpe.report.tables import Table, table
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.result import Headline, StudyResult
from hf_compress_bpe.trials.comparison import Scored, by_seed, change, compute_worth
from hf_compress_bpe.trials.entrants import Entrant
from hf_compress_bpe.trials.plan import Plan
from hf_compress_bpe.trials.runs import Run, unit_starts
from hf_compress_bpe.trials.sizes import LEAST_STEPS

# Beyond this, one halving says little about what compute would gain.
_FURTHEST_WORTH = 4
_NOTABLY_LARGER = 1.1


def described(plan: Plan, entrants: Sequence[Entrant], seeds: int) -> str:
    size, first = plan.size, entrants[0]
    return (
        f"a transformer of {size.layers} layers and width {size.width} "
        f"({size.parameters(first.rows) / 1e6:.2g}M parameters with {first.name}), for "
        f"{plan.steps:,} steps of {size.step_tokens:,} tokens, with {seeds} seed{'s' * (seeds > 1)}"
    )


def result_of(
    plan: Plan,
    entrants: Sequence[Entrant],
    seeds: int,
    shares: Mapping[str, float],
    journal: Mapping[str, Row],
) -> StudyResult:
    def scored(runs: Sequence[Run]) -> list[Scored]:
        sources = []
        for at, (name, stream) in enumerate(runs[0].entrant.held_out.items()):
            sizes = np.add.reduceat(np.diff(stream.byte_bounds), unit_starts(stream))
            bits = np.array([journal[run.key]["bits"][at] for run in runs])
            sources.append(Scored(bits, sizes, shares[name]))
        return sources

    runs = list(zip(*(plan.runs(entrants, seed) for seed in range(seeds)), strict=True))
    scores = list(map(scored, runs))
    baseline, doubling = by_seed(scores[0]), 0.0
    if entrants[1:]:
        doubling = float(by_seed(scored([plan.half_run(entrants)]))[0] - baseline[0])
    rows = [_row(own[0], each, scores[0]) for own, each in zip(runs, scores, strict=True)]
    for row in rows:
        row["ranked"] = _keeps_text(row) and row["steps"] >= LEAST_STEPS
        saved = rows[0]["bits_per_byte"] - row["bits_per_byte"]
        row["compute_worth"] = compute_worth(saved, doubling)
    curves = {own[0].entrant.name: _curve([journal[run.key] for run in own]) for own in runs}
    advice = ("One seed gives no interval. " if seeds == 1 else "") + plan.advice(seeds)
    best, verdict = _verdict(rows, scores, advice)
    findings = {
        "best": best,
        "verdict": verdict,
        "model": {**plan.size._asdict(), "seeds": seeds},
        "curves": curves,
    }
    headline: Headline = [verdict, *_alerts(rows), *_tables(rows), _method(plan, entrants, rows)]
    return StudyResult(rows, findings, "Trial", headline, partial(_plots, curves))


def _row(run: Run, own: Sequence[Scored], baseline: Sequence[Scored]) -> Row:
    def figures(part: slice) -> Row:
        return {
            "bits_per_byte": float(by_seed(own[part]).mean()),
            "change": change(own[part], baseline[part]),
            "held_out_bytes": sum(int(each.unit_bytes.sum()) for each in own[part]),
        }

    entrant = run.entrant
    return {
        "tokenizer": entrant.name,
        **figures(slice(None)),
        "bits_per_byte_by_seed": by_seed(own).tolist(),
        "shares_spelling": bool(entrant.features),
        "vocab_size": entrant.encoder.vocab_size,
        **entrant.on_held_out(),
        "parameters": run.size.parameters(entrant.rows),
        "steps": run.steps,
        "flops": run.steps * run.size.step_flops(entrant.rows),
        "trained_bytes": round(run.steps * run.size.step_tokens * entrant.training.bytes_per_id),
        "sources": {name: figures(slice(at, at + 1)) for at, name in enumerate(entrant.held_out)},
    }


def _curve(scores: Sequence[Row]) -> Row:
    """The mean over the seeds."""
    steps, bits = np.mean([each["curve"] for each in scores], axis=0).T
    return {"compute": (steps.cumsum() / steps.sum()).tolist(), "bits_per_byte": bits.tolist()}


def _verdict(
    rows: Sequence[Row], scores: Sequence[Sequence[Scored]], advice: str
) -> tuple[str | None, str]:
    """The best is named only if it can be told from every other."""
    if not rows[1:]:
        return None, f"{rows[0]['tokenizer']} gives {rows[0]['bits_per_byte']:.4f} bits per byte."
    ranked = [at for at, row in enumerate(rows) if row["ranked"]]
    if not ranked[1:]:
        return None, "The trial cannot tell, since fewer than two tokenizers can be ranked."
    best, *rest = sorted(ranked, key=lambda at: rows[at]["bits_per_byte"])
    first = rows[best]["tokenizer"]
    leads = {rows[at]["tokenizer"]: change(scores[best], scores[at]) for at in rest}
    level = [name for name, lead in leads.items() if not _is_real(lead)]
    if not level:
        second, lead = next(iter(leads.items()))
        return first, (
            f"{first} gives the best model: {-lead['value']:.2%} fewer bits per byte than "
            f"{second} (95% interval: {-lead['high']:.2%} to {-lead['low']:.2%})."
        )
    if all(len(source.unit_bytes) == 1 for source in scores[0]):
        advice = f"One block of held-out text gives no interval. Give {option('eval_data')} more."
    verdict = f"The trial cannot tell {first} from {listed(level)}. {advice}"
    if not any(leads[name]["value"] for name in level):
        verdict = f"{listed([first, *level])} tie: their models have the same scores."
    if worse := [name for name in leads if name not in level]:
        verdict = f"{first} gives a better model than {listed(worse)}. {verdict}"
    return None, verdict


def _is_real(change: Row) -> bool:
    return change["low"] is not None and not change["low"] <= 0 <= change["high"]


def _alerts(rows: Sequence[Row]) -> Iterator[Alert]:
    for row in rows:
        if not row["lossless"]:
            yield Alert(
                f"{LOSS_MARK} {row['tokenizer']} loses or normalizes text "
                f"({percent(row['reconstruction_error'])} of the characters). Its "
                "model need not predict that, which flatters its bits per byte."
                + ("" if _keeps_text(row) else " It is not ranked.")
            )
        if row["steps"] < LEAST_STEPS:
            yield Alert(
                f"{row['tokenizer']} is not ranked: at equal compute, it got under {LEAST_STEPS} "
                "steps. Give the trial more time or text."
            )
    sizes = [row["vocab_size"] for row in rows]
    if max(sizes) > _NOTABLY_LARGER * min(sizes):
        yield Alert(
            "The vocabularies differ in size, and a small model favours a small vocabulary: the "
            "output layer is most of its compute, and it meets rare tokens too seldom. A large "
            "model may rank them otherwise, so compare tokenizers of one size."
        )


def _tables(rows: Sequence[Row]) -> Headline:
    def name(row: Row) -> str:
        sharing = " + shared spelling" if row["shares_spelling"] else ""
        return f"{row['tokenizer']}{sharing}{'' if row['lossless'] else f' {LOSS_MARK}'}"

    def against_first(row: Row, figures: Row) -> list[str]:
        value, low, high = (figures["change"][key] for key in ("value", "low", "high"))
        interval = "-" if low is None else f"{low:+.2%} to {high:+.2%}"
        return ["", ""] if row is rows[0] else [f"{value:+.2%}", interval]

    columns = {
        "tokenizer": name,
        "size": cell("vocab_size", ","),
        "bytes/token": cell("bytes_per_token"),
        "steps": cell("steps", ","),
        "bits/byte": cell("bits_per_byte", ".4f"),
    }
    if rows[1:]:
        columns |= {
            "change": lambda row: against_first(row, row)[0],
            "95% interval": lambda row: against_first(row, row)[1],
            "worth": lambda row: _worth(row["compute_worth"]) if _is_real(row["change"]) else "",
        }
    by_source = [
        [source, name(row), f"{each['bits_per_byte']:.4f}", *against_first(row, each)]
        for source in rows[0]["sources"]
        for row in rows
        if (each := row["sources"][source])
    ]
    header = ["source", "tokenizer", "bits/byte", "change", "95% interval"]
    several = len(rows[0]["sources"]) > 1
    return [table(rows, columns, labels=1), *([Table(header, by_source, 2)] if several else [])]


def _worth(factor: float | None) -> str:
    if factor is None:
        return "-"
    if not 1 / _FURTHEST_WORTH <= factor <= _FURTHEST_WORTH:
        return f"{_FURTHEST_WORTH}x or more" if factor > 1 else f"{1 / _FURTHEST_WORTH}x or less"
    return f"{factor:.2f}x"


def _method(plan: Plan, entrants: Sequence[Entrant], rows: Sequence[Row]) -> str:
    seeds = len(rows[0]["bits_per_byte_by_seed"])
    comparing = (
        f" Each tokenizer got the same compute. Worth is about the compute that {entrants[0].name} "
        "would need to match. The intervals allow for the seeds and the held-out text, but not "
        "for a larger model or a longer run, where a lead can shrink."
    )
    return (
        f"Trained {described(plan, entrants, seeds)}, and scored it on "
        f"{human_bytes(rows[0]['held_out_bytes'])} of held-out text. Fewer bits are better."
        + (comparing if rows[1:] else "")
    )


def _keeps_text(row: Row) -> bool:
    return row["reconstruction_error"] < MAX_RANKED_LOSS


def _plots(curves: Mapping[str, Row]) -> list[Section]:
    first = next(iter(curves.values()))
    losses, changes = [], []
    for name, curve in curves.items():
        x, bits = 100 * np.array(curve["compute"]), np.array(curve["bits_per_byte"])
        baseline = np.interp(curve["compute"], first["compute"], first["bits_per_byte"])
        losses.append(Line(name, x.tolist(), bits.tolist()))
        changes.append(Line(name, x.tolist(), (100 * (bits / baseline - 1)).tolist()))
    plots = [line_plot("Training loss", losses, "% of the compute", "bits per byte")]
    if changes[1:]:
        plots.append(line_plot("Against the first", changes, "% of the compute", "% change"))
    return [Section("Loss curves", ["Each is the mean over the seeds.", *plots])]
