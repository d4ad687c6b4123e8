"""Whatever a user calls a tokenizer, as a private `tokenizers.Tokenizer`."""

import difflib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError, rate_limit, rust_errors_as
from hf_compress_bpe.tokenizer.folder import (
    CONFIG_FILE,
    MODEL_CONFIG_FILE,
    RULES_KEY,
    SPECIAL_TOKENS_FILE,
    TEMPLATE_FILE,
    TEMPLATE_FOLDER,
    TOKENIZER_FILE,
    is_named_template,
    named_templates_in,
)
from hf_compress_bpe.tokenizer.saving import finish_save

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(?P<revision>\S+))?", re.ASCII)
_FILE_SUFFIXES = (".json", ".jsonl", ".model", ".tiktoken", ".txt")
_KEPT_ATTRIBUTES = (
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_input_names",
    "model_max_length",
    "padding_side",
    "response_template",
    "truncation_side",
)


class LoadedTokenizer(NamedTuple):
    tokenizer: Tokenizer  # a copy, with truncation and padding off
    name: str
    config: dict[str, Any]  # tokenizer_config.json, with the chat template and special tokens
    origin: str  # of the pipeline: "tokenizer.json", "AutoTokenizer" or "object"
    # The folder or Hub repository, and the revision, where it was read from such a one's files.
    home: tuple[str, str | None] | None = None
    loader: type | None = None  # the class, where it came from a transformers object
    file: Path | None = None  # the tokenizer.json that was read


class SlowTokenizerError(UsageError):
    """A transformers tokenizer with no `tokenizers` pipeline: it can be measured, not adapted."""

    def __init__(self, name: str, slow: Any) -> None:
        super().__init__(f"{name} has no tokenizer.json form; pass a fast tokenizer.")
        self.name, self.slow = name, slow


def load_tokenizer(spec: Any, *, revision: str | None = None) -> LoadedTokenizer:
    """Load an object, a folder, a tokenizer.json, or a Hub name such as `gpt2@main`.

    tokenizer.json is read as it stands, since AutoTokenizer may swap parts of its pipeline.
    """
    if not isinstance(spec, str | os.PathLike):
        _refuse_revision(revision, "a tokenizer object")
        return _from_object(spec, "object")
    name = os.fspath(spec)
    if path := local_path(spec):
        _refuse_revision(revision, name)
        return _from_disk(name, path)
    if (location := hub_location(spec)) is None:
        raise UsageError(
            f"No tokenizer at {name!r}. Pass a folder, a tokenizer.json or a Hub name."
        )
    repo, own_revision = location
    if revision and own_revision and revision != own_revision:
        raise UsageError(f"{name} names a revision, and so does revision={revision!r}; drop one.")
    revision = revision or own_revision
    if revision is None:
        refuse_likely_typo(name, "tokenizer")
    return _from_hub(repo, revision)


def load_with_config(spec: Any) -> tuple[LoadedTokenizer | None, dict[str, Any]]:
    """As much of the two as there is, for whatever `load_encoder` has taken."""
    with suppress(UsageError):  # tiktoken has no such files, and Python parts cannot be copied.
        try:
            loaded = load_tokenizer(spec)
        except SlowTokenizerError as refusal:
            return None, config_of(refusal.slow)
        return loaded, loaded.config
    return None, {}


def local_path(spec: str | os.PathLike[str]) -> Path | None:
    """If `spec` names one that exists. pathlib would raise for `~unknown`, or for a long name."""
    path = os.path.expanduser(spec)  # noqa: PTH111
    return Path(path) if os.path.exists(path) else None  # noqa: PTH110


def hub_location(spec: str | os.PathLike[str]) -> tuple[str, str | None] | None:
    """The repository and any revision, if `spec` can be a name on the Hub."""
    if not isinstance(spec, str) or spec.endswith(_FILE_SUFFIXES):
        return None
    name = _HUB_NAME.fullmatch(spec)
    return (name["repo"], name["revision"]) if name else None


def _refuse_revision(revision: str | None, what: str) -> None:
    if revision is not None:
        raise UsageError(f"A revision applies only to Hub names, not to {what}.")


def refuse_likely_typo(name: str, kind: str) -> None:
    local = [file.parent.name for file in Path().glob(f"*/{TOKENIZER_FILE}")]
    close = difflib.get_close_matches(name, local, n=1, cutoff=0.85)
    if close or ("/" in name and Path(name).parent.is_dir()):
        hint = f"Did you mean {close[0]}? " if close else ""
        raise UsageError(f"No {kind} at {name!r}. {hint}For the Hub, write {name}@main.")


def _from_disk(name: str, path: Path) -> LoadedTokenizer:
    if not path.is_dir() and path.name != TOKENIZER_FILE:
        return LoadedTokenizer(read_pipeline(path), name, {}, TOKENIZER_FILE, file=path)
    folder = path if path.is_dir() else path.parent
    finish_save(folder)
    if (folder / TOKENIZER_FILE).is_file():
        return _from_files(name, folder, (str(folder), None))
    if not any((folder / file).is_file() for file in (CONFIG_FILE, MODEL_CONFIG_FILE)):
        raise UsageError(f"{name} holds neither {TOKENIZER_FILE} nor {CONFIG_FILE}.")
    return _from_auto_tokenizer(name, str(folder), None)


