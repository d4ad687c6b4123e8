"""The rows of `measure` for the terminal, and as a page."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

from hf_compress_bpe.comparing.figures import context_figures, length_figures, work_figure
from hf_compress_bpe.comparing.measure import Measurement
from hf_compress_bpe.comparing.verdict import (
    explanations,
    held_out_notes,
    leaders,
    marked,
    percent,
    risks,
    verdict,
)
from hf_compress_bpe.display import human_bytes, wrapped
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.page import Section, Segmentation, render_page
from hf_compress_bpe.report.tables import (
    WINNER_MARK,
    Table,
    grouped,
    number,
    table,
    to_text,
)
from hf_compress_bpe.scores.conditional import MAX_SINGLETON_SHARE
from hf_compress_bpe.scores.stats import Row

Columns = dict[str, Callable[[Row], str]]

WINNERS = "the best on each data set, and any that is level with it"
CONTEXT_NOTE = (
    "Shuffled tokens have nothing to predict, so wherever their line falls, the sample is too "
    "small for counting."
)
UNDERSAMPLED_NOTE = (
    f"* Undersampled: over {MAX_SINGLETON_SHARE:.0%} of the n-grams occur once, so the counted "
    "value is too low. The held-out figure has no such fault."
)


def comparison_text(rows: Sequence[Row]) -> str:
    parts = [to_text(overall_table(rows)), "", wrapped(verdict(rows)), ""]
    parts += map(wrapped, [_overall_note(rows), *explanations(rows)])
    parts += ["", to_text(length_table(rows)), *interval_note(rows)]
    if leaders(rows, "bytes_per_token"):
        parts.append(f"{WINNER_MARK} marks {WINNERS}.")
    parts += ["", to_text(entropy_table(rows))]
    return "\n".join([*parts, *map(wrapped, [*undersampled_note(rows), *held_out_notes(rows)])])


def overall_table(rows: Sequence[Row]) -> Table:
    body, first = [], rows[0]["overall"]
    for (name,), own in grouped(rows, "tokenizer").items():
        overall, is_checked = own[0]["overall"], "lossless" in own[0]
        change = overall["work_change"]
        found = [*risks(rows, name), *([] if is_checked else ["loss not checked"])]
        body.append(
            [
                marked(name, own),
                f"{overall['tokens']:,}",
                f"{overall['tokens'] / first['tokens'] - 1:+z.1%}" if change else "",
                f"{overall['multiply_adds_per_byte'] / 1e6:,.2f}M",
                f"{change['value']:+z.1%}" if change else "",
                "; ".join(found) or "none found",
            ]
        )
    header = ["tokenizer", "tokens", "change", "work/byte", "change", "risks"]
    kept = range(len(header)) if body[1:] else (0, 1, 3, 5)
    return Table([header[at] for at in kept], [[row[at] for at in kept] for row in body])


def _overall_note(rows: Sequence[Row]) -> str:
    width, layers = itemgetter("model_width", "model_layers")(rows[0]["overall"])
    data_sets = [here[0] for here in grouped(rows, "data").values()]
    mixture = ", ".join(f"{percent(row['share'])} {row['data']}" for row in data_sets)
    return (
        f"Tokens are for {human_bytes(sum(row['bytes'] for row in data_sets))} of text"
        f"{f': {mixture}' if data_sets[1:] else ''}. Work is the multiply-adds of a transformer "
        f"{width:,} wide with {layers} layers. It weighs cost, not quality."
    )


def damage_columns(rows: Sequence[Row]) -> Columns:
    columns: Columns = {"text lost": lambda row: percent(row["lost_share"])}
    if any(row["normalized_share"] for row in rows):
        columns["normalized"] = lambda row: percent(row["normalized_share"])
    return columns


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
        columns |= {**damage_columns(rows), "prompt mismatch": cell("prompt_mismatch_rate", ".1%")}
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


def counted_entropy(order: str) -> Callable[[Row], str]:
    def of(row: Row) -> str:
        bits = row["conditional_entropy"][order]
        return number(bits, ".2f") + " *"[bits is not None and row["undersampled"][order]]

    return of


def comparison_page(measurement: Measurement) -> str:
    rows = measurement.rows
    notes = [_overall_note(rows), *explanations(rows)]
    opening = Section("Verdict", [overall_table(rows), verdict(rows), *notes, work_figure(rows)])
    sections = [opening, _length(rows), _entropy(rows)]
    if "conditional_entropy" in rows[0]:
        plots = list(context_figures(rows).values())
        sections.append(Section("How far context helps", [CONTEXT_NOTE, *plots]))
    if "stream_bits_per_byte" in rows[0]:
        sections.append(_compression(rows))
    if "lossless" in rows[0]:
        sections.append(_fidelity(rows))
    sections += [_segmentations(measurement, name) for name in measurement.excerpts]
    return render_page("Tokenizer comparison", [*sections, _sample(rows)])


def _length(rows: Sequence[Row]) -> Section:
    plots = length_figures(rows).values()
    table, notes = length_table(rows), interval_note(rows)
    notes += [f"Green marks {WINNERS}."] if table.winners else []
    return Section("Length", [table, *([" ".join(notes)] if notes else []), *plots])


def _entropy(rows: Sequence[Row]) -> Section:
    text = "Hk is the counted entropy, in bits, of a token given the k-1 before it."
    if orders := _orders_with_context(rows):
        text += f" The held-out figure is that of a Kneser-Ney {orders[0]}-gram model."
    notes = [*undersampled_note(rows), *held_out_notes(rows)]
    return Section("Entropy", [text, entropy_table(rows), *notes])


def _compression(rows: Sequence[Row]) -> Section:
    columns = {"tokens/word": cell("tokens_per_word")}
    for name in rows[0]["text_bits_per_byte"]:
        columns[f"{name}, text"] = cell("text_bits_per_byte", key=name)
        columns[f"{name}, ids"] = cell("stream_bits_per_byte", key=name)
    text = "Bits per byte of text after compressing the text itself, or its ids. Lower is better."
    samples = {row["data"]: row.get("compressed_sample_bytes") for row in rows}
    if sampled := [f"{human_bytes(size)} of {name}" for name, size in samples.items() if size]:
        text += f" To save time, these are of a sample from all over: {', '.join(sampled)}."
        text += f" For the whole text, pass {option('compress_bytes', 0)}."
    return Section("Compression", [text, table_of(rows, columns)])


def _fidelity(rows: Sequence[Row]) -> Section:
    columns = {
        "characters changed": cell("failed_characters", ","),
        "documents changed": cell("failed_documents", ","),
        "unknown tokens": cell("unknown_token_rate", ".2%"),
        "prompt mismatch": cell("prompt_mismatch_rate", ".1%"),
    }
    text = "A prompt mismatches when, cut after a word, it is tokenized unlike the full text."
    return Section("Round trip", [text, table_of(rows, columns)])


def _segmentations(measurement: Measurement, data: str) -> Section:
    text = measurement.excerpts[data]
    items = [Segmentation.of(name, encoder, text) for name, encoder in measurement.encoders.items()]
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
