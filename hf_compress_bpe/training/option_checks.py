"""Warnings about options that will not do what their user expects."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.errors import TokenizerWarning, option, require_switches
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.training.presets import PRESETS
from hf_compress_bpe.training.settings import MergeSettings, SplitSettings, TrainSettings

# Any other option is at its default when it is false.
_DEFAULTS = {**vars(MergeSettings()), **vars(SplitSettings())}


def warn_of_options(keywords: Mapping[str, Any], settings: TrainSettings) -> None:
    """For a public function to call with its keywords. What a preset chose never warns."""
    chosen = PRESETS[settings.preset] if settings.preset else {}

    def is_given(name: str) -> bool:
        usual = [values[name] for values in (_DEFAULTS, chosen) if name in values]
        value = keywords.get(name)
        return value is not None and value not in usual and (name in _DEFAULTS or bool(value))

    with forgiving_stderr():
        require_switches(keywords)
        for names, reason in _without_effect(keywords, settings):
            if given := [option(name) for name in names.split() if is_given(name)]:
                message = f"{', '.join(given)} {'have' if given[1:] else 'has'} no effect {reason}."
                warnings.warn(message, TokenizerWarning, stacklevel=3)


def _without_effect(
    keywords: Mapping[str, Any], settings: TrainSettings
) -> Iterator[tuple[str, str]]:
    """Keywords, separated by spaces, and why they would change nothing."""
    method, splitting = settings.merging.method, settings.splitting
    # Its rules apply within words too.
    keeps_sentences = splitting.superword_span == "sentence"
    if "token_cost" not in method.options:
        yield (
            "token_cost",
            f"with {option('objective', method.name)}; it is for "
            f"{option('objective', 'code-length')}",
        )
    # Code length still replaces the tokens that are screened out there.
    if settings.merging.exact and not keeps_sentences:
        yield "token_cost", f"with {option('exact', True)}, where the compressor chooses alone"
    if not method.uses_stream:
        yield (
            "candidates validation_bytes resume",
            f"without a compressor, such as {option('objective', 'gzip')}",
        )
    if not splitting.superwords:
        span = "" if keeps_sentences else "superword_span"
        yield f"{span} skip_repeats", f"without {option('superwords')} above 0"
    if keywords.get("output") is None and not keywords.get("push_to_hub"):
        yield "overwrite", f"without {option('output')}; nothing is saved"
    if not keywords.get("push_to_hub"):
        yield (
            "private revision create_pr allow_private_tokens token",
            f"without {option('push_to_hub')}; nothing is uploaded",
        )
