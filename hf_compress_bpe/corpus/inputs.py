"""From what the user passed to the files, streams and objects that will be read."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.hub import HubDataset, parse_hub_address
from hf_compress_bpe.corpus.objects import is_table
from hf_compress_bpe.corpus.reading import excerpt, refusal
from hf_compress_bpe.errors import UsageError

ARCHIVE_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
_FORMATS = {
    "": "unknown",
    "txt": "text",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
}
# Data sets keep these beside their tables, so they say nothing of a folder being source code.
_MEDIA_SUFFIXES = {
    *("avi", "bmp", "flac", "gif", "jpeg", "jpg", "mkv", "mov", "mp3", "mp4", "ogg", "pdf", "png"),
    *("tif", "tiff", "wav", "webm", "webp", "bin", "npy", "npz", "pt", "safetensors", "tar", "zip"),
}
_SYSTEM_LITTER = frozenset(("__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini"))
_PATH_SHAPE = re.compile(r"[\w.~*:-]*(?:[/\\][\w.*-]*)+|\*\.\w+")
_ITEMS_INSPECTED = 200


class File(NamedTuple):
    path: str  # "-" is standard input
    format: str  # a value of _FORMATS; "unknown" lets the content decide
    size: int | None  # None for a pipe


class InMemory(NamedTuple):
    data: Any


class Address(str):
    """A string that is known to be a path, glob, `-` or Hub address, and never text."""


def as_inputs(inputs: Iterable[str]) -> list[str]:
    """Mark strings as places to read from, whatever they look like."""
    return [Address(item) for item in inputs]


def resolve(data: Any, *, has_column: bool) -> list[File | HubDataset | InMemory]:
    if isinstance(data, str | os.PathLike):
        hint = "" if isinstance(data, Address | os.PathLike) else " To pass text, put it in a list."
        return _resolve_address(data, has_column, hint)
    if isinstance(data, list | tuple | set | frozenset) and _holds_inputs(data):
        hint = " If these strings are texts, not paths, pass iter(texts)."
        return [
            found
            for item in data
            for found in (
                _resolve_address(item, has_column, hint)
                if type(item) is str
                else resolve(item, has_column=has_column)
            )
        ]
    iterable = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    if isinstance(data, bytes | bytearray) or not iterable:
        raise UsageError(
            f"Cannot read text from a value of type {type(data).__name__}. "
            "Pass a path, a Dataset or an iterable of strings."
        )
    return [InMemory(data)]


def _holds_inputs(items: Any) -> bool:
    if any(issubclass(kind, Address | os.PathLike) for kind in set(map(type, items))):
        return True
    head = list(islice(items, _ITEMS_INSPECTED))
    if any(map(is_table, head)):
        return True
    if not head or not all(isinstance(item, str) and "\n" not in item for item in head):
        return False
    return 2 * sum(map(_looks_like_path, head)) >= len(head)


def _looks_like_path(text: str) -> bool:
    # Without the letter, a text such as "/" or "." would be read as a folder.
    if len(text) > 4096 or not any(map(str.isalpha, text)):
        return False
    if text.startswith("hf://") or os.path.lexists(text):
        return True
    if _FORMATS.get(_suffix(text), "unknown") != "unknown":
        return True
    return "://" not in text and _PATH_SHAPE.fullmatch(text) is not None


def _resolve_address(address: Any, has_column: bool, hint: str) -> list[Any]:
    name = os.fsdecode(address)
    if isinstance(address, str) and name == "-":
        return [File("-", "unknown", None)]
    if name.startswith("hf://"):
        return [parse_hub_address(name)]
    if name.startswith("~") and not os.path.lexists(name) and "\0" not in name:
        name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on "~typo")
    try:
        status = os.stat(name)  # noqa: PTH116 (Path("") would be the current folder)
    except PermissionError as error:
        raise refusal(f"Cannot read {name}: {error.strerror}.") from None
    except (OSError, ValueError):
        return _with_formats(_expand_glob(name, hint), has_column)
    if stat.S_ISDIR(status.st_mode):
        if found := sorted(_walk(name)):
            return _with_formats(found, has_column)
        raise refusal(f"The folder {name} holds no files (hidden ones are left out).")
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return [File("./-" if name == "-" else name, _FORMATS.get(_suffix(name), "text"), size)]


def _expand_glob(pattern: str, hint: str) -> list[tuple[str, int]]:
    shown = excerpt(pattern, 200)
    if re.match(r"\w+://", pattern):
        raise refusal(f"{shown} is a URL. Download it first, or use hf://datasets/OWNER/NAME.")
    if not re.fullmatch(r"[^\n\0]{1,4096}", pattern) or not re.search(r"[*?[]", pattern):
        if re.fullmatch(r"[\w-]+/[\w-]+", pattern) and not Path(pattern).parent.exists():
            hint += f" A data set on the Hub is written hf://datasets/{pattern}."
        raise refusal(f"There is no file or folder {shown}.{hint}")
    found: dict[str, int] = {}
    walked: set[Path] = set()
    for match in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
        path = Path(match)
        if not walked.isdisjoint(path.parents) or path.name in _SYSTEM_LITTER:
            walked.add(path)
        elif path.is_dir():
            walked.add(path)
            found.update(_walk(match))
        elif path.is_file():
            found[match] = path.stat().st_size
    if not found:
        raise refusal(f"No file matches {shown}.{hint}")
    return sorted(found.items())


def _walk(root: str) -> Iterator[tuple[str, int]]:
    """Paths and sizes. Links to files count; links to folders do not, as they can loop."""
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name[0] == "." or entry.name in _SYSTEM_LITTER:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_file():
                        yield entry.path, entry.stat().st_size
                    elif not Path(entry.path).exists():
                        yield entry.path, 0  # a broken link, named when it is read
        except OSError as error:
            raise refusal(f"Cannot read {error.filename or folder}: {error.strerror}.") from None


def _with_formats(found: list[tuple[str, int]], has_column: bool) -> list[File]:
    """In a tree of source code, a .json or .csv file is more source code, not a table."""
    formats = [_FORMATS.get(_suffix(path)) for path, _ in found]
    data_bytes = sum(size for (_, size), known in zip(found, formats, strict=True) if known)
    all_bytes = sum(size for path, size in found if _suffix(path) not in _MEDIA_SUFFIXES)
    if not has_column and 2 * data_bytes < all_bytes:
        formats = [known if known == "parquet" else None for known in formats]
    return [
        File(path, known or "text", size)
        for (path, size), known in zip(found, formats, strict=True)
    ]


def _suffix(path: str) -> str:
    """`"a/b.JSONL.gz"` gives `"jsonl"`. String methods, since pathlib is slow on 80,000 files."""
    name = path.rpartition(os.sep)[2].lower()
    if name.endswith(ARCHIVE_SUFFIXES):
        name = name.rpartition(".")[0]
    _, dot, suffix = name.rpartition(".")
    return suffix if dot else ""
