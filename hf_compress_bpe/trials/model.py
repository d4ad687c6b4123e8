"""A small transformer: untied embeddings, rotary positions, RMS norm and squared ReLU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_compress_bpe.trials.sizes import Size

_HEAD_WIDTH = 64


def _normed(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:])


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1).type_as(x)


class Block(nn.Module):
    def __init__(self, width: int, random: torch.Generator) -> None:
        super().__init__()

        def drawn(*shape: int) -> nn.Parameter:
            bound = width**-0.5
            return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=random))

        self.query_key_value = drawn(3, width, width)
        self.attended = nn.Parameter(torch.zeros(width, width))
        self.up = drawn(4 * width, width)
        self.down = nn.Parameter(torch.zeros(width, 4 * width))

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        projected = functional.linear(_normed(x), self.query_key_value.flatten(0, 1))
        heads = projected.unflatten(-1, (3, -1, 2 * angles.shape[1]))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        query, key = _rotated(_normed(query), angles), _rotated(_normed(key), angles)
        read = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + functional.linear(read.transpose(1, 2).flatten(2), self.attended)
        hidden = functional.linear(_normed(x), self.up).relu()
        return x + functional.linear(hidden * hidden, self.down)


class Rows(nn.Module):
    """A row for each token."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)


class Model(nn.Module):
    def __init__(self, size: Size, rows: int, seed: int) -> None:
        super().__init__()
        self.random = random = torch.Generator().manual_seed(seed)
        # The blocks are drawn first, so that they start the same whatever the vocabulary.
        self.blocks = nn.ModuleList(Block(size.width, random) for _ in range(size.layers))
        self.embedding = Rows(torch.randn(rows, size.width, generator=random))
        self.output = Rows(torch.zeros(rows, size.width))
        head = min(size.width, _HEAD_WIDTH)
        speeds = 10_000 ** -(torch.arange(0, head, 2) / head)
        self.register_buffer("angles", torch.outer(torch.arange(size.context), speeds))

    def forward(self, embedded: Tensor) -> Tensor:
        """From the rows of windows of tokens to what the output layer multiplies."""
        x = _normed(embedded)
        with torch.autocast("cuda", torch.bfloat16, enabled=self.training and x.is_cuda):
            for block in self.blocks:
                x = block(x, self.angles[: x.shape[1]])
        return _normed(x).flatten(0, 1)
