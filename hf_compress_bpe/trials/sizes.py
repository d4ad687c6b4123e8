"""The models that a trial can train, and what each costs."""

from typing import NamedTuple

LEAST_STEPS = 20


class Size(NamedTuple):
    width: int
    layers: int
    # A step reads `batch` windows of `context` tokens.
    context: int
    batch: int

    @property
    def step_tokens(self) -> int:
        return self.batch * self.context

    @property
    def block_parameters(self) -> int:
        """Attention has 4 matrices of width by width, and the feed-forward part has 8."""
        return 12 * self.layers * self.width**2

    def parameters(self, rows: int) -> int:
        return self.block_parameters + 2 * rows * self.width

    def step_flops(self, rows: int) -> int:
        """Forward and backward. A lookup is free, but the output layer multiplies by every row."""
        attention = self.layers * self.context * self.width
        return 6 * self.step_tokens * (self.block_parameters + attention + rows * self.width)


SIZES = {
    size.width: size
    for size in (
        Size(32, 2, 64, 16),
        Size(64, 2, 128, 16),
        Size(128, 3, 128, 32),
        Size(256, 4, 256, 64),
        Size(512, 6, 512, 64),
        Size(768, 12, 512, 128),
    )
}
