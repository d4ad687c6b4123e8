"""The new rows of one embedding matrix, in a form that learns from little text."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

# Adam's rates. The first two are in units of the old rows' spread, and the third is over the width.
OWN_RATE, OFFSET_RATE, MAP_RATE, BLEND_RATE = 0.08, 0.2, 0.25, 0.03
_ROWS_FOR_SPREAD = 4096


class NewRows(nn.Module):
    """Each row is where it started, plus a part of its own, plus parts that all rows share.

    The shared parts are functions of a token's old pieces. Every token in the text teaches them,
    so a rare token improves even in a step that does not show it.
    """

    def __init__(
        self, matrix: Tensor, rows: slice, pieces: Sequence[Sequence[int]], shaping: Tensor | None
    ) -> None:
        super().__init__()
        old = matrix[: rows.start : rows.start // _ROWS_FOR_SPREAD + 1].float()
        self._start, self._shaping = matrix[rows].float().clone(), shaping
        self._spread = (old - old.mean(0)).std().item()
        # A character that the base lacked may have no pieces.
        ends = [
            [ids[at] if ids else id_ for id_, ids in enumerate(pieces, rows.start)]
            for at in (0, -1)
        ]
        first, last = (matrix[ids].float() for ids in ends)
        self._blended = torch.stack([first, last, self._start]) - old.mean(0)
        self._mapped = torch.cat([first - first.mean(0), last - last.mean(0)], 1)
        width = matrix.shape[1]
        self.own, self.offset, self.map, self.blend = (
            nn.Parameter(self._start.new_zeros(shape))
            for shape in (self._start.shape, width, (2 * width, width), len(self._blended))
        )

    def forward(self) -> Tensor:
        change = self.own + self.offset + self._mapped @ self.map
        if self._shaping is not None:
            change = change @ self._shaping
        return self._start + change + torch.tensordot(self.blend, self._blended, 1)

    def groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [self.own], "lr": OWN_RATE * self._spread},
            {"params": [self.offset], "lr": OFFSET_RATE * self._spread},
            {"params": [self.map], "lr": MAP_RATE / len(self.offset)},
            {"params": [self.blend], "lr": BLEND_RATE},
        ]


def shaping_for(states: Tensor) -> Tensor:
    """A matrix that shortens a step along the directions in which these hidden states are large.

    A few directions are a hundred times larger than most. A plain step along them would throw a
    row's logits about before the other directions had learned anything.
    """
    moments = (states.T @ states / len(states)).cpu().double()
    sizes, directions = torch.linalg.eigh(moments)
    # With fewer states than directions, the smallest sizes are 0.
    usual = sizes[-len(states) :].median().clamp(min=1e-6 * sizes[-1].item())
    factors = (1 + sizes.clamp(min=0) / usual).rsqrt()
    return ((directions * factors) @ directions.T).float().to(states.device)
