"""The tables and the page of `study pretrained`."""

from functools import partial
from typing import NamedTuple

from hf_compress_bpe.comparing import summary as comparison
from hf_compress_bpe.comparing.summary import LOSS_MARK, marked
from hf_compress_bpe.comparing.verdict import lost
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import Plot, bar_plot
from hf_compress_bpe.report.tables import Table, distinct, grouped, number
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.result import StudyResult


class _Figure(NamedTuple):
    key: str
    title: str
    unit: str


_FIGURES = {
    "domain": [
        _Figure("bytes_per_token", "Bytes per token", "more means fewer tokens"),
        _Figure("capacity_utilization", "Capacity utilization", "H1 / log2(vocabulary size)"),
    ],
    "language": [
        _Figure("language_parity", "Tokens for the same text", "relative to {reference_language}"),
        _Figure("tokens_per_character", "Tokens per character", "above 1, characters are divided"),
    ],
    "format": [
        _Figure("tokens_per_record", "Tokens per record", "for the same table"),
        _Figure("tokens_against_csv", "Tokens against CSV", "relative to CSV"),
    ],
}


def pretrained_result(
    rows: list[Row], failures: list[Row], records: int, made_up: bool
) -> StudyResult:
    headline: list[str | Alert | Table] = [
        Alert(f"{each['tokenizer']} is left out. {each['error']}") for each in failures
    ]
    for (kind,), here in grouped(rows, "kind").items():
        figure = _FIGURES[kind][0]
        table = f"of {records:,} {'made-up orders' if made_up else 'records'}"
        unit = f"{figure.unit} {table}" if kind == "format" else figure.unit.format(**here[0])
        headline += [f"{figure.title} ({unit}):", _table(kind, here, figure.key)]
    lossy = grouped((row for row in rows if not row["lossless"]), "tokenizer")
    for (name,), losses in lossy.items():
        worst = max(losses, key=lambda row: row["reconstruction_error"])
        headline.append(
            Alert(
                f"{LOSS_MARK} {name} loses text, up to {lost(worst)} (of {worst['data']}), "
                "which flatters its figures."
            )
        )
    findings = {"lossy_tokenizers": [name for (name,) in lossy], "failures": failures}
    return StudyResult(rows, findings, "Pretrained tokenizers", headline, partial(_sections, rows))


def _by_tokenizer(rows: list[Row]) -> dict[str, list[Row]]:
    return {marked(name, each): each for (name,), each in grouped(rows, "tokenizer").items()}


def _table(kind: str, rows: list[Row], key: str) -> Table:
    columns = _by_tokenizer(rows)
    body = [
        [data, *(number(row[key], ".2f") for row in here)]
        for (data,), here in grouped(rows, "data").items()
    ]
    if kind == "language":
        body.append(["Gini", *(number(each[0]["parity_gini"], ".2f") for each in columns.values())])
    return Table([kind, *columns], body)


def _sections(rows: list[Row]) -> list[Section]:
    sections = [
        Section(f"{kind.title()}s", [_plot(here, figure) for figure in _FIGURES[kind]])
        for (kind,), here in grouped(rows, "kind").items()
    ]
    if domains := [row for row in rows if row["kind"] == "domain"]:
        by_data = [row for here in grouped(domains, "data").values() for row in here]
        sections.append(
            Section(
                "Entropy",
                [comparison.entropy_table(by_data), *comparison.undersampled_note(by_data)],
            )
        )
    sizes = [
        [kind, data, f"{here[0]['bytes']:,}", f"{here[0]['characters']:,}"]
        for (kind, data), here in grouped(rows, "kind", "data").items()
    ]
    return [
        *sections,
        Section("Samples", [Table(["kind", "data", "bytes", "characters"], sizes, 2)]),
    ]


def _plot(rows: list[Row], figure: _Figure) -> Plot:
    series = {name: [row[figure.key] for row in each] for name, each in _by_tokenizer(rows).items()}
    return bar_plot(figure.title, distinct(rows, "data"), series, figure.unit.format(**rows[0]))
