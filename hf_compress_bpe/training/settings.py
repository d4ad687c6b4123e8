"""A run's options with nothing left open: their checks against each other, and what follows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hf_compress_bpe.counting.options import MAX_MIN_DOCUMENTS, PRIVACY
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.options import OPEN, checked, declared
from hf_compress_bpe.tokenizer.folder import RULES_KEY
from hf_compress_bpe.tokenizer.splits import Digits, Split, SuperwordSpan
from hf_compress_bpe.training.options import SpecialTokenOptions, TrainOptions
from hf_compress_bpe.training.presets import AUTO, PLAIN, PRESETS

_HIGHEST_LEVELS = {"gzip": 9, "zstd": 22}
_FOR_COMPRESSORS = ("candidates", "exact", "level", "validation_bytes")


@dataclass(frozen=True, kw_only=True)
class Settings(TrainOptions):
    """Without a split or a regex, a tokenizer's own pipeline says what a word is."""

    resources: Resources

    @classmethod
    def of(cls, options: TrainOptions) -> "Settings":
        """`options` are filled in by a preset."""
        resources = Resources.of(options.threads, options.max_memory)
        settings = options.part(cls, resources=resources, digits=_digits(options))
        settings._check_objective()
        if options.split is not None and options.split_regex is not None:
            raise UsageError(f"Give {option('split')} or {option('split_regex')}, not both.")
        if options.split == "none" and options.superwords:
            raise UsageError(
                f"With {option('split', 'none')}, tokens span words already. "
                f"Set {option('superwords')} to 0."
            )
        if settings.is_unigram and (options.superwords or options.like is not None):
            other = option("superwords" if options.superwords else "like")
            mend = "Set it to 0" if options.superwords else "Leave it out"
            raise UsageError(
                f"{other} gives a BPE tokenizer, and cannot give a Unigram one. {mend}, or use "
                f"{option('preset', 'standard')}."
            )
        if options.prune and options.superwords:
            raise UsageError(
                f"{option('prune')} relies on whole words, which superwords do away with. "
                f"Set it or {option('superwords')} to 0."
            )
        return settings

    def _check_objective(self) -> None:
        if self.exact and not self.uses_compressor:
            raise UsageError(
                f"{option('exact')} applies only to a compressor, as in "
                f"{option('objective', 'gzip')}."
            )
        if self.level is not None:
            if not (highest := _HIGHEST_LEVELS.get(self.objective_name)):
                having = " and ".join(_HIGHEST_LEVELS)
                raise UsageError(f"{option('level')} applies only to the objectives {having}.")
            checked(option("level"), self.level, int, low=1, high=highest)

    @property
    def objective_name(self) -> str:
        return "custom" if callable(self.objective) else self.objective

    @property
    def is_unigram(self) -> bool:
        return self.model_type == "unigram"

    @property
    def uses_compressor(self) -> bool:
        """Trying merges on a validation stream is slow enough to need a checkpoint."""
        return self.objective not in ("code-length", "frequency")

    @property
    def word_split(self) -> Split | None:
        """That of counting. `auto` keeps marks in words until the tokens show if that matters."""
        name = "gpt4-joiners" if self.split == AUTO else self.split
        return Split(name, self.digits) if name else None

    @property
    def loose_split(self) -> Split:
        """A sentence's end is kept by refusing merges, so that span has the split of a line."""
        return Split("line" if self.keeps_sentences else self.superword_span, self.digits)

    @property
    def keeps_sentences(self) -> bool:
        return self.superword_span == "sentence"

    @property
    def word_tokens(self) -> int:
        """The size at which merging within words ends."""
        spare = round(self.prune * self.vocab_size)
        return self.vocab_size + spare - round(float(self.superwords) * self.vocab_size)

    def split_identity(self) -> dict[str, Any]:
        """What decides the words that are counted."""
        if self.split is None and self.split_regex is None:
            return {"split": "the tokenizer's own"}
        split, digits = self.word_split or (None, None)
        return {"split": split, "split_regex": self.split_regex, "digits": digits}

    def rules(self) -> dict[str, Any]:
        """Those for `RULES_KEY`."""
        rules = {
            "sentence_ends": self.keeps_sentences,
            "whole_characters": self.whole_characters,
            "min_documents": self.min_documents,
        }
        return {name: value for name, value in rules.items() if value}

    def under_rules_of(self, config: Mapping[str, Any]) -> "Settings":
        """For merges added to a tokenizer with this config."""
        rules, least = config.get(RULES_KEY) or {}, self.min_documents
        span: SuperwordSpan = "sentence" if rules.get("sentence_ends") else "line"
        if least == PRIVACY.min_documents < rules.get("min_documents", 0):
            least = min(rules["min_documents"], MAX_MIN_DOCUMENTS)
        whole = bool(rules.get("whole_characters"))
        return replace(self, superword_span=span, whole_characters=whole, min_documents=least)

    def to_record(self, special_tokens: Sequence[str]) -> dict[str, Any]:
        """Less those that this run has no use for."""
        unused = [] if self.uses_compressor else list(_FOR_COMPRESSORS)
        if not self.is_unigram:
            unused += ["model_type"]
            unused += ["token_cost"] if self.exact or self.objective == "frequency" else []
        unused += [name for name, value in self.values_of(SpecialTokenOptions).items() if not value]
        names = [each.name for each in declared(TrainOptions) if each.option.recorded]
        return {
            **{name: getattr(self, name) for name in names if name not in unused},
            "objective": self.objective_name,
            "special_tokens": list(special_tokens),
            "max_memory": self.resources.max_memory,
        }

    def warn_of_idle_options(self) -> None:
        """Of those that the user set, and that will change nothing."""
        usual = PLAIN, PRESETS.get(self.preset or "", {})

        def is_set(name: str) -> bool:
            value, default = getattr(self, name), getattr(TrainOptions, name)
            return value not in (default, OPEN, *(row[name] for row in usual if name in row))

        for names, reason in self._idle_options():
            if given := [option(n) for n in names if is_set(n) and getattr(self, n) is not False]:
                message = f"{', '.join(given)} {'have' if given[1:] else 'has'} no effect {reason}."
                warn(message)

    def _idle_options(self) -> Iterator[tuple[list[str], str]]:
        if self.objective == "frequency" and not self.is_unigram:
            suits = option("objective", "code-length")
            yield ["token_cost"], f"with {option('objective', 'frequency')}; it is for {suits}"
        # Code length still replaces the tokens that the rules for sentences screen out.
        if self.exact and not (self.keeps_sentences or self.is_unigram):
            yield (
                ["token_cost"],
                f"with {option('exact', True)}, where the compressor chooses alone",
            )
        if not self.uses_compressor:
            reason = f"without a compressor, such as {option('objective', 'gzip')}"
            yield ["candidates", "validation_bytes", "resume"], reason
        if not self.superwords:
            # The rules for sentences apply within words too.
            span = [] if self.keeps_sentences else ["superword_span"]
            yield [*span, "skip_repeats"], f"without {option('superwords')} above 0"
        if self.output is None and not self.push_to_hub:
            yield ["overwrite"], f"without {option('output')}; nothing is saved"
        if not self.push_to_hub:
            names = ["private", "revision", "create_pr", "allow_private_tokens", "token"]
            yield names, f"without {option('push_to_hub')}; nothing is uploaded"


def _digits(options: TrainOptions) -> Digits | None:
    if options.digits is None:
        return "left" if options.superwords or options.split not in ("gpt2", "none", None) else None
    if options.split in ("none", None) and not options.superwords:
        raise UsageError(f"{option('digits')} applies only to the built-in splits that have words.")
    return options.digits
