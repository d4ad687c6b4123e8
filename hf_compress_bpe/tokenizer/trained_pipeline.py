"""Undoing what a transformers class changed in a tokenizer's pipeline while loading it.

transformers 5 builds the pipeline from the class, and takes only the vocabulary from
tokenizer.json. That loses SmolLM2's digit split, for one.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models

from hf_compress_bpe.errors import warn
from hf_compress_bpe.tokenizer.anatomy import steps
from hf_compress_bpe.tokenizer.folder import TOKENIZER_FILE
from hf_compress_bpe.tokenizer.loading import LoadedTokenizer, load_tokenizer
from hf_compress_bpe.tokenizer.verify import PROBES, find_difference

GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_PARTS = ("normalizer", "pre_tokenizer", "decoder")
_MODEL_FLAGS = ("ignore_merges", "byte_fallback")


def load_as_trained(spec: Any, *, warn: bool = True) -> LoadedTokenizer:
    """As `load_tokenizer`, but a transformers object gets back the split of its own file.

    Whatever the user has changed in the object stays.
    """
    loaded = load_tokenizer(spec)
    has_own_class = hasattr(spec, "init_kwargs") and type(spec).__name__ not in GENERIC_CLASSES
    if not has_own_class or not isinstance(loaded.tokenizer.model, models.BPE):
        return loaded
    for folder in _likely_folders(spec):
        if (stored := _stored_pipeline(folder, loaded.tokenizer)) is None:
            continue
        if not _restore(loaded.tokenizer, stored, type(spec), folder):
            break
        if warn:
            _warn_of_changed_pipeline(loaded.name, f"{type(spec).__name__} divides text otherwise")
        return loaded._replace(origin=TOKENIZER_FILE)
    return loaded


def through_own_class(loaded: LoadedTokenizer) -> Any:
    """As AutoTokenizer loads its files, if they name a class that could change them."""
    if not loaded.home or loaded.config.get("tokenizer_class") in GENERIC_CLASSES:
        return None
    from transformers import AutoTokenizer

    location, revision = loaded.home
    try:
        return AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)
    except Exception:  # custom code: the files are all there is
        return None


def warn_if_changed(auto: Any, loaded: LoadedTokenizer) -> None:
    if difference := find_difference(auto, loaded.tokenizer):
        _warn_of_changed_pipeline(loaded.name, difference)


def _warn_of_changed_pipeline(name: str, difference: str) -> None:
    warn(
        f"AutoTokenizer does not load {name} as its {TOKENIZER_FILE} says: {difference}. The "
        f"result follows {TOKENIZER_FILE}, which the model was most likely trained with.",
        depth=1,
    )


def _likely_folders(source: Any) -> Iterator[Path]:
    """Where the object was loaded from. Loading it has put its files on this machine."""
    from huggingface_hub import try_to_load_from_cache

    for key, value in source.init_kwargs.items():
        if key.endswith("_file") and isinstance(value, str):
            yield Path(value).parent
    if name := str(source.name_or_path):
        yield Path(name)
        with suppress(ValueError):  # not a Hub name
            if isinstance(cached := try_to_load_from_cache(name, TOKENIZER_FILE), str):
                yield Path(cached).parent


def _stored_pipeline(folder: Path, tokenizer: Tokenizer) -> Tokenizer | None:
    """The folder's tokenizer without its tokens, unless it has been replaced by another."""
    try:
        document = json.loads((folder / TOKENIZER_FILE).read_bytes())
        if document["model"]["vocab"] != tokenizer.get_vocab(with_added_tokens=False):
            return None
        flags = {flag: bool(document["model"].get(flag)) for flag in _MODEL_FLAGS}
        model = {"type": "BPE", "vocab": {}, "merges": [], **flags}
        return Tokenizer.from_str(json.dumps({**document, "model": model, "added_tokens": []}))
    except Exception:  # missing or damaged: the object is all there is
        return None


def _restore(tokenizer: Tokenizer, stored: Tokenizer, loader: Any, folder: Path) -> bool:
    """Whether this changed how `tokenizer` divides text."""
    before, theirs = _division(tokenizer), _settings(stored, "pre_tokenizer")
    # SentencePiece's kind has no split to lose, and its class may place spaces better.
    if before == _division(stored) or not any(s["type"] == "ByteLevel" for s in steps(theirs)):
        return False
    try:
        untouched = loader.from_pretrained(str(folder)).backend_tokenizer
    except Exception:
        return False
    ours = _settings(tokenizer, "pre_tokenizer")
    # ByteLevel adds its space to each piece of an earlier step, so the two cannot be combined.
    keeps_own = {"pre_tokenizer"} if _adds_space(ours) != _adds_space(theirs) else set()
    for part in _PARTS:
        if part not in keeps_own and _settings(tokenizer, part) == _settings(untouched, part):
            setattr(tokenizer, part, getattr(stored, part))
    for flag in _MODEL_FLAGS:
        if getattr(tokenizer.model, flag) == getattr(untouched.model, flag):
            setattr(tokenizer.model, flag, getattr(stored.model, flag))
    return _division(tokenizer) != before


def _division(tokenizer: Tokenizer) -> list[Any]:
    texts = PROBES
    if tokenizer.normalizer:
        texts = tuple(map(tokenizer.normalizer.normalize_str, texts))
    split = tokenizer.pre_tokenizer
    words = [word for text in texts for word, _ in split.pre_tokenize_str(text)] if split else texts
    return [*words, tokenizer.model.ignore_merges]


def _settings(tokenizer: Tokenizer, part: str) -> Any:
    component = getattr(tokenizer, part)
    return None if component is None else json.loads(component.__getstate__())


def _adds_space(pre_tokenizer: Mapping[str, Any] | None) -> bool:
    return any(step.get("add_prefix_space") for step in steps(pre_tokenizer))
