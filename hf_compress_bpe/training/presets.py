"""Presets: bundles of ordinary options, which fill in what the user leaves open."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Literal

from hf_compress_bpe.errors import UsageError, as_list, option, require_choice

PresetName = Literal["standard", "compact"]
AUTO: Literal["auto"] = "auto"
PAD_TOKEN = "<|pad|>"


class Unset(Enum):
    """The default of an option for which None is a value."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "UNSET"


UNSET = Unset.UNSET

_BOTH = {
    "damp": True,
    "whole_characters": True,
    "min_documents": 3,
    "sample_by_weight": True,
}
_SAFE_SUPERWORDS = {"superword_span": "sentence", "skip_repeats": True}
PRESETS: dict[str, dict[str, Any]] = {
    "standard": {
        **_BOTH,
        "objective": "code-length",
        "token_cost": 3.5,
        "prune": 0.5,
        # llama.cpp has no other split that suits a pruned vocabulary.
        "split": "gpt4",
        "superwords": 0.0,
    },
    "compact": {
        **_BOTH,
        **_SAFE_SUPERWORDS,
        # It saves more tokens than code length, and leaves fewer that are only steps to others.
        "objective": "frequency",
        "superwords": 0.15,
        "digits": "right",
        "max_token_bytes": 28,
    },
}
_OPEN_IF_NONE = {name for preset in PRESETS.values() for name in preset} - {"max_token_bytes"}


def with_preset(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A function's keywords. Those left open take the preset's value, or else are dropped.

    >>> chosen = with_preset({"preset": "standard", "damp": False, "prune": None})
    >>> chosen["damp"], chosen["prune"]
    (False, 0.5)
    """
    given = {
        name: value
        for name, value in keywords.items()
        if value is not UNSET and not (value is None and name in _OPEN_IF_NONE)
    }
    if (name := given.get("preset")) is None:
        return given
    require_choice("preset", name, PRESETS)
    chosen = dict(PRESETS[name])
    if isinstance(given.get("superwords"), str) and given["superwords"] == AUTO:
        del given["superwords"]
    if given.get("split_regex") is not None or given.get("like") is not None:
        chosen.pop("split", None)
    if not all(map(_is_zero, as_list(given.get("superwords", 0)))):
        chosen.update(_SAFE_SUPERWORDS, prune=0.0)
    if given.get("like") is not None and chosen["superwords"]:
        raise UsageError(
            f"{option('preset', name)} needs a split of its own, and {option('like')} keeps the "
            f"base's. Use {option('preset', 'standard')}."
        )
    return {**chosen, **given}


def _is_zero(share: Any) -> bool:
    """The command line passes a share as text. The settings refuse one that is no number."""
    try:
        return float(share) == 0
    except (TypeError, ValueError):
        return False
