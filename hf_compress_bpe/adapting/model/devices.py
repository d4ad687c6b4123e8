"""Where a model is fitted, in which type of number, and whether it fits there."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import psutil
import torch

from hf_compress_bpe.adapting.model.plan import Plan
from hf_compress_bpe.adapting.model.self_written import TEXTS_PER_BATCH
from hf_compress_bpe.adapting.options import MOST_FIT_TOKENS, AdaptOptions
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.memory import parse_size

# The libraries, the sample of text and the tokenizers.
_HOST_BYTES = 1_000_000_000
# What the backward pass keeps for a token, in numbers for each unit of a layer's width.
_KEPT_PER_WIDTH = 40
_COPIES_OF_LOGITS = 4
# The rows, their gradients, the optimizer's two moments and the steps between.
_COPIES_OF_ROWS = 24


def chosen_device(asked: Any) -> torch.device:
    if asked is None:
        gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        asked = next((name for name, is_there in gpus.items() if is_there), "cpu")
    try:
        device = torch.device(asked)
        torch.zeros(1, device=device).item()
    except Exception as error:
        reason = str(error).partition("\n")[0][:200]
        raise UsageError(
            f"Cannot use {option('device', asked)}: {reason}. Name one that is there, such as cpu."
        ) from error
    return device


def require_room(outline: Any, name: str, device: torch.device, options: AdaptOptions) -> None:
    """Refuse a model that would not fit. `outline` needs no weights."""
    max_memory = None if options.max_memory is None else parse_size(options.max_memory)
    plan = Plan.of(options.fit_tokens or MOST_FIT_TOKENS * options.new_tokens, outline.config)
    stored = sum(weight.nbytes for weight in outline.parameters())
    number = 4 if device.type == "cpu" else outline.dtype.itemsize
    rows, width = outline.get_input_embeddings().weight.shape
    layers = getattr(outline.config.get_text_config(), "num_hidden_layers", 1)
    states, logits = layers * width * number, _COPIES_OF_LOGITS * rows * 4  # of one token
    fitting = plan.window * plan.windows_per_step * (_KEPT_PER_WIDTH * states + logits)
    scoring = plan.passage_bytes * logits
    writing = plan.window * TEXTS_PER_BATCH * 2 * states  # the cache of keys and values
    working = (
        sum(weight.numel() for weight in outline.parameters()) * number
        + max(fitting, scoring, writing)
        + _COPIES_OF_ROWS * options.new_tokens * width * 4
    )
    # The stored weights are read once more when the saved folder is checked.
    on_host = _HOST_BYTES + stored + (stored if device.type == "cuda" else working)
    if device.type == "cuda" and working > (free := _free_on(device)):
        raise UsageError(
            f"{name} needs about {human_bytes(working)} on {device}, which has {human_bytes(free)} "
            f"free. Free some, use a larger GPU, or pass {option('device', 'cpu')}."
        )
    if max_memory is not None and on_host > max_memory:
        raise UsageError(
            f"{name} needs about {human_bytes(on_host)} of memory, and {option('max_memory')} is "
            f"{human_bytes(max_memory)}. Raise that, or adapt a smaller model."
        )
    if max_memory is None and on_host > (free := psutil.virtual_memory().available):
        raise UsageError(
            f"{name} needs about {human_bytes(on_host)} of memory, and {human_bytes(free)} is "
            f"free. Use a larger machine, or to try anyway, pass a larger {option('max_memory')}."
        )


def overflow(fault: str) -> UsageError:
    return UsageError(
        f"{fault}. In float16 that can happen on a GPU: pass {option('device', 'cpu')}, or save "
        "the model in bfloat16 and adapt that."
    )


def _free_on(gpu: torch.device) -> int:
    """With what torch holds for reuse, as after an earlier run in this process."""
    cached = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + cached


@contextmanager
def working_on(model: Any, device: torch.device, threads: int) -> Iterator[None]:
    """Freeze the model and move it. Afterwards each tensor has its own place and type again.

    Most processors are many times slower in 16 bits. Widening to 32 and back loses nothing.
    """
    tensors = list(chain(model.parameters(), model.buffers()))
    before = [(tensor.device, tensor.dtype, tensor.requires_grad) for tensor in tensors]
    own_threads = torch.get_num_threads()
    try:
        torch.set_num_threads(threads)
        for tensor in tensors:
            is_narrow = tensor.is_floating_point() and tensor.dtype.itemsize < 4
            dtype = torch.float32 if is_narrow and device.type == "cpu" else tensor.dtype
            tensor.requires_grad_(False).data = tensor.data.to(device, dtype)
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):  # Apple's GPUs have no error of their own for it.
            raise
        raise UsageError(
            f"{device} ran out of memory. Use a larger GPU, or pass {option('device', 'cpu')}."
        ) from error
    finally:
        torch.set_num_threads(own_threads)
    for tensor, (place, dtype, is_trained) in zip(tensors, before, strict=True):
        tensor.data = tensor.data.to(place, dtype)
        tensor.requires_grad_(is_trained)
