import random
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES
from hf_compress_bpe.counting.char_classes import char_classes, derive_char_classes
from hf_compress_bpe.counting.splitters import PipelineSplitter, ScannerSplitter, splitter_for
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.tokenizer.splits import ALPHABET, BUILT_IN, GPT2, NONE, Split, spell, unspell
from tests.support.corpora import every_character, telling_text, unicode_text
from tests.support.reference import pieces_of

PRE_TOKENIZERS = {split: split.pre_tokenizer() for split in BUILT_IN}


def scanned(split, blocks):
    words = ScannerSplitter(split).pieces(blocks)
    content = spell(words.content.tobytes())
    return [content[start:end] for start, end in pairwise(words.bounds.tolist())]


def assert_scanner_agrees(split, texts):
    expected = pieces_of(texts, PRE_TOKENIZERS[split])
    assert scanned(split, [text.encode() for text in texts]) == expected


def pipeline(pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    return tokenizer


def blocks_of(text, splitter):
    whole = Words.listed([text.encode()])
    if whole.bounds[-1] <= MAX_BLOCK_BYTES + CONTEXT_BYTES:
        return whole.to_list()
    return whole.divided(splitter.cuts(whole.data, whole.bounds[:1], whole.bounds[1:])).to_list()


def test_stored_classes_are_those_of_tokenizers():
    assert np.array_equal(char_classes(), derive_char_classes())


def test_byte_spelling_is_that_of_tokenizers():
    assert sorted(pre_tokenizers.ByteLevel.alphabet()) == ALPHABET
    assert unspell(spell(bytes(range(256)))) == bytes(range(256))


@settings(max_examples=400)
@given(unicode_text, unicode_text)
def test_scanner_equals_tokenizers(first, second):
    for split in BUILT_IN:
        assert_scanner_agrees(split, [first, second])


@pytest.mark.parametrize("split", BUILT_IN, ids=str)
def test_scanner_equals_tokenizers_on_long_random_text(split):
    assert_scanner_agrees(split, [telling_text(seed, 400) for seed in range(60)])


@pytest.mark.parametrize("split", BUILT_IN, ids=str)
def test_every_short_run_of_kinds_anywhere_in_a_window(split):
    rng, texts = random.Random(0), []
    for kinds, length in (("s1!' \t\né", 4), ("a1! \t\n", 5)):
        runs = list(map("".join, product(kinds, repeat=length)))
        rng.shuffle(runs)
        texts.append("".join(runs))
    long_runs = (rng.choice("a1! \n") * rng.randint(1, 70) for _ in range(500))
    assert_scanner_agrees(split, [*texts, "".join(long_runs)])


def test_every_character_after_an_apostrophe():
    """This tries each code point's class, and whether it folds to a contraction's letter."""
    characters = every_character()
    texts = ["a'".join(characters[at : at + 500]) for at in range(0, len(characters), 500)]
    assigned_planes = texts[: 0x20000 // 500] + texts[0x20000 // 500 :: 20]
    assert_scanner_agrees(Split("gpt4-marks", "left"), assigned_planes)


@pytest.mark.parametrize(
    ("digits", "expected"),
    [("single", list("1234567")), ("left", ["123", "456", "7"]), ("right", ["1", "234", "567"])],
)
def test_digit_groups(digits, expected):
    assert scanned(Split("gpt4", digits), [b"1234567"]) == expected


@pytest.mark.parametrize("split", [split for split in BUILT_IN if split != NONE], ids=str)
def test_cutting_into_blocks_changes_no_piece(split, real_text):
    for text in ["".join(real_text[:8]), *(telling_text(seed, 40_000) for seed in range(8))]:
        blocks = blocks_of(text, ScannerSplitter(split))
        assert len(blocks) > 1
        assert scanned(split, blocks) == scanned(split, [text.encode()])


@pytest.mark.parametrize("split", [GPT2, Split("gpt4-marks", "left")], ids=str)
@pytest.mark.parametrize(
    "unit", ["word ", "語語，", "a\r\n", "a\n\n", "!\t", "- \n \n", "é\u3000 "]
)
def test_cuts_without_digits_or_plain_line_ends(split, unit):
    text = unit * 20_000
    assert scanned(split, blocks_of(text, ScannerSplitter(split))) == scanned(
        split, [text.encode()]
    )


@pytest.mark.parametrize("unit", ["a", " ", "語", "7"])
def test_a_piece_longer_than_a_block_is_cut_between_characters(unit):
    blocks = blocks_of(unit * 100_000, ScannerSplitter(GPT2))
    assert "".join(block.decode() for block in blocks) == unit * 100_000
    assert max(map(len, blocks)) < MAX_BLOCK_BYTES + 300


def test_built_in_splits_are_recognized():
    for split in BUILT_IN:
        assert isinstance(splitter_for(pipeline(split.pre_tokenizer())), ScannerSplitter)
    assert isinstance(splitter_for(pipeline(pre_tokenizers.ByteLevel())), PipelineSplitter)
    lower_case = pipeline(GPT2.pre_tokenizer(), normalizers.Lowercase())
    assert isinstance(splitter_for(lower_case), PipelineSplitter)


@pytest.mark.parametrize(
    "pre_tokenizer",
    [pre_tokenizers.Metaspace(), pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel()],
    ids=lambda step: type(step).__name__,
)
def test_other_pipelines_count_as_the_public_api_does(pre_tokenizer, real_text):
    text = "".join(real_text[:6])
    splitter = splitter_for(pipeline(pre_tokenizer, normalizers.Lowercase()))
    words, counts = splitter.count(Words.listed(blocks_of(text, splitter)), damp=False), Counter()
    for word, count in zip(words.to_list(), words.counts.tolist(), strict=True):
        counts[word] += count
    to_bytes = unspell if splitter.byte_level else str.encode
    assert counts == Counter(map(to_bytes, pieces_of([text.lower()], pre_tokenizer)))
