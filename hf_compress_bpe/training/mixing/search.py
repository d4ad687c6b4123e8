"""Finding the shares at which several sources have the same cost, in few trials.

A source's tokens fall about as a power of its share. Each step fits that power to the last two
trials, and solves for the shares at which the costs would be level.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The power: tokens fall by about a tenth when a share grows by a factor of e.
_USUAL_POWER, _LEAST_POWER, _MOST_POWER = 0.1, 0.04, 0.4
# A share must move by this much, as a logarithm, to say more of its power than the others' moves.
_TELLING_MOVE = 0.1
_LONGEST_MOVE = 2.0
# The search ends when so many trials together gain less than this part of the tolerance.
_PATIENCE, _LEAST_GAIN = 3, 0.25


class Trial(NamedTuple):
    shares: np.ndarray
    tokens: np.ndarray


@dataclass(frozen=True)
class Goal:
    """A source's cost is its tokens over its `reference`, less one, times its `importance`."""

    reference: np.ndarray
    # A source that is dearer than the rest at this many tokens is left so.
    least_tokens: np.ndarray
    # A source that is cheaper than the rest at this share is left so.
    least_shares: np.ndarray
    importance: np.ndarray
    tolerance: float
    most_steps: int

    def costs(self, trial: Trial) -> np.ndarray:
        return self.importance * (trial.tokens / self.reference - 1)

    def stays_cheaper(self, trial: Trial) -> np.ndarray:
        return self.excess(trial) < -self.tolerance

    def stays_dearer(self, trial: Trial) -> np.ndarray:
        could_gain = np.maximum(self.costs(trial) - self._least_costs(), 0)
        return self.excess(trial) - could_gain > self.tolerance

    def excess(self, trial: Trial) -> np.ndarray:
        """How far each source lies above the cheapest that could give."""
        costs = self.costs(trial)
        return costs - costs[self._can_give(trial)].min()

    def spread(self, trial: Trial) -> float:
        """How far the dearest source that could gain lies above the cheapest that could give."""
        costs, least, giving = self.costs(trial), self._least_costs(), self._can_give(trial)
        # Row i, column j: what moving tokens from j to i could level.
        gaps = np.minimum(costs[:, None] - costs[giving], (costs - least)[:, None])
        return float(gaps.max(initial=0))

    def _least_costs(self) -> np.ndarray:
        return self.importance * (self.least_tokens / self.reference - 1)

    def _can_give(self, trial: Trial) -> np.ndarray:
        return trial.shares > self.least_shares * 1.01


def search(
    goal: Goal, tried: Sequence[Trial], tokens_at: Callable[[np.ndarray], np.ndarray]
) -> list[Trial]:
    """`tried` and the further trials, in order. The shares keep the sum that they have."""
    trials = list(tried)
    powers, stride = np.full(len(goal.reference), _USUAL_POWER), 1.0
    for _ in range(goal.most_steps):
        spreads = list(map(goal.spread, trials))
        gain = min(spreads[:-_PATIENCE], default=np.inf) - min(spreads)
        if min(spreads) <= goal.tolerance or gain < _LEAST_GAIN * goal.tolerance:
            break
        powers = _refitted(powers, *trials[-2:])
        # Pairs with equal counts enter the vocabulary together, so full steps can jump to and fro.
        if len(trials) > len(tried) and spreads[-1] >= spreads[-2]:
            stride /= 2
        last = trials[-1]
        shares = last.shares + stride * (_level_shares(goal, last, powers) - last.shares)
        trials.append(Trial(shares, tokens_at(shares)))
    return trials


def _refitted(powers: np.ndarray, earlier: Trial, later: Trial) -> np.ndarray:
    moves, falls = np.log(later.shares / earlier.shares), np.log(earlier.tokens / later.tokens)
    # Least squares, with the old power as a further observation.
    fitted = (moves * falls + _TELLING_MOVE**2 * powers) / (moves**2 + _TELLING_MOVE**2)
    return fitted.clip(_LEAST_POWER, _MOST_POWER)


def _level_shares(goal: Goal, start: Trial, powers: np.ndarray) -> np.ndarray:
    def shares_at(cost: float) -> np.ndarray:
        tokens = np.maximum(goal.reference * (1 + cost / goal.importance), goal.least_tokens)
        moves = (np.log(start.tokens / tokens) / powers).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        return np.maximum(start.shares * np.exp(moves), goal.least_shares)

    total, costs = start.shares.sum(), goal.costs(start)
    low, high = costs.min() - goal.importance.max(), costs.max()
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if shares_at(middle).sum() > total else (low, middle)
    shares = shares_at(high)
    return shares * total / shares.sum()
