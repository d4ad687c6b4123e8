"""Tables for terminals and pages, and rows as CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from hf_compress_bpe.display import printable
from hf_compress_bpe.scores.stats import Row

WINNER_MARK = "←"
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[-+]?\d.*|- ?|")


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # leading columns that hold names
    winners: Set[tuple[int, int]] = frozenset()  # the row and column of each

    def is_numeric(self, column: int) -> bool:
        return column >= self.labels and all(_NUMBER.fullmatch(row[column]) for row in self.rows)


def table(rows: Iterable[Row], columns: Mapping[str, Callable[[Row], str]], labels: int) -> Table:
    return Table(list(columns), [[of(row) for of in columns.values()] for row in rows], labels)


def number(value: float | None, pattern: str = ".3f") -> str:
    """A cell for a value that may be undefined."""
    return "-" if value is None else format(value, pattern)


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple, list[Row]]:
    groups: dict[tuple, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def distinct(rows: Iterable[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def to_text(table: Table) -> str:
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    for column in {column for _, column in table.winners}:
        for row, line in enumerate(lines[1:]):
            line[column] += f" {WINNER_MARK}" if (row, column) in table.winners else "  "
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = list(map(table.is_numeric, range(len(widths))))
    lines.insert(1, ["-" * width for width in widths])

    def pad(cell: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if right else cell + space

    return "\n".join("  ".join(map(pad, line, widths, numeric)).rstrip() for line in lines)


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a": {"2": 1}}` gives `{"a.2": 1}`."""
    flat = {}
    for key, value in row.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": each for inner, each in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def to_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    """Undefined values are empty cells. No text can be taken for a formula by a spreadsheet."""
    flat = list(map(flatten, rows))
    keys = list(dict.fromkeys(key for row in flat for key in row))
    parents = {key.rpartition(".")[0] for key in keys}
    keys = [k for k in keys if k not in parents or any(row.get(k) is not None for row in flat)]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_inert, keys))
    writer.writerows([_inert(row.get(key)) for key in keys] for row in flat)
    return out.getvalue()


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
