"""extend and shrink on real tokenizers, against what people do by hand. Figures are held-out.

Each method adds 4,000 tokens. The other two train a second tokenizer with `tokenizers`, and take
its first tokens that the base lacks. These go in through `add_tokens` (whole characters only) or as
appended merges. The default objective of `extend` was chosen with these figures in view, and not by
any model's loss.
"""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from benchmarks.harness import COMMAND, argument_parser, print_table, read_corpus, run_process
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from hf_compress_bpe.tokenizer.splits import unspell

BASES = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def score(tokenizer: Tokenizer, texts: Sequence[str]) -> tuple[float, set[int]]:
    """Bytes per token, and which texts do not survive a round trip."""
    ids = list(ids_of(tokenizer, texts))
    decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
    failures = {at for at, text in enumerate(texts) if decoded[at] != text}
    return sum(len(text.encode()) for text in texts) / sum(map(len, ids)), failures


def model_of(tokenizer: Tokenizer) -> tuple[dict[str, int], list[tuple[str, str]]]:
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [(left, right) for left, right in model["merges"]]


def with_model(base: Tokenizer, vocab: dict[str, int], merges: list[tuple[str, str]]) -> Tokenizer:
    document = json.loads(base.to_str())
    document["model"].update(vocab=vocab, merges=merges)
    return Tokenizer.from_str(json.dumps(document))


def unreachable(tokenizer: Tokenizer, base: Tokenizer) -> int:
    new = tokenizer.get_vocab().keys() - base.get_vocab().keys()
    return sum(len(tokenizer.model.tokenize(token)) > 1 for token in new)


def auxiliary_merges(base: Tokenizer, texts: Sequence[str], size: int) -> list[tuple[str, str]]:
    """Both methods by hand start from a second tokenizer, trained on the new text."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = base.pre_tokenizer
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return model_of(tokenizer)[1]


def by_appending(base: Tokenizer, auxiliary: list[tuple[str, str]], count: int) -> Tokenizer:
    vocab, merges = model_of(base)
    known, size = set(merges), len(vocab) + count
    for left, right in auxiliary:
        if len(vocab) < size and left in vocab and right in vocab and (left, right) not in known:
            vocab.setdefault(left + right, len(vocab))
            merges.append((left, right))
    if len(vocab) < size:
        raise SystemExit("The auxiliary tokenizer has too few new tokens.")
    return with_model(base, vocab, merges)


def by_adding(base: Tokenizer, auxiliary: list[tuple[str, str]], count: int) -> Tokenizer:
    """`add_tokens` takes text, so tokens that end inside a character are passed over."""
    vocab = base.get_vocab()
    texts = [unspell(a + b).decode(errors="replace") for a, b in auxiliary if a + b not in vocab]
    tokenizer = Tokenizer.from_str(base.to_str())
    tokenizer.add_tokens([text for text in texts if "\ufffd" not in text][:count])
    return tokenizer


def by_cutting(base: Tokenizer, size: int) -> Tokenizer:
    """The first `size` tokens, not counting the special token that comes with them."""
    vocab, merges = model_of(base)
    first = {token: index for token, index in vocab.items() if index < size}
    return with_model(base, first, [merge for merge in merges if "".join(merge) in first])


def run(texts: Sequence[str], command: str, base: str, *options: object) -> tuple[Tokenizer, float]:
    """The result of the command, and the seconds that its whole process took."""
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "data.jsonl"), Path(folder, "output")
        data.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        outcome = run_process([*COMMAND, command, base, data, "--output", output, *options])
        if not outcome.succeeded:
            raise SystemExit(outcome.output)
        return Tokenizer.from_file(str(output / "tokenizer.json")), outcome.seconds


def extend_rows(
    name: str, train: list[str], test: list[str], ascii_texts: list[str], count: int
) -> Iterator[list[object]]:
    base = load_tokenizer(BASES[name]).tokenizer
    auxiliary = auxiliary_merges(base, train, 256 + 4 * count)
    extend = ("extend", BASES[name], "--new-tokens", count)
    methods = {
        "base": (base, None),
        "`add_tokens`": (by_adding(base, auxiliary, count), None),
        "appended merges": (by_appending(base, auxiliary, count), None),
        "`extend`": run(train, *extend),
        "`extend --objective code-length`": run(train, *extend, "--objective", "code-length"),
        "`extend --keep-ascii`": run(train, *extend, "--keep-ascii"),
    }
    old_failures, old_ascii = score(base, test)[1], list(ids_of(base, ascii_texts))
    for method, (tokenizer, seconds) in methods.items():
        bytes_per_token, failures = score(tokenizer, test)
        new_ascii = ids_of(tokenizer, ascii_texts)
        yield [
            method,
            f"{bytes_per_token:.3f}",
            len(base.get_vocab().items() - tokenizer.get_vocab().items()),
            len(failures - old_failures),
            "" if method == "`add_tokens`" else unreachable(tokenizer, base),
            sum(old != new for old, new in zip(old_ascii, new_ascii, strict=True)),
            "" if seconds is None else f"{seconds:.1f}",
        ]


def shrink_rows(train: list[str], test: list[str], size: int) -> Iterator[list[object]]:
    base = load_tokenizer(BASES["GPT-2"]).tokenizer
    methods = {
        "GPT-2": (base, None),
        f"its first {size:,} tokens": (by_cutting(base, size), None),
        "`shrink`": run(train, "shrink", BASES["GPT-2"], "--vocab-size", size),
    }
    for method, (tokenizer, seconds) in methods.items():
        bytes_per_token, failures = score(tokenizer, test)
        seconds_shown = "" if seconds is None else f"{seconds:.1f}"
        yield [method, f"{bytes_per_token:.3f}", len(failures), seconds_shown]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--max-bytes", type=int, help="read no more of each corpus than this")
    parser.add_argument("--new-tokens", type=int, default=4000)
    parser.add_argument("--vocab-size", type=int, default=16384)
    arguments = parser.parse_args()

    def corpus(name: str) -> list[list[str]]:
        parts = ("train", "test")
        return [read_corpus(arguments.corpora, name, part, arguments.max_bytes) for part in parts]

    ascii_texts = [
        text
        for name in ("web", "code")
        for text in read_corpus(arguments.corpora, name, "test", 1_000_000)
        if text.isascii()
    ]
    run(ascii_texts[:20], "extend", BASES["SmolLM2"], "--new-tokens", 9)  # fills numba's cache
    header = ["Base", "Text", "Method", "Bytes per token", "Old ids lost"]
    header += ["New round-trip failures", "Unreachable tokens"]
    header += [f"ASCII documents changed, of {len(ascii_texts)}", "Seconds"]
    print_table(
        header,
        (
            [name, language, *row]
            for name in BASES
            for language in ("tr", "zh")
            for row in extend_rows(name, *corpus(language), ascii_texts, arguments.new_tokens)
        ),
    )
    print_table(
        ["Tokenizer", "Bytes per token on code", "Round-trip failures", "Seconds"],
        shrink_rows(*corpus("code"), arguments.vocab_size),
    )


if __name__ == "__main__":
    main()
