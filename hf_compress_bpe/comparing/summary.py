"""The rows of `measure` for the terminal, and as a page."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

from hf_compress_bpe.comparing.measure import Measurement
from hf_compress_bpe.comparing.verdict import leaders, lost, risks, verdict
from hf_compress_bpe.display import wrapped
from hf_compress_bpe.report.page import Alert, Section, Segmentation, render_page
from hf_compress_bpe.report.plots import Line, Plot, bar_plot, line_plot
from hf_compress_bpe.report.tables import (
    WINNER_MARK,
    Table,
    distinct,
    grouped,
    number,
    table,
    to_text,
)
from hf_compress_bpe.scores.conditional import MAX_SINGLETON_SHARE
from hf_compress_bpe.scores.stats import Row

Columns = dict[str, Callable[[Row], str]]

LOSS_MARK = "†"
WINNERS = "the best on each data set, and any that is level with it"
# How the three estimates of conditional entropy are drawn.
CONTEXT_STYLES = {
    "conditional_entropy": "-",
    "shuffled_entropy": ":",
    "kneser_ney_bits_per_token": "--",
}
CONTEXT_NOTE = (
    "Solid lines are counted, dotted ones are counted on shuffled tokens, and dashed ones are "
    "held out. Shuffled tokens have nothing to predict, so wherever a dotted line falls, the "
    "sample is too small for counting."
)
UNDERSAMPLED_NOTE = (
    f"* Undersampled: over {MAX_SINGLETON_SHARE:.0%} of the n-grams occur once, so the counted "
    "value is too low. The held-out figure has no such fault."
)


def comparison_text(rows: Sequence[Row]) -> str:
    sentences = [*verdict(rows), *(f"Warning: {risk}" for risk in risks(rows))]
    parts = [*map(wrapped, sentences), "", to_text(length_table(rows)), *interval_note(rows)]
    if leaders(rows, "bytes_per_token"):
        parts.append(f"{WINNER_MARK} marks {WINNERS}.")
    return "\n".join([*parts, "", to_text(entropy_table(rows)), *undersampled_note(rows)])


def length_table(rows: Sequence[Row]) -> Table:
    columns = {
        "vocabulary": cell("vocab_size", ","),
        "tokens": cell("tokens", ","),
        "bytes/token": cell("bytes_per_token"),
    }
    if any(row["bytes_per_token_difference"] for row in rows):
        columns["difference [95%]"] = _difference("bytes_per_token_difference")
    if "language_parity" in rows[0]:
        columns |= {"parity": cell("language_parity", ".2f"), "Gini": cell("parity_gini")}
    if "lossless" in rows[0]:
        columns |= {"text lost": lost, "prompt mismatch": cell("prompt_mismatch_rate", ".1%")}
    return _with_winners(table_of(rows, columns), "bytes/token", leaders(rows, "bytes_per_token"))


def entropy_table(rows: Sequence[Row]) -> Table:
    columns = {"utilization": cell("capacity_utilization"), "H1": cell("unigram_entropy", ".2f")}
    orders = _orders_with_context(rows)
    columns |= {f"H{order}": counted_entropy(order) for order in orders}
    if orders:
        columns["held-out bits/byte"] = cell("kneser_ney_bits_per_byte", key=orders[0])
    if not (orders and "kneser_ney_interval" in rows[0]):
        return table_of(rows, columns)
    if any(row["kneser_ney_difference"] for row in rows):
        columns["difference [95%]"] = _difference("kneser_ney_difference")
    else:
        columns["[95%]"] = lambda row: _bounds(row["kneser_ney_interval"], ".3f")
    winners = leaders(rows, "kneser_ney")
    return _with_winners(table_of(rows, columns), "held-out bits/byte", winners)


def _orders_with_context(rows: Sequence[Row]) -> list[str]:
    return [order for order in rows[0].get("conditional_entropy", ()) if order != "1"]


def table_of(rows: Sequence[Row], columns: Columns) -> Table:
    names = {name: itemgetter(name) for name in ("data", "tokenizer")}
    return table(rows, {**names, **columns}, labels=2)


def _with_winners(table: Table, title: str, winners: Iterable[int]) -> Table:
    return table._replace(winners={(row, table.header.index(title)) for row in winners})


def cell(name: str, pattern: str = ".3f", *, key: str | None = None) -> Callable[[Row], str]:
    return lambda row: number(row[name] if key is None else row[name][key], pattern)


def interval_note(rows: Sequence[Row]) -> list[str]:
    differences = [each for row in rows if (each := row["bytes_per_token_difference"])]
    if not differences:
        return []
    kinds = " or ".join(sorted({each["resampled"] for each in differences}, reverse=True))
    note = f"Differences are from {differences[0]['baseline']}; paired bootstrap over {kinds}."
    if any(each["low"] is None for each in differences):
        note += " Too little text gives no interval."
    return [note]


def undersampled_note(rows: Sequence[Row]) -> list[str]:
    flagged = any(any(row.get("undersampled", {}).values()) for row in rows)
    return [UNDERSAMPLED_NOTE] if flagged else []


def _difference(key: str) -> Callable[[Row], str]:
    def of(row: Row) -> str:
        if not (difference := row[key]):
            return ""
        return f"{number(difference['value'], '+.3f')} {_bounds(difference, '+.3f')}".strip()

    return of


def _bounds(interval: Row, pattern: str) -> str:
    if interval["low"] is None:
        return ""
    return f"[{interval['low']:{pattern}}, {interval['high']:{pattern}}]"


def marked(name: str, rows: Sequence[Row]) -> str:
    return name if all(row["lossless"] for row in rows) else name + LOSS_MARK


def counted_entropy(order: str) -> Callable[[Row], str]:
    def of(row: Row) -> str:
        bits = row["conditional_entropy"][order]
        return number(bits, ".2f") + " *"[bits is not None and row["undersampled"][order]]

    return of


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
    table, notes = length_table(rows), interval_note(rows)
    notes += [f"Green marks {WINNERS}."] if table.winners else []
    return Section("Length", [table, *([" ".join(notes)] if notes else []), *plots])


def _entropy(rows: Sequence[Row]) -> Section:
    text = "Hk is the counted entropy, in bits, of a token given the k-1 before it."
    if orders := _orders_with_context(rows):
        text += f" The held-out figure is that of a Kneser-Ney {orders[0]}-gram model."
    return Section("Entropy", [text, entropy_table(rows), *undersampled_note(rows)])


def _context(rows: Sequence[Row]) -> Section:
    orders = list(map(int, rows[0]["conditional_entropy"]))
    plots = []
    for (data,), here in grouped(rows, "data").items():
        lines = [
            Line(row["tokenizer"] if style == "-" else "", orders, [*row[key].values()], i, style)
            for i, row in enumerate(here)
            for key, style in CONTEXT_STYLES.items()
        ]
        plots.append(line_plot(data, lines, "order k", "bits per token", x_ticks=orders))
    return Section("How far context helps", [CONTEXT_NOTE, *plots])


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
