"""Presets: bundles of ordinary options, which fill in what the user leaves open."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Literal

from hf_compress_bpe.errors import UsageError, as_list, option, require_choice

PresetName = Literal["standard", "compact", "classic"]
AUTO: Literal["auto"] = "auto"


class Unset(Enum):
    """The default of an option for which None is a value."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "UNSET"


UNSET = Unset.UNSET

PRIVACY: dict[str, Any] = {"min_documents": 3, "skip_secrets": True}
_FOR_MODELS = {**PRIVACY, "damp": True, "whole_characters": True, "sample_by_weight": True}
# They hold under any preset.
_WITH_SUPERWORDS = {"superword_span": "sentence", "skip_repeats": True, "prune": 0.0}
# What a preset leaves out is off, or as `settings.py` has it.
PRESETS: dict[str, dict[str, Any]] = {
    "standard": {
        **_FOR_MODELS,
        "objective": "code-length",
        "token_cost": 3.5,
        "prune": 0.5,
        "split": AUTO,
        "superwords": 0.0,
    },
    "compact": {
        **_FOR_MODELS,
        # It saves more tokens than code length, and leaves fewer that are only steps to others.
        "objective": "frequency",
        "split": "gpt4-marks",
        "superwords": 0.15,
        "digits": "right",
        "max_token_bytes": 28,
    },
    "classic": {"objective": "frequency", "split": "gpt4-marks", "superwords": 0.0},
}
OPEN = {*_WITH_SUPERWORDS, *(name for preset in PRESETS.values() for name in preset)}


def with_preset(keywords: Mapping[str, Any], counted: Mapping[str, Any] = {}) -> dict[str, Any]:
    """A function's keywords. Those left open take the preset's value, or else are dropped.

    `counted` says how the run's shards were counted, which comes before the preset.

    >>> chosen = with_preset({"damp": False, "prune": None})
    >>> chosen["preset"], chosen["damp"], chosen["prune"]
    ('standard', False, 0.5)
    >>> with_preset({"objective": "gzip"})["preset"]
    'classic'
    """
    given = {name: value for name, value in keywords.items() if not _is_open(name, value)}
    name = given.setdefault("preset", "classic" if "objective" in given else "standard")
    require_choice("preset", name, PRESETS)
    chosen = dict(PRESETS[name])
    if given.get("like") is not None and chosen["superwords"]:
        raise UsageError(
            f"{option('preset', name)} needs a split of its own, and {option('like')} keeps the "
            f"base's. Use {option('preset', 'standard')}."
        )
    if not all(map(_is_zero, as_list(given.get("superwords", chosen["superwords"])))):
        chosen.update(_WITH_SUPERWORDS)
        # Repeats are found by cutting at sentences' ends, which the span of a line is to cross.
        chosen["skip_repeats"] = given.get("superword_span") != "line"
    if given.get("split_regex") is not None or given.get("like") is not None:
        del chosen["split"]
    elif counted and "split" not in given:
        if not (chosen["split"] == AUTO and counted["split"] in ("gpt4-joiners", "gpt4-marks")):
            chosen.update(split=counted["split"], split_regex=counted["split_regex"])
            given.pop("split_regex", None)
        chosen.setdefault("digits", counted["digits"])
    if counted:
        chosen["damp"] = counted["damp"]
    return {**chosen, **given}


def with_privacy(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """For a function that learns tokens and has no preset."""
    left_open = {name: value for name, value in PRIVACY.items() if keywords[name] is None}
    return {**keywords, **left_open}


def _is_open(name: str, value: Any) -> bool:
    if name == "superwords" and isinstance(value, str):
        return value == AUTO
    is_none = value is None and name != "max_token_bytes"
    return value is UNSET or (is_none and (name in OPEN or name == "preset"))


def _is_zero(share: Any) -> bool:
    """The command line passes a share as text. The settings refuse one that is no number."""
    try:
        return float(share) == 0
    except (TypeError, ValueError):
        return False
