"""How much of each kind of work a run does. Nothing here depends on the machine."""

import math
from dataclasses import dataclass
from typing import Any

from hf_compress_bpe.adapting.options import LEAST_FIT_TOKENS, MOST_FIT_TOKENS, SHORTEST_USEFUL_FIT

# The better a model is at the text, the more it loses when the tokens change, and the longer it
# takes to catch up.
_FIT_TOKENS_PER_PERCENT_LOST = 6
# A merge must apply this often in the text.
MIN_FREQUENCY = 20
# The share of the fitting that is on general text, and how much worse that text may get.
GENERAL_SHARE, GENERAL_TOLERANCE = 1 / 8, 0.015
MOST_PASSES = 4
PASSAGE_BYTES = 1000

_CONTEXT_SETTINGS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
_WINDOW = 128
_STEPS_BEFORE_LARGER_BATCHES = 1000


def _within(low: int, value: float, high: int) -> int:
    return min(max(round(value), low), high)


def default_fit_tokens(new_tokens: int, lost_share: float = 0.0) -> int:
    """`lost_share` is the rise in bits per byte that the new tokens cause before any fitting."""
    each = LEAST_FIT_TOKENS + _FIT_TOKENS_PER_PERCENT_LOST * 100 * lost_share
    return max(new_tokens * _within(LEAST_FIT_TOKENS, each, MOST_FIT_TOKENS), SHORTEST_USEFUL_FIT)


def context_of(config: Any) -> int | None:
    """The most tokens that a model reads at once, if it has a limit."""
    limits = (getattr(config.get_text_config(), name, None) for name in _CONTEXT_SETTINGS)
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


@dataclass(frozen=True)
class Plan:
    fit_tokens: int
    context: int | None

    @classmethod
    def of(cls, fit_tokens: int, config: Any) -> "Plan":
        return cls(fit_tokens, context_of(config))

    @property
    def window(self) -> int:
        return min(_WINDOW, self.context or _WINDOW)

    @property
    def windows(self) -> int:
        return math.ceil(self.fit_tokens / self.window)

    @property
    def windows_per_step(self) -> int:
        return _within(2, self.windows / _STEPS_BEFORE_LARGER_BATCHES, 8)

    @property
    def passage_bytes(self) -> int:
        """A passage fits in the context even at a token for each byte."""
        return _within(8, self.context or PASSAGE_BYTES, PASSAGE_BYTES)

    @property
    def scored_bytes(self) -> int:
        """Of the user's text, and of all general text. A longer run can afford surer figures."""
        return _within(16_000, self.fit_tokens / 5, 500_000)

    @property
    def written_texts(self) -> int:
        """Of a window each."""
        return _within(48, self.windows * GENERAL_SHARE / 2, 1024)
