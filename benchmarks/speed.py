"""Whole-process time and peak memory beside other trainers, on one text file.

The text is the named corpora joined, or any file given with --file. The peers install with
`pip install gigabpe gigatoken rustbpe sentencepiece`.

Each trainer learns 32,768 tokens, with a warm compile cache. The peers use GPT-2's split unless
stated, but sentencepiece has its own and skips lines over 4,192 bytes. The published figures
are medians of --rounds 3, in which the trainers take turns, with tokenizers 0.23.3. Those not
for English are from --names zh, and from --file with the text that benchmarks.scale keeps.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import (
    COMMAND,
    ENGLISH,
    Run,
    argument_parser,
    joined_file,
    median_runs,
    print_table,
    run_process,
)

OURS = {
    "classic BPE": ["--preset", "classic", "--split", "gpt2"],
    "standard": ["--preset", "standard"],
    "unigram": ["--preset", "unigram"],
    "compact": ["--preset", "compact"],
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--names", nargs="+", default=ENGLISH)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--vocab-size", type=int, default=32768)
    parser.add_argument("--ours", nargs="+", default=list(OURS), choices=OURS)
    parser.add_argument("--peers", nargs="*", default=list(peers.PEERS), choices=peers.PEERS)
    parser.add_argument("--peer-python", default=sys.executable, help="where the peers are")
    parser.add_argument(
        "--timeout", type=int, default=3600, help="seconds before a peer is stopped"
    )
    parser.add_argument("--rounds", type=int, default=1, help="report the median of this many")
    parser.add_argument("--start-up", action="store_true", help="also time compiling and --help")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        text = arguments.file or joined_file(arguments.corpora, Path(folder), arguments.names)
        train = [*COMMAND, "train", text, "--vocab-size", arguments.vocab_size]
        train += ["--output", Path(folder, "tokenizer"), "--overwrite"]
        commands = {name: [*train, *OURS[name]] for name in arguments.ours}
        for command in commands.values():
            run_process(command)  # Fills the compile cache and the page cache.
        for name in arguments.peers:
            peer = [arguments.peer_python, peers.__file__, name, text, arguments.vocab_size, folder]
            commands[name] = peer
        print(f"\n{text.stat().st_size / 1e6:.0f} MB, {arguments.vocab_size:,} tokens")
        runs = median_runs(commands, arguments.rounds, arguments.timeout)
        print_table(["Trainer", "Seconds", "Peak MB", "Time ratio"], rows(runs, arguments.timeout))

        if arguments.start_up:
            pairs = [
                [run_process(commands["standard"], {"NUMBA_CACHE_DIR": cache}) for _ in range(2)]
                for cache in (f"{folder}/cache-{at}" for at in range(arguments.rounds))
            ]
            first, later = (sorted(each)[len(each) // 2] for each in zip(*pairs, strict=True))
            help_seconds = sorted(run_process([*COMMAND, "--help"]).seconds for _ in range(5))[2]
            print(
                f"\nA first run takes {first.seconds:.1f} s and {first.peak_megabytes:.0f} MB, "
                f"{first.seconds / later.seconds:.2f} times a later one. "
                f"--help takes {help_seconds:.2f} s."
            )


def rows(runs: dict[str, Run], timeout: int):
    ours = None
    for name, run in runs.items():
        ours = ours or run.seconds
        stopped = run.seconds >= timeout
        if not (run.succeeded or stopped):
            print(run.output, file=sys.stderr)
            yield [name, f"failed after {run.seconds:.0f}", f"{run.peak_megabytes:,.0f}", ""]
            continue
        over = "over " if stopped else ""
        figures = f"{run.seconds:.1f}", f"{run.peak_megabytes:,.0f}", f"{run.seconds / ours:.2f}"
        yield [name, *(over + figure for figure in figures)]


if __name__ == "__main__":
    main()
