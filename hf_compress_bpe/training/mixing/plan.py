"""What the user asked of the mixture, checked before any text is read."""

import warnings
from dataclasses import dataclass, field
from typing import Literal

from hf_compress_bpe.counting.options import CountingOptions
from hf_compress_bpe.counting.sources import Inputs, named_source
from hf_compress_bpe.errors import TokenizerWarning, UsageError, option
from hf_compress_bpe.options import checked
from hf_compress_bpe.training.mixing.shares import BySource, Name

Method = Literal["share", "balance", "parity"]

_LEAST_SHARE = 1e-6
# So that three sources can have 0.33 each.
_ROUNDING = 0.0101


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
        """None if the weights are simply those given."""
        weights, names = options.weights or {}, [each.name for each in inputs.sources]
        shares = _checked_shares(options.share or {}, weights, names)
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


def _checked_shares(given: BySource, weights: BySource, names: list[Name]) -> dict[Name, float]:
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
            "sources that have none divide what is left."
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
        warnings.warn(
            f"{option('parity')} finds the weight of {weighted[0]!r}, and the one given is only "
            "what it compares with.",
            TokenizerWarning,
            stacklevel=5,
        )


def label(name: Name) -> str:
    return "the unnamed inputs" if name is None else repr(name)
