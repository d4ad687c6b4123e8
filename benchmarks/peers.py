"""One training run of another trainer: `python peers.py NAME TEXT_FILE VOCAB_SIZE FOLDER`.

Each gets all cores, its quickest way to read a file and, unless named otherwise, the GPT-2 split.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
GPT4_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def chunks_of(path: str) -> Iterator[str]:
    with open(path, encoding="utf-8", newline="") as file:  # noqa: PTH123
        while lines := file.readlines(16_000):
            yield "".join(lines)


def gigabpe(path: str, vocab_size: int, folder: str) -> None:
    from gigabpe import train_tokenizer

    train_tokenizer([path], vocab_size, f"{folder}/gigabpe.json", pretokenizer="bytelevel")


def gigatoken(path: str, vocab_size: int, folder: str) -> None:
    from gigatoken import train_bpe

    train_bpe(path, vocab_size, [])


def rustbpe(path: str, vocab_size: int, folder: str) -> None:
    from rustbpe import Tokenizer

    Tokenizer().train_from_iterator(chunks_of(path), vocab_size, pattern=GPT2_PATTERN)


def sentencepiece(path: str, vocab_size: int, folder: str) -> None:
    from sentencepiece import SentencePieceTrainer

    SentencePieceTrainer.train(
        input=path,
        model_prefix=f"{folder}/sentencepiece",
        model_type="bpe",
        vocab_size=vocab_size,
        byte_fallback=True,
        num_threads=os.cpu_count(),
        minloglevel=1,
    )


def bpe_trainer(path: str, vocab_size: int, folder: str, pattern: str | None = None) -> None:
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    steps = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    if pattern:
        steps = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), steps])
    tokenizer.pre_tokenizer = steps
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train([path], trainer)
    tokenizer.save(f"{folder}/bpe-trainer.json")


PEERS = {
    "gigabpe": gigabpe,
    "gigatoken": gigatoken,
    "rustbpe": rustbpe,
    "sentencepiece": sentencepiece,
    "BpeTrainer": bpe_trainer,
    "BpeTrainer-gpt4": partial(bpe_trainer, pattern=GPT4_PATTERN),
}

if __name__ == "__main__":
    name, text_file, size, output = sys.argv[1:]
    PEERS[name](text_file, int(size), output)
