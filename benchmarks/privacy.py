"""What the document rule and leaving out secrets cost, in held-out tokens and in time.

The default is trained with and without the two rules, on uncompressed JSON Lines. The published
times are medians of --rounds 5 whole processes that take turns. The rules can gain, since a token
from one document is seldom of use in another. What counts as a key was tuned on made-up keys, and
on the names in the training text of web, code and tr.
"""

import json
import tempfile
from pathlib import Path

from tokenizers import Tokenizer

from benchmarks.harness import COMMAND, argument_parser, median_runs, print_table, read_corpus

SIZES = {"web": 32768, "code": 32768, "tr": 16384, "zh": 16384}
RULES = {"off": ["--min-documents", 0, "--no-skip-secrets"], "on": []}


def row(corpora: Path, name: str, rounds: int, folder: Path) -> list[str]:
    # Not compressed, so that unpacking cannot hide the cost.
    rows = (json.dumps({"text": text}) + "\n" for text in read_corpus(corpora, name, "train"))
    (text := folder / f"{name}.jsonl").write_text("".join(rows))
    train = [*COMMAND, "train", text, "--vocab-size", SIZES[name], "--overwrite", "--output"]
    runs = median_runs({key: [*train, folder / key, *RULES[key]] for key in RULES}, rounds)
    if failed := [run.output for run in runs.values() if not run.succeeded]:
        raise SystemExit(failed[0])
    held_out = read_corpus(corpora, name, "test")

    def bytes_per_token(key: str) -> float:
        tokenizer = Tokenizer.from_file(str(folder / key / "tokenizer.json"))
        return len("".join(held_out).encode()) / sum(map(len, tokenizer.encode_batch(held_out)))

    off, on = map(bytes_per_token, RULES)
    before, after = (runs[key].seconds for key in RULES)
    lengths = [f"{off:.4f}", f"{on:.4f}", f"{on / off - 1:+.2%}"]
    return [f"{name}, {SIZES[name]:,}", *lengths, f"{before:.2f}", f"{after / before:.2f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--names", nargs="*", default=list(SIZES), choices=SIZES)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    header = ["Text, tokens", "Bytes/token without", "With", "Change", "Seconds without", "Ratio"]
    with tempfile.TemporaryDirectory() as folder:
        rows = (row(given.corpora, name, given.rounds, Path(folder)) for name in given.names)
        print_table(header, rows)


if __name__ == "__main__":
    main()
