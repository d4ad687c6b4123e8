"""Presets: rows of ordinary options, which fill in what the user leaves open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from hf_compress_bpe.counting.options import NO_PRIVACY, PRIVACY
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.options import OPEN
from hf_compress_bpe.training.options import TrainOptions

AUTO: Literal["auto"] = "auto"

# What holds where a preset says nothing.
PLAIN: dict[str, Any] = {
    **vars(NO_PRIVACY),
    "model_type": "bpe",
    "objective": "frequency",
    "token_cost": 4.0,
    "max_token_bytes": 256,
    "prune": 0.0,
    "superwords": 0.0,
    "superword_span": "line",
    **dict.fromkeys(("damp", "whole_characters", "sample_by_weight", "skip_repeats"), False),
}
_FOR_MODELS = {**vars(PRIVACY), "damp": True, "whole_characters": True, "sample_by_weight": True}
_STANDARD = {
    **_FOR_MODELS,
    "objective": "code-length",
    "token_cost": 3.5,
    "prune": 0.5,
    "split": AUTO,
}
PRESETS: dict[str, dict[str, Any]] = {
    "standard": _STANDARD,
    "unigram": {**_STANDARD, "model_type": "unigram"},
    "compact": {
        **_FOR_MODELS,
        # It saves more tokens than code length, and leaves fewer that are only steps to others.
        "objective": "frequency",
        "split": "gpt4-marks",
        "superwords": 0.15,
        "digits": "right",
        "max_token_bytes": 28,
    },
    "classic": {"split": "gpt4-marks"},
}


def with_preset(given: TrainOptions, counted: Mapping[str, Any] = {}) -> TrainOptions:
    """`counted` says how the run's shards were counted, which comes before the preset.

    >>> chosen = with_preset(TrainOptions("a.txt", damp=False))
    >>> chosen.preset, chosen.damp, chosen.prune
    ('standard', False, 0.5)
    >>> with_preset(TrainOptions("a.txt", objective="gzip")).preset
    'classic'
    """
    name = given.preset or ("standard" if given.objective is OPEN else "classic")
    chosen = {**PLAIN, "preset": name, **PRESETS[name]}
    if given.like is not None and chosen["superwords"]:
        raise UsageError(
            f"{option('preset', name)} needs a split of its own, and {option('like')} keeps the "
            f"base's. Use {option('preset', 'standard')}."
        )
    if chosen["superwords"] if is_open(given, "superwords") else given.superwords:
        chosen.update(superword_span="sentence", prune=0.0)
        # Repeats are found by cutting at sentences' ends, which the span of a line is to cross.
        chosen["skip_repeats"] = given.superword_span != "line"
    if given.split_regex is not None or given.like is not None:
        del chosen["split"]
    elif counted and given.split is None:
        if not (chosen["split"] == AUTO and counted["split"] in ("gpt4-joiners", "gpt4-marks")):
            chosen.update(split=counted["split"], split_regex=counted["split_regex"])
        chosen.setdefault("digits", counted["digits"])
    if counted:
        chosen["damp"] = counted["damp"]
    return _filled(given, chosen)


def without_preset(given: TrainOptions) -> TrainOptions:
    """For a base's own pipeline: classic BPE, but for the privacy rules."""
    return _filled(given, PLAIN | vars(PRIVACY))


def is_open(options: TrainOptions, name: str) -> bool:
    """Whether the user left this option to a preset."""
    value, default = getattr(options, name), getattr(TrainOptions, name)
    return (default in (OPEN, None) and value is default) or (name, value) == ("superwords", AUTO)


def _filled(given: TrainOptions, values: Mapping[str, Any]) -> TrainOptions:
    return replace(given, **{name: values[name] for name in values if is_open(given, name)})
