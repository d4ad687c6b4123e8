"""What came of choosing the weights, and its place in the training record."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

from hf_compress_bpe.scores.parity import gini
from hf_compress_bpe.training.mixing.plan import BySource, Method, Name, Plan, shares_of

# too_small: not judged. rough: judged on little text. short: cannot fill the vocabulary alone.
# stays_cheaper: even at the least share. stays_dearer: even with a tokenizer of its own.
# not_level: dearer than the rest when the search ended.
Note = Literal["too_small", "rough", "short", "stays_cheaper", "stays_dearer", "not_level"]


class Judged(NamedTuple):
    """The size of one source's judging text, and its tokens under three trial tokenizers."""

    bytes: int = 0
    alone: int = 0
    before: int = 0
    after: int = 0
    notes: Sequence[Note] = ()


class Outcome(NamedTuple):
    # The weights.
    before: BySource
    after: BySource
    judged: Mapping[Name, Judged] = {}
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
    def standing(name: Name, weights: BySource, judged: Judged, tokens: int) -> Standing:
        shares = shares_of({each: size * weights[each] for each, size in sizes.items()})
        return Standing(
            weight=weights[name],
            share=round(shares[name], 9),
            tokens=tokens or None,
            bytes_per_token=judged.bytes / tokens if tokens else None,
            extra_cost=tokens / judged.alone - 1 if tokens else None,
        )

    def source(name: Name) -> MixedSource:
        judged = outcome.judged.get(name, Judged())
        return MixedSource(
            name=name,
            importance=plan.importance.get(name),
            judged_bytes=judged.bytes,
            notes=list(judged.notes),
            before=standing(name, outcome.before, judged, judged.before),
            after=standing(name, outcome.after, judged, judged.after),
        )

    sources = list(map(source, sizes))
    record = MixtureRecord(method=plan.method, trials=outcome.trials, sources=sources)
    if plan.method == "parity":
        record["gini"] = {
            "before": gini([each.before for each in outcome.judged.values()]),
            "after": gini([each.after for each in outcome.judged.values()]),
        }
    return record
