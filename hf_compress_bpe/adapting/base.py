"""The tokenizer that extend, shrink and `like` start from, with a config fit to pass on."""

import inspect
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import AddedToken, Tokenizer

from hf_compress_bpe.errors import option, warn
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.memory import Resources, release_free_memory
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_known_kind, require_plain_bpe
from hf_compress_bpe.tokenizer.chat_template import ChatTemplate, strings_in
from hf_compress_bpe.tokenizer.folder import TOKENIZER_FILE, folder_files
from hf_compress_bpe.tokenizer.trained_pipeline import (
    GENERIC_CLASSES,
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
_NEWEST = 8000
_EXTRA_SPECIALS = "additional_special_tokens"

# What the budget's reserve lacks for transformers, which imports torch if it is installed.
_IMPORT_BYTES = 80_000_000
# For each token and merge. Measured at the peak, where AutoTokenizer loads a second copy.
_BASE_BYTES = 510
_RESULT_BYTES = 340

_LANGUAGE_OPTIONS = ("src_lang", "tgt_lang", "language", "task", "predict_timestamps")
# These matter to encoders, which label single words. For other models a warning would be noise.
_WORD_OPTIONS = ("add_prefix_space", "trim_offsets")


_NOT_BPE = {
    "extended": "To make it smaller, use shrink or trim. `train` makes a new one.",
    "imitated": "Train without a base. For an encoder's special tokens, there is {masked_lm}.",
}


class Base(NamedTuple):
    anatomy: Anatomy
    config: dict[str, Any]
    name: str | None  # a Hub name or a bare folder name, safe to publish
    origin: str  # of the pipeline
    resources: Resources  # what it leaves of the budget
    sources: dict[str, Any]  # for the result's record
    loader: type | None  # its class in transformers, if it has one of its own
    home: tuple[str, str | None] | None  # where its model may be, and the revision

    def config_for(self, tokenizer: Tokenizer, texts: Sequence[str]) -> dict[str, Any]:
        """With the base's class if that loads it unchanged, and for new tokens only if needed."""
        is_smaller = tokenizer.get_vocab_size() <= len(self.anatomy.vocab)
        if self.loader and (is_smaller or self._loading_options()):
            config = {**self.config, "tokenizer_class": self.loader.__name__}
            if not fault_once_saved(tokenizer, config, texts=texts):
                return config
        self.warn_of_lost_options()
        return self.config

    def warn_of_lost_options(self) -> None:
        if self.loader and (lost := self._loading_options()):
            example = "add_prefix_space=True" if "add_prefix_space" in lost else f"{lost[0]}=..."
            warn(
                f"The result is saved without the base's class, {self.loader.__name__}, so "
                f"AutoTokenizer may ignore these options when loading it: {', '.join(lost)}. If "
                f"you need one, build it in by passing AutoTokenizer.from_pretrained(BASE, "
                f"{example}) as the base.",
                depth=1,
            )

    def _loading_options(self) -> list[str]:
        """Those that the base's class acts on while loading, and that the plain class ignores."""
        labels_words = self.config.keys() & {"cls_token", "mask_token"}
        undecided = labels_words and not self.config.get("add_prefix_space")
        taken = inspect.signature(self.loader).parameters if self.loader else {}
        options = (*_LANGUAGE_OPTIONS, *(_WORD_OPTIONS if undecided else ()))
        return [name for name in options if name in taken]

    def template_texts(self) -> list[str]:
        """What its chat template writes, such as the roles and a default system prompt."""
        sources = list(strings_in(self.config.get("chat_template")))
        if not sources:
            return []
        template = ChatTemplate(self.config)
        turns = [{"role": role, "content": ""} for role in ("system", "user", "assistant")]
        return [*sources, *(template.text(turns[start:]) or "" for start in (0, 1))]

    def model_config(self) -> Any:
        """That of the model which it came with, if there is one."""
        from transformers import AutoConfig

        with suppress(Exception):  # no model, or custom code
            location, revision = self.home or ()  # type: ignore[misc]
            return AutoConfig.from_pretrained(location, revision=revision, trust_remote_code=False)
        return None


def load_base(spec: Any, action: str, resources: Resources, kept_tokens: int) -> Base:
    """`kept_tokens` is the most of its tokens that the result keeps, for the memory budget."""
    loaded = load_as_trained(spec)
    if advice := _NOT_BPE.get(action):
        advice = advice.format(masked_lm=option("masked_lm", True))
        require_plain_bpe(loaded.tokenizer, loaded.name, action, advice)
    require_known_kind(loaded.tokenizer, loaded.name, action)
    tokenizer = loaded.tokenizer
    resources = resources.beside(_memory_for(tokenizer, kept_tokens), loaded.name)
    config = _portable(loaded.config)
    _add_configured_tokens(tokenizer, loaded.config.get("added_tokens_decoder") or {}, config)
    release_free_memory()
    if (auto := through_own_class(loaded)) is not None:
        _copy_defaults(auto, tokenizer, config)
        warn_if_changed(auto, loaded)
    loader = loaded.loader if auto is None else type(auto)
    loader = None if loader is None or loader.__name__ in GENERIC_CLASSES else loader
    del auto
    release_free_memory()
    anatomy = Anatomy(tokenizer)
    if (anatomy.document["pre_tokenizer"] or {}).get("add_prefix_space"):
        config["add_prefix_space"] = True  # or transformers 4 turns it off
    named = getattr(spec, "name_or_path", None)
    name = public_name(loaded.name) if isinstance(spec, str | os.PathLike) or named else None
    home = loaded.home or ((named, None) if named else None)
    return Base(anatomy, config, name, loaded.origin, resources, sources_record(spec), loader, home)


def public_name(source: str) -> str:
    """Of a folder, a file or a repository on the Hub."""
    path = Path(source).expanduser()
    if not path.exists() and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@\S+)?", source):
        return source
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    return path.parent.name if path.name == TOKENIZER_FILE else path.name


def fault_once_saved(
    tokenizer: Tokenizer,
    config: Mapping[str, Any],
    model_config: Any = None,
    texts: Sequence[str] = (),
) -> str | None:
    """Describe how AutoTokenizer would fail to load a result, beside that model if one is given."""
    # The newest tokens show a split that is lost, even if only a small source needs it.
    size = tokenizer.get_vocab_size()
    newest = tokenizer.decode_batch([[at] for at in range(max(size - _NEWEST, 0), size)])
    texts = [*("\n".join(newest[at : at + 100]) for at in range(0, len(newest), 100)), *texts]
    with tempfile.TemporaryDirectory() as folder:
        if model_config is not None:
            model_config.save_pretrained(folder)
        for name, content in folder_files(tokenizer, config, {}).items():
            Path(folder, name).write_bytes(content)
        return loading_fault(Path(folder), tokenizer, texts)


def _copy_defaults(auto: Any, tokenizer: Tokenizer, config: dict[str, Any]) -> None:
    """A class can supply special tokens that no file names, as GPT-2's does."""
    known = tokenizer.get_vocab()
    for role, token in _roles(auto.special_tokens_map).items():
        if role not in config and token in known:
            config[role] = token
    _add_configured_tokens(tokenizer, {}, config)
    if "token_type_ids" in auto.model_input_names:  # BERT tells the two texts of a pair by them.
        config.setdefault("model_input_names", list(auto.model_input_names))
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
