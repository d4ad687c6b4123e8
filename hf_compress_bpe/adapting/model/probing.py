"""Running any kind of model on some ids, to see whether a change has moved its outputs."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import torch

_STATES_TO_ATTEND_TO = 4


def sharing_weights(model: Any) -> Any:
    """A copy to run and to change, which takes no memory for its tensors."""
    tensors = chain(model.parameters(), model.buffers())
    return copy.deepcopy(model, {id(tensor): tensor for tensor in tensors}).eval()


@torch.no_grad()
def outputs_of(model: Any, ids: Sequence[int], **options: Any) -> dict[str, torch.Tensor]:
    """By name, with what each embedding gave, since a wrong row can be gated off further on."""
    row = torch.tensor([list(ids)], device=model.device)
    found: dict[str, torch.Tensor] = {}

    def note(name: str, _: Any, __: Any, output: Any) -> None:
        found.update(_tensors_in(output, name))

    with ExitStack() as hooks, torch.random.fork_rng([row.device] if row.is_cuda else []):
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Embedding):
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        torch.manual_seed(0)
        outputs = _called(model, row, {"return_dict": True, **options})
    return {**dict(_tensors_in(outputs, "outputs")), **found}


def _called(model: Any, row: torch.Tensor, options: Mapping[str, Any]) -> Any:
    config = model.config
    if hasattr(model, "get_text_features"):  # as in CLIP, whose forward pass needs an image too
        return model.get_text_features(input_ids=row, **options)
    if not getattr(config, "is_encoder_decoder", False):
        return model(input_ids=row, **options)
    if model.main_input_name == "input_ids":
        return model(input_ids=row, decoder_input_ids=row, **options)
    # Its encoder takes sounds or images, and so has nothing to do with the tokenizer.
    from transformers.modeling_outputs import BaseModelOutput

    width = getattr(config, "encoder", config).hidden_size
    states = torch.randn(1, _STATES_TO_ATTEND_TO, width).to(model.device, model.dtype)
    return model(encoder_outputs=BaseModelOutput(states), decoder_input_ids=row, **options)


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        yield name, value.to("cpu", torch.float32, copy=True)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tensors_in(item, key)
    elif isinstance(value, list | tuple):
        for at, item in enumerate(value):
            yield from _tensors_in(item, f"{name}[{at}]")


def moved_output(
    before: Mapping[str, torch.Tensor], after: Mapping[str, torch.Tensor], dtype: torch.dtype
) -> str | None:
    """The name of the first that differs by more than rounding explains."""
    share = max(4 * torch.finfo(dtype).eps, 2e-5)
    for name, old in before.items():
        new = after.get(name)
        if new is None or new.shape != old.shape:
            return name
        # A model may mask some logits with a huge number, so the largest is no measure.
        usual = float(old.abs().nanmedian()) if old.numel() else 0.0
        if not torch.allclose(new, old, rtol=share, atol=4 * share * usual, equal_nan=True):
            return name
    return None
