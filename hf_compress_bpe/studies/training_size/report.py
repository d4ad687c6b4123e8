"""What `study scale` concludes, and its page."""

from collections.abc import Callable, Sequence
from functools import partial

from hf_compress_bpe.comparing import summary as comparison
from hf_compress_bpe.comparing.summary import LOSS_MARK, counted_entropy, marked
from hf_compress_bpe.comparing.verdict import lost
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import Line, Plot, line_plot
from hf_compress_bpe.report.tables import Table, distinct, grouped, number
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.options import FAMILIES
from hf_compress_bpe.studies.result import StudyResult

_GAIN = 0.01
_LESS_LOST = 0.001
RULE = (
    f"More text has stopped paying at the first size from which no larger one adds {_GAIN:.0%} to "
    f"the held-out bytes per token, or saves another {_LESS_LOST:.1%} of the text from being lost."
)
_STYLES = ("-", "--", ":", "-.")
_X_LABEL = "training characters"
_MEASURES: list[tuple[str, str, Callable[[Row], float | None]]] = [
    ("Bytes per token", "more means fewer tokens", lambda r: r["bytes_per_token"]),
    ("Text lost", "% of characters", lambda r: 100 * r["reconstruction_error"]),
    ("Unigram entropy, H1", "bits per token", lambda r: r["unigram_entropy"]),
    ("Capacity utilization", "H1 / log2(size reached)", lambda r: r["capacity_utilization"]),
    ("gzip of the ids against the text", "% smaller", lambda r: 100 * r["lz_saving"]["gzip"]),
    ("Held-out bigram model", "bits per byte", lambda r: r["kneser_ney_bits_per_byte"]["2"]),
]


def scale_result(rows: list[Row], failures: list[Row]) -> StudyResult:
    curves = grouped(rows, "family", "requested_vocab_size", "data")
    enough = [
        {
            "family": family,
            "requested_vocab_size": size,
            "data": data,
            "training_characters": enough_text(curve),
        }
        for (family, size, data), curve in curves.items()
    ]
    lossy = distinct((row for row in rows if not row["lossless"]), "family")
    findings = {"rule": RULE, "enough_text": enough, "lossy_families": lossy, "failures": failures}
    headline: list[str | Alert | Table] = [_verdicts(rows), RULE, *_alerts(rows, lossy, failures)]
    return StudyResult(rows, findings, "Training size", headline, partial(_sections, rows))


def enough_text(curve: Sequence[Row]) -> int | None:
    """None if the largest size still pays. `curve` is in order of training size."""

    def pays(before: Row, after: Row) -> bool:
        return (
            after["bytes_per_token"] >= before["bytes_per_token"] * (1 + _GAIN)
            or after["reconstruction_error"] <= before["reconstruction_error"] - _LESS_LOST
        )

    for index, row in enumerate(curve[:-1]):
        if not any(pays(row, later) for later in curve[index + 1 :]):
            return row["training_characters"]
    return None


def _verdicts(rows: list[Row]) -> Table:
    body = []
    for data in distinct(rows, "data"):
        here = [row for row in rows if row["data"] == data]
        for (family, size), curve in grouped(here, "family", "requested_vocab_size").items():
            last, enough = curve[-1], enough_text(curve)
            verdict = f"at {enough:,}" if enough else "not yet" if curve[1:] else "cannot be told"
            body.append(
                [
                    data,
                    marked(family, [last]),
                    f"{size:,}",
                    f"{last['training_characters']:,}",
                    number(last["bytes_per_token"]),
                    lost(last),
                    verdict,
                ]
            )
    figures = ["most characters", "bytes/token", "text lost"]
    return Table(["data", "family", "vocabulary", *figures, "stops paying"], body, labels=2)


def _alerts(rows: list[Row], lossy: list[str], failures: list[Row]) -> list[Alert]:
    alerts = [
        Alert(
            f"{each['family']} could not be trained to {each['requested_vocab_size']:,} tokens on "
            f"{each['training_characters']:,} characters: {each['error']}"
        )
        for each in failures
    ]
    if lossy:
        worst = [
            max((r for r in rows if r["family"] == family), key=lambda r: r["reconstruction_error"])
            for family in lossy
        ]
        listed = ", ".join(f"{row['family']} up to {lost(row)}" for row in worst)
        text = f"{LOSS_MARK} Loses text to unknown tokens, which flatters its figures: {listed}."
        alerts.insert(0, Alert(text))
    return alerts


def _sections(rows: list[Row]) -> list[Section]:
    sections = []
    for (data,), here in grouped(rows, "data").items():
        size = f"Scored on {here[0]['bytes']:,} bytes that no tokenizer was trained on."
        plots = [_plot(here, *measure) for measure in _MEASURES]
        sections.append(Section(f"Text: {data}", [size, *plots]))
    sections.insert(1, _context([row for row in rows if row["in_domain"]]))
    return [*sections, Section("Every point", [comparison.UNDERSAMPLED_NOTE, _points(rows)])]


def _plot(rows: list[Row], title: str, unit: str, of: Callable[[Row], float | None]) -> Plot:
    sizes = sorted(distinct(rows, "requested_vocab_size"))
    lines = [
        _line(f"{marked(family, curve)} {_short(size)}", curve, of, _STYLES[sizes.index(size) % 4])
        for (family, size), curve in grouped(rows, "family", "requested_vocab_size").items()
    ]
    return line_plot(title, lines, _X_LABEL, unit, log_x=True)


def _short(size: int) -> str:
    return f"{size:,}" if size % 1000 else f"{size // 1000}k"


def _line(label: str, curve: list[Row], of: Callable[[Row], float | None], style: str) -> Line:
    amounts = [row["training_characters"] for row in curve]
    return Line(label, amounts, list(map(of, curve)), FAMILIES.index(curve[0]["family"]), style)


def _context(rows: list[Row]) -> Section:
    size = min(distinct(rows, "requested_vocab_size"))
    curves = grouped((row for row in rows if row["requested_vocab_size"] == size), "family")
    plots = []
    for order in rows[0]["conditional_entropy"]:
        lines = [
            _line(marked(family, curve) * (style == "-"), curve, partial(_at, key, order), style)
            for (family,), curve in curves.items()
            for key, style in comparison.CONTEXT_STYLES.items()
        ]
        plots.append(line_plot(f"H{order}", lines, _X_LABEL, "bits per token", log_x=True))
    text = f"In domain, at {size:,} tokens. Hk is the entropy of a token given the k-1 before it."
    return Section("Conditional entropy", [f"{text} {comparison.CONTEXT_NOTE}", *plots])


def _at(key: str, order: str, row: Row) -> float | None:
    return row[key][order]


def _points(rows: list[Row]) -> Table:
    orders = list(rows[0]["conditional_entropy"])
    body = [
        [
            data,
            marked(row["family"], [row]),
            f"{row['training_characters']:,}",
            f"{row['vocab_size']:,}",
            number(row["bytes_per_token"]),
            lost(row),
            number(row["capacity_utilization"]),
            number(row["unigram_entropy"], ".2f"),
            *(counted_entropy(order)(row) for order in orders),
            number(row["lz_saving"]["gzip"], "+.1%"),
        ]
        for (data,), here in grouped(rows, "data").items()
        for curve in grouped(here, "family", "requested_vocab_size").values()
        for row in curve
    ]
    header = ["data", "family", "characters", "size reached", "bytes/token", "text lost"]
    header += ["utilization", "H1", *(f"H{order}" for order in orders), "gzip saving"]
    return Table(header, body, labels=2)
