"""What `study size` concludes, and its page."""

from collections.abc import Callable, Sequence
from functools import partial

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import is_command_line, options
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import Line, line_plot
from hf_compress_bpe.report.tables import Table, grouped, number
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.studies.vocab_size.rules import Goal
from hf_compress_bpe.studies.vocab_size.scores import RARE_BELOW

_MAX_TICKS = 9
_MEASURES: list[tuple[str, str, Callable[[Row], float | None]]] = [
    ("Held-out bytes per token", "more means fewer tokens", lambda r: r["bytes_per_token"]),
    (
        "The model's work per byte",
        "million multiply-adds",
        lambda r: r["multiply_adds_per_byte"] / 1e6,
    ),
    ("Rare tokens", "% of the vocabulary", lambda r: 100 * r["rare_share"]),
    ("Embedding cost", "% of the model's parameters", lambda r: 100 * r["embedding_share"]),
]


def size_result(scores: list[Row], goal: Goal, sizes: Sequence[int], named: Row) -> StudyResult:
    rows = [{**row, **goal.costs(row), "recommended": False} for row in scores]
    chosen = [best for each in grouped(rows, "superwords").values() if (best := goal.choose(each))]
    for row in chosen:
        row["recommended"] = True
    # More superwords compress better whether or not a model gains, so the curve picks no share.
    best = min(chosen, key=lambda row: row["superwords"], default=None)
    recommended = best and {
        "vocab_size": best["requested_vocab_size"],
        "superwords": best["superwords"],
        "bytes_per_token": best["bytes_per_token"],
    }
    asked = (row for row in rows if row["requested_vocab_size"] in sizes or row["recommended"])
    # The sizes that the text cannot fill all end at the same vocabulary.
    shown = [same[0] for same in grouped(asked, "superwords", "vocab_size", "tokens").values()]
    headline: list[str | Alert | Table] = [
        _verdict(best, rows, goal, named),
        *_alerts(best, rows, goal, sizes),
        _table(shown),
        f"The arrow marks {goal.rule}. A rare token is used fewer than {RARE_BELOW} times in the "
        f"training text. Scored on {rows[0]['bytes']:,} held-out bytes.",
        *_by_source(shown),
    ]
    findings = {"rule": f"Take {goal.rule}.", "recommended": recommended}
    return StudyResult(rows, findings, "Vocabulary size", headline, partial(_plots, shown, sizes))


def _verdict(best: Row | None, rows: list[Row], goal: Goal, named: Row) -> str:
    if best:
        point = {"vocab_size": best["requested_vocab_size"], "superwords": best["superwords"] or 0}
        verdict = f"Recommended: {_typed(named | point)}, at {best['bytes_per_token']:.3f} bytes"
        return f"{verdict} per token. Its split is {best['split'] or 'your own'}."
    if goal.target is None:
        return "No size is recommended: all have too many rare tokens. Try smaller, or more text."
    most = max(rows, key=lambda row: row["bytes_per_token"])
    return (
        f"No size reaches {goal.target:g} bytes per token. The most is "
        f"{most['bytes_per_token']:.3f}, at {most['vocab_size']:,} tokens."
    )


def _typed(named: Row) -> str:
    if not is_command_line():
        return ", ".join(f"{name}={value!r}" for name, value in named.items())
    single = dict(named)
    repeated = [{"special_tokens": token} for token in single.pop("special_tokens", None) or ()]
    weights = single.pop("weights", None) or {}
    repeated += [{"weights": f"{name}={weight:.9g}"} for name, weight in weights.items()]
    return " ".join(map(options, [*repeated, single]))


def _alerts(best: Row | None, rows: list[Row], goal: Goal, sizes: Sequence[int]) -> list[Alert]:
    alerts = []
    if short := [r for r in rows if r["vocab_size"] < r["requested_vocab_size"]]:
        least = min(row["requested_vocab_size"] for row in short)
        alerts.append(Alert(f"The text is too short to fill every vocabulary from {least:,} up."))
    if best and goal.target is None and best["requested_vocab_size"] in (sizes[0], sizes[-1]):
        alerts.append(Alert("That is at an end of the sizes tried; one beyond it may be better."))
    return alerts


def _table(rows: list[Row]) -> Table:
    columns: dict[str, Callable[[Row], str]] = {
        "superwords": lambda row: f"{row['superwords']:g}",
        "size": lambda row: f"{row['vocab_size']:,}",
        "bytes/token": lambda row: number(row["bytes_per_token"]),
        "utilization": lambda row: number(row["capacity_utilization"]),
        "rare": lambda row: f"{row['rare_share']:.1%}",
        "embedding": lambda row: f"{row['embedding_parameters'] / 1e6:,.1f}M",
        "of model": lambda row: f"{row['embedding_share']:.1%}",
        "work/byte": lambda row: f"{row['multiply_adds_per_byte'] / 1e6:,.2f}M",
        "": lambda row: "←" if row["recommended"] else "",
    }
    return Table(list(columns), [[of(row) for of in columns.values()] for row in rows], labels=0)


def _by_source(rows: list[Row]) -> list[str | Table]:
    if not (sources := rows[0]["sources"]):
        return []
    body = [
        [f"{row['superwords']:g}", f"{row['vocab_size']:,}"]
        + [number(row["sources"][name]["bytes_per_token"]) for name in sources]
        for row in rows
    ]
    sizes = ", ".join(f"{human_bytes(each['bytes'])} of {name}" for name, each in sources.items())
    table = Table(["superwords", "size", *sources], body, labels=0)
    return [f"Bytes per token by source, on {sizes}:", table]


def _plots(rows: list[Row], sizes: Sequence[int]) -> list[Section]:
    most = max(row["vocab_size"] for row in rows)
    ticks = [size for size in sizes if size <= most][:: 1 + len(sizes) // _MAX_TICKS] or None
    plots = []
    for title, unit, of in _MEASURES:
        lines = [
            Line(f"superwords {share:g}", [r["vocab_size"] for r in curve], list(map(of, curve)))
            for (share,), curve in grouped(rows, "superwords").items()
        ]
        plots.append(line_plot(title, lines, "vocabulary size", unit, log_x=True, x_ticks=ticks))
    return [Section("Curves", plots)]
