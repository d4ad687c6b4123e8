"""The options that a base's class acts on while loading, and that the result's class ignores."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from hf_compress_bpe.errors import TokenizerWarning

_LANGUAGE_OPTIONS = ("src_lang", "tgt_lang", "language", "task", "predict_timestamps")
# These matter to encoders, which label single words. For other models a warning would be noise.
_WORD_OPTIONS = ("add_prefix_space", "trim_offsets")


def warn_of_lost_options(loader: type, config: Mapping[str, Any]) -> None:
    labels_words = config.keys() & {"cls_token", "mask_token"}
    undecided = labels_words and not config.get("add_prefix_space")
    taken = inspect.signature(loader).parameters
    options = (*_LANGUAGE_OPTIONS, *(_WORD_OPTIONS if undecided else ()))
    if lost := [name for name in options if name in taken]:
        example = "add_prefix_space=True" if "add_prefix_space" in lost else f"{lost[0]}=..."
        warnings.warn(
            f"The result is saved without the base's class, {loader.__name__}, so "
            f"AutoTokenizer may ignore these options when loading it: {', '.join(lost)}. If you "
            f"need one, build it in by passing AutoTokenizer.from_pretrained(BASE, {example}) "
            "as the base.",
            TokenizerWarning,
            stacklevel=5,
        )
