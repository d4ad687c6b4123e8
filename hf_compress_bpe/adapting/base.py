"""The tokenizer that extend, shrink and `like` start from, with a config fit to pass on."""

import inspect
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import AddedToken, Tokenizer

from hf_compress_bpe.errors import warn
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.memory import Resources, release_free_memory
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_plain_bpe
from hf_compress_bpe.tokenizer.folder import TOKENIZER_FILE, folder_files
from hf_compress_bpe.tokenizer.trained_pipeline import (
    load_as_trained,
    through_own_class,
    warn_if_changed,
)
from hf_compress_bpe.tokenizer.verify import loading_fault

# These describe the old vocabulary, where it was kept, or a class that rebuilds the pipeline.
_STALE_KEYS = frozenset(
    (
        "add_bos_token",
        "add_eos_token",
        "add_prefix_space",
        "added_tokens_decoder",
        "auto_map",
        "backend",
        "from_slow",
        "is_local",
        "legacy",
        "local_files_only",
        "tokenizer_class",
        "vocab_size",
    )
)
_EXTRA_SPECIALS = "additional_special_tokens"

# What the budget's reserve lacks for transformers, which imports torch if it is installed.
_IMPORT_BYTES = 80_000_000
# For each token and merge. Measured at the peak, where AutoTokenizer loads a second copy.
_BASE_BYTES = 510
_RESULT_BYTES = 340

_LANGUAGE_OPTIONS = ("src_lang", "tgt_lang", "language", "task", "predict_timestamps")
# These matter to encoders, which label single words. For other models a warning would be noise.
_WORD_OPTIONS = ("add_prefix_space", "trim_offsets")


class Base(NamedTuple):
    bpe: Anatomy
    config: dict[str, Any]
    name: str | None  # a Hub name or a bare folder name, safe to publish
    origin: str  # of the pipeline
    resources: Resources  # what it leaves of the budget
    sources: dict[str, Any]  # for the result's record


def load_base(spec: Any, action: str, resources: Resources, kept_tokens: int) -> Base:
    """`kept_tokens` is the most of its tokens that the result keeps, for the memory budget."""
    loaded = load_as_trained(spec)
    require_plain_bpe(loaded.tokenizer, loaded.name, action)
    tokenizer = loaded.tokenizer
    resources = resources.beside(_memory_for(tokenizer, kept_tokens), loaded.name)
    config = _portable(loaded.config)
    _add_configured_tokens(tokenizer, loaded.config.get("added_tokens_decoder") or {}, config)
    release_free_memory()
    if (auto := through_own_class(loaded)) is not None:
        _copy_defaults(auto, tokenizer, config)
        warn_if_changed(auto, loaded)
    loader = loaded.loader if auto is None else type(auto)
    del auto
    release_free_memory()
    bpe = Anatomy(tokenizer)
    if (bpe.document["pre_tokenizer"] or {}).get("add_prefix_space"):
        config["add_prefix_space"] = True  # or transformers 4 turns it off
    if loader:
        _warn_of_lost_options(loader, config)
    is_named = isinstance(spec, str | os.PathLike) or getattr(spec, "name_or_path", None)
    name = public_name(loaded.name) if is_named else None
    return Base(bpe, config, name, loaded.origin, resources, sources_record(spec))


def public_name(source: str) -> str:
    """Of a folder, a file or a repository on the Hub."""
    path = Path(source).expanduser()
    if not path.exists() and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@\S+)?", source):
        return source
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    return path.parent.name if path.name == TOKENIZER_FILE else path.name


def fault_once_saved(
    tokenizer: Tokenizer, config: Mapping[str, Any], model_config: Any = None
) -> str | None:
    """Describe how AutoTokenizer would fail to load a result, beside that model if one is given."""
    with tempfile.TemporaryDirectory() as folder:
        if model_config is not None:
            model_config.save_pretrained(folder)
        for name, content in folder_files(tokenizer, config, {}).items():
            Path(folder, name).write_bytes(content)
        return loading_fault(Path(folder), tokenizer)


def _copy_defaults(auto: Any, tokenizer: Tokenizer, config: dict[str, Any]) -> None:
    """A class can supply special tokens that no file names, as GPT-2's does."""
    known = tokenizer.get_vocab()
    for role, token in _roles(auto.special_tokens_map).items():
        if role not in config and token in known:
            config[role] = token
    _add_configured_tokens(tokenizer, {}, config)
    # Llama's and Gemma's classes pad on the left, which batched generation needs.
    for side in ("padding_side", "truncation_side"):
        if getattr(auto, side) == "left":
            config.setdefault(side, "left")


def _portable(config: Mapping[str, Any]) -> dict[str, Any]:
    """Special tokens as plain strings, under the keys that transformers 4 and 5 both read."""
    kept = {
        key: _plain(value)
        for key, value in config.items()
        if key not in _STALE_KEYS and not key.endswith(("_file", "_path"))
    }
    if isinstance(kept.get("extra_special_tokens"), list):
        listed = [*(kept.get(_EXTRA_SPECIALS) or ()), *kept.pop("extra_special_tokens")]
        kept[_EXTRA_SPECIALS] = list(dict.fromkeys(listed))
    return kept


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return value["content"] if "content" in value else {k: _plain(v) for k, v in value.items()}
    return value.content if isinstance(value, AddedToken) else value


def _roles(config: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: token
        for key, token in config.items()
        if key.endswith("_token") and isinstance(token, str) and token
    }


def _add_configured_tokens(
    tokenizer: Tokenizer, by_id: Mapping[str, Any], config: Mapping[str, Any]
) -> None:
    """transformers adds these on loading, and they would then take ids that we hand out."""
    present = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    listed = [
        AddedToken(token["content"], **{flag: token[flag] for flag in flags if flag in token})
        for _, token in sorted(by_id.items(), key=lambda item: int(item[0]))
    ]
    named = [
        *_roles(config).values(),
        *(config.get(_EXTRA_SPECIALS) or ()),
        *(config.get("extra_special_tokens") or {}).values(),
    ]
    for token in (*listed, *(AddedToken(name, special=True, normalized=False) for name in named)):
        if token.content not in present:
            tokenizer.add_tokens([token])
            present.add(token.content)


def _memory_for(base: Tokenizer, kept_tokens: int) -> int:
    """To load `base`, and to build and check a result that keeps so many of its tokens."""
    tokens = base.get_vocab_size()
    # Parsing the merges to count them would itself take much of the budget.
    entries = tokens + base.to_str().count('"],["')
    kept_share = min(kept_tokens / max(tokens, 1), 1)
    return _IMPORT_BYTES + round(entries * (_BASE_BYTES + _RESULT_BYTES * kept_share))


def _warn_of_lost_options(loader: type, config: Mapping[str, Any]) -> None:
    """Those that the base's class acts on while loading, and that the result's class ignores."""
    labels_words = config.keys() & {"cls_token", "mask_token"}
    undecided = labels_words and not config.get("add_prefix_space")
    taken = inspect.signature(loader).parameters
    options = (*_LANGUAGE_OPTIONS, *(_WORD_OPTIONS if undecided else ()))
    if lost := [name for name in options if name in taken]:
        example = "add_prefix_space=True" if "add_prefix_space" in lost else f"{lost[0]}=..."
        warn(
            f"The result is saved without the base's class, {loader.__name__}, so "
            f"AutoTokenizer may ignore these options when loading it: {', '.join(lost)}. If you "
            f"need one, build it in by passing AutoTokenizer.from_pretrained(BASE, {example}) "
            "as the base.",
            depth=1,
        )
