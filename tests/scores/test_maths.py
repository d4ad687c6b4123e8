import math
import random
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_compress_bpe.scores import ngrams, roundtrip
from hf_compress_bpe.scores.compression import gzip_size
from hf_compress_bpe.scores.conditional import ContextEntropy
from hf_compress_bpe.scores.entropy import Utilization, renyi_entropy
from hf_compress_bpe.scores.kneser_ney import Stream, held_out_bits
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.parity import gini
from hf_compress_bpe.scores.roundtrip import MAX_CUTS, PromptCuts
from hf_compress_bpe.scores.stats import TextBatch, stats_of_ids
from tests.support import reference_metrics as reference
from tests.support.corpora import every_character, telling_text

ORDERS = [1, 2, 3, 4, 5, 9]
corpora = st.lists(st.lists(st.integers(0, 3), max_size=25), min_size=1, max_size=30).filter(any)


def sample(documents, vocab_size=None):
    return stats_of_ids(documents, None, vocab_size)


def utilization_scores(stats, alpha):
    return Utilization(MetricSettings(alpha=alpha)).scores(stats)


def conditional_scores(stats, orders):
    return ContextEntropy(MetricSettings(orders=orders)).scores(stats)


def assert_matches_reference(documents, vocab_size):
    tokens = sample(documents)
    counted = ngrams.count_orders(tokens.ids, tokens.lengths, ORDERS)
    held_out = held_out_bits(Stream(tokens.ids, tokens.lengths), ORDERS, vocab_size)
    for order in ORDERS:
        grams = reference.ngram_counts(documents, order)
        entropy = reference.conditional_entropy(documents, order)
        assert counted[order].entropy == pytest.approx(entropy, abs=1e-9)
        assert counted[order][1:] == (grams.total(), list(grams.values()).count(1))
        bits = reference.kneser_ney_bits(documents, order, vocab_size)
        assert (held_out[order] is None) == (bits is None)
        assert bits is None or held_out[order] / tokens.tokens == pytest.approx([bits])


@given(corpora)
def test_ngram_scores_match_the_reference(documents):
    assert_matches_reference(documents, 7)


