"""The Hub repositories that a result was made from. A push asks whether they are private."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from hf_compress_bpe.tokenizer.folder import RECORD_FILE
from hf_compress_bpe.tokenizer.loading import hub_location, local_path
from hf_compress_bpe.tokenizer.saving import finish_save

SOURCES_KEY = "hub_sources"

_DATA_SET = "hf://datasets/"
_IN_THE_CACHE = re.compile(r"/models--([^/]+)/snapshots/([^/]+)")


def sources_record(*bases: Any) -> dict[str, Any]:
    """The part of a training record that tells where these tokenizers or models came from."""
    sources = sorted({source for base in bases for source in _sources_of(base)})
    return {SOURCES_KEY: sources} if sources else {}


def sources_in(record: Mapping[str, Any]) -> list[str]:
    """Each is `hf://datasets/OWNER/NAME`, or for a base `hf://OWNER/NAME` with any `@REVISION`."""
    sources = [*record.get(SOURCES_KEY, ()), *(record.get("corpus") or {}).get(SOURCES_KEY, ())]
    # A stored record may name only its base. One without an owner can be a local folder.
    if SOURCES_KEY not in record and "/" in (record.get("base") or ""):
        sources.append(f"hf://{record['base']}")
    return sorted(set(sources))


def without_sources(record: Mapping[str, Any]) -> dict[str, Any]:
    """The name of a private repository is private too."""
    return {
        key: without_sources(value) if key == "corpus" and value else value
        for key, value in record.items()
        if key != SOURCES_KEY
    }


def location_of(source: str) -> tuple[str, str]:
    """Its repository's name and type."""
    if source.startswith(_DATA_SET):
        return source.removeprefix(_DATA_SET), "dataset"
    return source.removeprefix("hf://").partition("@")[0], "model"


def bases_among(sources: Iterable[str]) -> list[str]:
    return [each.removeprefix("hf://") for each in sources if not each.startswith(_DATA_SET)]


def _sources_of(base: Any) -> list[str]:
    if isinstance(record := getattr(base, "record", None), Mapping):
        return sources_in(record)
    name = base if isinstance(base, str | os.PathLike) else getattr(base, "name_or_path", None)
    if not name:
        return []
    if (path := local_path(name)) is None:
        return [f"hf://{name}"] if hub_location(name) else []
    if cached := _IN_THE_CACHE.search(path.absolute().as_posix()):
        return [f"hf://{cached[1].replace('--', '/')}@{cached[2]}"]
    try:
        folder = path if path.is_dir() else path.parent
        finish_save(folder)
        return sources_in(json.loads((folder / RECORD_FILE).read_bytes()))
    except (AttributeError, OSError, TypeError, ValueError):  # no record, or not one of ours
        return []
