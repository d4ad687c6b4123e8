"""How time grows with the text, and what a memory budget costs.

The text is every UTF-8 file of a source tree, such as Debian's linux-source-6.1 unpacked, with one
file in a hundred held out. `--keep FILE` leaves the training text there for benchmarks.speed.

The files are in random order, and the vocabulary has 32,768 tokens. "Left out" is the share of the
text whose words did not fit in memory.
"""

import argparse
import json
import random
import string
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from benchmarks.harness import COMMAND, print_table, run_process
from hf_compress_bpe.training.record import held_out_record

CLASSIC = ["--preset", "classic", "--split", "gpt2"]
BUDGET = ["--max-memory", "1GB"]


def write_texts(tree: Path, whole: Path, tenth: Path) -> list[str]:
    """Returns the held-out files. The tenth is a random tenth of the rest, by size."""
    files = sorted(path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    random.Random(0).shuffle(files)
    held_out = []
    with whole.open("wb") as text:
        for index, file in enumerate(files):
            content = file.read_bytes()
            if content.decode(errors="ignore").encode() != content or b"\0" in content:
                continue
            if index % 100:
                text.write(content)
            else:
                held_out.append(content.decode())
    with whole.open("rb") as text:
        tenth.write_bytes(text.read(whole.stat().st_size // 10) + text.readline())
    return held_out


def write_random_words(path: Path, words: int) -> None:
    letters = np.frombuffer(string.ascii_lowercase.encode(), np.uint8)
    table = letters[np.random.default_rng(0).integers(26, size=(words, 13), dtype=np.uint8)]
    table[:, -1] = ord(" ")
    path.write_bytes(table.tobytes())


def row(label: str, text: Path, options: list[str], held_out: list[str], folder: Path) -> list[str]:
    env = {"NUMBA_CACHE_DIR": str(folder / "cache")} if "compiling" in label else {}
    output = folder / "tokenizer"
    run = run_process([*COMMAND, "train", text, "--output", output, "--overwrite", *options], env)
    if not run.succeeded:
        raise SystemExit(run.output)
    corpus = json.loads((output / "training_record.json").read_text())["corpus"]
    tokenizer = Tokenizer.from_file(str(output / "tokenizer.json"))
    quality = held_out and held_out_record(held_out, ours=tokenizer)["ours"]["bytes_per_token"]
    return [
        f"{label}, {corpus['bytes'] / 1e6:,.0f} MB",
        f"`{' '.join(options)}`" if options else "defaults",
        f"{run.seconds:.1f}",
        f"{run.peak_megabytes:,.0f}",
        f"{corpus['left_out_share']:.2%}",
        f"{quality:.4f}" if quality else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        whole, tenth = arguments.keep or folder / "whole.txt", folder / "tenth.txt"
        held_out = write_texts(arguments.tree, whole, tenth)
        words, dna, base64 = (folder / f"{name}.txt" for name in ("words", "dna", "base64"))
        write_random_words(words, 20_000_000)
        rng = random.Random(0)
        dna.write_text("".join(rng.choices("ACGT", k=5_000_000)))
        base64.write_text("".join(rng.choices(string.ascii_letters + "0123456789+/", k=40_000_000)))
        row("Warming the compile cache", dna, ["--vocab-size", "300"], [], folder)
        runs = [
            ("A tenth", tenth, CLASSIC, []),
            ("All", whole, CLASSIC, []),
            ("A tenth", tenth, [], []),
            ("All", whole, [], held_out),
            ("All", whole, BUDGET, held_out),
            ("All", whole, ["--max-memory", "800MB"], held_out),
            ("20M random words", words, BUDGET, []),
            ("One line of base64, compiling too", base64, [*BUDGET, "--no-skip-secrets"], []),
            ("One line of DNA", dna, [], []),
        ]
        header = ["Text", "Options", "Seconds", "Peak MB", "Left out", "Held-out bytes/token"]
        print_table(header, (row(*run, folder) for run in runs))


if __name__ == "__main__":
    main()
