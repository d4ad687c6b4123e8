"""Whole-process time of `measure` and `audit`, beside tokenizing alone.

The text is prose as JSON Lines, and a time is the median of three processes. Tokenizing alone only
calls `encode_batch_fast`. `compact` gains least from the compiled encoder: its words are cached,
but its superwords are merged anew in each line.
"""

import json
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

import hf_compress_bpe as hcb
from benchmarks.harness import COMMAND, argument_parser, median_runs, print_table, read_corpus

PRETRAINED = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TOKENIZE = """
import itertools, json, sys, tokenizers
tokenizer, lines = tokenizers.Tokenizer.from_file(sys.argv[1]), open(sys.argv[2])
while batch := [json.loads(line)["text"] for line in itertools.islice(lines, 500)]:
    tokenizer.encode_batch_fast(batch)
"""


def seconds_of(commands: dict[str, list[object]], rounds: int) -> list[float]:
    runs = median_runs(commands, rounds).values()
    if failed := [run.output for run in runs if not run.succeeded]:
        sys.exit(failed[0])
    return [run.seconds for run in runs]


def beside_tokenizing(tokenizer: Path, text: Path, rounds: int) -> list[str]:
    basic = [*COMMAND, "measure", tokenizer, "--data", text, "--metrics", "basic"]
    seconds_of({"filling the compile cache": basic}, 1)
    commands = {
        "alone": [sys.executable, "-c", TOKENIZE, tokenizer, text],
        "basic": basic,
        "all": basic[:-2],
        "audit": [*COMMAND, "audit", tokenizer, "--data", text],
    }
    alone, *ours = seconds_of(commands, rounds)
    return [f"{alone:.1f}", *(f"{seconds:.1f} ({alone / seconds:.1f})" for seconds in ours)]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3, help="report the median of this many")
    parser.add_argument("--only", nargs="+", help="such as standard, compact or a Hub name")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        text, files = Path(name, "prose.jsonl"), {}
        documents = read_corpus(arguments.corpora, "prose", "train", arguments.megabytes * 10**6)
        text.write_text("".join(json.dumps({"text": each}) + "\n" for each in documents))
        for preset in ("standard", "compact"):
            web = arguments.corpora / "web.train.jsonl.xz"
            hcb.train(web, preset=preset, output=Path(name, preset), show_progress=False)
            files[preset] = Path(name, preset, "tokenizer.json")
        files |= {repo: Path(hf_hub_download(repo, "tokenizer.json")) for repo in PRETRAINED}
        files = {it: files[it] for it in arguments.only or files}
        rows = (
            [it, *beside_tokenizing(file, text, arguments.rounds)] for it, file in files.items()
        )
        print_table(
            ["Tokenizer", "Tokenizing alone", "`--metrics basic`", "`measure`", "`audit`"], rows
        )


if __name__ == "__main__":
    main()
