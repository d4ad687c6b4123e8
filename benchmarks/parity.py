"""`parity` beside the ParityBpeTrainer of `tokenizers`, on aligned sentences in ten languages.

The lines are cut into three runs: to train on, to tune on, and to score. Both trainers get the
same lines, the same split and the same number of merges, and are timed in this process.
"""

import json
import lzma
import statistics
import time
import warnings
from functools import partial
from pathlib import Path

from tokenizers import Tokenizer, models, trainers

import hf_compress_bpe as hcb
from benchmarks.balance import token_count
from benchmarks.harness import argument_parser, print_table
from hf_compress_bpe.measures.parity import gini
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.tokenizer.splits import Split

LANGUAGES = ("ar", "de", "en", "es", "hi", "ja", "ru", "th", "tr", "zh")
TUNING_LINES = SCORING_LINES = 400
SPLIT = "gpt4-marks"


def read_lines(corpora: Path, language: str) -> list[str]:
    with lzma.open(corpora / "parallel" / f"{language}.jsonl.xz", "rt", encoding="utf-8") as rows:
        return [json.loads(row)["text"] for row in rows]


def theirs(training: dict, tuning: dict, size: int, variant: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = Split(SPLIT, "left").pre_tokenizer()
    trainer = trainers.ParityBpeTrainer(
        num_merges=size - len(ALPHABET),
        variant=variant,
        initial_alphabet=list(ALPHABET),
        show_progress=False,
    )
    trainer.train_from_iterator(
        tokenizer,
        train_iterators=[iter(lines) for lines in training.values()],
        dev_iterators=[iter(lines) for lines in tuning.values()],
    )
    return tokenizer


def ours(training: dict, tuning: dict | None, size: int, **options) -> Tokenizer:
    data = {name: iter(lines) for name, lines in training.items()}
    parity = tuning and {name: iter(lines) for name, lines in tuning.items()}
    options |= {"split": SPLIT, "eos_token": None, "show_progress": False}
    return hcb.train(data, size, parity=parity, **options).tokenizer


def rows(lines: dict[str, list[str]], size: int, repeats: int):
    scoring_start = -SCORING_LINES
    tuning_start = scoring_start - TUNING_LINES
    training = {name: each[:tuning_start] for name, each in lines.items()}
    tuning = {name: each[tuning_start:scoring_start] for name, each in lines.items()}
    given = (training, tuning, size)
    ways = {
        "classic BPE": partial(ours, training, None, size, objective="frequency"),
        "ParityBpeTrainer, base": partial(theirs, *given, "base"),
        "ParityBpeTrainer, window": partial(theirs, *given, "window"),
        "`parity`, classic BPE": partial(ours, *given, objective="frequency"),
        "`parity`, `standard`": partial(ours, *given, preset="standard"),
    }
    for label, make in ways.items():
        tokenizer, seconds = make(), []  # The first run loads the compiled code.
        for _ in range(repeats):
            started = time.perf_counter()
            make()
            seconds.append(time.perf_counter() - started)
        tokens = [token_count(tokenizer, each[scoring_start:]) for each in lines.values()]
        figures = (f"{gini(tokens):.4f}", f"{max(tokens) / min(tokens):.3f}", f"{sum(tokens):,}")
        time_taken = f"{statistics.median(seconds):.1f} s"
        yield [f"{tokenizer.get_vocab_size():,}", label, *figures, time_taken]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--sizes", nargs="*", type=int, default=[8192, 16384, 32768])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hcb.TokenizerWarning)
    lines = {language: read_lines(arguments.corpora, language) for language in LANGUAGES}
    found = (row for size in arguments.sizes for row in rows(lines, size, arguments.repeats))
    print_table(["Size", "Trainer", "Gini", "Most / fewest", "Tokens in all", "Time"], found)


if __name__ == "__main__":
    main()
