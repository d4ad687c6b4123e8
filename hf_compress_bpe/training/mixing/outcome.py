"""What came of choosing the weights, and its place in the training record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

from hf_compress_bpe.scores.parity import gini
from hf_compress_bpe.training.mixing.plan import Method, Plan
from hf_compress_bpe.training.mixing.shares import BySource, Name, shares_of

# too_small: not judged. rough: judged on little text. short: cannot fill the vocabulary alone.
# stays_cheaper: even at the least share. stays_dearer: even with a tokenizer of its own.
# not_level: dearer than the rest when the search ended.
Note = Literal["too_small", "rough", "short", "stays_cheaper", "stays_dearer", "not_level"]


@dataclass(frozen=True)
class Judged:
    """One source's judging text, and its tokens under three trial tokenizers."""

    bytes: int
    alone: int
    before: int
    after: int


@dataclass(frozen=True)
class Outcome:
    # The weights.
    before: BySource
    after: BySource
    judged: Mapping[Name, Judged] = field(default_factory=dict)
    notes: Mapping[Name, list[Note]] = field(default_factory=dict)
    trials: int = 0


class Standing(TypedDict):
    weight: float
    share: float
    # The rest is None for a source that was not judged.
    tokens: int | None
    bytes_per_token: float | None
    # Its tokens over those of a tokenizer trained on it alone, less one.
    extra_cost: float | None


class MixedSource(TypedDict):
    name: Name
    importance: float | None
    judged_bytes: int
    notes: list[Note]
    before: Standing
    after: Standing


class MixtureRecord(TypedDict):
    method: Method
    trials: int
    sources: list[MixedSource]
    # With parity: of the languages' token counts, `before` and `after`.
    gini: NotRequired[dict[str, float | None]]


def mixture_record(plan: Plan, outcome: Outcome, sizes: BySource) -> MixtureRecord:
    def standings(when: str) -> dict[Name, Standing]:
        weights = getattr(outcome, when)
        shares = shares_of({name: size * weights[name] for name, size in sizes.items()})
        return {
            name: _standing(weights[name], shares[name], outcome.judged.get(name), when)
            for name in sizes
        }

    before, after, judged = standings("before"), standings("after"), outcome.judged
    sources = [
        MixedSource(
            name=name,
            importance=plan.importance.get(name),
            judged_bytes=judged[name].bytes if name in judged else 0,
            notes=outcome.notes.get(name, []),
            before=before[name],
            after=after[name],
        )
        for name in sizes
    ]
    record = MixtureRecord(method=plan.method, trials=outcome.trials, sources=sources)
    if plan.method == "parity":
        record["gini"] = {
            when: gini([getattr(each, when) for each in judged.values()])
            for when in ("before", "after")
        }
    return record


def _standing(weight: float, share: float, judged: Judged | None, when: str) -> Standing:
    tokens = getattr(judged, when) if judged else None
    return Standing(
        weight=weight,
        share=round(share, 9),
        tokens=tokens,
        bytes_per_token=judged.bytes / tokens if judged and tokens else None,
        extra_cost=tokens / judged.alone - 1 if judged and tokens else None,
    )
