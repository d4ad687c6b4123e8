"""What a study returns, and the parts that their reports share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hf_compress_bpe.comparing.verdict import damage
from hf_compress_bpe.display import printable
from hf_compress_bpe.report.page import Alert, Section, render_page
from hf_compress_bpe.report.plots import LOSS_MARK
from hf_compress_bpe.report.tables import Table, flatten, grouped, to_text
from hf_compress_bpe.scores.stats import Row

FORMAT_VERSION = 1

Headline = list[str | Alert | Table]


class Measure(NamedTuple):
    """What one plot shows."""

    # As the CSV names the column.
    key: str
    title: str
    unit: str
    factor: float = 1

    def of(self, rows: Iterable[Row]) -> list[float | None]:
        values = (flatten(row)[self.key] for row in rows)
        return [None if value is None else self.factor * value for value in values]


BYTES_PER_TOKEN = Measure("bytes_per_token", "Bytes per token", "more means fewer tokens")
UTILIZATION = Measure("capacity_utilization", "Capacity utilization", "H1 / log2(vocabulary size)")


@dataclass(frozen=True)
class StudyResult:
    """What `studies.scale`, `studies.size` and `studies.pretrained` return.

    Attributes:
        rows: A row for each point; `pandas.json_normalize(result.rows)` reads them.
        findings: What the study concludes from them.
    """

    rows: list[Row] = field(repr=False)
    findings: dict[str, Any]
    _title: str = field(repr=False)
    _headline: Headline = field(repr=False)
    # A function, since plots take seconds to draw.
    _sections: Callable[[], list[Section]] = field(repr=False)

    def summary(self) -> str:
        """The findings as text for a person."""
        return "\n\n".join(map(_as_text, self._headline))

    def html(self) -> str:
        """One self-contained page."""
        return render_page(self._title, [Section("Findings", self._headline), *self._sections()])


def _as_text(item: str | Alert | Table) -> str:
    if isinstance(item, Table):
        return to_text(item)
    return printable(f"Warning: {item.text}" if isinstance(item, Alert) else item)


def losses(rows: Iterable[Row], key: str) -> dict[str, Alert]:
    """A warning for each tokenizer that changes the text, by its name under `key`."""
    alerts = {}
    for (name,), lossy in grouped((row for row in rows if not row["lossless"]), key).items():
        alerts[name] = Alert(
            f"{LOSS_MARK} {name} {' and '.join(damage(lossy))} at worst,"
            " which flatters its figures."
        )
    return alerts
