"""The search, against sources whose tokens follow a known law."""

import numpy as np
import pytest
from scipy.optimize import brentq

from hf_compress_bpe.training.mixing.search import Goal, Trial, search


def searched(law, count, **own):
    ones = np.ones(count)
    plain = {"least_tokens": ones * 1e-9, "least_shares": ones * 1e-6, "importance": ones}
    goal = Goal(ones, tolerance=0.001, most_steps=16, **plain | own)
    start = np.geomspace(1, 100, count)
    first = [Trial(shares, law(shares)) for shares in (start / start.sum(), ones / count)]
    trials = search(goal, first, law)
    return goal, min(trials, key=goal.spread), trials


@pytest.mark.parametrize("count", [2, 5, 30])
@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_shares_that_solve_the_law(count, seed):
    powers = np.random.default_rng(seed).uniform(0.06, 0.2, count)
    level = brentq(lambda tokens: (tokens ** (-1 / powers)).sum() - 1, 1, 10)
    _, best, trials = searched(lambda shares: shares**-powers, count)
    assert best.shares == pytest.approx(level ** (-1 / powers), rel=0.02)
    assert len(trials) <= 8


def test_a_source_that_needs_nothing_keeps_the_least_share():
    powers = np.array([0.1, 0.15, 0.001])
    goal, best, _ = searched(lambda shares: shares**-powers, 3, least_shares=np.full(3, 0.01))
    assert best.shares[2] == pytest.approx(0.01, rel=0.02)
    assert best.tokens[0] == pytest.approx(best.tokens[1], abs=0.001)
    assert goal.stays_cheaper(best).tolist() == [False, False, True]


def test_a_source_out_of_reach_takes_no_more_than_it_can_use():
    scales, least_tokens = np.array([1, 1.02, 3]), np.array([1, 1, 3 * 0.6**-0.1])
    goal, best, _ = searched(lambda shares: scales * shares**-0.1, 3, least_tokens=least_tokens)
    assert best.shares[2] == pytest.approx(0.6, abs=0.01)
    assert best.tokens[0] == pytest.approx(best.tokens[1], abs=0.001)
    assert goal.stays_dearer(best).tolist() == [False, False, True]


def test_the_cheapest_source_is_never_called_dearer():
    tokens = np.array([1.0, 1.5])
    goal, best, _ = searched(lambda _: tokens, 2, least_tokens=tokens * 1.01)
    assert goal.stays_dearer(best).tolist() == [False, True]


def test_it_gives_up_when_the_tokens_do_not_move():
    _, best, trials = searched(lambda _: np.array([1.1, 1.2]), 2)
    assert best is trials[0]
    assert len(trials) <= 5
