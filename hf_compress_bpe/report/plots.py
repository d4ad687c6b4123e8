"""Plots as SVG. Their text stays text, so that the browser's fonts draw any script."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hf_compress_bpe.display import printable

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
    svg: str


class Line(NamedTuple):
    label: str  # an empty one is left out of the legend
    x: Sequence[float]
    y: Sequence[float | None]
    colour: int | None = None  # an index, to give several lines the same one
    style: str = "-"


def bar_plot(
    title: str, groups: Sequence[str], series: Mapping[str, Sequence[float | None]], unit: str
) -> Plot:
    """A cluster of horizontal bars for each group, with one bar of each series."""
    height = 1.0 + 0.2 * len(groups) * (len(series) + 0.6) + _legend_height(list(series))
    with _axes(title, height) as axes:
        step, handles = 1 / (len(series) + 0.6), []
        for index, values in enumerate(series.values()):
            bars = axes.barh(
                [group + step * (index - (len(series) - 1) / 2) for group in range(len(groups))],
                [value or 0 for value in values],
                height=step * 0.92,
                color=COLOURS[index % len(COLOURS)],
                hatch=_HATCHES[index // len(COLOURS) % len(_HATCHES)],
            )
            labels = ["-" if value is None else f"{value:.2f}" for value in values]
            axes.bar_label(bars, labels, padding=3, fontsize=8.5)
            handles.append(bars)
        axes.set_yticks(range(len(groups)), [_label(group, 24) for group in groups])
        axes.invert_yaxis()
        axes.margins(x=0.1, y=0.03)
        axes.set_xlabel(_label(unit))
        axes.grid(axis="x")
        return _finish(title, axes, handles, list(series))


def line_plot(
    title: str,
    lines: Sequence[Line],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
    x_ticks: Sequence[float] | None = None,
) -> Plot:
    labels = [line.label for line in lines if line.label]
    with _axes(title, 3.1 + _legend_height(labels)) as axes:
        handles: list[Any] = []
        for index, line in enumerate(lines):
            colour = index if line.colour is None else line.colour
            drawn = axes.plot(
                line.x,
                [math.nan if value is None else value for value in line.y],
                color=COLOURS[colour % len(COLOURS)],
                linestyle=line.style,
                marker=_MARKERS[colour // len(COLOURS) % len(_MARKERS)],
                markersize=3.5,
            )
            handles += drawn if line.label else []
        if log_x:
            axes.set_xscale("log")
        if x_ticks is not None:
            axes.set_xticks(x_ticks, [f"{tick:,.10g}" for tick in x_ticks])
            axes.minorticks_off()
        axes.set(xlabel=_label(x_label), ylabel=_label(y_label))
        axes.grid()
        return _finish(title, axes, handles, labels)


@contextmanager
def _axes(title: str, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes = Figure(figsize=(5.6, height), layout="constrained").subplots()
        axes.set_title(_label(title, 60))
        yield axes


def _legend_columns(labels: Sequence[str]) -> int:
    return max(1, 70 // (8 + max(map(len, labels), default=0)))


def _legend_height(labels: Sequence[str]) -> float:
    return 0.2 * math.ceil(len(labels) / _legend_columns(labels))


def _finish(title: str, axes: Any, handles: list, labels: Sequence[str]) -> Plot:
    if handles:
        axes.figure.legend(
            handles,
            list(map(_label, labels)),
            loc="outside lower center",
            ncols=_legend_columns(labels),
        )
    out = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(out, format="svg", metadata=metadata)
    return Plot(title, out.getvalue())


def _label(text: str, most: int = _MAX_LABEL) -> str:
    text = printable(text)
    text = text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
    # matplotlib takes $...$ for mathematics, and hides a legend's label that starts with _.
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")
