"""Training a frozen model's new rows on next-token loss."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hf_compress_bpe.adapting.model.gradients import row_gradients
from hf_compress_bpe.adapting.model.rows import NewRows, Outputs
from hf_compress_bpe.adapting.model.windows import inputs_and_targets
from hf_compress_bpe.progress import Advance

_BETAS = (0.8, 0.99)
_WARM_UP_STEPS = 4
_FALLING_SHARE = 0.5
_STATES_PER_DIRECTION = 4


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

    values = _installed(fitted, rows)
    for batch in batches:
        read, written = row_gradients(model, rows, *inputs_and_targets(batch, start))
        gradients = [read + written] if is_tied else [written, read]
        optimizer.zero_grad()
        # In float16 a gradient can overflow. Adam passes over a step that has none.
        if all(gradient.isfinite().all() for gradient in gradients):
            torch.autograd.backward(values, list(map(_of_unit_length, gradients)))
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
