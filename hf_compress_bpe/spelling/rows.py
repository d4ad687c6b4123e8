"""An embedding's rows as sums: a token's own row, and those of its features."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from hf_compress_bpe.spelling.features import Features

FORMAT_VERSION = 1
# Where torch keeps the parts of a module's weight, and a state dict has them.
_PARTS, _OWN, _FEATURES = "parametrizations.weight.", "original", "0.features"
_TESTED_ROWS, _TESTED_COLUMNS = 4096, 256

# The names of the modules that have one weight: a single module, or several that are tied.
Tie = Sequence[str]


class SharedRows(nn.Module):
    def __init__(self, features: Features, weight: Tensor) -> None:
        super().__init__()
        # They are in a checkpoint, which then needs no tokenizer to say what its rows stand for.
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION, device=weight.device))
        self.register_buffer("ids", torch.tensor(features.ids, device=weight.device))
        self.register_buffer("bounds", torch.tensor(features.bounds, device=weight.device))
        rows = weight.new_zeros(features.ids.max(initial=0) + 1, weight.shape[1])
        self.features = nn.Parameter(rows, weight.requires_grad)

    def forward(self, own: Tensor) -> Tensor:
        # A feature's gradient adds up thousands of rows, which takes more than 16 bits.
        sums = functional.embedding_bag(
            self.ids, self.features.float(), self.bounds, mode="sum", include_last_offset=True
        )
        return ((own + sums) / self.roots()).type_as(own)

    def roots(self) -> Tensor:
        """Dividing by them leaves a sum of random rows as large as one."""
        return (self.bounds.diff() + 1).sqrt()[:, None]


@torch.no_grad()
def share_rows(
    modules: Sequence[nn.Module],
    features: Features,
    *,
    is_new: bool,
    random: torch.Generator | None = None,
) -> None:
    """`modules` have one weight between them. From now on, reading it gives the sums."""
    weight = modules[0].weight
    shared = SharedRows(features, weight)
    if is_new:  # It learns sooner if like tokens start alike.
        shared.features.normal_(std=weight.std().item(), generator=random)
    else:  # What a model has learned must stay.
        weight *= shared.roots()
    for module in modules:
        parametrize.register_parametrization(module, "weight", shared)


@torch.no_grad()
def fold_rows(modules: Sequence[nn.Module]) -> None:
    weight = modules[0].parametrizations.weight.original.copy_(modules[0].weight)
    for module in modules:
        # torch's own way changes the module's class, which copies of the model have too.
        module.__class__ = parametrize.type_before_parametrizations(module)
        del module.parametrizations
        module.weight = weight


def is_noise(weight: Tensor) -> bool:
    """Whether no direction stands out more than among independent random numbers.

    Their largest singular value is about the sum of the roots of the matrix's sides.
    """
    part = weight[:: math.ceil(len(weight) / _TESTED_ROWS), :_TESTED_COLUMNS].cpu().float()
    expected = part.square().mean().sqrt() * sum(map(math.sqrt, part.shape))
    return bool(torch.linalg.matrix_norm(part, 2) <= 1.15 * expected)


@torch.no_grad()
def after_saving(tie: Tie, model: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Add the sums, so that a checkpoint also opens as a plain model. Keep the parts only once."""
    sums = model.get_submodule(tie[0]).weight
    state.update({f"{prefix}{name}.weight": sums for name in tie})
    copies = tuple(f"{prefix}{name}.{_PARTS}" for name in tie[1:])
    for key in [key for key in state if key.startswith(copies)]:
        del state[key]


def before_loading(tie: Tie, model: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Undo `after_saving`. The weights of a plain model become the tokens' own rows."""
    keys = [f"{prefix}{name}.weight" for name in tie]
    plain = [state.pop(key) for key in keys if key in state]
    first, *copies = (f"{prefix}{name}.{_PARTS}" for name in tie)
    if plain and first + _OWN not in state:
        parts = model.get_submodule(tie[0]).parametrizations.weight
        state.update(parts.state_dict(prefix=first))
        state[first + _OWN] = plain[0] * parts[0].roots().to(plain[0].device)
        state[first + _FEATURES] = torch.zeros_like(parts[0].features)
    saved = {key.removeprefix(first): state[key] for key in state if key.startswith(first)}
    state.update({copy + name: part for copy in copies for name, part in saved.items()})
