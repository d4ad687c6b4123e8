"""What a study returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hf_compress_bpe.display import printable
from hf_compress_bpe.report.page import Alert, Section, render_page
from hf_compress_bpe.report.tables import Table, to_text
from hf_compress_bpe.scores.stats import Row

FORMAT_VERSION = 1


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
    _headline: list[str | Alert | Table] = field(repr=False)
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
