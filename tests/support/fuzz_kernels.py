"""Random cases for every kernel, with numba's bounds checks on.

For a longer run by hand: `python -m tests.support.fuzz_kernels SECONDS`.
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import random
import sys
import time
import warnings

import numpy as np

import hf_compress_bpe as hcb
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.encoding.bpe import CompiledBpe
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.splits import BUILT_IN, GPT2, NONE
from tests.counting import test_counting, test_cutting, test_scanner
from tests.encoding import test_compiled_encoder
from tests.merging import test_engine, test_pruning
from tests.support.corpora import every_character, telling_text
from tests.training import test_privacy, test_unigram


def check_that_bounds_are_checked():
    unpadded = np.frombuffer(bytearray(b"word"), np.uint8)
    try:
        ScannerSplitter(GPT2).count(Words.each_once(unpadded, np.array([0, 4])), damp=False)
    except IndexError:
        return
    sys.exit("Bounds checks are off.")


def fuzz(seed, characters):
    rng = random.Random(seed)
    texts = [telling_text(rng.random(), rng.randint(1, 60)) for _ in range(20)]
    texts += ["".join(rng.choice([c, rng.choice(characters)]) for c in text) for text in texts]
    for split in BUILT_IN:
        test_scanner.assert_scanner_agrees(split, texts)

    split = rng.choice([split for split in BUILT_IN if split != NONE])
    long_text = telling_text(seed, 30_000)
    blocks = test_scanner.blocks_of(long_text, ScannerSplitter(split))
    assert test_scanner.scanned(split, blocks) == test_scanner.scanned(split, [long_text.encode()])

    test_engine.assert_random_case_equals_reference(seed)
    test_pruning.assert_random_case_equals_reference(seed)
    test_unigram.assert_random_case_equals_reference(seed)
    test_privacy.assert_rule_equals_reference(seed)
    test_privacy.assert_secrets_equal_reference(seed)
    test_cutting.assert_random_documents_are_cut_right(seed)
    if seed % 10 == 0:
        tried = [*texts, long_text]
        encoder = load_encoder(hcb.train(iter(tried), 600, show_progress=False))
        found, _ = CompiledBpe.of(encoder).encode(list(map(str.encode, tried)), 2)
        assert found.rows() == encoder.encode(tried)
        test_compiled_encoder.test_two_stages_with_any_merges_after_the_first_superword(seed)
        counts = dict.fromkeys(test_counting.random_words(seed, 20_000), 1)
        spilled, _ = test_counting.totals(lambda c: c.add(Words.of(counts)), max_bytes=1_000_000)
        assert spilled == counts
        options = {"objective": "gzip", "candidates": 6, "validation_bytes": 2000, "damp": True}
        result = hcb.train(iter([*texts, *[long_text] * 2]), 600, show_progress=False, **options)
        assert result.tokenizer.decode(result.tokenizer.encode(long_text).ids) == long_text


def main(seconds):
    warnings.simplefilter("ignore")
    check_that_bounds_are_checked()
    characters = every_character()
    for seed in range(10):
        fuzz(seed, characters)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        seed += 1
        fuzz(seed, characters)
    print(f"{seed + 1} rounds agreed")


if __name__ == "__main__":
    main(float(sys.argv[1]))
