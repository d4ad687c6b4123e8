"""What the user asked of the mixture, and the way between shares and weights.

A source's share is its bytes times its weight, over the sum for all sources.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hf_compress_bpe.counting.options import CountingOptions
from hf_compress_bpe.counting.sources import MAX_WEIGHT, WEIGHT_STEPS, Inputs, named_source
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.options import checked

Method = Literal["share", "balance", "parity"]
Name = str | None
BySource = Mapping[Name, float]

_LEAST_SHARE = 1e-6
# So that three sources can have 0.33 each.
_ROUNDING = 0.0101
# Few enough that a weight can be typed again as it is printed.
_DIGITS = 4
# Below this, thousandths are coarse.
_LEAST_PRECISE = 0.1


@dataclass(frozen=True)
class Plan:
    method: Method
    fixed_shares: BySource
    # The sources whose shares are to be found.
    searched: list[Name]
    # With balance, what the weights of those sources mean.
    importance: BySource = field(default_factory=dict)

    @classmethod
    def of(cls, options: CountingOptions, inputs: Inputs) -> "Plan | None":
        """None if the weights are simply those given. No text is read."""
        weights, names = options.weights or {}, [each.name for each in inputs.sources]
        shares = checked_shares(options.share or {}, weights, names)
        if options.balance and inputs.aligned:
            raise UsageError(f"Give {option('balance')} or {option('parity')}, not both.")
        if inputs.aligned:
            _check_parity(list(inputs.aligned), shares, weights)
            return cls("parity", shares, list(inputs.aligned))
        if options.balance:
            _check_balance(inputs, shares)
            importance = {s.name: s.weight for s in inputs.sources if s.name not in shares}
            return cls("balance", shares, list(importance), importance)
        return cls("share", shares, []) if shares else None


def checked_shares(given: BySource, weights: BySource, names: list[Name]) -> dict[Name, float]:
    shares = {}
    for name, share in given.items():
        if name in weights:
            raise UsageError(f"{name!r} has both a weight and a share. Give it one of them.")
        shares[name] = float(checked(f"The share of {name!r}", share, float, low=_LEAST_SHARE))
    total, others = sum(sorted(shares.values())), [name for name in names if name not in shares]
    if others and total > 1 - _LEAST_SHARE:
        raise UsageError(
            f"The shares add up to {total:g}, which leaves nothing for {label(others[0])}. "
            "A share is a fraction of 1, such as 0.25."
        )
    if not others and abs(total - 1) > _ROUNDING:
        raise UsageError(
            f"The shares add up to {total:g}, not 1. A share is a fraction, such as 0.25; "
            "those that have none divide what is left."
        )
    return shares


def _check_balance(inputs: Inputs, shares: BySource) -> None:
    searched = [source for source in inputs.sources if source.name not in shares]
    if len(searched) < 2:
        raise UsageError(
            f"{option('balance')} needs two or more sources{' without a share' if shares else ''}. "
            f"Name each as {named_source()}."
        )
    for source in searched:
        if source.is_word_counts:
            raise UsageError(
                f"{option('balance')} sets text aside from each source, and {label(source.name)} "
                f"is word counts. Pass its text or a count shard, or give it a {option('share')}."
            )


def _check_parity(languages: list[str], shares: BySource, weights: BySource) -> None:
    if len(languages) < 2:
        raise UsageError(f"{option('parity')} needs aligned text in two or more languages.")
    for name in languages:
        if name in shares:
            raise UsageError(f"{option('parity')} finds the share of {name!r}, so give it none.")
    if weighted := [name for name in languages if name in weights]:
        warn(
            f"{option('parity')} finds the weight of {weighted[0]!r}, and the one given is only "
            "what it compares with.",
            depth=1,
        )


def label(name: Name) -> str:
    return "the unnamed inputs" if name is None else repr(name)


def shares_of(amounts: BySource, fixed: BySource | None = None) -> dict[Name, float]:
    """The sources that are not `fixed` divide what is left, in proportion to their amounts.

    >>> shares_of({"web": 30, "code": 10, "tr": 1}, {"tr": 0.2})
    {'web': 0.6, 'code': 0.2, 'tr': 0.2}
    """
    fixed = fixed or {}
    free = sum(amount for name, amount in amounts.items() if name not in fixed)
    left = 1 - sum(fixed.values()) if free else 0.0
    whole = left + sum(fixed.values())
    return {
        name: round(fixed[name] / whole if name in fixed else left * amount / free, 15)
        for name, amount in amounts.items()
    }


def weights_for(shares: BySource, sizes: BySource) -> dict[Name, float]:
    """The largest source has weight 1, or the unnamed one, since no flag could give it another.

    >>> weights_for({"web": 0.5, "tr": 0.5}, {"web": 44, "tr": 3})
    {'web': 1.0, 'tr': 14.67}
    """
    exact = {name: shares[name] / size for name, size in sizes.items()}
    unit = exact[None if None in sizes else max(sizes, key=sizes.__getitem__)]
    if None not in sizes:
        unit = min(unit, min(exact.values()) / _LEAST_PRECISE)
        unit = max(unit, max(exact.values()) / MAX_WEIGHT)
    return {name: allowed_weight(weight / unit) for name, weight in exact.items()}


def allowed_weight(weight: float) -> float:
    steps = round(float(f"{min(weight, 0.999 * MAX_WEIGHT):.{_DIGITS}g}") * WEIGHT_STEPS)
    return max(steps, 1) / WEIGHT_STEPS
