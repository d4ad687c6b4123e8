"""The figures of `measure`, for its page and as files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from hf_compress_bpe.comparing.verdict import marked
from hf_compress_bpe.report.plots import FILE_FORMATS, Line, Plot, bar_plot, line_plot
from hf_compress_bpe.report.tables import distinct, grouped
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.tokenizer.saving import atomic_file, explaining_write_errors

# The three estimates of conditional entropy: how each is drawn, and its name in a legend.
CONTEXT_STYLES = {
    "conditional_entropy": ("-", "counted"),
    "shuffled_entropy": (":", "counted, shuffled"),
    "kneser_ney_bits_per_token": ("--", "held out"),
}
# A figure with a bar for each tokenizer and data set: its key in a row, its title and its unit.
_BARS = {
    "bytes-per-token": ("bytes_per_token", "Bytes per token", "bytes per token"),
    "capacity-utilization": ("capacity_utilization", "Capacity utilization", "H1 / log2(size)"),
    "language-parity": ("language_parity", "Language parity", "tokens, relative to {}"),
}
_WORK = "work-per-byte"


def work_figure(rows: Sequence[Row]) -> Plot:
    series = {
        name: [own[0]["overall"]["multiply_adds_per_byte"] / 1e6]
        for name, own in _by_tokenizer(rows).items()
    }
    title = "Work of a model {model_width:,} wide with {model_layers} layers"
    unit = "million multiply-adds per byte"
    return bar_plot(title.format(**rows[0]["overall"]), None, series, unit)


def length_figures(rows: Sequence[Row]) -> dict[str, Plot]:
    figures, groups = {}, distinct(rows, "data")
    for name, (key, title, unit) in _BARS.items():
        if key in rows[0]:
            series = {label: [r[key] for r in own] for label, own in _by_tokenizer(rows).items()}
            unit = unit.format(rows[0].get("reference_language"))
            figures[name] = bar_plot(title, groups, series, unit)
    return figures


def context_figures(rows: Sequence[Row]) -> dict[str, Plot]:
    if "conditional_entropy" not in rows[0]:
        return {}
    orders, figures = list(map(int, rows[0]["conditional_entropy"])), {}
    by_data, styles = grouped(rows, "data"), dict(CONTEXT_STYLES.values())
    for name, here in zip(_context_names(distinct(rows, "data")), by_data.values(), strict=True):
        lines = [
            Line(marked(row["tokenizer"], [row]), orders, [*row[key].values()], colour, style)
            for colour, row in enumerate(here)
            for key, (style, _) in CONTEXT_STYLES.items()
        ]
        title, axes = f"Entropy given context: {here[0]['data']}", ("order k", "bits per token")
        figures[name] = line_plot(title, lines, *axes, x_ticks=orders, styles=styles)
    return figures


def figure_paths(folder: Path, data_names: Iterable[str]) -> list[Path]:
    """All that `write_figures` may write."""
    names = [_WORK, *_BARS, *_context_names(data_names)]
    return [folder / f"{name}.{suffix}" for name in names for suffix in FILE_FORMATS]


def write_figures(folder: Path, rows: Sequence[Row]) -> None:
    figures = {_WORK: work_figure(rows), **length_figures(rows), **context_figures(rows)}
    for name, plot in figures.items():
        for suffix in FILE_FORMATS:
            path = folder / f"{name}.{suffix}"
            with explaining_write_errors(path), atomic_file(path) as temporary:
                temporary.write_bytes(plot.drawn_as(suffix))


def _context_names(data_names: Iterable[str]) -> list[str]:
    """The number keeps them apart, whatever a file's name cannot hold."""
    words = (re.sub(r"\W+", "-", name).strip("-")[-40:] for name in data_names)
    return [f"context-{number}-{name}" for number, name in enumerate(words, 1)]


def _by_tokenizer(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {marked(name, own): own for (name,), own in grouped(rows, "tokenizer").items()}
