"""The presets beside BpeTrainer with GPT-4's split, on held-out text.

Every figure comes from encoding with `tokenizers` itself.

Unigram bits are the held-out text's size under a code made from the token counts of the training
text, with a half added to each. A token is barely used if it was learned, and the training text
uses it under 5 times. A last run gives 1 MB of Turkish a weight of 50 beside English and code, to
see whether a small, heavy source earns long tokens.
"""

import re
import warnings
from itertools import chain

import numpy as np
from tokenizers import Tokenizer, models, trainers

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus
from hf_compress_bpe.scores.prompt_ends import prompt_ends_of
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.splits import ALPHABET, Split, unspell

ENGLISH = "web+news+prose"
CASES = {
    "web": 32768,
    "code": 32768,
    "tr": 16384,
    "zh": 16384,
    ENGLISH: 131072,
    "news": 32768,
    "prose": 32768,
}
PRESETS = ("standard", "unigram", "compact")
BARELY_USED_BELOW = 5


def texts_of(corpora, names: str, part: str) -> list[str]:
    return [text for name in names.split("+") for text in read_corpus(corpora, name, part)]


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


def uses(tokenizer: Tokenizer, texts: list[str]) -> np.ndarray:
    counts = np.zeros(tokenizer.get_vocab_size(), np.int64)
    for at in range(0, len(texts), 256):
        ids = chain.from_iterable(e.ids for e in tokenizer.encode_batch_fast(texts[at : at + 256]))
        counts += np.bincount(np.fromiter(ids, np.int32), minlength=len(counts))
    return counts


def figures(tokenizer: Tokenizer, training: list[str], held_out: list[str]) -> tuple:
    trained, scored = uses(tokenizer, training), uses(tokenizer, held_out)
    code_lengths = -np.log2((trained + 0.5) / (trained + 0.5).sum())
    first_learned = 256 + len(tokenizer.get_added_tokens_decoder())
    return (
        sum(len(text.encode()) for text in held_out) / scored.sum(),
        scored @ code_lengths,
        np.count_nonzero(trained[first_learned:] < BARELY_USED_BELOW),
        prompt_ends_of(load_encoder(tokenizer), held_out)["prompt_ends"],
    )


def rows(corpora, names: str, presets: list[str]):
    size = CASES[names]
    training, held_out = (texts_of(corpora, names, part) for part in ("train", "test"))
    tokenizers = {"BpeTrainer": bpe_trainer(training, size)}
    for preset in presets:
        result = hcb.train(iter(training), size, preset=preset, show_progress=False)
        tokenizers[preset] = result.tokenizer
    peer = None
    for label, tokenizer in tokenizers.items():
        length, bits, barely_used, ends = own = figures(tokenizer, training, held_out)
        changes = (
            [f"{length / peer[0] - 1:+.2%}", f"{bits / peer[1] - 1:+.2%}"] if peer else [""] * 2
        )
        inside = ", ".join(f"{ends[kind] or 0:.1%}" for kind in ("sentence", "colon"))
        yield [f"{names}, {size:,}", label, f"{length:.3f}", *changes, f"{barely_used:,}", inside]
        peer = peer or own


def small_source_rows(corpora, presets: list[str]):
    large = texts_of(corpora, f"{ENGLISH}+code", "train")
    small = read_corpus(corpora, "tr", "train", 1_000_000)
    for preset in presets:
        sources = {"large": iter(large), "tr": iter(small)}
        result = hcb.train(sources, preset=preset, weights={"tr": 50}, show_progress=False)
        texts = [unspell(token) for token in result.trace["token"]]
        # Runs of blanks and dashes quote nobody.
        lengths = [len(text) for text in texts if re.search(rb"[A-Za-z]{2}", text)]
        yield [preset, sum(length >= 30 for length in lengths), max(lengths)]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--names", nargs="*", default=list(CASES), choices=CASES)
    parser.add_argument("--presets", nargs="+", default=PRESETS, choices=PRESETS)
    arguments = parser.parse_args()
    corpora, presets = arguments.corpora, arguments.presets
    warnings.simplefilter("ignore", hcb.TokenizerWarning)
    header = ["Text, tokens", "Preset", "Bytes/token", "Change", "Unigram bits", "Barely used"]
    found = chain.from_iterable(rows(corpora, names, presets) for names in arguments.names)
    print_table([*header, "Sentence, colon ends inside a token"], found)
    header = ["Preset", "Tokens with words, of 30 bytes or more", "The longest"]
    print_table(header, small_source_rows(corpora, presets))


if __name__ == "__main__":
    main()
