"""Compare each tokenizer's models with classic BPE's, seed by seed."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from scipy import stats

from benchmarks.harness import print_table
from benchmarks.language_model.plan import BASELINE, TOKENIZERS

HEADER = [
    "Tokenizer",
    "Bytes/token",
    "MB read",
    "Bits per byte, by seed",
    "Change, %",
    "95% interval",
]


def rows(runs: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    runs = sorted(runs, key=lambda run: run["seed"])
    baseline = {run["seed"]: run["bits_per_byte"] for run in runs if run["tokenizer"] == BASELINE}
    for name in TOKENIZERS:
        if not (own := [run for run in runs if run["tokenizer"] == name]):
            continue
        changes = [
            100 * (run["bits_per_byte"] / baseline[run["seed"]] - 1)
            for run in own
            if name != BASELINE and run["seed"] in baseline
        ]
        yield [
            f"`{name}`",
            f"{own[0]['bytes_per_token']:.2f}",
            f"{mean(run['trained_bytes'] for run in own) / 1e6:.0f}",
            ", ".join(f"{run['bits_per_byte']:.4f}" for run in own),
            f"{mean(changes):+.2f}" if changes else "",
            _interval(changes) if len(changes) > 1 else "",
        ]


def _interval(changes: Sequence[float]) -> str:
    return "{:+.2f} to {:+.2f}".format(*stats.ttest_1samp(changes, 0).confidence_interval())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file that train wrote")
    lines = parser.parse_args(argv).results.read_text().splitlines()
    print_table(HEADER, rows([json.loads(line) for line in lines]))


if __name__ == "__main__":
    main()
