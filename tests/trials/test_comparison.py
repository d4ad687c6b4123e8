"""The intervals of a trial."""

import numpy as np
import pytest
from scipy import stats

from hf_compress_bpe.trials.comparison import Scored, by_seed, change, t_quantile


def test_the_quantiles_are_students():
    for samples in (*range(2, 40), 100):
        assert t_quantile(samples) == pytest.approx(stats.t.ppf(0.975, samples - 1), rel=2e-3)


def test_where_all_the_text_agrees_it_is_a_paired_t_test_over_the_seeds():
    sizes, own, other = np.array([10, 30]), np.array([1.9, 2.0, 2.3]), np.array([2.0, 2.2, 2.4])
    found = change(*([Scored(np.outer(rates, sizes), sizes, 1)] for rates in (own, other)))
    expected = np.array(stats.ttest_rel(own, other).confidence_interval()) / other.mean()
    assert [found["low"], found["high"]] == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize(("by_seeds", "by_text"), [(0.01, 0), (0, 0.05), (0.01, 0.05)])
def test_the_interval_holds_the_truth_about_19_times_in_20(by_seeds, by_text):
    random, held = np.random.default_rng(0), 0
    for _ in range(500):
        luck, own, other = random.normal(0, by_seeds, (3, 1)), [], []
        for share, gap in ((0.75, -0.04), (0.25, 0.04)):
            sizes = random.integers(100, 2000, 20)
            rates = 2 + gap + luck + random.normal(0, by_text, 20)
            own.append(Scored(rates * sizes, sizes, share))
            other.append(Scored(np.full((3, 20), 2.0) * sizes, sizes, share))
        found = change(own, other)
        held += found["low"] <= -0.01 <= found["high"]
    assert 0.92 < held / 500 < 0.995


def test_one_seed_or_one_unit_gives_no_interval():
    for shape in ((1, 5), (3, 1)):
        sizes = np.ones(shape[1])
        found = change([Scored(np.ones(shape), sizes, 1)], [Scored(np.full(shape, 2), sizes, 1)])
        assert found == {"value": -0.5, "low": None, "high": None}


def test_a_source_counts_for_its_share_however_much_of_it_is_scored():
    sources = [Scored(np.array([[100.0]]), np.array([100]), 0.9)]
    sources.append(Scored(np.array([[30_000.0]]), np.array([10_000]), 0.1))
    assert by_seed(sources) == pytest.approx([1.2])
