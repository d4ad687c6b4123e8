"""The rows of `measure` as tables, for the terminal and the page."""

from collections.abc import Callable, Sequence

from hf_compress_bpe.measures.stats import Row
from hf_compress_bpe.report.tables import Table, grouped, number, to_text

Columns = dict[str, Callable[[Row], str]]

LOSS_MARK = "†"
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
    "* Undersampled: over 10% of the n-grams occur once, so the counted value is too low. "
    "Compare by the held-out figure."
)


def comparison_text(rows: Sequence[Row]) -> str:
    parts = [to_text(length_table(rows)), *interval_note(rows), "", to_text(entropy_table(rows))]
    parts += undersampled_note(rows)
    if warnings := loss_warnings(rows):
        parts += ["", *(f"Warning: {warning}" for warning in warnings)]
    return "\n".join(parts)


def length_table(rows: Sequence[Row]) -> Table:
    columns = {
        "vocabulary": cell("vocab_size", ","),
        "tokens": cell("tokens", ","),
        "bytes/token": cell("bytes_per_token"),
    }
    if any(row["bytes_per_token_difference"] for row in rows):
        columns["difference [95%]"] = _difference
    if "language_parity" in rows[0]:
        columns |= {"parity": cell("language_parity", ".2f"), "Gini": cell("parity_gini")}
    if "lossless" in rows[0]:
        columns["text lost"] = lost
    return table_of(rows, columns)


def entropy_table(rows: Sequence[Row]) -> Table:
    columns = {"utilization": cell("capacity_utilization"), "H1": cell("unigram_entropy", ".2f")}
    orders = [order for order in rows[0].get("conditional_entropy", ()) if order != "1"]
    columns |= {f"H{order}": counted_entropy(order) for order in orders}
    if orders:
        columns["held-out bits/byte"] = cell("kneser_ney_bits_per_byte", key=orders[0])
    return table_of(rows, columns)


def table_of(rows: Sequence[Row], columns: Columns) -> Table:
    body = [[row["data"], row["tokenizer"], *(of(row) for of in columns.values())] for row in rows]
    return Table(["data", "tokenizer", *columns], body, labels=2)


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


def loss_warnings(rows: Sequence[Row]) -> list[str]:
    lossy = grouped((row for row in rows if not row.get("lossless", True)), "tokenizer")
    shares = {name: [f"{lost(r)} of {r['data']}" for r in each] for (name,), each in lossy.items()}
    return [
        f"{name} loses text ({', '.join(each)}), which can flatter its other figures."
        for name, each in shares.items()
    ]


def _difference(row: Row) -> str:
    if not (difference := row["bytes_per_token_difference"]):
        return ""
    value, low, high = (number(difference[key], "+.3f") for key in ("value", "low", "high"))
    return value if difference["low"] is None else f"{value} [{low}, {high}]"


def marked(name: str, rows: Sequence[Row]) -> str:
    return name if all(row["lossless"] for row in rows) else name + LOSS_MARK


def lost(row: Row) -> str:
    percent = 100 * row["reconstruction_error"]
    if row["lossless"]:
        return "0"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"


def counted_entropy(order: str) -> Callable[[Row], str]:
    def of(row: Row) -> str:
        bits = row["conditional_entropy"][order]
        return number(bits, ".2f") + " *"[bits is not None and row["undersampled"][order]]

    return of
