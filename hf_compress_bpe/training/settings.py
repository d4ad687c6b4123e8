"""The settings of a training run, checked once and with every default filled in."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from tokenizers.pre_tokenizers import PreTokenizer

from hf_compress_bpe.errors import UsageError, require_choice
from hf_compress_bpe.tokenizer import splits
from hf_compress_bpe.tokenizer.splits import Split

OBJECTIVES = ("code-length", "frequency", "gzip", "zstd")
LEVELS = {"gzip": range(1, 10), "zstd": range(1, 23)}
DEFAULT_SUPERWORDS = 0.1
MAX_VOCAB_SIZE = 10_000_000
MAX_VALIDATION_BYTES = 16_000_000

Objective = str | Callable[[bytes], int]


def require_int(name: str, value: Any, low: int, high: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < low or (high and int(value) > high):
        allowed = f"from {low:,} to {high:,}" if high else f"of at least {low:,}"
        raise UsageError(f"{name} must be a whole number {allowed}; got {value!r}.")


def require_number(name: str, value: Any, low: float, below: float = math.inf) -> None:
    if not isinstance(value, Real) or not low <= float(value) < below:
        allowed = f"at least {low:g}" + (f" and below {below:g}" if below < math.inf else "")
        raise UsageError(f"{name} must be a number, {allowed}; got {value!r}.")


@dataclass(frozen=True)
class MergeSettings:
    """How merges are chosen."""

    objective: Objective = "code-length"
    token_cost: float = 4.0
    candidates: int = 50
    exact: bool = False
    level: int | None = None
    validation_bytes: int = 250_000
    max_token_bytes: int | None = 256
    min_frequency: int = 0

    def __post_init__(self) -> None:
        if not callable(self.objective):
            require_choice("objective", self.objective, OBJECTIVES)
        require_number("token_cost", self.token_cost, 0, 1e6)
        require_int("candidates", self.candidates, 1, 10_000)
        require_int("validation_bytes", self.validation_bytes, 1, MAX_VALIDATION_BYTES)
        require_int("min_frequency", self.min_frequency, 0, 1 << 40)
        if self.max_token_bytes is not None:
            require_int("max_token_bytes", self.max_token_bytes, 2)
        if self.exact and not self.uses_compressor:
            raise UsageError("exact applies only to a compressor. Add --objective gzip or zstd.")
        if self.level is not None:
            if self.objective_name not in LEVELS:
                raise UsageError("level applies only to the objectives gzip and zstd.")
            levels = LEVELS[self.objective_name]
            require_int("level", self.level, levels[0], levels[-1])

    @property
    def objective_name(self) -> str:
        return "custom" if callable(self.objective) else self.objective

    @property
    def uses_compressor(self) -> bool:
        return self.objective not in ("code-length", "frequency")

    def to_record(self) -> dict[str, Any]:
        """The settings that have an effect under this objective."""
        record = {**vars(self), "objective": self.objective_name}
        unused = (
            [] if self.uses_compressor else ["candidates", "exact", "level", "validation_bytes"]
        )
        unused += ["token_cost"] if self.exact or self.objective == "frequency" else []
        return {name: _plain(value) for name, value in record.items() if name not in unused}


@dataclass(frozen=True)
class SplitSettings:
    """Where tokens may not cross, before and during the superword stage."""

    split: str | None
    split_regex: str | None
    digits: str | None
    superwords: float
    superword_span: str

    @classmethod
    def of(
        cls,
        split: str | None = None,
        split_regex: str | None = None,
        digits: str | None = None,
        superwords: float | str = "auto",
        superword_span: str = "line",
    ) -> "SplitSettings":
        if split is not None and split_regex is not None:
            raise UsageError("Give split or split_regex, not both.")
        named = split is not None or split_regex is not None
        share = _superword_share(superwords, automatic=0.0 if named else DEFAULT_SUPERWORDS)
        require_choice("superword_span", superword_span, splits.SUPERWORD_SPANS)
        if split_regex is None:
            split = "gpt4-marks" if split is None else split
            require_choice("split", split, splits.WORD_SPLITS)
        if split == "none" and share:
            raise UsageError("With split none, tokens span words already. Set superwords to 0.")
        if digits is not None:
            require_choice("digits", digits, splits.DIGIT_PATTERNS)
            if split in ("none", None) and not share:
                raise UsageError("digits applies only to the splits gpt4-marks, gpt4 and gpt2.")
        elif share or split in ("gpt4-marks", "gpt4"):
            digits = "left"
        return cls(split, split_regex, digits, share, superword_span)

    @property
    def loose_split(self) -> Split:
        return Split(self.superword_span, self.digits)

    def word_pre_tokenizer(self) -> PreTokenizer:
        if self.split is None:
            return splits.regex_pre_tokenizer(self.split_regex or "")
        return Split(self.split, self.digits).pre_tokenizer()

    def saved_pre_tokenizer(self) -> PreTokenizer:
        return self.loose_split.pre_tokenizer() if self.superwords else self.word_pre_tokenizer()

    def identity(self) -> dict[str, Any]:
        """What decides the words that are counted."""
        digits = self.digits if self.split else None
        return {"split": self.split, "split_regex": self.split_regex, "digits": digits}

    def to_record(self) -> dict[str, Any]:
        return asdict(self)


def _plain(value: Any) -> Any:
    """JSON cannot hold NumPy's numbers, which sweeps often pass."""
    return value.item() if isinstance(value, np.generic) else value


def _superword_share(superwords: float | str, *, automatic: float) -> float:
    if superwords == "auto":
        return automatic
    try:
        share = float(superwords)
    except (TypeError, ValueError):
        raise UsageError(f"superwords must be auto or a fraction; got {superwords!r}.") from None
    require_number("superwords", share, 0, 1)
    return share
