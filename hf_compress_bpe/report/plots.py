"""Plots as SVG or PNG. In SVG their text stays text, so that a browser's fonts draw any script."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import warn

FILE_FORMATS = ("svg", "png")
# Near the start of each file, by which a later run knows that it may replace it.
SIGNATURE = "Drawn by hf-compress-bpe"
# After the name of a tokenizer that does not give the text back.
LOSS_MARK = "†"
_METADATA = {
    "svg": {"Title": SIGNATURE, **dict.fromkeys(("Creator", "Date", "Format", "Type"))},
    "png": {"Software": SIGNATURE},
}
_MISSING_GLYPH = "Glyph .* missing|Matplotlib currently does not support"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#f0e442")
_HATCHES = ("", "///", "...")
_MARKERS = ("o", "s", "^")
_MAX_LABEL = 48
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#999999",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hf-compress-bpe",
    "text.usetex": False,
}


class Plot(NamedTuple):
    title: str
    figure: Any

    @property
    def svg(self) -> str:
        return self.drawn_as("svg").decode()

    def drawn_as(self, format: str) -> bytes:
        import matplotlib

        out = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as met:
            warnings.simplefilter("always")
            self.figure.savefig(out, format=format, dpi=300, metadata=_METADATA[format])
        if format == "png" and any(re.match(_MISSING_GLYPH, str(each.message)) for each in met):
            warn("The font lacks letters of a name, so a PNG has boxes. Use the SVG, or rename it.")
        return out.getvalue()


class Line(NamedTuple):
    label: str  # the legend shows the first line of each
    x: Sequence[float]
    y: Sequence[float | None]
    colour: int | None = None  # an index, to give several lines the same one
    style: str = "-"


def bar_plot(
    title: str,
    groups: Sequence[str] | None,
    series: Mapping[str, Sequence[float | None]],
    unit: str,
) -> Plot:
    """A cluster of horizontal bars for each group, with one bar of each series.

    Without groups, each series has one bar, with its name beside it.
    """
    names, clusters = list(series), len(groups or [""])
    height = 1.0 + 0.2 * clusters * (len(series) + 0.6) + _legend_height(names if groups else [""])
    with _axes(title, height) as axes:
        step, handles = 1 / (len(series) + 0.6), []
        for index, values in enumerate(series.values()):
            bars = axes.barh(
                [group + step * (index - (len(series) - 1) / 2) for group in range(clusters)],
                [value or 0 for value in values],
                height=step * 0.92,
                color=COLOURS[index % len(COLOURS)],
                hatch=_HATCHES[index // len(COLOURS) % len(_HATCHES)],
            )
            labels = ["-" if value is None else f"{value:.2f}" for value in values]
            axes.bar_label(bars, labels, padding=3, fontsize=8.5)
            handles.append(bars)
        ticks = range(clusters) if groups else [each[0].get_center()[1] for each in handles]
        axes.set_yticks(ticks, [_label(name, 24) for name in groups or names])
        axes.invert_yaxis()
        axes.margins(x=0.1, y=0.03)
        axes.set_xlabel(_label(unit))
        axes.grid(axis="x")
        return _finish(title, axes, handles if groups else [], names)


def line_plot(
    title: str,
    lines: Sequence[Line],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
    x_ticks: Sequence[float] | None = None,
    styles: Mapping[str, str] = {},
) -> Plot:
    """`styles` says what each line style means, where lines of one label have several."""
    labels = [*dict.fromkeys(line.label for line in lines), *styles.values()]
    with _axes(title, 3.1 + _legend_height(labels)) as axes:
        first: dict[str, Any] = {}
        for index, line in enumerate(lines):
            colour = index if line.colour is None else line.colour
            [drawn] = axes.plot(
                line.x,
                [math.nan if value is None else value for value in line.y],
                color=COLOURS[colour % len(COLOURS)],
                linestyle=line.style,
                marker=_MARKERS[colour // len(COLOURS) % len(_MARKERS)],
                markersize=3.5,
            )
            first.setdefault(line.label, drawn)
        keys = [axes.plot([], [], color="black", linestyle=style)[0] for style in styles]
        if log_x:
            axes.set_xscale("log")
        if x_ticks is not None:
            axes.set_xticks(x_ticks, [f"{tick:,.10g}" for tick in x_ticks])
            axes.minorticks_off()
        axes.set(xlabel=_label(x_label), ylabel=_label(y_label))
        axes.grid()
        return _finish(title, axes, [*first.values(), *keys], labels)


@contextmanager
def _axes(title: str, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        axes = Figure(figsize=(5.6, height), layout="constrained").subplots()
        axes.set_title(_label(title, 60))
        yield axes


def _legend_columns(labels: Sequence[str]) -> int:
    return max(1, 70 // (8 + max(map(len, labels), default=0)))


def _legend_height(labels: Sequence[str]) -> float:
    labels = _with_loss_note(labels)
    return 0.2 * math.ceil(len(labels) / _legend_columns(labels))


def _with_loss_note(labels: Sequence[str]) -> list[str]:
    is_needed = any(LOSS_MARK in label for label in labels)
    return [*labels, *[f"{LOSS_MARK} changes the text"] * is_needed]


def _finish(title: str, axes: Any, handles: list, labels: Sequence[str]) -> Plot:
    """Labels without handles stand elsewhere in the figure."""
    if labels := _with_loss_note(labels)[len(labels) - len(handles) :]:
        axes.figure.legend(
            [*handles, *axes.plot([], [], linestyle="none")][: len(labels)],
            list(map(_label, labels)),
            loc="outside lower center",
            ncols=_legend_columns(labels),
        )
    return Plot(title, axes.figure)


def _label(text: str, most: int = _MAX_LABEL) -> str:
    text = printable(text)
    text = text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
    # matplotlib takes $...$ for mathematics, and hides a legend's label that starts with _.
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")
