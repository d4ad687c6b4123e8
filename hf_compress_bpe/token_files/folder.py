"""The output folder of `encode`. Its files wait in a hidden stage until all of them are complete.

The stage holds a checkpoint while the text is encoded, and the manifest once only moving is left.
"""

import json
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.folder import json_bytes
from hf_compress_bpe.tokenizer.saving import how_to_replace, write_text

# Of the manifest and of the checkpoint.
FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
PARTS = ("train", "val")
_STAGE, _CHECKPOINT_FILE = ".hcb-encoding", "checkpoint.json"
_TOKEN_FILE = re.compile(r"(train/|val/)?(train|val)(-\d+)?\.(bin|idx|ds|ds\.index|ds\.metadata)")


def staged(folder: Path, part: str, shard: int, file: int | str) -> Path:
    """`file` is its place in the shard's list. No reader's pattern matches such a name."""
    return folder / _STAGE / f"{part}-{shard}.{file}"


def results_in(folder: Path) -> list[Path]:
    """The files that a new result replaces."""
    found = [path for within in ("", *PARTS) for path in sorted((folder / within).glob("*"))]
    names = [path.relative_to(folder).as_posix() for path in found]
    return [folder / n for n in names if n == MANIFEST_FILE or _TOKEN_FILE.fullmatch(n)]


def earlier_run(folder: Path, *, overwrite: bool) -> dict[str, Any] | None:
    """The checkpoint to go on from or, if that run finished, its manifest."""
    stage = folder / _STAGE
    if manifest := _read(stage / MANIFEST_FILE):
        _move_in(folder, manifest)
    earlier = _read(stage / _CHECKPOINT_FILE)
    may_replace = overwrite or (earlier and earlier["replaces"])
    if not may_replace and (found := results_in(folder)):
        if not (earlier := _read(folder / MANIFEST_FILE)):
            raise UsageError(f"{folder} already holds {found[0].name}. {how_to_replace()}")
        for path in _moves(folder, earlier):
            if not path.exists():
                raise UsageError(f"{folder} holds a result without {path}. {how_to_replace()}")
        clear_stage(folder)
    elif not earlier:
        new_stage(folder)
    return earlier


def new_stage(folder: Path) -> None:
    clear_stage(folder)
    (folder / _STAGE).mkdir()


def can_go_on(folder: Path) -> bool:
    return any((folder / _STAGE / name).exists() for name in (_CHECKPOINT_FILE, MANIFEST_FILE))


def save_checkpoint(folder: Path, checkpoint: Mapping[str, Any]) -> None:
    write_text(folder / _STAGE / _CHECKPOINT_FILE, json_bytes(checkpoint).decode())


def publish(folder: Path, manifest: Mapping[str, Any]) -> None:
    write_text(folder / _STAGE / MANIFEST_FILE, json_bytes(manifest).decode())
    _move_in(folder, manifest)


def clear_stage(folder: Path) -> None:
    # The checkpoint goes first, since it must not outlive the files that it counts.
    (folder / _STAGE / _CHECKPOINT_FILE).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(folder / _STAGE)


def _move_in(folder: Path, manifest: Mapping[str, Any]) -> None:
    """This can be repeated. The old files go first, so that no two runs' shards are ever mixed."""
    moves = _moves(folder, manifest)
    (folder / _STAGE / _CHECKPOINT_FILE).unlink(missing_ok=True)
    for path in results_in(folder):
        if path not in moves or moves[path].exists():
            path.unlink()
    for path, waiting in moves.items():
        if waiting.exists():
            path.parent.mkdir(exist_ok=True)
            waiting.replace(path)
    (folder / _STAGE / MANIFEST_FILE).replace(folder / MANIFEST_FILE)
    clear_stage(folder)


def _moves(folder: Path, manifest: Mapping[str, Any]) -> dict[Path, Path]:
    """Each file of the result, and where it waits."""
    return {
        folder / name: staged(folder, part, at, place)
        for part in PARTS
        for at, shard in enumerate(manifest["parts"].get(part, {}).get("shards", ()))
        for place, name in enumerate(shard["files"])
        if _TOKEN_FILE.fullmatch(name)
    }


def _read(path: Path) -> dict[str, Any] | None:
    """None unless `encode` wrote it."""
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        document = json.loads(path.read_bytes())
        if document["operation"] == "encode" and document["format_version"] == FORMAT_VERSION:
            return document
    return None
