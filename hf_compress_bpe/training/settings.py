"""The options of a training run, each with its check and its value where no preset sets one.

The command line reads the defaults, so nothing slow is imported here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from hf_compress_bpe.errors import (
    UsageError,
    option,
    picked,
    require_choice,
    require_int,
    require_number,
)
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.tokenizer.folder import RULES_KEY
from hf_compress_bpe.tokenizer.splits import Digits, Split, SuperwordSpan, WordSplit
from hf_compress_bpe.training import objectives
from hf_compress_bpe.training.objectives import OBJECTIVES, Objective, ObjectiveName, SizeFunction
from hf_compress_bpe.training.presets import AUTO, PRIVACY, UNSET, PresetName, Unset

IdOrder = Literal["merge", "frequency"]
ChatFormat = Literal["chatml"]

END_TOKEN = "<|endoftext|>"
PAD_TOKEN = "<|pad|>"
# When a vocabulary is extended, the tokens saved matter most.
EXTEND_OBJECTIVE: ObjectiveName = "frequency"
MAX_VOCAB_SIZE = 10_000_000
MAX_VALIDATION_BYTES = 16_000_000
# Each costs every distinct word eight bytes.
MAX_MIN_DOCUMENTS = 32


@dataclass(frozen=True)
class MergeSettings:
    """How merges are chosen."""

    objective: ObjectiveName | SizeFunction = "frequency"
    token_cost: float = 4.0
    candidates: int = 50
    exact: bool = False
    level: int | None = None
    validation_bytes: int = 250_000
    max_token_bytes: int | None = 256
    min_frequency: int = 0

    def __post_init__(self) -> None:
        method = self.method
        require_number("token_cost", self.token_cost, 0, 1e6)
        require_int("candidates", self.candidates, 1, 10_000)
        require_int("validation_bytes", self.validation_bytes, 1, MAX_VALIDATION_BYTES)
        require_int("min_frequency", self.min_frequency, 0, 1 << 40)
        if self.max_token_bytes is not None:
            require_int("max_token_bytes", self.max_token_bytes, 2)
        if self.exact and not method.uses_stream:
            raise UsageError(
                f"{option('exact')} applies only to a compressor, as in "
                f"{option('objective', 'gzip')}."
            )
        if self.level is not None:
            if not method.levels:
                having = " and ".join(name for name, each in OBJECTIVES.items() if each.levels)
                raise UsageError(f"{option('level')} applies only to the objectives {having}.")
            require_int("level", self.level, method.levels[0], method.levels[-1])

    @property
    def method(self) -> Objective:
        return objectives.objective_of(self.objective)

    def to_record(self) -> dict[str, Any]:
        """Less those that only other objectives use."""
        unused = {name for each in OBJECTIVES.values() for name in each.options}
        unused -= set(self.method.options) - ({"token_cost"} if self.exact else set())
        record = {**vars(self), "objective": self.method.name}
        return {name: _plain(value) for name, value in record.items() if name not in unused}


@dataclass(frozen=True)
class SplitSettings:
    """Where tokens may not cross. Without a split or a regex, a tokenizer's own pipeline says."""

    split: WordSplit | None = None
    split_regex: str | None = None
    digits: Digits | None = None
    superwords: float = 0.0
    superword_span: SuperwordSpan = "line"

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "SplitSettings":
        """A split of ours, with what the user left open filled in."""
        given = picked(cls, keywords)
        split, regex, digits = given.split, given.split_regex, given.digits
        if split is not None and regex is not None:
            raise UsageError(f"Give {option('split')} or {option('split_regex')}, not both.")
        if not isinstance(regex, str | None):
            raise UsageError(f"{option('split_regex')} must be a pattern's text; got {regex!r}.")
        share = _superword_share(given.superwords)
        require_choice("superword_span", given.superword_span, get_args(SuperwordSpan))
        if regex is None and keywords.get("like") is None:
            require_choice("split", split, get_args(WordSplit))
        if split == "none" and share:
            raise UsageError(
                f"With {option('split', 'none')}, tokens span words already. "
                f"Set {option('superwords')} to 0."
            )
        if digits is not None:
            require_choice("digits", digits, get_args(Digits))
            if split in ("none", None) and not share:
                raise UsageError(
                    f"{option('digits')} applies only to the built-in splits that have words."
                )
        elif share or split not in ("gpt2", "none", None):
            digits = "left"
        return replace(given, split=split, digits=digits, superwords=share)

    @property
    def word_split(self) -> Split | None:
        """That of counting. `auto` keeps marks in words until the tokens show if that matters."""
        name = "gpt4-joiners" if self.split == AUTO else self.split
        return Split(name, self.digits) if name else None

    @property
    def loose_split(self) -> Split:
        """A sentence's end is kept by refusing merges, so that span has the split of a line."""
        span = self.superword_span
        return Split("line" if span == "sentence" else span, self.digits)

    def identity(self) -> dict[str, Any]:
        """What decides the words that are counted."""
        if self.split is None and self.split_regex is None:
            return {"split": "the tokenizer's own"}
        split, digits = self.word_split or (None, None)
        return {"split": split, "split_regex": self.split_regex, "digits": digits}


