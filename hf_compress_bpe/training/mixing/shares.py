"""Between weights and shares. A source's share is its bytes times its weight, over the sum."""

from collections.abc import Mapping

from hf_compress_bpe.counting.sources import MAX_WEIGHT, WEIGHT_STEPS

Name = str | None
BySource = Mapping[Name, float]

# Few enough that a weight can be typed again as it is printed.
_DIGITS = 4
# Below this, thousandths are coarse.
_LEAST_PRECISE = 0.1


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
