"""The gradients of a few rows of a frozen model's embeddings, without those of the other rows."""

from typing import Any

import torch
from torch import Tensor

from hf_compress_bpe.adapting.model.reader import nats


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
