"""Held-out bytes per token and gzip size of the defaults, beside BpeTrainer with GPT-4's split."""

from tokenizers import Tokenizer, models, trainers

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training.record import held_out_record

VOCAB_SIZES = {"web": 32768, "code": 32768, "tr": 16384, "zh": 16384}


def bpe_trainer(texts: list[str], vocab_size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = Split("gpt4", "left").pre_tokenizer()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=ALPHABET,
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def row(corpora, name: str, vocab_size: int) -> list[str]:
    texts = read_corpus(corpora, name, "train")

    def ours(**options) -> Tokenizer:
        return hcb.train(iter(texts), vocab_size, show_progress=False, **options).tokenizer

    figures = held_out_record(
        read_corpus(corpora, name, "test"),
        peer=bpe_trainer(texts, vocab_size),
        defaults=ours(),
        renumbered=ours(id_order="frequency"),
        no_superwords=ours(superwords=0),
    )

    def change(tokenizer: str, key: str) -> str:
        return f"{figures[tokenizer][key] / figures['peer'][key] - 1:+.1%}"

    return [
        name,
        f"{vocab_size:,}",
        f"{figures['peer']['bytes_per_token']:.3f}",
        f"{figures['defaults']['bytes_per_token']:.3f}",
        change("defaults", "bytes_per_token"),
        change("defaults", "gzip_bytes"),
        change("renumbered", "gzip_bytes"),
        change("no_superwords", "bytes_per_token"),
    ]


def main() -> None:
    corpora = argument_parser(__doc__).parse_args().corpora
    header = ["Corpus", "Tokens", "BpeTrainer, bytes/token", "Defaults, bytes/token", "Change"]
    header += ["gzip size", "gzip size, ids by frequency", "Bytes/token without superwords"]
    print_table(header, (row(corpora, name, size) for name, size in VOCAB_SIZES.items()))


if __name__ == "__main__":
    main()
