"""What a vocabulary costs a model, and which size to recommend."""

from collections.abc import Sequence
from dataclasses import dataclass

from hf_compress_bpe.scores.stats import Row

TARGET_STEP = 128
MAX_RARE_SHARE = 0.25
# Attention has 4 matrices of width by width, and a feed-forward block 4 times as wide has 8.
_MATRICES_PER_LAYER = 12


@dataclass(frozen=True)
class Goal:
    width: int
    layers: int
    target: float | None

    @property
    def rule(self) -> str:
        if self.target is not None:
            return (
                f"the smallest size that reaches {self.target:g} held-out bytes per token, "
                f"found to within {TARGET_STEP} tokens"
            )
        return (
            f"the size at which a transformer {self.width:,} wide with {self.layers} layers does "
            f"the least work per byte of text, ({_MATRICES_PER_LAYER} × layers × width² + size × "
            f"width) / (bytes per token), among the sizes with at most {MAX_RARE_SHARE:.0%} rare "
            "tokens"
        )

    def costs(self, row: Row) -> Row:
        """One embedding matrix. A lookup is free, but the output layer multiplies by all of it."""
        embedding = row["vocab_size"] * self.width
        total = embedding + _MATRICES_PER_LAYER * self.layers * self.width**2
        return {
            "embedding_parameters": embedding,
            "embedding_share": embedding / total,
            "multiply_adds_per_byte": total / row["bytes_per_token"],
        }

    def choose(self, curve: Sequence[Row]) -> Row | None:
        """From one share's rows, with their costs, in order of size."""
        if self.target is not None:
            return next((row for row in curve if row["bytes_per_token"] >= self.target), None)
        allowed = [row for row in curve if row["rare_share"] <= MAX_RARE_SHARE]
        return min(allowed, key=lambda row: row["multiply_adds_per_byte"], default=None)