@dataclass(frozen=True)
class SpecialTokens:
    """As the user gave them. `training/special_tokens.py` fills in the rest."""

    special_tokens: Sequence[str] = ()
    eos_token: str | None | Unset = UNSET
    bos_token: str | None = None
    pad_token: str | None = None
    chat_template: str | None = None
    chat: ChatFormat | None = None
    fim: bool = False
    reserved_tokens: int = 0
    add_bos: bool = False
    model_max_length: int | None = None

    def to_record(self) -> dict[str, Any]:
        names = ("chat", "fim", "reserved_tokens", "add_bos", "model_max_length")
        return {name: _plain(getattr(self, name)) for name in names if getattr(self, name)}


@dataclass(frozen=True)
class KeepSettings:
    """Which of the tokens that could be learned deserve a place."""

    prune: float = 0.0
    whole_characters: bool = False
    min_documents: int = 0
    skip_secrets: bool = False
    skip_repeats: bool = False
    sample_by_weight: bool = False

    def __post_init__(self) -> None:
        require_number("prune", self.prune, 0, 10)
        require_int("min_documents", self.min_documents, 0, MAX_MIN_DOCUMENTS)

    @property
    def holders(self) -> int:
        """How many documents of each word are worth knowing."""
        return int(self.min_documents) if self.min_documents > 1 else 0

    def to_record(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in vars(self).items()}


KEEP_ALL = KeepSettings()


@dataclass(frozen=True)
class TrainSettings:
    resources: Resources
    merging: MergeSettings
    splitting: SplitSettings = SplitSettings()
    keeping: KeepSettings = KEEP_ALL
    preset: PresetName | None = None
    vocab_size: int = 32768
    id_order: IdOrder = "merge"
    damp: bool = False
    holdout: float = 0.0
    show_progress: bool = True

    @classmethod
    def of(cls, keywords: Mapping[str, Any], **own: Any) -> "TrainSettings":
        """From a public function's keywords. Those that it lacks keep their defaults."""
        keywords = {**keywords, **own}
        resources = Resources.of(keywords["threads"], keywords["max_memory"])
        merging = picked(MergeSettings, keywords)
        groups = {"resources": resources, "merging": merging}
        settings = picked(cls, {**keywords, **groups, "keeping": picked(KeepSettings, keywords)})
        if settings.keeping.prune and settings.splitting.superwords:
            raise UsageError(
                f"{option('prune')} relies on whole words, which superwords do away with. "
                f"Set it or {option('superwords')} to 0."
            )
        require_choice("id_order", settings.id_order, get_args(IdOrder))
        require_number("holdout", settings.holdout, 0, 1)
        size = require_int("vocab_size", settings.vocab_size, 1, MAX_VOCAB_SIZE)
        return replace(settings, vocab_size=size)

    def rules(self) -> dict[str, Any]:
        """Those for `RULES_KEY`."""
        rules = {
            "sentence_ends": self.splitting.superword_span == "sentence",
            "whole_characters": bool(self.keeping.whole_characters),
            "min_documents": int(self.keeping.min_documents),
        }
        return {name: value for name, value in rules.items() if value}

    def under_rules_of(self, config: Mapping[str, Any]) -> "TrainSettings":
        """For merges added to a tokenizer with this config."""
        rules = config.get(RULES_KEY) or {}
        span: SuperwordSpan = "sentence" if rules.get("sentence_ends") else "line"
        keeping = replace(self.keeping, whole_characters=bool(rules.get("whole_characters")))
        if keeping.min_documents == PRIVACY["min_documents"] < rules.get("min_documents", 0):
            keeping = replace(keeping, min_documents=min(rules["min_documents"], MAX_MIN_DOCUMENTS))
        return replace(self, splitting=SplitSettings(superword_span=span), keeping=keeping)

    def resized(self, vocab_size: int, superwords: float) -> "TrainSettings":
        splitting = replace(self.splitting, superwords=superwords)
        return replace(self, vocab_size=vocab_size, splitting=splitting, show_progress=False)

    @property
    def needs_sample(self) -> bool:
        return self.merging.method.uses_stream or bool(self.splitting.superwords)

    @property
    def word_tokens(self) -> int:
        """The size at which merging within words ends."""
        spare = round(self.keeping.prune * self.vocab_size)
        return self.vocab_size + spare - round(self.splitting.superwords * self.vocab_size)

    def to_record(self, special_tokens: Sequence[str]) -> dict[str, Any]:
        return {
            "preset": self.preset,
            **self.merging.to_record(),
            **asdict(self.splitting),
            **self.keeping.to_record(),
            "id_order": self.id_order,
            "special_tokens": list(special_tokens),
            "damp": bool(self.damp),
            "max_memory": self.resources.max_memory,
        }


def _plain(value: Any) -> Any:
    """JSON cannot hold NumPy's numbers, which sweeps often pass."""
    return value.item() if hasattr(value, "dtype") else value


def _superword_share(superwords: Any) -> float:
    try:
        share = float(superwords)
    except (TypeError, ValueError):
        raise UsageError(
            f"{option('superwords')} must be auto or a fraction; got {superwords!r}."
        ) from None
    return require_number("superwords", share, 0, 1)
