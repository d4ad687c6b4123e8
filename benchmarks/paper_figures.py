"""Tables and plots for the paper's claims, from the output of `benchmarks.paper`."""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.harness import print_table
from hf_compress_bpe.report.plots import COLOURS
from hf_compress_bpe.studies.options import FAMILIES

CORPORA = {"en": "English", "code": "Code", "tr": "Turkish", "zh": "Chinese"}
ESTIMATES = {
    "counted": "conditional_entropy",
    "counted, shuffled": "shuffled_entropy",
    "held out": "kneser_ney_bits_per_token",
}
Rows = list[dict[str, str]]


def read(folder: Path) -> Rows:
    with (folder / "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def curve(rows: Rows, family: str, size: int = 16000, data: str = "in-domain") -> Rows:
    wanted = (family, str(size), data)
    return [r for r in rows if (r["family"], r["requested_vocab_size"], r["data"]) == wanted]


def at(rows: Rows, characters: int) -> dict[str, str]:
    """The point with the most training text, up to this much."""
    return [row for row in rows if int(row["training_characters"]) <= characters][-1]


def cells(row: dict[str, str], keys: Sequence[str], pattern: str) -> list[str]:
    return [format(float(row[key]), pattern) for key in keys]


def print_tables(studies: dict[str, Rows]) -> None:
    compressors = [f"lz_saving.{name}" for name in ("gzip", "zstd", "lzma")]
    print_table(
        ["Text", "Family", "Size", "gzip", "zstd", "lzma"],
        (
            [
                title,
                family,
                size,
                *cells(curve(studies[name], family, size)[-1], compressors, ".1%"),
            ]
            for name, title in CORPORA.items()
            for family in ("bpe", "ours")
            for size in (16000, 64000)
        ),
    )
    keys = ["unigram_entropy", *(f"{key}.{k}" for k in (4, 5) for key in ESTIMATES.values())]
    keys += ["singleton_share.5", "kneser_ney_bits_per_byte.5", "unigram_entropy_per_byte"]
    print_table(
        ["Text", "Characters", "Tokens", *keys],
        (
            [name, row["training_characters"], row["tokens"], *cells(row, keys, ".2f")]
            for name in (*CORPORA, "en-long")
            for row in (curve(studies[name], "bpe")[end] for end in (0, -1))
        ),
    )
    print_table(
        ["Text", "Family", "Size", "Utilization by training size"],
        (
            [
                name,
                family,
                size,
                " ".join(cells(r, ["capacity_utilization"], ".3f")[0] for r in rows),
            ]
            for name, size in (("en", 16000), ("en", 64000), ("en-long", 16000))
            for family in FAMILIES
            if (rows := curve(studies[name], family, size))
        ),
    )
    keys = ["bytes_per_token", "lz_saving.gzip", "unigram_entropy", "conditional_entropy.5"]
    print_table(
        ["Trained on", "Scored on", "Characters", *keys],
        (
            [name, data, row["training_characters"], *cells(row, keys, ".3f")]
            for name in CORPORA
            for data in dict.fromkeys(row["data"] for row in studies[name])
            for row in (at(curve(studies[name], "bpe", data=data), n) for n in (10**3, 10**7))
        ),
    )


def panels(titles: Sequence[str], y_label: str) -> list[Any]:
    figure = Figure(figsize=(9.6, 3.1), layout="constrained")
    row = list(figure.subplots(1, len(titles), sharey=True))
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.set(xscale="log", xlabel="training characters")
        axes.minorticks_off()
        axes.grid(color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_ylabel(y_label)
    return row


def draw(axes: Any, rows: Rows, key: str, label: str, colour: int, scale: float = 1, **style: Any):
    amounts = [int(row["training_characters"]) for row in rows]
    values = [scale * float(row[key]) for row in rows]
    axes.plot(amounts, values, marker="o", ms=3.5, label=label, color=COLOURS[colour], **style)


def save(row: list[Any], path: Path) -> None:
    from PIL import Image

    handles, labels = row[0].get_legend_handles_labels()
    row[0].figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
    row[0].figure.savefig(path, dpi=110)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path)


def draw_plots(studies: dict[str, Rows], images: Path) -> None:
    by_family = {
        "h1": ("unigram_entropy", "H1, bits per token"),
        "utilization": ("capacity_utilization", "H1 / log2(size reached)"),
    }
    for file, (key, label) in by_family.items():
        row = panels(list(CORPORA.values()), label)
        for axes, name in zip(row, CORPORA, strict=True):
            for colour, family in enumerate(FAMILIES):
                rows = curve(studies[name], family)
                mark = "" if all(each["lossless"] == "True" for each in rows) else "†"
                draw(axes, rows, key, family + mark, colour)
        save(row, images / f"paper-{file}.png")

    row = panels(list(CORPORA.values()), "gzip saving, %")
    for axes, name in zip(row, CORPORA, strict=True):
        axes.axhspan(10, 20, color="#eeeeee", label="the claim")
        for colour, family in enumerate(FAMILIES[:2]):
            for size, style in ((16000, "-"), (64000, "--")):
                rows, label = curve(studies[name], family, size), f"{family} {size // 1000}k"
                draw(axes, rows, "lz_saving.gzip", label, colour, 100, linestyle=style)
    save(row, images / "paper-lz.png")

    shown = {"English, 0.5 MB": "en", "English, 9 MB": "en-long"}
    plots = [(f"H{k}: {title}", name, k) for k in (4, 5) for title, name in shown.items()]
    row = panels([title for title, _, _ in plots], "bits per token")
    for axes, (_, name, order) in zip(row, plots, strict=True):
        rows = curve(studies[name], "bpe")
        draw(axes, rows, "unigram_entropy", "H1", 6, linestyle=":")
        for colour, (label, key) in enumerate(ESTIMATES.items()):
            draw(axes, rows, f"{key}.{order}", label, colour)
    save(row, images / "paper-context.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path)
    parser.add_argument("--images", type=Path, default=Path("docs/images"))
    arguments = parser.parse_args()
    studies = {name: read(arguments.studies / name) for name in (*CORPORA, "en-long")}
    print_tables(studies)
    arguments.images.mkdir(parents=True, exist_ok=True)
    draw_plots(studies, arguments.images)


if __name__ == "__main__":
    main()
