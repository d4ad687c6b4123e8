"""Whole-process time and memory of `encode`, beside the short scripts that it replaces.

The text is web pages, news and prose as JSON Lines, repeated to the size asked for. A time is the
median of three processes. Every script must write the same bytes as `encode`. One of them needs
`pip install gigatoken`.
"""

import filecmp
import json
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import hf_compress_bpe as hcb
from benchmarks.harness import (
    COMMAND,
    ENGLISH,
    argument_parser,
    median_runs,
    print_table,
    read_corpus,
    run_process,
)

# Each takes a tokenizer.json, the rows and the file to write.
SCRIPTS = {
    "tokenizers": """
import itertools, json, sys, numpy, tokenizers
tokenizer, lines = tokenizers.Tokenizer.from_file(sys.argv[1]), open(sys.argv[2])
tokenizer.encode_special_tokens = True
with open(sys.argv[3], "wb") as out:
    while batch := [json.loads(line)["text"] for line in itertools.islice(lines, 500)]:
        for encoding in tokenizer.encode_batch_fast(batch):
            out.write(numpy.array([*encoding.ids, 0], "<u2").data)
""",
    # The quickest block size that stays under 500 MB.
    "gigatoken": """
import sys, awkward, gigatoken, numpy, pyarrow, pyarrow.json
tokenizer, options = gigatoken.Tokenizer(sys.argv[1]), pyarrow.json.ReadOptions(block_size=2 << 20)
with open(sys.argv[3], "wb") as out:
    for batch in pyarrow.json.open_json(sys.argv[2], options):
        texts = awkward.from_arrow(batch["text"].cast(pyarrow.large_string()))
        rows = tokenizer.encode_batch(texts)
        ids = awkward.to_numpy(awkward.flatten(rows)).astype("<u2")
        out.write(numpy.insert(ids, awkward.num(rows).to_numpy().cumsum(), 0).data)
""",
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3, help="report the median of this many")
    parser.add_argument("--peers", nargs="*", choices=SCRIPTS, default=list(SCRIPTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), Path(name, "rows.jsonl")
        texts = [text for each in ENGLISH for text in read_corpus(arguments.corpora, each, "train")]
        with rows.open("w", encoding="utf-8") as file:
            for text in cycle(texts):
                file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
                if file.tell() >= arguments.megabytes * 10**6:
                    break
        hcb.train(iter(texts), output=folder / "tokenizer", show_progress=False)
        tokenizer = folder / "tokenizer/tokenizer.json"
        ours = [*COMMAND, "encode", tokenizer, rows, "--output", folder / "ours", "--overwrite"]
        run_process(ours)  # which fills the compile cache
        commands = {"`encode`": ours} | {
            peer: [sys.executable, "-c", SCRIPTS[peer], tokenizer, rows, folder / peer]
            for peer in arguments.peers
        }
        runs = median_runs(commands, arguments.rounds)
        for peer in arguments.peers:
            if not filecmp.cmp(folder / "ours/train.bin", folder / peer, shallow=False):
                sys.exit(f"{peer} wrote other bytes. {runs[peer].output}")
        first = runs["`encode`"].seconds
        print_table(
            ["Program", "Seconds", "Against `encode`", "Peak MB"],
            (
                [
                    label,
                    f"{run.seconds:.1f}",
                    f"{run.seconds / first:.2f}",
                    round(run.peak_megabytes),
                ]
                for label, run in runs.items()
            ),
        )


if __name__ == "__main__":
    main()
