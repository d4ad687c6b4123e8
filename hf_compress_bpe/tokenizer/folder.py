"""The files of a tokenizer folder, in a form that transformers 4 and 5 both load."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokenizers import Tokenizer

TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"
RECORD_FILE = "training_record.json"
TRACE_FILE = "merge_trace.json"
ID_MAP_FILE = "id_map.json"
CARD_FILE = "README.md"
RECORD_FORMAT_VERSION = 1
# In the config: the rules that a tokenizer's merges keep to, so that an extension does too.
RULES_KEY = "merge_rules"

# Every file that describes a tokenizer. Left beside a new tokenizer, an old one would change it.
TOKENIZER_FILES = (
    TOKENIZER_FILE,
    CONFIG_FILE,
    RECORD_FILE,
    TRACE_FILE,
    ID_MAP_FILE,
    "added_tokens.json",
    "chat_template.jinja",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
)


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
    # transformers 5 would write a class name that version 4 refuses.
    saved_config = {**full_config(config), "tokenizer_class": "PreTrainedTokenizerFast"}
    return {
        TOKENIZER_FILE: tokenizer.to_str(pretty=True).encode(),
        CONFIG_FILE: json_bytes(saved_config),
        RECORD_FILE: json_bytes({"format_version": RECORD_FORMAT_VERSION, **record}),
    }


def json_bytes(document: Any, *, indent: int | None = 2) -> bytes:
    return (json.dumps(document, indent=indent, allow_nan=False) + "\n").encode()
