import base64
import csv
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

from hf_compress_bpe.report.page import Alert, Section, Segmentation, render_page
from hf_compress_bpe.report.plots import Line, bar_plot, line_plot
from hf_compress_bpe.report.tables import Table, to_csv, to_text
from hf_compress_bpe.tokenizer.encoders import Segment

MARKUP = '<b id="x">$a^$ {{ 1 }} [red]日本'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_a_self_contained_page():
    plots = [
        bar_plot(MARKUP, [MARKUP, "b"], {f"_{MARKUP}": [1.5, None]}, "unit"),
        line_plot(MARKUP, [Line(MARKUP, [1, 10], [None, 2])], "x", "y", log_x=True),
    ]
    pieces = Segmentation(MARKUP, [Segment(MARKUP, [1]), Segment("\u202e\n", [2, 3])])
    items = [MARKUP, Alert(MARKUP), Table([MARKUP], [[MARKUP]]), pieces, *plots]
    page = Page(render_page(MARKUP, [Section(MARKUP, items)]))
    assert page.text.count(MARKUP) == 9
    assert "\\u202e↵" in page.text
    assert not {tag for tag, _ in page.tags} & {"b", "script", "link", "a"}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 2
    for source in sources:
        svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        assert "".join(ElementTree.fromstring(svg).itertext()).count(MARKUP) >= 2


def test_terminal_tables_align_wide_characters_and_escape_controls():
    table = Table(["name", "n"], [["日本語", "1"], ["\x1b[2J", "10"]])
    assert to_text(table).split("\n") == [
        "name      n",
        "-------  --",
        "日本語    1",
        "\\x1b[2J  10",
    ]


def test_csv_holds_no_formulas_and_keeps_numbers():
    rows = [{"name": "=1+1", "h": None}, {"name": " @x,\n", "h": {"2": -0.5}}]
    assert list(csv.reader(io.StringIO(to_csv(rows)))) == [
        ["name", "h.2"],
        ["'=1+1", ""],
        ["' @x,\\n", "-0.5"],
    ]
