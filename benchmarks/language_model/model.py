"""A small transformer, and a way to train it under which seeds agree closely."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.language_model.plan import Size

_HEAD_WIDTH = 64
_WARM_UP_STEPS = 20
_FALLING_SHARE = 0.6
# A processor is fastest when a pass fits in its cache.
_CPU_WINDOWS_PER_PASS = 4


def _normed(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:])


def _linear(inputs: int, outputs: int, zero: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    if zero:
        nn.init.zeros_(layer.weight)
    return layer


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1).type_as(x)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (_linear(width, width) for _ in range(3))
        self.attended = _linear(width, width, zero=True)
        self.up = _linear(width, 4 * width)
        self.down = _linear(4 * width, width, zero=True)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        normed = _normed(x)
        query, key, value = (
            layer(normed).unflatten(-1, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        query, key = _rotated(_normed(query), angles), _rotated(_normed(key), angles)
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attended(heads.transpose(1, 2).flatten(2))
        return x + self.down(self.up(_normed(x)).relu().square())


class Model(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.embedding = nn.Embedding(size.vocab_size, size.width)
        self.blocks = nn.ModuleList(Block(size.width) for _ in range(size.layers))
        self.output = _linear(size.width, size.vocab_size, zero=True)
        speeds = 10_000 ** -(torch.arange(0, _HEAD_WIDTH, 2) / _HEAD_WIDTH)
        self.register_buffer("angles", torch.outer(torch.arange(size.context), speeds))

    def forward(self, ids: Tensor) -> Tensor:
        x = _normed(self.embedding(ids))
        for block in self.blocks:
            x = block(x, self.angles[: ids.shape[1]])
        return self.output(_normed(x))


def nats(model: Model, windows: Tensor) -> Tensor:
    """The summed loss of every token but each window's first."""
    with torch.autocast("cuda", torch.bfloat16, enabled=model.training and windows.is_cuda):
        logits = model(windows[:, :-1])
    return functional.cross_entropy(
        logits.float().flatten(0, 1), windows[:, 1:].flatten(), reduction="sum"
    )


@cache
def _compiled_nats():
    return torch.compile(nats, dynamic=False)


def rate_factor(step: int, steps: int) -> float:
    return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_FALLING_SHARE * steps))


def fit(model: Model, windows: Tensor, size: Size) -> None:
    edges = [
        {"params": model.embedding.parameters(), "lr": 0.1},
        {"params": model.output.parameters(), "lr": 0.006},
    ]
    optimizers = [
        torch.optim.Muon(model.blocks.parameters(), lr=0.02, momentum=0.9, weight_decay=0),
        torch.optim.AdamW(edges, betas=(0.8, 0.95), weight_decay=0, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, size.steps))
        for optimizer in optimizers
    ]
    loss = _compiled_nats() if windows.is_cuda else nats
    model.train()
    for batch in windows.split(size.batch):
        for part in batch.split(size.batch if windows.is_cuda else _CPU_WINDOWS_PER_PASS):
            (loss(model, part) / batch[:, 1:].numel()).backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        model.zero_grad()
