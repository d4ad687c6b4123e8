"""Text as a model reads it: the windows that it is fitted on, and what a text costs it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from hf_compress_bpe.adapting.model.plan import GENERAL_SHARE, MOST_PASSES, Plan
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.folder import token_in_role

IGNORED = -100
# Windows are drawn from this many times their text, so that they come from many documents.
_SPREAD = 50


class Reader(NamedTuple):
    """A tokenizer as a model reads through it."""

    tokenizer: Tokenizer
    # The id that comes before each text, so that the model also predicts the text's first token.
    start: int

    @classmethod
    def of(cls, tokenizer: Tokenizer, config: Mapping[str, Any]) -> "Reader":
        named = token_in_role(config, "bos") or token_in_role(config, "eos")
        start = tokenizer.token_to_id(named) if named else tokenizer.encode("\n").ids[-1]
        return cls(tokenizer, start)


def nats(model: Any, inputs: Tensor, targets: Tensor) -> Tensor:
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
    for text, ids in zip(texts, ids_of(reader.tokenizer, texts), strict=True):
        row = torch.tensor([[reader.start, *ids]])
        for at in range(0, len(ids), window):
            piece = row[:, at : at + window + 1]
            total += nats(model, piece[:, :-1], piece[:, 1:]).item()
        size += len(text.encode())
        advance(len(text.encode()))
    return total / math.log(2) / size


def mixed_windows(
    reader: Reader, own: Sequence[str], general: Sequence[Sequence[str]], plan: Plan
) -> Tensor:
    """Fewer than planned if `own` is short. The sources of `general` get equal shares."""
    generator = torch.Generator().manual_seed(0)
    pool = _cut(reader, own, plan.window, plan.windows)
    count = min(plan.windows, math.floor(MOST_PASSES * len(pool) / (1 - GENERAL_SHARE)))
    is_general = (torch.arange(count + 1) * GENERAL_SHARE).floor().diff() > 0
    places = is_general.nonzero()[:, 0]
    windows = torch.empty(count, plan.window + 1, dtype=torch.long)
    windows[~is_general] = _drawn(pool, count - len(places), generator)
    for turn, texts in enumerate(general):
        if wanted := len(theirs := places[turn :: len(general)]):
            windows[theirs] = _drawn(_cut(reader, texts, plan.window, wanted), wanted, generator)
    return windows


def inputs_and_targets(windows: Tensor, start: int) -> tuple[Tensor, Tensor]:
    """A text may start or end anywhere, so nothing is learned from those two places."""
    inputs, targets = windows[:, :-1], windows[:, 1:]
    return inputs, targets.masked_fill((inputs == start) | (targets == start), IGNORED)


def _cut(reader: Reader, texts: Sequence[str], length: int, wanted: int) -> Tensor:
    """Each window is the start token and `length` more."""
    rows, tokens = [], 0
    for ids in ids_of(reader.tokenizer, texts):
        rows.append(torch.tensor([*ids, reader.start]))
        if (tokens := tokens + len(ids) + 1) >= _SPREAD * wanted * length:
            break
    stream = torch.cat([*rows, torch.full([-tokens % length], reader.start)]).view(-1, length)
    return functional.pad(stream, (1, 0), value=reader.start)


def _drawn(pool: Tensor, count: int, generator: torch.Generator) -> Tensor:
    passes = range(math.ceil(count / len(pool)))
    return pool[torch.cat([torch.randperm(len(pool), generator=generator) for _ in passes])[:count]]
