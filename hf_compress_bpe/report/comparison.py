"""The rows of `measure` as tables, for the terminal and the page."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hf_compress_bpe.report.tables import Table, number, to_text

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]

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
        columns["text lost"] = _loss
    return table_of(rows, columns)


def entropy_table(rows: Sequence[Row]) -> Table:
    columns = {"utilization": cell("capacity_utilization"), "H1": cell("unigram_entropy", ".2f")}
    orders = [order for order in rows[0].get("conditional_entropy", ()) if order != "1"]
    columns |= {f"H{order}": _counted(order) for order in orders}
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
    losses: dict[str, list[str]] = {}
    for row in rows:
        if not row.get("lossless", True):
            losses.setdefault(row["tokenizer"], []).append(f"{_loss(row)} of {row['data']}")
    return [
        f"{tokenizer} loses text ({', '.join(shares)}), which can flatter its other figures."
        for tokenizer, shares in losses.items()
    ]


def _difference(row: Row) -> str:
    if not (difference := row["bytes_per_token_difference"]):
        return ""
    value, low, high = (number(difference[key], "+.3f") for key in ("value", "low", "high"))
    return value if difference["low"] is None else f"{value} [{low}, {high}]"


def _loss(row: Row) -> str:
    percent = 100 * row["reconstruction_error"]
    if row["lossless"]:
        return "0"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"


def _counted(order: str) -> Callable[[Row], str]:
    def of(row: Row) -> str:
        bits = row["conditional_entropy"][order]
        return number(bits, ".2f") + (
            "*" if bits is not None and row["undersampled"][order] else " "
        )

    return of