@pytest.mark.parametrize("count", [3, 40])
def test_ngram_scores_match_the_reference_in_many_parts(count, monkeypatch):
    monkeypatch.setattr(ngrams, "PART_POSITIONS", 50)
    monkeypatch.setattr(ngrams, "_WINDOW", 700)
    ids = np.random.default_rng(0).zipf(1.6, (count, 4000 // count)) * 7919 % 100_000
    assert_matches_reference(ids.tolist(), 100_000)


def test_pairs_too_wide_to_pack_still_sort():
    order, is_new = ngrams.sort_pairs(np.array([2**38, 5, 2**38, 5]), np.array([2**23, 1, 0, 1]))
    assert (order[2:].tolist(), is_new.tolist()) == ([2, 0], [True, False, True, True])


@pytest.mark.parametrize("alpha", [0, 0.5, 1, 1 + 1e-12, 2, 5000, 1e308, math.inf])
def test_four_equal_tokens_have_two_bits_at_every_order(alpha):
    assert renyi_entropy(np.array([5, 0, 5, 5, 5]), alpha) == pytest.approx(2)


def test_renyi_orders_reach_their_limits():
    counts = np.array([3, 2, 1, 1])
    assert renyi_entropy(counts, 0) == pytest.approx(2)
    assert renyi_entropy(counts, 1 - 1e-13) == pytest.approx(1.8423709931771088)
    assert renyi_entropy(counts, 1.25) == pytest.approx(-4 * np.log2(((counts / 7) ** 1.25).sum()))
    assert renyi_entropy(counts, 1e9) == pytest.approx(math.log2(7 / 3))
    assert renyi_entropy(counts, math.inf) == pytest.approx(math.log2(7 / 3))


def test_shannon_entropy_matches_scipy():
    from scipy.stats import entropy

    counts = np.random.default_rng(0).zipf(1.5, 1000) - 1
    assert renyi_entropy(counts) == pytest.approx(entropy(counts, base=2))


@pytest.mark.parametrize("alpha", [0.5, 2, 2.5])
def test_efficiency_matches_tokenization_scorer(alpha):
    import tokenization_scorer

    ids = (np.random.default_rng(0).zipf(1.5, 500) % 64).tolist()
    text, scores = " ".join(map(str, ids)), utilization_scores(sample([ids], 256), alpha)
    expected = tokenization_scorer.score(text, metric="renyi_efficiency", power=alpha)
    assert scores["renyi_efficiency"] == pytest.approx(expected)
    assert scores["renyi_utilization"] == pytest.approx(expected * math.log2(len(set(ids))) / 8)


def test_one_type_has_no_efficiency():
    scores = utilization_scores(sample([[3, 3]], 8), 2)
    assert (scores["capacity_utilization"], scores["shannon_efficiency"]) == (0, None)


def test_periodic_tokens_are_predictable_once_the_context_is_long_enough():
    scores = conditional_scores(sample([[0, 0, 1, 1] * 500]), [2, 3, 10**30])
    assert scores["conditional_entropy"] == pytest.approx({"2": 1, "3": 0, str(10**30): None})
    assert scores["shuffled_entropy"]["3"] > 0.99
    assert scores["kneser_ney_bits_per_token"]["3"] < 0.02


def test_no_ngram_crosses_a_document():
    scores = conditional_scores(sample([[0, 1], [], [0, 1], [2, 1]] * 10), [2, 3])
    assert scores["conditional_entropy"] == {"2": 0, "3": None}


def test_a_markov_chain_gives_its_entropy_rate():
    steps = np.random.default_rng(0).choice(4, 200_000, p=[1 / 2, 1 / 4, 1 / 8, 1 / 8])
    scores = conditional_scores(sample([steps.cumsum() % 4], 4), [2, 3, 4, 5])
    for order in "2345":
        assert scores["conditional_entropy"][order] == pytest.approx(1.75, abs=0.01)
        assert scores["kneser_ney_bits_per_token"][order] == pytest.approx(1.75, abs=0.02)
        assert scores["shuffled_entropy"][order] == pytest.approx(2, abs=0.01)
        assert not scores["undersampled"][order]


def test_random_tokens_look_predictable_but_are_flagged():
    ids = np.random.default_rng(0).integers(256, size=20_000)
    scores = conditional_scores(sample([ids], 256), [5])
    assert scores["conditional_entropy"]["5"] < 0.01
    assert scores["undersampled"]["5"]
    assert scores["kneser_ney_bits_per_token"]["5"] >= 8


@given(st.text("abc", max_size=30), st.text("abc", max_size=30))
def test_edit_distance_matches_the_reference(source, target):
    assert roundtrip.edit_distance(source, target) == reference.edit_distance(source, target)


@pytest.mark.parametrize("lost", ["@", "e", "etaoin "])
def test_windows_count_deletions_in_a_long_text(real_text, lost):
    text = "".join(real_text)[:150_000]
    kept = text.translate(dict.fromkeys(map(ord, lost)))
    exact = len(text) - len(kept)
    assert 0 < exact <= roundtrip.edit_distance(text, kept) <= exact * 1.05


def test_prompt_cuts_are_spread_over_the_text_however_it_is_batched():
    texts = [" ".join(random.Random(n).choices([f"w{n}", "x"], k=200)) for n in range(100)]
    together, apart = PromptCuts(), PromptCuts()
    together.add(TextBatch(texts, (), ()))
    for text in texts:
        apart.add(TextBatch([text], (), ()))
    assert together._cuts == apart._cuts
    assert len(apart._cuts) == MAX_CUTS
    assert len({prompt.split()[-1] for _, prompt, _ in apart._cuts}) > 90


def test_words_are_those_of_split():
    texts = [
        "",
        " ",
        *(telling_text(seed, seed) for seed in range(60)),
        "a".join(every_character()),
    ]
    assert TextBatch(texts, (), ()).words.tolist() == [len(text.split()) for text in texts]


def test_gini():
    assert (gini([5, 5, 5]), gini([0, 0, 0, 8]), gini([0, 0])) == (0, 0.75, None)


def test_streams_widen_only_past_65536_tokens():
    ids = np.arange(3000) ** 2 % 65536
    for vocab_size, width in ((65536, 2), (65537, 4)):
        stream = b"".join(index.to_bytes(width, "little") for index in ids.tolist())
        assert gzip_size(ids, vocab_size) == len(zlib.compress(stream, 6))
