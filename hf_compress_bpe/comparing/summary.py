"""The rows of `measure` as tables, for the terminal and the page."""

from collections.abc import Callable, Iterable, Sequence

from hf_compress_bpe.comparing.verdict import leaders, lost, risks, verdict
from hf_compress_bpe.display import wrapped
from hf_compress_bpe.report.tables import WINNER_MARK, Table, number, to_text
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
    "* Undersampled: over 10% of the n-grams occur once, so the counted value is too low. "
    "The held-out figure has no such fault."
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
    orders = [order for order in rows[0].get("conditional_entropy", ()) if order != "1"]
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


def table_of(rows: Sequence[Row], columns: Columns) -> Table:
    body = [[row["data"], row["tokenizer"], *(of(row) for of in columns.values())] for row in rows]
    return Table(["data", "tokenizer", *columns], body, labels=2)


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
