"""`study size` over 8 sizes, against one `train` at the largest. Whole processes, in turns.

The study's time includes its measuring, its CSV and its page.
"""

import tempfile
from pathlib import Path

from benchmarks.harness import COMMAND, argument_parser, median_runs, print_table, read_corpus

CORPORA = {"English": ("web", "news", "prose"), "code": ("code",)}
SIZES = [1 << bits for bits in range(10, 18)]


def write_text(corpora: Path, names: tuple[str, ...], part: str, path: Path) -> Path:
    """Plain text, so that unpacking does not pad both times and flatter the ratio."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for name in names:
            file.writelines(f"{text}\n" for text in read_corpus(corpora, name, part))
    return path


def compare(corpora: Path, names: tuple[str, ...], runs: int, folder: Path) -> list[str]:
    text = write_text(corpora, names, "train", folder / "train.txt")
    held_out = write_text(corpora, names[:1], "test", folder / "test.txt")
    train = ["train", text, "--vocab-size", SIZES[-1], "--output", folder / "tokenizer"]
    study = ["study", "size", text, "--vocab-sizes", ",".join(map(str, SIZES))]
    study += ["--eval-data", held_out, "--output", folder / "study"]
    commands = {each[0]: [*COMMAND, *each, "--overwrite", "--quiet"] for each in (train, study)}
    timed = median_runs(commands, runs).values()
    if failed := [run for run in timed if not run.succeeded]:
        raise SystemExit(failed[0].output)
    one, sweep = (run.seconds for run in timed)
    peaks = (f"{run.peak_megabytes:,.0f} MB" for run in timed)
    megabytes = f"{text.stat().st_size / 1e6:.0f}"
    return [megabytes, f"{one:.1f}", f"{sweep:.1f}", f"{sweep / one:.2f}", " / ".join(peaks)]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", action="append", choices=list(CORPORA))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            [name, *compare(arguments.corpora, CORPORA[name], arguments.runs, Path(folder))]
            for name in arguments.only or CORPORA
        )
        print_table(["Corpus", "MB", "train, s", "study size, s", "Ratio", "Peak memory"], rows)


if __name__ == "__main__":
    main()
