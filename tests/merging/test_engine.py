import random
from collections import Counter

import numpy as np
import pytest
from tokenizers import models

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.sequences import Rules, Vocabulary
from hf_compress_bpe.merging.state import GAP
from hf_compress_bpe.tokenizer.splits import GPT2
from hf_compress_bpe.training.symbols import to_sequences
from tests.support import reference
from tests.support.corpora import random_documents


def segmentation(engine):
    """The token ids of each word, as merged so far."""
    words = []
    tokens, spans = engine._state.cells["token"].tolist(), engine._state.tokens["span"].tolist()
    at = 0
    while at < len(tokens) - 1:
        if tokens[at] == GAP:
            words.append([])
            at += 1
        else:
            words[-1].append(tokens[at])
            at += spans[tokens[at]]
    return [words[place] for place in np.argsort(engine._order)]


def sequences_of(counts, tokens):
    words = Words.of({word.encode(): count for word, count in counts.items()})
    return to_sequences(words, tokens, byte_level=False)


def trained(counts, merges, token_cost, rules=None, reserved=()):
    tokens = [*reserved, *sorted(set("".join(counts)))]
    size = len(tokens) + merges
    engine = Engine(sequences_of(counts, tokens), Vocabulary(tokens), rules or Rules(), size)
    engine.merge_best(token_cost, lambda _: None)
    return engine


def assert_equals_reference(counts, merges, token_cost, **limits):
    vocabulary = trained(counts, merges, token_cost, Rules(**limits)).vocabulary
    tokens = sorted(set("".join(counts)))
    choose = reference.by_frequency if token_cost is None else reference.by_code_length(token_cost)
    words = {tuple(word): count for word, count in counts.items()}
    expected = reference.learn(words, tokens, len(tokens) + merges, choose, **limits)
    assert vocabulary.spelled_merges() == expected
    assert vocabulary.tokens == tokens


def assert_random_case_equals_reference(seed):
    rng = random.Random(seed)
    scale = rng.choice([1, 3, 500])
    counts = {word: rng.randint(1, scale) for word in random_documents(seed, 10, 30)}
    limits = {"max_length": rng.choice([None, 2, 5]), "min_count": rng.choice([0, 0, 2 * scale])}
    assert_equals_reference(counts, 50, rng.choice([None, 0.0, 0.5, 4.0, 4.0]), **limits)


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_engine_equals_the_reference_on_random_words(first_seed):
    for seed in range(first_seed, first_seed + 50):
        assert_random_case_equals_reference(seed)


@pytest.mark.slow
def test_code_length_equals_the_reference_on_real_text(real_text):
    pieces = reference.pieces_of([text[:700] for text in real_text], GPT2.pre_tokenizer())
    assert_equals_reference(Counter(pieces), 80, 4.0)


def test_every_choice_in_a_long_run_is_the_best_of_all_pairs(real_text):
    """Checked at intervals, deep into a run where bounds and thresholds have been renewed often."""
    counts = Counter(reference.pieces_of(real_text, GPT2.pre_tokenizer()))
    vocabulary = trained(counts, 6000, 4.0).vocabulary
    start = sequences_of(counts, vocabulary.tokens)

    def n_log_n(n):
        return n * np.log2(np.maximum(n, 1))

    for done in range(0, 6000, 40):
        before = vocabulary.prefix(vocabulary.first_merged_id + done)
        symbols, bounds, word_counts, _ = encode(start, before)
        weights = np.repeat(word_counts, np.diff(bounds))
        n = np.bincount(symbols, weights)
        inside = np.setdiff1d(np.arange(len(symbols)), bounds[1:] - 1)
        codes = symbols[inside].astype(np.int64) << 32 | symbols[inside + 1]
        pairs, which = np.unique(codes, return_inverse=True)
        left, right, c = n[pairs >> 32], n[pairs & 0xFFFFFFFF], np.bincount(which, weights[inside])
        doubled = pairs >> 32 == pairs & 0xFFFFFFFF
        c = np.where(doubled, np.minimum(c, left // 2), c)
        halves = n_log_n(left) - n_log_n(left - c * (1 + doubled))
        halves += ~doubled * (n_log_n(right) - n_log_n(right - c))
        bits = n_log_n(n.sum()) - n_log_n(n.sum() - c) - halves + n_log_n(c) + 4 * c
        merge = vocabulary.merges[done]
        assert pairs[np.argmax(np.floor(bits * 1024 + 0.5))] == merge.left << 32 | merge.right
        assert merge.score == pytest.approx(bits.max(), abs=1e-3)


@pytest.mark.parametrize("token_cost", [None, 4.0])
def test_counts_beyond_32_bits(token_cost):
    (merge, _) = trained({"mn": 9, "qz": 2**32 + 5}, 2, token_cost).vocabulary.merges
    assert (merge.left, merge.right, merge.count) == (2, 3, 2**32 + 5)


def test_tokens_kept_apart_and_reserved_spellings_are_not_merged():
    apart = trained({"abé": 5}, 1, None, Rules(apart=frozenset({0, 1})))
    assert apart.vocabulary.spelled_merges() == [("b", "é")]
    reserved = trained({"abc": 5, "ab": 9}, 5, None, reserved=["ab", "abc"])
    assert reserved.vocabulary.spelled_merges() == [("b", "c")]


@pytest.mark.parametrize("seed", range(30))
def test_engine_encoder_and_tokenizers_segment_alike(seed):
    counts = Counter(random_documents(seed, 30, 300))
    engine = trained(counts, 150, 4.0)
    vocabulary = engine.vocabulary
    model = models.BPE(vocabulary.ids(), vocabulary.spelled_merges())

    def by_model(words):
        return [[token.id for token in model.tokenize(word)] for word in words]

    assert segmentation(engine) == by_model(counts)
    unseen = Counter(word[::-1] for word in counts)
    halfway = encode(sequences_of(unseen, vocabulary.tokens), vocabulary.prefix(40))
    symbols, bounds, *_ = encode(halfway, vocabulary)
    assert [word.tolist() for word in np.split(symbols, bounds[1:-1])] == by_model(unseen)
