"""Checks on a tokenizer's configuration, and on what other libraries make of its files."""

import json
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.exporting.probes import NO_UNIGRAM, Obstacle, is_byte_level_unigram
from hf_compress_bpe.exporting.to_gguf import config_with_roles, fitting_runtime, writer_calls
from hf_compress_bpe.exporting.to_tiktoken import tiktoken_parts
from hf_compress_bpe.tokenizer.anatomy import Anatomy, steps
from hf_compress_bpe.tokenizer.encoders import Encoder, FastEncoder
from hf_compress_bpe.tokenizer.folder import token_in_role
from hf_compress_bpe.tokenizer.loading import LoadedTokenizer
from hf_compress_bpe.tokenizer.verify import differing_texts, find_difference

_TOKENS_AROUND, _EXAMPLES = 3, 3


class Skipped(NamedTuple):
    reason: str


NO_CONFIG = Skipped("it has no tokenizer_config.json")


def padding(config: dict[str, Any]) -> dict[str, Any] | Skipped:
    if not config:
        return NO_CONFIG
    pad, end = token_in_role(config, "pad"), token_in_role(config, "eos")
    return {"pad_token": pad, "eos_token": end, "is_end_token": pad is not None and pad == end}


def auto_tokenizer(
    loaded: LoadedTokenizer | None, encoder: Encoder, texts: Sequence[str]
) -> dict[str, Any] | Skipped:
    """This switches `loaded`'s dropout off."""
    if loaded is None or loaded.home is None:
        return Skipped("it was not given as a folder or Hub name that holds a tokenizer.json")
    from transformers import AutoTokenizer

    location, revision = loaded.home
    try:
        auto = AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)
    except Exception as error:
        return {"loads": False, "same_ids": None, "reason": " ".join(str(error).split())[:300]}
    for each in (loaded.tokenizer, getattr(auto, "backend_tokenizer", None)):
        if each and getattr(each.model, "dropout", None):
            each.model.dropout = None
    try:
        difference = find_difference(auto, loaded.tokenizer, texts)
    except Exception:
        return Skipped("it cannot encode the probe texts")
    differing = differing_texts(auto, loaded.tokenizer, texts) if difference else []
    own, theirs = _steps(loaded.tokenizer), _steps(getattr(auto, "backend_tokenizer", None))
    return {
        "loads": True,
        "same_ids": difference is None,
        "reason": difference,
        "class": type(auto).__name__,
        "dropped_steps": [step for step in own if theirs and step not in theirs],
        "added_steps": [step for step in theirs if step not in own],
        "examples": [
            _where_they_part(encoder, file=ours, auto=found)
            for _, found, ours in differing[:_EXAMPLES]
        ],
    }


def _steps(tokenizer: Tokenizer | None) -> list[str]:
    parts = [tokenizer.normalizer, tokenizer.pre_tokenizer] if tokenizer else []
    states = (json.loads(part.__getstate__()) for part in parts if part)
    return [step["type"] for step in chain.from_iterable(map(steps, states))]


def _where_they_part(encoder: Encoder, **rows: list[int]) -> dict[str, list[str]]:
    pairs = enumerate(zip(*rows.values(), strict=False))
    first = next((at for at, (a, b) in pairs if a != b), min(map(len, rows.values())))
    window = slice(max(first - _TOKENS_AROUND, 0), first + _TOKENS_AROUND)
    return {name: [s.text for s in encoder.segments(ids[window])] for name, ids in rows.items()}


def runtimes(loaded: LoadedTokenizer | None, encoder: Encoder) -> dict[str, Any]:
    if loaded and is_byte_level_unigram(loaded.tokenizer):
        return {
            name: {"same_ids": False, "reason": NO_UNIGRAM} for name in ("llama_cpp", "tiktoken")
        }
    is_bpe = isinstance(encoder, FastEncoder) and encoder.is_plain_bpe
    if not (loaded and is_bpe and (bpe := Anatomy(loaded.tokenizer)).byte_level):
        reason = "only byte-level BPE in a tokenizer.json is tried"
        return dict.fromkeys(("llama_cpp", "tiktoken"), Skipped(reason))

    def gguf_parts(bpe: Anatomy) -> None:
        fitting_runtime(bpe)
        if loaded.config:  # A bare tokenizer.json says nothing of its special tokens' roles.
            writer_calls(bpe, config_with_roles(loaded))

    return {
        "llama_cpp": _attempt(gguf_parts, bpe),
        "tiktoken": _attempt(tiktoken_parts, bpe),
    }


def _attempt(convert: Callable[[Anatomy], object], bpe: Anatomy) -> dict[str, Any] | Skipped:
    try:
        convert(bpe)
    except Obstacle as obstacle:
        return {"same_ids": False, "reason": str(obstacle)}
    except UsageError as missing_library:
        return Skipped(str(missing_library).removesuffix("."))
    return {"same_ids": True, "reason": None}
