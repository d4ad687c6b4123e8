"""The files of a tokenizer folder, in a form that transformers 4 and 5 both load."""

import json
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokenizers import Tokenizer

TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"
SPECIAL_TOKENS_FILE = "special_tokens_map.json"
RECORD_FILE = "training_record.json"
TRACE_FILE = "merge_trace.json"
CHECKPOINT_FILE = "checkpoint.jsonl"
ID_MAP_FILE = "id_map.json"
CARD_FILE = "README.md"
TEMPLATE_FILE = "chat_template.jinja"
# Holds NAME.jinja for each chat template but the default. Any one hides those in the config.
TEMPLATE_FOLDER = "additional_chat_templates"
RECORD_FORMAT_VERSION = 1
# In the config: the rules that a tokenizer's merges keep to, so that an extension does too.
RULES_KEY = "merge_rules"
# AutoTokenizer needs a class name. transformers 5 would write one that version 4 refuses.
GENERIC_CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast"}

# These and the named templates describe a tokenizer. An old one would change a new tokenizer.
TOKENIZER_FILES = (
    TOKENIZER_FILE,
    CONFIG_FILE,
    RECORD_FILE,
    TRACE_FILE,
    ID_MAP_FILE,
    "added_tokens.json",
    TEMPLATE_FILE,
    "merges.txt",
    SPECIAL_TOKENS_FILE,
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
)

MODEL_CONFIG_FILE = "config.json"
GENERATION_CONFIG_FILE = "generation_config.json"
MODULES_FILE = "modules.json"
_ADAPTER_FILE = "adapter_config.json"
# What a model needs beside its weights: its sentence-transformers modules, and its processor.
COMPANION_PATTERNS = (
    *(MODULES_FILE, "config_sentence_transformers.json", "sentence_*_config.json"),
    *(f"[0-9]_[A-Z]*/{name}" for name in ("config.json", "*.safetensors", "pytorch_model.bin")),
    *("*processor_config.json", "chat_template.json", "normalizer.json"),
)
LICENCE_PATTERNS = (
    *("LICEN[CS]E*", "NOTICE*", "USE_POLICY*"),
    *(name + end for name in ("[Ll]icen[cs]e", "Notice") for end in ("", ".md", ".txt")),
)
# transformers may load any of these in place of a new model's, or on top of them.
_MODEL_FILE = re.compile(
    r"(generation_|adapter_)?config\.json"
    r"|(pytorch_|adapter_)?model(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?"
)
_WEIGHTS_FILE = re.compile(r".*\.(safetensors|bin|ckpt|gguf|h5|msgpack|onnx|pth?)")
_VOCABULARY_FILE = re.compile(r"(tokenizer|vocab|tekken)\.json|vocab\.txt|[^/]*\.(model|tiktoken)")

# By name. A path stands for a file that is too large to hold in memory.
Files = Mapping[str, bytes | Path]


def is_model_file(name: str) -> bool:
    return _MODEL_FILE.fullmatch(name) is not None or is_companion(name)


def is_companion(name: str) -> bool:
    return _matches(name, COMPANION_PATTERNS)


def is_licence(name: str) -> bool:
    return _matches(name, LICENCE_PATTERNS)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, each) and name.count("/") == each.count("/") for each in patterns)


def is_weights_file(name: str) -> bool:
    return _WEIGHTS_FILE.fullmatch(name) is not None


def is_vocabulary_file(name: str) -> bool:
    return _VOCABULARY_FILE.fullmatch(name) is not None


def holds_model(folder: Path) -> bool:
    """Whether it has weights, and a config to load them by."""
    is_configured = any((folder / name).is_file() for name in (MODEL_CONFIG_FILE, _ADAPTER_FILE))
    return is_configured and any(is_weights_file(path.name) for path in folder.iterdir())


def model_files_in(folder: Path) -> dict[str, Path]:
    """Folders count as a model's only beside its list of modules, and links to folders never."""
    paths = list(folder.glob("*"))
    if (folder / MODULES_FILE).exists():
        paths += [path for path in folder.glob("[0-9]_*/*") if not path.parent.is_symlink()]
    named = {path.relative_to(folder).as_posix(): path for path in sorted(paths)}
    return {name: path for name, path in named.items() if is_model_file(name) and path.is_file()}


def is_named_template(name: str) -> bool:
    path = PurePosixPath(name)
    return str(path.parent) == TEMPLATE_FOLDER and path.suffix == ".jinja"


def named_templates_in(folder: Path) -> list[str]:
    try:
        names = [f"{TEMPLATE_FOLDER}/{file.name}" for file in (folder / TEMPLATE_FOLDER).iterdir()]
    except (OSError, ValueError):
        return []
    return sorted(filter(is_named_template, names))


def tokenizer_file_names(folder: Path) -> list[str]:
    """The names in `folder` that belong to its tokenizer, whether or not a file has them."""
    return [*TOKENIZER_FILES, *named_templates_in(folder)]


def full_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Add to the special tokens' roles and the like what makes both versions encode alike."""
    return {
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        **config,
    }


def token_in_role(config: Mapping[str, Any], role: str) -> str | None:
    """Older configs hold a token as an object with its flags."""
    token = config.get(f"{role}_token")
    token = token.get("content") if isinstance(token, Mapping) else token
    return token if isinstance(token, str) else None


def folder_files(
    tokenizer: "Tokenizer", config: Mapping[str, Any], record: Mapping[str, Any]
) -> dict[str, bytes]:
    return {
        TOKENIZER_FILE: tokenizer.to_str(pretty=True).encode(),
        CONFIG_FILE: json_bytes(GENERIC_CONFIG | full_config(config)),
        RECORD_FILE: json_bytes({"format_version": RECORD_FORMAT_VERSION, **record}),
    }


def json_bytes(document: Any, *, indent: int | None = 2) -> bytes:
    return (json.dumps(document, indent=indent, allow_nan=False) + "\n").encode()
