"""Training one model a step at a time, and scoring it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_compress_bpe.trials.model import Model
from hf_compress_bpe.trials.sizes import Size

STATE_FORMAT_VERSION = 1
# Tuned for classic BPE at width 128. The output layer's rate falls as the model widens.
EMBEDDING_RATE, OUTPUT_RATE, BLOCK_RATE = 0.2, 0.012, 0.02
_TUNED_WIDTH = 128
_MOMENTUM = 0.9
_WARM_UP_STEPS = 20
_FALLING_SHARE = 0.6
# A processor is fastest on what fits in its cache, and a GPU on as much as it can hold.
_CPU_TOKENS, _CPU_LOGITS = 512, 128
_GPU_TOKENS, _GPU_LOGITS = 8192, 1024


def rate_factor(step: int, steps: int) -> float:
    return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_FALLING_SHARE * steps))


def _orthogonalized(matrices: Tensor) -> Tensor:
    """Muon's Newton-Schulz steps. torch's are in bfloat16, which most processors are slow at."""
    is_tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * (gram @ gram) - 4.775 * gram) @ x
    return x.mT if is_tall else x


class Fitting:
    """Muon trains the blocks, and Adam the rows of the tokens. Seeds then agree closely."""

    def __init__(self, model: Model, size: Size, steps: int, device: torch.device) -> None:
        self.model, self.steps, self._device = model.to(device), steps, device
        # The mean loss of each step so far, in nats.
        self.losses: list[float] = []
        self._rates = EMBEDDING_RATE, OUTPUT_RATE * _TUNED_WIDTH / size.width
        groups = [{"params": rows.parameters()} for rows in (model.embedding, model.output)]
        self._adam = torch.optim.Adam(groups, betas=(0.8, 0.95), fused=True)
        self._momenta = [torch.zeros_like(weight) for weight in model.blocks.parameters()]
        tokens, self._logit_rows = (
            (_CPU_TOKENS, _CPU_LOGITS) if device.type == "cpu" else (_GPU_TOKENS, _GPU_LOGITS)
        )
        self._windows_per_pass = max(tokens // size.context, 1)

    def step(self, windows: np.ndarray) -> None:
        self.losses.append(self.backward(torch.from_numpy(windows).long().to(self._device)))
        factor = rate_factor(len(self.losses) - 1, self.steps)
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor
        self._adam.step()
        with torch.no_grad():
            for weight, momentum in zip(self.model.blocks.parameters(), self._momenta, strict=True):
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonalized(weight.grad.lerp(momentum, _MOMENTUM))
                tallness = max(weight.shape[-2] / weight.shape[-1], 1)
                weight.sub_(update, alpha=BLOCK_RATE * factor * tallness**0.5)
        self.model.zero_grad()

    def backward(self, windows: Tensor) -> float:
        """Leave the gradients of the mean loss on every token but each window's first.

        The output layer is most of the work, so it is done by hand, in one buffer of logits.
        """
        model, count = self.model.train(), windows[:, 1:].numel()
        embedded, output = (
            functional.embedding(windows[:, :-1], model.embedding.weight),
            model.output.weight,
        )
        rows = output.detach().to(torch.bfloat16 if output.is_cuda else output.dtype)
        buffer, row_gradients = rows.new_empty(self._logit_rows, len(rows)), torch.zeros_like(rows)
        inputs = [part.requires_grad_() for part in embedded.detach().split(self._windows_per_pass)]
        nats = output.new_zeros(())
        for part, targets in zip(inputs, windows[:, 1:].split(self._windows_per_pass), strict=True):
            states, gradients = model(part), []
            for some, wanted in self._in_chunks(states.detach().to(rows.dtype), targets):
                errors = torch.mm(some, rows.T, out=buffer[: len(some)])
                torch.softmax(errors, 1, out=errors)
                chances = errors.gather(1, wanted[:, None])
                nats -= chances.float().clamp(min=1e-30).log().sum()
                errors.scatter_(1, wanted[:, None], chances - 1)
                row_gradients.addmm_(errors.T, some)
                gradients.append(errors @ rows)
            states.backward(torch.cat(gradients).type_as(states) / count)
        embedded.backward(torch.cat([part.grad for part in inputs]))
        output.backward(row_gradients.type_as(output) / count)
        return nats.item() / count

    @torch.no_grad()
    def nats(self, windows: np.ndarray) -> np.ndarray:
        """The loss on every token but each window's first, end to end."""
        model, losses = self.model.eval(), []
        embedding, output = model.embedding.weight, model.output.weight
        for part in torch.from_numpy(windows).long().to(self._device).split(self._windows_per_pass):
            for some, wanted in self._in_chunks(model(embedding[part[:, :-1]]), part[:, 1:]):
                losses += functional.cross_entropy(
                    some @ output.T, wanted, reduction="none"
                ).tolist()
        return np.array(losses)

    def _in_chunks(self, states: Tensor, targets: Tensor) -> zip:
        return zip(
            states.split(self._logit_rows), targets.flatten().split(self._logit_rows), strict=True
        )

    def state(self) -> dict[str, Any]:
        weights = [weight.detach() for weight in self.model.parameters()]
        return {
            "format_version": STATE_FORMAT_VERSION,
            "tensors": [*weights, *self._momenta],
            "adam": self._adam.state_dict(),
            "losses": self.losses,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for own, saved in zip(self.state()["tensors"], state["tensors"], strict=True):
            own.copy_(saved)
        self._adam.load_state_dict(state["adam"])
        self.losses = state["losses"]
