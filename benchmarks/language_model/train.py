"""Train and score the models. This needs only torch 2.9 or newer, numpy and tokenizers.

Each finished run is a line of the results file, so the same command continues where it stopped.
"""

import argparse
import json
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness import read_corpus
from benchmarks.language_model.model import Model, fit, nats
from benchmarks.language_model.plan import FORMAT_VERSION, SIZES, TOKENIZERS, Size
from benchmarks.language_model.text import (
    Document,
    encoded,
    fingerprint,
    losslessly_encoded,
    read_tokenizer,
    training_windows,
)

_SCORED_WINDOWS_PER_PASS = 16


@torch.no_grad()
def held_out_bits(model: Model, documents: Sequence[Document], context: int) -> float:
    """Every token of every document is predicted once, its end token too."""
    end = documents[0].ids[-1:]
    stream = torch.from_numpy(np.concatenate([end, *(ids for ids, _ in documents)]))
    stream = stream.long().to(model.output.weight.device)
    *whole, last = (stream[at : at + context + 1] for at in range(0, len(stream) - 1, context))
    batches = torch.stack(whole).split(_SCORED_WINDOWS_PER_PASS) if whole else ()
    model.eval()
    return sum(nats(model, batch).item() for batch in (*batches, last[None])) / math.log(2)


def run(
    size: Size, train: Sequence[Document], test: Sequence[Document], seed: int, device: torch.device
) -> dict[str, Any]:
    windows, trained_bytes = training_windows(train, size.steps * size.batch, size.context, seed)
    torch.manual_seed(seed)
    model = Model(size).to(device)
    fit(model, windows.to(device), size)
    test_bytes = sum(text_bytes for _, text_bytes in test)
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "torch": torch.__version__,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "trained_tokens": windows[:, 1:].numel(),
        "trained_bytes": trained_bytes,
        "test_bytes": test_bytes,
        "bytes_per_token": test_bytes / sum(len(ids) - 1 for ids, _ in test),
        "bits_per_byte": held_out_bits(model, test, size.context) / test_bytes,
    }


def finished_runs(results: Path, setting: dict[str, Any]) -> set[tuple[int, str]]:
    runs = [json.loads(line) for line in results.read_text().splitlines()]
    if any(run.get(key) != value for run in runs for key, value in setting.items()):
        raise SystemExit(f"{results} holds runs of another size or folder. Choose other --results.")
    return {(run["seed"], run["tokenizer"]) for run in runs}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of prepare")
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--results", type=Path, required=True, help="a JSON Lines file")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no run after this")
    arguments = parser.parse_args(argv)
    size, folder = SIZES[arguments.size], arguments.folder
    deadline = time.monotonic() + 60 * arguments.minutes

    @cache
    def texts(part: str) -> list[str]:
        return [text for name in size.corpora for text in read_corpus(folder, name, part)]

    @cache
    def documents(name: str) -> tuple[list[Document], list[Document]]:
        tokenizer = read_tokenizer(folder, name)
        if tokenizer.get_vocab_size() != size.vocab_size:
            raise SystemExit(f"{folder} has another vocabulary size. Prepare it with this --size.")
        return encoded(tokenizer, texts("train")), losslessly_encoded(tokenizer, texts("test"))

    setting = {
        "format_version": FORMAT_VERSION,
        "size": {**asdict(size), "corpora": list(size.corpora)},
        "inputs": fingerprint(folder, size),
    }
    arguments.results.touch()
    finished = finished_runs(arguments.results, setting)
    for seed, name in product(range(size.seeds), TOKENIZERS):
        if (seed, name) in finished:
            continue
        train, test = documents(name)
        started = time.monotonic()
        figures = run(size, train, test, seed, torch.device(arguments.device))
        seconds = time.monotonic() - started
        with arguments.results.open("a") as results:
            line = {**setting, "seed": seed, "tokenizer": name, **figures, "seconds": seconds}
            results.write(json.dumps(line) + "\n")
        print(f"seed {seed}, {name}: {figures['bits_per_byte']:.4f} in {seconds:.0f} s", flush=True)
        if time.monotonic() > deadline:
            return


if __name__ == "__main__":
    main()
