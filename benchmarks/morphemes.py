"""`morphemes` on Turkish, with a segmentation that Morfessor learns from the training text.

The same model divides the words of the test text. A token boundary counts if it lies inside a run
of letters, and it is right if the model puts a boundary there too.

The model is Morfessor Baseline (Virpioja et al. 2013), from `pip install morfessor`. Its parts are
statistical, so this shows agreement with it and not with a grammar. The cost grows with the
vocabulary, since it is the larger one that would hold whole words.
"""

import random
import tempfile
from collections import Counter
from functools import cache
from itertools import accumulate, count, product
from pathlib import Path

import morfessor
from tokenizers import Tokenizer

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus
from hf_compress_bpe.training.segmentations import LETTERS

SETTINGS = {
    "classic BPE": {"preset": "classic", "split": "gpt4"},
    "`standard`": {"preset": "standard"},
}
FILES = morfessor.MorfessorIO(encoding="utf-8")
HEADER = [
    *("Size", "Settings", "Morphemes", "Right boundaries", "Of those inside words"),
    *("Of Morfessor's", "Bytes per token"),
]


def write_segmentation(texts: list[str], path: Path) -> None:
    """Morfessor Baseline on word types, as its command trains by default."""
    words = sorted({word for text in texts for word in LETTERS.findall(text)})
    model = morfessor.BaselineModel()
    model.load_data([(1, word) for word in words])
    random.seed(0)
    model.train_batch()
    FILES.write_segmentation_file(str(path), model.get_segmentations())


def boundaries(tokenizer: Tokenizer, texts: list[str], segment) -> Counter:
    found: Counter = Counter()
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    for text, encoding in zip(texts, encodings, strict=True):
        inside, between_parts = set(), set()
        for word in LETTERS.finditer(text):
            start, lengths = word.start(), map(len, segment(word[0])[:-1])
            inside.update(range(start + 1, word.end()))
            between_parts.update(start + length for length in accumulate(lengths))
        # A byte-level token spells each byte with one character.
        character_at = dict(zip(accumulate(len(c.encode()) for c in text), count(1), strict=False))
        ends = [character_at.get(end) for end in accumulate(map(len, encoding.tokens))]
        found["tokens"] += len(ends)
        found["inside"] += sum(end is None or end in inside for end in ends)
        found["right"] += len(between_parts.intersection(ends))
        found["morpheme"] += len(between_parts)
    return found


def segmenter(path: Path):
    model = morfessor.BaselineModel()
    listed = list(FILES.read_segmentation_file(str(path)))
    model.load_segmentations(listed)
    known = {word: parts for _, word, parts in listed}
    return cache(lambda word: known.get(word) or model.viterbi_segment(word)[0])


def rows(training: list[str], test: list[str], path: Path, sizes: list[int]):
    segment, test_bytes = segmenter(path), sum(len(text.encode()) for text in test)
    for size, label, morphemes in product(sizes, SETTINGS, (None, path)):
        options = {**SETTINGS[label], "morphemes": morphemes, "show_progress": False}
        found = boundaries(hcb.train(iter(training), size, **options).tokenizer, test, segment)
        yield [
            *(f"{size:,}", label, "yes" if morphemes else "no", f"{found['right']:,}"),
            *(f"{found['right'] / found[of]:.1%}" for of in ("inside", "morpheme")),
            f"{test_bytes / found['tokens']:.3f}",
        ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--sizes", nargs="*", type=int, default=[8192, 32768])
    parser.add_argument("--segmentation", type=Path, help="is written unless it is there")
    arguments = parser.parse_args()
    training, test = (read_corpus(arguments.corpora, "tr", part) for part in ("train", "test"))
    with tempfile.TemporaryDirectory() as scratch:
        path = arguments.segmentation or Path(scratch) / "segmentation.txt"
        if not path.exists():
            write_segmentation(training, path)
        print_table(HEADER, rows(training, test, path, arguments.sizes))


if __name__ == "__main__":
    main()
