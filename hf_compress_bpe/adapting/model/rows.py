"""The new rows of one embedding matrix, in a form that learns from little text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Adam's rates. The first two are in units of the old rows' spread, and the third is over the width.
OWN_RATE, OFFSET_RATE, MAP_RATE, BLEND_RATE = 0.045, 0.1, 0.18, 0.03
_ROWS_FOR_SPREAD = 4096
_UNLIKELIEST_SHARE = 0.01


class Outputs(NamedTuple):
    """What the output layer meets in a sample of the text."""

    states: Tensor
    # The old tokens that occur, each once.
    ids: Tensor

    def shaping(self) -> Tensor:
        """A matrix that shortens a step along the directions in which the states are large.

        A few directions are a hundred times larger than most. A plain step along them would throw
        a row's logits about before the other directions had learned anything.
        """
        moments = (self.states.T @ self.states / len(self.states)).cpu().double()
        sizes, directions = torch.linalg.eigh(moments)
        # With fewer states than directions, the smallest sizes are 0.
        usual = sizes[-len(self.states) :].median().clamp(min=1e-9 * sizes[-1].item())
        factors = (1 + sizes.clamp(min=0) / usual).rsqrt()
        return ((directions * factors) @ directions.T).float().to(self.states.device)

    def lifted(self, rows: Tensor, matrix: Tensor) -> Tensor:
        """`rows`, with no mean logit below those of the tokens that occur.

        A piece that the base never had to predict can lie a thousand below the others, as in
        Pythia. A token that started from it would take most of the run to come up.
        """
        mean = self.states.mean(0)
        floor = (matrix[self.ids].float() @ mean).quantile(_UNLIKELIEST_SHARE)
        return rows + torch.outer((floor - rows @ mean).clamp(min=0), mean / (mean @ mean))


class NewRows(nn.Module):
    """Each row is the mean of its old pieces, plus a part of its own, plus parts that all share.

    The shared parts are functions of a token's pieces. Every token in the text teaches them, so a
    rare token improves even in a step that does not show it.
    """

    def __init__(
        self, matrix: Tensor, rows: slice, pieces: Sequence[Sequence[int]], outputs: Outputs | None
    ) -> None:
        """`outputs` is None for a matrix that is only read from."""
        super().__init__()
        old = matrix[: rows.start : rows.start // _ROWS_FOR_SPREAD + 1].float()
        self._spread, self._shaping = (old - old.mean(0)).std().item(), None
        # A character that the base lacked may have no pieces.
        pieces = [ids or [own] for own, ids in enumerate(pieces, rows.start)]
        parts = matrix[[index for ids in pieces for index in ids]].float()
        if outputs:
            parts, self._shaping = outputs.lifted(parts, matrix), outputs.shaping()
        by_token = parts.split([len(ids) for ids in pieces])
        first, last = (torch.stack([each[at] for each in by_token]) for at in (0, -1))
        self._start = torch.stack([each.mean(0) for each in by_token])
        self._blended = torch.stack([first, last, self._start]) - old.median(0).values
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
