"""The files that come along with a model: its modules, its processor and its licence."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.folder import (
    MODULES_FILE,
    TEMPLATE_FILE,
    is_companion,
    is_licence,
    model_files_in,
)
from hf_compress_bpe.tokenizer.saving import how_to_replace

# Their embeddings have a number for each token.
_BY_TOKEN = re.compile("Splade|SparseStatic")
_OF_MODULES = re.compile("modules|sentence_|/")


def companions_in(folder: Path, rows: int, *, with_modules: bool) -> dict[str, bytes]:
    """Of a model with so many rows. One whose modules cannot come along is refused."""
    paths = {
        name: path
        for name, path in model_files_in(folder).items()
        if is_companion(name) and (with_modules or not _OF_MODULES.search(name))
    }
    paths |= {path.name: path for path in sorted(folder.iterdir()) if is_licence(path.name)}
    files = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
    for module in json.loads(files.get(MODULES_FILE, b"[]")):
        if not (place := module["path"]):
            continue
        settings = json.loads(files.get(f"{place}/config.json", b"{}"))
        inside = (path for path in (folder / place).glob("*") if not path.name.startswith("."))
        is_known = is_companion(f"{place}/config.json")
        is_known = is_known and all(f"{place}/{path.name}" in files for path in inside)
        if rows in settings.values() or _BY_TOKEN.search(module["type"]) or not is_known:
            fault = "depends on the vocabulary" if is_known else "is of an unknown kind"
            raise UsageError(
                f"its module {place} {fault}, so it cannot come along. To change the transformer "
                "alone, load that with AutoModel and pass it."
            )
    return files


def with_processors_template(files: Mapping[str, bytes], config: Mapping[str, Any]) -> dict:
    """A processor does not look for the chat template in the tokenizer's config."""
    template = config.get("chat_template")
    needs_it = "chat_template.json" not in files and any("processor" in name for name in files)
    needs_it &= isinstance(template, str)
    return {**files, **({TEMPLATE_FILE: str(template).encode()} if needs_it else {})}


def prompts_in(files: Mapping[str, bytes]) -> Iterator[str]:
    """What sentence-transformers puts before a text."""
    settings = json.loads(files.get("config_sentence_transformers.json", b"{}"))
    return filter(None, (settings.get("prompts") or {}).values())


def refuse_other_licence(files: Mapping[str, bytes], folder: Path, *, overwrite: bool) -> None:
    for name in () if overwrite else filter(is_licence, files):
        if (path := folder / name).is_file() and path.read_bytes() != files[name]:
            raise UsageError(f"{path} is not the base model's {name}. {how_to_replace()}")
