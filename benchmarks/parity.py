"""`parity` beside the ParityBpeTrainer of `tokenizers`, on aligned sentences in ten languages.

Three fifths of the lines train, a fifth tunes and a fifth scores, in five turns, so that each fifth
scores once. Both trainers get the same lines, split and number of merges, and run in this process.

The Gini coefficient is of the ten token counts, where 0 is equal. It and the time are means of the
turns. Each language trains on under 0.5 MB, and nearly all of either trainer's Gini is the
difference between one set of articles and another.
"""

import statistics
import time
import warnings
from functools import partial

from tokenizers import Tokenizer, models, trainers

import hf_compress_bpe as hcb
from benchmarks.balance import token_count
from benchmarks.harness import argument_parser, print_table, read_parallel
from hf_compress_bpe.scores.parity import gini
from hf_compress_bpe.tokenizer.splits import ALPHABET, Split

LANGUAGES = ("ar", "de", "en", "es", "hi", "ja", "ru", "th", "tr", "zh")
TURNS = 5
SPLIT = "gpt4-marks"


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


WAYS = {
    "classic BPE": lambda training, _, size: ours(training, None, size, preset="classic"),
    "ParityBpeTrainer": partial(theirs, variant="base"),
    "ParityBpeTrainer, window": partial(theirs, variant="window"),
    "`parity`, classic BPE": partial(ours, preset="classic"),
    "`parity`, `standard`": partial(ours, preset="standard"),
}


def turn(lines: dict[str, list[str]], number: int) -> list[dict[str, list[str]]]:
    """Runs of lines, since neighbours come from one article. The first turn scores the last run."""
    count = len(lines["en"])
    run = round(count / TURNS)
    end = count - number * run
    turned = {name: each[end:] + each[:end] for name, each in lines.items()}
    parts = slice(-2 * run), slice(-2 * run, -run), slice(-run, None)
    return [{name: each[part] for name, each in turned.items()} for part in parts]


def row(lines: dict[str, list[str]], size: int, label: str) -> list[str]:
    ginis, total, seconds = [], 0, []
    for number in range(TURNS):
        training, tuning, scoring = turn(lines, number)
        started = time.perf_counter()
        tokenizer = WAYS[label](training, tuning, size)
        seconds.append(time.perf_counter() - started)
        tokens = [token_count(tokenizer, each) for each in scoring.values()]
        ginis.append(gini(tokens))
        total += sum(tokens)
    by_turn = " ".join(f"{each:.4f}" for each in ginis)
    figures = (f"{statistics.mean(ginis):.4f}", by_turn, f"{total:,}")
    return [f"{tokenizer.get_vocab_size():,}", label, *figures, f"{statistics.mean(seconds):.1f} s"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--sizes", nargs="*", type=int, default=[8192, 16384, 32768])
    parser.add_argument("--trainers", nargs="*", default=list(WAYS), choices=WAYS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hcb.TokenizerWarning)
    lines = {language: read_parallel(arguments.corpora, language) for language in LANGUAGES}
    for label in arguments.trainers:  # Loads the compiled code.
        WAYS[label](*turn(lines, 0)[:2], 300)
    found = (row(lines, size, label) for size in arguments.sizes for label in arguments.trainers)
    print_table(["Size", "Trainer", "Mean Gini", "Each turn", "Tokens in all", "Time"], found)


if __name__ == "__main__":
    main()
