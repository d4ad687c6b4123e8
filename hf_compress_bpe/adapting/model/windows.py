"""The windows of tokens that the new rows are fitted on, in order."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hf_compress_bpe.adapting.model.plan import GENERAL_SHARE, MOST_PASSES, Plan
from hf_compress_bpe.adapting.model.reader import IGNORED, Reader

# Windows are drawn from this many times their text, so that they come from many documents.
_SPREAD = 50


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
        if wanted := len(own_places := places[turn :: len(general)]):
            windows[own_places] = _drawn(
                _cut(reader, texts, plan.window, wanted), wanted, generator
            )
    return windows


def inputs_and_targets(windows: Tensor, start: int) -> tuple[Tensor, Tensor]:
    """A text may start or end anywhere, so nothing is learned from those two places."""
    inputs, targets = windows[:, :-1], windows[:, 1:]
    return inputs, targets.masked_fill((inputs == start) | (targets == start), IGNORED)


def _cut(reader: Reader, texts: Sequence[str], length: int, wanted: int) -> Tensor:
    """Each window is the start token and `length` more."""
    rows, tokens = [], 0
    for ids in reader.ids(texts):
        rows.append(torch.tensor([*ids, reader.start]))
        if (tokens := tokens + len(ids) + 1) >= _SPREAD * wanted * length:
            break
    stream = torch.cat([*rows, torch.full([-tokens % length], reader.start)]).view(-1, length)
    return torch.nn.functional.pad(stream, (1, 0), value=reader.start)


def _drawn(pool: Tensor, count: int, generator: torch.Generator) -> Tensor:
    passes = range(math.ceil(count / len(pool)))
    return pool[torch.cat([torch.randperm(len(pool), generator=generator) for _ in passes])[:count]]