def _from_hub(repo: str, revision: str | None) -> LoadedTokenizer:
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    name = f"{repo}@{revision}" if revision else repo
    try:
        folder = _download(repo, revision)
    except Exception as error:
        is_unsure = isinstance(error, LocalEntryNotFoundError)
        if _lacks_file(repo, revision) if is_unsure else isinstance(error, EntryNotFoundError):
            return _from_auto_tokenizer(name, repo, revision)
        reason = rate_limit(error) or (
            f"{type(error).__name__}. Check the name, the revision, the connection and, for a "
            "private or gated model, `hf auth login`."
        )
        raise UsageError(
            f"{name} is not a local path, and the Hub did not serve it: {reason}"
        ) from error
    return _from_files(name, folder, (repo, revision))


def _lacks_file(repo: str, revision: str | None) -> bool:
    """Offline or behind a mirror, a file that does not exist fails like one that is not served."""
    from huggingface_hub import list_repo_files, try_to_load_from_cache

    with suppress(Exception):
        is_noted = try_to_load_from_cache(repo, TOKENIZER_FILE, revision=revision) is not None
        return is_noted or TOKENIZER_FILE not in list_repo_files(repo, revision=revision)
    return False


def _download(repo: str, revision: str | None) -> Path:
    """Not by `snapshot_download`, which offline refuses a cache that lacks an optional file."""
    from huggingface_hub import hf_hub_download, list_repo_tree
    from huggingface_hub.errors import EntryNotFoundError

    folder = Path(hf_hub_download(repo, TOKENIZER_FILE, revision=revision)).parent
    files = [CONFIG_FILE, SPECIAL_TOKENS_FILE, TEMPLATE_FILE]
    with suppress(Exception):  # no such folder, or offline
        listed = list_repo_tree(repo, TEMPLATE_FOLDER, revision=revision)
        files += [entry.path for entry in listed if is_named_template(entry.path)]
    for file in files:
        with suppress(EntryNotFoundError):
            hf_hub_download(repo, file, revision=revision)
    return folder


def _from_files(name: str, folder: Path, home: tuple[str, str | None]) -> LoadedTokenizer:
    tokenizer = read_pipeline(file := folder / TOKENIZER_FILE)
    return LoadedTokenizer(tokenizer, name, _read_config(folder), TOKENIZER_FILE, home, file=file)


def _from_auto_tokenizer(name: str, location: str, revision: str | None) -> LoadedTokenizer:
    from transformers import AutoTokenizer

    try:
        loaded = AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)
    except Exception as error:
        raise UsageError(
            f"{name} has no {TOKENIZER_FILE}, and AutoTokenizer cannot load it: {error}"
        ) from error
    return _from_object(loaded, "AutoTokenizer", name)


def _from_object(source: Any, origin: str, name: str | None = None) -> LoadedTokenizer:
    if isinstance(source, Tokenizer):
        return LoadedTokenizer(_copy(source), type(source.model).__name__, {}, origin)
    if isinstance(getattr(source, "tokenizer", None), Tokenizer):  # a result of train or extend
        config = dict(getattr(source, "config", None) or {})
        return _from_object(source.tokenizer, origin)._replace(config=config)
    if not hasattr(source, "special_tokens_map"):
        raise UsageError(
            "Expected a transformers or tokenizers tokenizer, a folder or a Hub name; "
            f"got {type(source).__name__}."
        )
    name = name or source.name_or_path or type(source).__name__
    if not isinstance(getattr(source, "backend_tokenizer", None), Tokenizer):
        raise SlowTokenizerError(name, source)
    tokenizer = _copy(source.backend_tokenizer)
    return LoadedTokenizer(tokenizer, name, config_of(source), origin, loader=type(source))


def config_of(source: Any) -> dict[str, Any]:
    config = {key: getattr(source, key, None) for key in _KEPT_ATTRIBUTES}
    config[RULES_KEY] = getattr(source, "init_kwargs", {}).get(RULES_KEY)
    config["split_special_tokens"] = getattr(source, "split_special_tokens", None) or None
    config.update(source.special_tokens_map)
    roles = [token for token in source.special_tokens_map.values() if isinstance(token, str)]
    others = [str(token) for token in source.all_special_tokens if token not in roles]
    config["additional_special_tokens"] = others or None
    return _listing_templates({key: value for key, value in config.items() if value is not None})


def _listing_templates(config: dict[str, Any]) -> dict[str, Any]:
    """Named chat templates in the form that tokenizer_config.json and GGUF take."""
    if not isinstance(templates := config.get("chat_template"), dict):
        return config
    listed = [{"name": name, "template": text} for name, text in templates.items()]
    return {**config, "chat_template": listed}


def _copy(tokenizer: Tokenizer) -> Tokenizer:
    try:
        copy = Tokenizer.from_str(tokenizer.to_str())
    except Exception as error:
        raise UsageError(
            f"This tokenizer cannot be copied ({error}). Replace its custom Python parts."
        ) from error
    copy.encode_special_tokens = tokenizer.encode_special_tokens
    return _without_limits(copy)


def read_pipeline(path: Path) -> Tokenizer:
    with rust_errors_as(
        lambda error: UsageError(f"{path} is not a valid {TOKENIZER_FILE}: {error}")
    ):
        return _without_limits(Tokenizer.from_file(str(path)))


def _without_limits(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _read_config(folder: Path) -> dict[str, Any]:
    config = _read_object(folder / SPECIAL_TOKENS_FILE) | _read_object(folder / CONFIG_FILE)
    files = {"default": folder / TEMPLATE_FILE}
    files |= {Path(file).stem: folder / file for file in named_templates_in(folder)}
    templates = {name: _read_template(path) for name, path in files.items() if path.is_file()}
    if templates:
        config["chat_template"] = (
            templates if set(templates) != {"default"} else templates["default"]
        )
    return _listing_templates(config)


def _read_template(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise UsageError(f"The chat template {path} is not UTF-8. Save it as that.") from None


def _read_object(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{path} is not a JSON object: {error}") from error
