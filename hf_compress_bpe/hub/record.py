"""A folder's training record, made fit for the public."""

import json
import os
import re
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.hub.card import render_card
from hf_compress_bpe.hub.sources import location_of, sources_in
from hf_compress_bpe.tokenizer.folder import RECORD_FORMAT_VERSION

# These hold part of the tokenizer, or a link to a licence, however much it may look like a path.
_LITERAL_KEYS = re.compile(r"regex|pattern|template|alphabet|^license$|_tokens?$")
_PATH = re.compile(r"^[/~]|^\.+/|\\|/.*/")
# A revision such as refs/pr/3 makes the name of a base on the Hub look like a path.
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\S+)?")


def public_record(content: bytes, path: Path) -> dict[str, Any]:
    """The record in `content`, with each local path cut to its last part."""
    try:
        record = _without_paths(json.loads(content, parse_constant=lambda _: None))
        if (version := record["format_version"]) == RECORD_FORMAT_VERSION:
            # A trial, to find damage before a repository is created.
            render_card("", 0, record, with_model="model" in record)
            list(map(location_of, sources_in(record)))
            return record
    except (AttributeError, KeyError, RecursionError, TypeError, UndefinedError, ValueError):
        raise UsageError(
            f"{path} is damaged. Restore it, or remove it to push with a plainer card."
        ) from None
    raise UsageError(
        f"{path} has format version {version!r}, and this release reads version "
        f"{RECORD_FORMAT_VERSION}. Upgrade hf-compress-bpe."
    )


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            _without_paths(key): item if _is_no_path(key, item) else _without_paths(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    if not isinstance(value, str) or value.startswith("hf://"):
        return value
    if _PATH.search(value) or os.path.lexists(value):
        return re.split(r"[/\\]", value.rstrip("/\\"))[-1]
    return value


def _is_no_path(key: str, value: Any) -> bool:
    if key == "base" and isinstance(value, str):
        return bool(_HUB_NAME.fullmatch(value))
    return bool(_LITERAL_KEYS.search(key))
