"""One training run of another trainer: `python peers.py NAME TEXT_FILE VOCAB_SIZE FOLDER`.

Each gets the GPT-2 split where it has a choice, all cores, and its quickest way to read a file.
"""

import os
import sys
from collections.abc import Iterator

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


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


def bpe_trainer(path: str, vocab_size: int, folder: str) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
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
}

if __name__ == "__main__":
    name, text_file, size, output = sys.argv[1:]
    PEERS[name](text_file, int(size), output)
