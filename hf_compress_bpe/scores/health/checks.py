"""Every check that needs only a tokenizer and text, and the metric that gives them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.health.probes import digit_grouping, losses, unreachable_tokens
from hf_compress_bpe.scores.health.shapes import misshapen_tokens, private_tokens
from hf_compress_bpe.scores.health.usage import BARELY_USED_BELOW, Usage
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.stats import (
    ENOUGH_USES,
    Accumulator,
    Row,
    TextBatch,
    TokenStats,
    ratio,
)
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

_METRIC_EXAMPLES = 10


def vocabulary_checks(
    inventory: Inventory, examples: int, produced: Collection[int] = ()
) -> dict[str, Any]:
    return {
        "unreachable_tokens": unreachable_tokens(inventory, produced),
        **misshapen_tokens(inventory),
        **private_tokens(inventory),
        **losses(inventory, examples),
        "digit_grouping": digit_grouping(inventory),
    }


def all_checks(
    inventory: Inventory, examples: int, usage: Usage, stats: TokenStats
) -> dict[str, Any]:
    needed = ENOUGH_USES * len(inventory.texts)
    checks = vocabulary_checks(inventory, examples, np.flatnonzero(stats.counts).tolist())
    checks["lost_characters"]["unknown_token_rate"] = usage.prompt_ends.unknown_token_rate
    return {
        **checks,
        **usage.tokens(inventory, stats.counts),
        "cut_words": usage.marked_words.cut_by(inventory.encoder, examples),
        "text_length": {"tokens": stats.tokens, "needed": needed, "enough": stats.tokens >= needed},
        **usage.prompt_ends.scores(),
    }


class VocabularyHealth(Accumulator):
    needs_text = True
    compares = False

    def __init__(self, settings: MetricSettings, threads: int | None = None) -> None:
        super().__init__(settings, threads)
        self._usage: dict[Encoder, Usage] = {}

    def add_tokens(self, encoder: Encoder, batch: TextBatch, encoded: Encoded) -> None:
        if encoder not in self._usage:
            self._usage[encoder] = Usage(encoder)
        self._usage[encoder].add(batch, encoded)

    def scores(self, stats: TokenStats) -> Row:
        assert stats.encoder, "texts come with a tokenizer"
        usage = self._usage.pop(stats.encoder)
        inventory = Inventory(stats.encoder)
        checks = all_checks(inventory, _METRIC_EXAMPLES, usage, stats)
        learned = len(inventory.learned)
        well_used = ratio(learned - len(checks["barely_used_tokens"].ids), learned)
        return {"vocabulary_health": well_used} | {
            name: found.to_json(_METRIC_EXAMPLES) if isinstance(found, Tokens) else found
            for name, found in checks.items()
        }

    def signed(self, stats: TokenStats) -> dict[str, object]:
        return {"barely_used_below": BARELY_USED_BELOW}
