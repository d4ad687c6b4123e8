"""The gzip objective beside frequency and code length, on held-out text.

Sizes are the standard library's zlib at level 6, on little-endian uint16 ids in merge order.
A gain is the saving against the text's bytes stored the same way. With --naive, the fast mode is
timed against a loop that recompresses for every candidate, which takes about ten minutes.

Each tokenizer is trained as under `classic`, on the first 8 MB of a corpus. --naive trains 1,024
tokens on web with no split, with the exact loop on one thread. Its validation stream is another, so
its gains differ slightly.
"""

import time
import zlib

import numpy as np

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.counting.splitters import splitter_for
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Merge, Vocabulary
from hf_compress_bpe.tokenizer.splits import ALPHABET
from hf_compress_bpe.training.symbols import to_sequences
from tests.support.reference import model_of

TRAINING_BYTES = 8_000_000
SIZES = (1024, 8192, 32768)


def gzip_size(ids: np.ndarray) -> int:
    return len(zlib.compress(ids.astype("<u2").tobytes(), 6))


def gzip_sizes(result: hcb.TrainResult, texts: list[str], sizes=SIZES) -> list[int]:
    """A smaller vocabulary is a prefix of a larger one, so one run gives every size."""
    ids, merges = model_of(result.tokenizer)
    vocabulary = Vocabulary(["<|endoftext|>", *ALPHABET])
    for left, right in merges:
        vocabulary.add(Merge(ids[left], ids[right], 0, 0, ""))
    pieces = splitter_for(result.tokenizer).pieces([text.encode() for text in texts])
    sequences = to_sequences(pieces, vocabulary.tokens, byte_level=True)
    return [gzip_size(encode(sequences, vocabulary.prefix(size), 2).symbols) for size in sizes]


def raw_size(texts: list[str]) -> int:
    return gzip_size(np.frombuffer("".join(texts).encode(), np.uint8))


def timed_train(texts: list[str], size: int, **options) -> tuple[hcb.TrainResult, float]:
    started = time.perf_counter()
    result = hcb.train(iter(texts), size, preset="classic", show_progress=False, **options)
    return result, time.perf_counter() - started


def corpus_rows(corpora, name: str, split: str):
    texts, test = (
        read_corpus(corpora, name, "train", TRAINING_BYTES),
        read_corpus(corpora, name, "test"),
    )
    raw, baseline = raw_size(test), []
    for objective in ("frequency", "code-length", "gzip"):
        result, seconds = timed_train(texts, SIZES[-1], objective=objective, split=split)
        sizes = gzip_sizes(result, test)
        baseline = baseline or sizes
        cells = [
            f"{1 - size / raw:.1%}" + ("" if sizes is baseline else f" ({size / base - 1:+.1%})")
            for size, base in zip(sizes, baseline, strict=True)
        ]
        chosen = result.record["merges"]["chosen_by_compressor"]
        yield [name, split, objective, *cells, f"{chosen:,}" if chosen else "", f"{seconds:.0f}"]


def naive_rows(corpora):
    texts, test = (
        read_corpus(corpora, "web", "train", TRAINING_BYTES),
        read_corpus(corpora, "web", "test"),
    )
    sample = Sample(250_000)
    for text in texts:
        sample.offer(text.encode())
    validation = [block.decode() for block, _ in sample.blocks()]
    texts = [text for text in texts if text not in validation]
    gzip = {"objective": "gzip", "validation_data": validation, "validation_bytes": 10**6}
    runs = {
        "frequency": {"objective": "frequency"},
        "gzip, fast": gzip,
        # With one thread, the exact mode is the naive loop: every candidate, zlib at level 6.
        "gzip, exact, one thread": {**gzip, "exact": True, "threads": 1},
    }
    for label, options in runs.items():
        result, seconds = timed_train(texts, 1024, split="none", **options)
        gains = (1 - gzip_sizes(result, t, [1024])[0] / raw_size(t) for t in (test, validation))
        yield [label, *(f"{gain:.2%}" for gain in gains), f"{seconds:.1f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--names", nargs="+", default=["web", "code", "tr", "zh"])
    parser.add_argument("--splits", nargs="+", default=["none", "gpt4-marks"])
    parser.add_argument("--naive", action="store_true")
    arguments = parser.parse_args()
    warm_up = read_corpus(arguments.corpora, "web", "train", 100_000)
    timed_train(warm_up, 260, objective="gzip")
    if arguments.naive:
        header = ["Objective", "Held-out gain", "Gain on the validation stream", "Seconds"]
        print_table(header, naive_rows(arguments.corpora))
        return
    header = ["Corpus", "Split", "Objective", *(f"{size:,}" for size in SIZES)]
    rows = (
        row
        for split in arguments.splits
        for name in arguments.names
        for row in corpus_rows(arguments.corpora, name, split)
    )
    print_table([*header, "Chosen by gzip", "Seconds"], rows)


if __name__ == "__main__":
    main()
