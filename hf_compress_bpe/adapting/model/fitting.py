"""Training a frozen model's new rows on next-token loss."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hf_compress_bpe.adapting.model.devices import overflow
from hf_compress_bpe.adapting.model.reader import inputs_and_targets, nats
from hf_compress_bpe.progress import Advance

# Adam's rates. The first two are in units of the old rows' spread, and the third is over the width.
OWN_RATE, OFFSET_RATE, MAP_RATE, BLEND_RATE = 0.045, 0.1, 0.18, 0.03
_ROWS_FOR_SPREAD = 4096
_UNLIKELIEST_SHARE = 0.01
_BETAS = (0.8, 0.99)
_WARM_UP_STEPS = 4
_FALLING_SHARE = 0.5
_STATES_PER_DIRECTION = 4
_MOST_SKIPPED_SHARE = 0.2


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


def fit_rows(
    model: Any,
    rows: slice,
    pieces: Sequence[Sequence[int]],
    batches: Sequence[Tensor],
    advance: Advance,
) -> None:
    """Change `rows` of the input embeddings and of the output layer, and nothing else."""
    reading, writing = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    start, is_tied = int(batches[0][0, 0]), reading is writing
    states = _hidden_states(model, batches, _STATES_PER_DIRECTION * writing.shape[1], advance)
    ids = torch.cat(list(batches)).unique()
    fitted = [(writing, NewRows(writing, rows, pieces, Outputs(states, ids[ids < rows.start])))]
    if not is_tied:
        fitted.append((reading, NewRows(reading, rows, pieces, None)))
    optimizer = torch.optim.Adam([g for _, new in fitted for g in new.groups()], betas=_BETAS)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: _rate(at, len(batches)))

    values, skipped = _installed(fitted, rows), 0
    for batch in batches:
        read, written = row_gradients(model, rows, *inputs_and_targets(batch, start))
        gradients = [read + written] if is_tied else [written, read]
        optimizer.zero_grad()
        # In float16 a gradient can overflow. Adam passes over a step that has none.
        if all(gradient.isfinite().all() for gradient in gradients):
            torch.autograd.backward(values, list(map(_of_unit_length, gradients)))
        elif (skipped := skipped + 1) > _MOST_SKIPPED_SHARE * len(batches):
            raise overflow("The model's gradients are often not finite numbers")
        optimizer.step()
        schedule.step()
        values = _installed(fitted, rows)
        advance(batch[:, 1:].numel())


def _installed(fitted: Sequence[tuple[Tensor, NewRows]], rows: slice) -> list[Tensor]:
    values = [new() for _, new in fitted]
    for (matrix, _), value in zip(fitted, values, strict=True):
        matrix[rows] = value.detach()
    return values


def _of_unit_length(gradient: Tensor) -> Tensor:
    """One odd window could otherwise outweigh a hundred steps."""
    return gradient / gradient.norm().clamp(min=1e-12)


def _rate(step: int, steps: int) -> float:
    return min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / steps) / _FALLING_SHARE)


@torch.no_grad()
def _hidden_states(model: Any, batches: Sequence[Tensor], count: int, advance: Advance) -> Tensor:
    """What the output layer is given, for the first `count` tokens or so."""
    states: list[Tensor] = []

    def collect(_: Any, arguments: tuple[Tensor]) -> None:
        states.append(arguments[0].flatten(0, -2).float())

    with model.get_output_embeddings().register_forward_pre_hook(collect):
        for batch in batches[: math.ceil(count / batches[0][:, 1:].numel())]:
            model(input_ids=batch[:, :-1].to(model.device), use_cache=False)
            advance(0)
    return torch.cat(states)


def row_gradients(
    model: Any, rows: slice, inputs: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Of the summed loss: for the input embeddings, and for the output layer.

    The model's own forward pass runs, so any scaling or capping of its logits is allowed for.
    """
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    read, written = (
        torch.zeros_like(layer.weight[rows], dtype=torch.float32) for layer in (embedding, head)
    )
    # Some models, such as Gemma, scale the rows inside the embedding layer.
    first = torch.tensor([rows.start], device=read.device)
    scale = embedding(first).float().norm() / embedding.weight[first].float().norm()

    def watch_embedding(_: Any, arguments: tuple[Tensor], embedded: Tensor) -> Tensor:
        ids = arguments[0]
        is_new = (rows.start <= ids) & (ids < rows.stop)

        def collect(gradient: Tensor) -> None:
            read.index_put_((ids[is_new] - rows.start,), scale * gradient[is_new].float(), True)

        embedded.requires_grad_().register_hook(collect)
        return embedded.clone()  # which the model may change in place

    def watch_head(_: Any, arguments: tuple[Tensor], logits: Tensor) -> None:
        states = arguments[0].detach().flatten(0, -2).float()

        def collect(gradient: Tensor) -> None:
            written.addmm_(gradient[..., rows].flatten(0, -2).float().T, states)

        logits.register_hook(collect)

    with embedding.register_forward_hook(watch_embedding), head.register_forward_hook(watch_head):
        nats(model, inputs, targets).backward()
    return read, written
