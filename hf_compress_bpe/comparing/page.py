"""The page that `measure --html` writes."""

from collections.abc import Callable, Sequence

from hf_compress_bpe.comparing import summary as comparison
from hf_compress_bpe.comparing.measure import Measurement
from hf_compress_bpe.comparing.summary import cell, entropy_table, length_table, table_of
from hf_compress_bpe.comparing.verdict import risks, verdict
from hf_compress_bpe.report.page import Alert, Section, Segmentation, render_page
from hf_compress_bpe.report.plots import Line, Plot, bar_plot, line_plot
from hf_compress_bpe.report.tables import Table, distinct, grouped
from hf_compress_bpe.scores.stats import Row


def comparison_page(measurement: Measurement) -> str:
    rows = measurement.rows
    opening = Section("Verdict", [*verdict(rows), *map(Alert, risks(rows))])
    sections = [opening, _length(rows), _entropy(rows)]
    if "conditional_entropy" in rows[0]:
        sections.append(_context(rows))
    if "stream_bits_per_byte" in rows[0]:
        sections.append(_compression(rows))
    if "lossless" in rows[0]:
        sections.append(_fidelity(rows))
    sections += [_segmentations(measurement, name) for name in measurement.excerpts]
    return render_page("Tokenizer comparison", [*sections, _sample(rows)])


def _length(rows: Sequence[Row]) -> Section:
    plots = [
        _bars(rows, "Bytes per token", "more means fewer tokens", lambda r: r["bytes_per_token"])
    ]
    if "language_parity" in rows[0]:
        unit = f"tokens, relative to {rows[0]['reference_language']}"
        plots.append(_bars(rows, "Language parity", unit, lambda r: r["language_parity"]))
    else:
        unit = "unigram entropy / log2(vocabulary size)"
        plots.append(_bars(rows, "Capacity utilization", unit, lambda r: r["capacity_utilization"]))
    table, notes = length_table(rows), comparison.interval_note(rows)
    notes += [f"Green marks {comparison.WINNERS}."] if table.winners else []
    return Section("Length", [table, *([" ".join(notes)] if notes else []), *plots])


def _entropy(rows: Sequence[Row]) -> Section:
    text = "Hk is the counted entropy, in bits, of a token given the k-1 before it."
    if orders := [order for order in rows[0].get("conditional_entropy", ()) if order != "1"]:
        text += f" The held-out figure is that of a Kneser-Ney {orders[0]}-gram model."
    return Section("Entropy", [text, entropy_table(rows), *comparison.undersampled_note(rows)])


def _context(rows: Sequence[Row]) -> Section:
    orders = list(map(int, rows[0]["conditional_entropy"]))
    plots = []
    for (data,), here in grouped(rows, "data").items():
        lines = [
            Line(row["tokenizer"] if style == "-" else "", orders, [*row[key].values()], i, style)
            for i, row in enumerate(here)
            for key, style in comparison.CONTEXT_STYLES.items()
        ]
        plots.append(line_plot(data, lines, "order k", "bits per token", x_ticks=orders))
    return Section("How far context helps", [comparison.CONTEXT_NOTE, *plots])


def _compression(rows: Sequence[Row]) -> Section:
    columns = {"tokens/word": cell("tokens_per_word")}
    for name in rows[0]["text_bits_per_byte"]:
        columns[f"{name}, text"] = cell("text_bits_per_byte", key=name)
        columns[f"{name}, ids"] = cell("stream_bits_per_byte", key=name)
    text = "Bits per byte of text after compressing the text itself, or its ids. Lower is better."
    return Section("Compression", [text, table_of(rows, columns)])


def _fidelity(rows: Sequence[Row]) -> Section:
    columns = {
        "characters lost": cell("failed_characters", ","),
        "documents changed": cell("failed_documents", ","),
        "unknown tokens": cell("unknown_token_rate", ".2%"),
        "prompt mismatch": cell("prompt_mismatch_rate", ".1%"),
    }
    text = "A prompt mismatches when, cut after a word, it is tokenized unlike the full text."
    return Section("Round trip", [text, table_of(rows, columns)])


def _segmentations(measurement: Measurement, data: str) -> Section:
    items = []
    for name, encoder in measurement.encoders.items():
        ids = encoder.encode([measurement.excerpts[data]])[0]
        items.append(Segmentation(f"{name}: {len(ids):,} tokens", encoder.segments(ids)))
    divided = any(len(piece.ids) > 1 for item in items for piece in item.segments)
    notes = ["Underlined pieces are several tokens that divide a character."] if divided else []
    return Section(f"The start of {data}", [*notes, *items])


def _sample(rows: Sequence[Row]) -> Section:
    counts = ("documents", "bytes", "characters")
    sizes = {row["data"]: [f"{row[count]:,}" for count in counts] for row in rows}
    signatures = {row["tokenizer"]: row["signature"].replace("|", " | ") for row in rows}
    return Section(
        "Sample and settings",
        [
            Table(["data", *counts], [[name, *size] for name, size in sizes.items()]),
            Table(["tokenizer", "signature"], list(signatures.items())),
        ],
    )


def _bars(rows: Sequence[Row], title: str, unit: str, of: Callable[[Row], float | None]) -> Plot:
    series = {name: list(map(of, each)) for (name,), each in grouped(rows, "tokenizer").items()}
    return bar_plot(title, distinct(rows, "data"), series, unit)
