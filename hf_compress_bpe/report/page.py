"""One self-contained HTML page: a title, and sections of text, tables, plots and segmentations."""

import base64
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hf_compress_bpe.display import printable, visible
from hf_compress_bpe.report.plots import Plot
from hf_compress_bpe.report.tables import Table
from hf_compress_bpe.tokenizer.encoders import Encoder, Segment

TEMPLATE = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")


class Alert(NamedTuple):
    text: str


class Advice(NamedTuple):
    severity: str
    summary: str
    examples: Sequence[str]
    # Each a label and its text.
    remarks: Sequence[tuple[str, str]]


class Segmentation(NamedTuple):
    label: str
    segments: Sequence[Segment]

    @classmethod
    def of(cls, name: str, encoder: Encoder, text: str) -> "Segmentation":
        """Where the tokens do not hold the spaces between words, those are put back, with no id."""
        ids, spaced = encoder.encode([text, "a a"])
        segments = encoder.segments(ids)
        if not any(" " in piece.text for piece in encoder.segments(spaced)):
            segments = []
            for blank, word in re.findall(r"(\s*)(\S+)", text):
                segments += [Segment(blank, []), *encoder.segments(encoder.encode([word])[0])]
        return cls(f"{name}: {len(ids):,} tokens", segments)


class Section(NamedTuple):
    title: str
    # Plots in a row sit side by side.
    items: Sequence[str | Advice | Alert | Table | Plot | Segmentation]


def render_page(title: str, sections: Sequence[Section]) -> str:
    """All text is escaped, and the page has no script and makes no request."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
        lstrip_blocks=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        base64=lambda text: base64.b64encode(text.encode()).decode(),
        runs=lambda items: groupby(items, lambda item: type(item).__name__),
        visible=visible,
    )
    return environment.from_string(TEMPLATE).render(title=title, sections=sections)


def for_stdout(page: str) -> str:
    """In ASCII: the page says that it is UTF-8, and stdout may not be."""
    return page.encode("ascii", "xmlcharrefreplace").decode()
