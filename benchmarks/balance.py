"""`--balance` on four sources of unequal size, scored on their test text.

Every figure comes from a tokenizer that the command saved, encoding with `tokenizers` itself.

The sources are web, code, and the first 4 MB of tr and of zh, at 32,768 tokens. Each kind of
setting is compared with its own tokenizers of one source. The spread is the highest extra cost less
the lowest, and a time is the median of three whole commands.
"""

import json
import statistics
import tempfile
from pathlib import Path

from tokenizers import Tokenizer

from benchmarks.harness import COMMAND, argument_parser, print_table, read_corpus, run_process
from hf_compress_bpe.tokenizer.encoders import ids_of

SOURCES = {"web": None, "code": None, "tr": 4_000_000, "zh": 4_000_000}
SETTINGS = {
    "classic BPE": ["--preset", "classic", "--split", "gpt4"],
    "standard": ["--preset", "standard"],
    "compact": ["--preset", "compact"],
}


def token_count(tokenizer: Tokenizer, texts: list[str]) -> int:
    return sum(map(len, ids_of(tokenizer, texts)))


def train(folder: Path, names, flags) -> tuple[Tokenizer, float]:
    inputs = [f"{name}={folder / name}.jsonl" for name in names]
    output = folder / "tokenizer"
    run = run_process([*COMMAND, "train", *inputs, *flags, "--output", output, "--overwrite"])
    if not run.succeeded:
        raise SystemExit(run.output)
    return Tokenizer.from_file(str(output / "tokenizer.json")), run.seconds


def rows(label: str, folder: Path, held_out: dict, repeats: int):
    flags = SETTINGS[label]
    alone = {n: token_count(train(folder, [n], flags)[0], held_out[n]) for n in SOURCES}
    equal = [f"--share={name}={1 / len(SOURCES)}" for name in SOURCES]
    mixtures = {"as given": [], "equal bytes": equal, "`--balance`": ["--balance"]}
    runs: dict[str, list] = {mixture: [] for mixture in mixtures}
    for _ in range(repeats):
        for mixture, own in mixtures.items():
            runs[mixture].append(train(folder, SOURCES, [*flags, *own]))
    seconds = {mixture: statistics.median(run[1] for run in runs[mixture]) for mixture in runs}
    for mixture, [(tokenizer, _), *_] in runs.items():
        costs = [token_count(tokenizer, held_out[name]) / alone[name] - 1 for name in SOURCES]
        spread, ratio = 100 * (max(costs) - min(costs)), seconds[mixture] / seconds["as given"]
        time = f"{seconds[mixture]:.1f} s ({ratio:.1f}x)"
        yield [label, mixture, *(f"{cost:.1%}" for cost in costs), f"{spread:.2f}", time]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--settings", nargs="*", default=list(SETTINGS), choices=SETTINGS)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    held_out = {name: read_corpus(arguments.corpora, name, "test") for name in SOURCES}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, most in SOURCES.items():
            texts = read_corpus(arguments.corpora, name, "train", most)
            lines = (json.dumps({"text": text}) + "\n" for text in texts)
            (folder / f"{name}.jsonl").write_text("".join(lines))
        found = (
            row
            for label in arguments.settings
            for row in rows(label, folder, held_out, arguments.repeats)
        )
        print_table(["Settings", "Weights", *SOURCES, "Spread, points", "Time"], found)


if __name__ == "__main__":
    main()
