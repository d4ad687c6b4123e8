"""A tokenizer as a model reads through it, and what a text then costs that model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch.nn import functional

from hf_compress_bpe.progress import Advance
from hf_compress_bpe.tokenizer.folder import token_in_role

IGNORED = -100
_TEXTS_PER_BATCH = 64


class Reader(NamedTuple):
    tokenizer: Tokenizer
    # The id that comes before each text, so that the model also predicts the text's first token.
    start: int

    @classmethod
    def of(cls, tokenizer: Tokenizer, config: Mapping[str, Any]) -> "Reader":
        named = token_in_role(config, "bos") or token_in_role(config, "eos")
        start = tokenizer.token_to_id(named) if named else tokenizer.encode("\n").ids[-1]
        return cls(tokenizer, start)

    def ids(self, texts: Sequence[str]) -> Iterator[list[int]]:
        for at in range(0, len(texts), _TEXTS_PER_BATCH):
            batch = texts[at : at + _TEXTS_PER_BATCH]
            encodings = self.tokenizer.encode_batch_fast(batch, add_special_tokens=False)
            yield from (encoding.ids for encoding in encodings)


def nats(model: Any, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The summed loss, without the targets that are `IGNORED`."""
    logits = model(input_ids=inputs.to(model.device), use_cache=False).logits
    return functional.cross_entropy(
        logits.flatten(0, 1).float(),
        targets.flatten().to(logits.device),
        ignore_index=IGNORED,
        reduction="sum",
    )


@torch.no_grad()
def bits_per_byte(
    model: Any, reader: Reader, texts: Sequence[str], window: int, advance: Advance
) -> float:
    """Each text is read by itself, and each of its tokens is predicted once."""
    total = size = 0.0
    for text, ids in zip(texts, reader.ids(texts), strict=True):
        row = torch.tensor([[reader.start, *ids]])
        for at in range(0, len(ids), window):
            piece = row[:, at : at + window + 1]
            total += nats(model, piece[:, :-1], piece[:, 1:]).item()
        size += len(text.encode())
        advance(len(text.encode()))
    return total / math.log(2) / size
