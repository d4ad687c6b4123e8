"""From what the user passed to the files, streams and objects that will be read."""

import glob
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus import folders
from hf_compress_bpe.corpus.formats import ROW_FORMATS, File, format_of, suffix_of
from hf_compress_bpe.corpus.hub import HubDataset, parse_hub_address
from hf_compress_bpe.corpus.log import HIDDEN
from hf_compress_bpe.corpus.objects import InMemory, is_table
from hf_compress_bpe.corpus.reading import excerpt, refusal
from hf_compress_bpe.errors import UsageError

_SYSTEM_LITTER = frozenset(("__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini"))
_PATH_SHAPE = re.compile(r"[\w.~*:-]*(?:[/\\][\w.*-]*)+|\*\.\w+")
_ITEMS_INSPECTED = 200

Input = File | HubDataset | InMemory


class Address(str):
    """A string that is known to be a path, glob, `-` or Hub address, and never text."""


def as_inputs(inputs: Iterable[str]) -> list[str]:
    """Mark strings as places to read from, whatever they look like."""
    return [Address(item) for item in inputs]


@dataclass
class Resolver:
    """Finds inputs, and keeps what should be said of them once they are read."""

    has_column: bool
    # Files that were found and are not read, and what they are.
    left_out: dict[File, str] = field(default_factory=dict)
    # How many entries of folders were not even looked at.
    ignored: Counter[str] = field(default_factory=Counter)
    # The files that a folder or a glob brought in.
    unnamed: set[str] = field(default_factory=set)

    def resolve(self, data: Any) -> list[Input]:
        inputs = folders.with_saved_datasets(self._resolve(data))
        # A copied shard is refused instead, as it may be a fault of the job that wrote it.
        while repeats := {
            at for at in folders.repeated_files(inputs) if inputs[at].format != "parquet"
        }:
            self.left_out |= {inputs[at]: "files that repeat another" for at in repeats}
            inputs = [item for at, item in enumerate(inputs) if at not in repeats]
        return inputs

    def found_together(self, files: list[File]) -> list[File]:
        files = folders.with_saved_datasets(files)
        files = files if self.has_column else folders.with_source_code_marked(files)
        left_out = folders.files_to_leave_out(files)
        self.left_out |= left_out
        self.unnamed.update(file.path for file in files)
        return [file for file in files if file not in left_out]

    def _resolve(self, data: Any) -> list[Input]:
        if isinstance(data, str | os.PathLike):
            is_path = isinstance(data, Address | os.PathLike)
            return self._at(data, "" if is_path else " To pass text, put it in a list.")
        if isinstance(data, list | tuple | set | frozenset) and holds_inputs(data):
            hint = " If these strings are texts, not paths, pass iter(texts)."
            each = (self._at(x, hint) if type(x) is str else self._resolve(x) for x in data)
            return [found for group in each for found in group]
        iterable = isinstance(data, Iterable) or hasattr(data, "__getitem__")
        if isinstance(data, bytes | bytearray) or not iterable:
            raise UsageError(
                f"Cannot read text from a value of type {type(data).__name__}. "
                "Pass a path, a Dataset or an iterable of strings."
            )
        return [InMemory(data)]

    def _at(self, address: Any, hint: str) -> list[Any]:
        name = os.fsdecode(address)
        if isinstance(address, str) and name == "-":
            return [File("-", "unknown", None, _identity_of_stdin())]
        if name.startswith("hf://"):
            return [parse_hub_address(name)]
        if name.startswith("~") and not os.path.lexists(name) and "\0" not in name:
            name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on "~typo")
        try:
            status = os.stat(name)  # noqa: PTH116 (Path("") would be the current folder)
        except PermissionError as error:
            raise refusal(f"Cannot read {name}: {error.strerror}.") from None
        except (OSError, ValueError):
            return self.found_together(self._expand_glob(name, hint))
        if not stat.S_ISDIR(status.st_mode):
            return [_file("./-" if name == "-" else name, status)]
        if found := sorted(self._walk(name)):
            return self.found_together(found)
        raise refusal(f"The folder {name} holds no files (hidden ones are left out).")

    def _expand_glob(self, pattern: str, hint: str) -> list[File]:
        shown = excerpt(pattern, 200)
        if re.match(r"\w+://", pattern):
            raise refusal(f"{shown} is a URL. Download it first, or use hf://datasets/OWNER/NAME.")
        if not re.fullmatch(r"[^\n\0]{1,4096}", pattern) or not re.search(r"[*?[]", pattern):
            if re.fullmatch(r"[\w-]+/[\w-]+", pattern) and not Path(pattern).parent.exists():
                hint += f" A data set on the Hub is written hf://datasets/{pattern}."
            raise refusal(f"There is no file or folder {shown}.{hint}")
        found: set[File] = set()
        walked: set[Path] = set()
        for match in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
            path = Path(match)
            if not walked.isdisjoint(path.parents) or path.name in _SYSTEM_LITTER:
                walked.add(path)
            elif path.is_dir():
                walked.add(path)
                found.update(self._walk(match))
            elif path.is_file():
                found.add(_file(match, path.stat()))
        if not found:
            raise refusal(f"No file matches {shown}.{hint}")
        return sorted(found)

    def _walk(self, root: str) -> Iterator[File]:
        """Links to files count; links to folders do not, as they can loop."""
        pending = [root]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.name[0] == "." or entry.name in _SYSTEM_LITTER:
                            self.ignored[HIDDEN] += 1
                        elif entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
                        elif entry.is_file():
                            # Unlike `entry.stat`, this gives the inode on Windows too.
                            yield _file(entry.path, os.stat(entry.path))  # noqa: PTH116
                        elif entry.is_dir():
                            self.ignored["links to folders"] += 1
                        elif not Path(entry.path).exists():
                            yield File(entry.path, "text", 0)  # a broken link, named when read
            except OSError as error:
                where = error.filename or folder
                raise refusal(f"Cannot read {where}: {error.strerror}.") from None


def _file(path: str, status: os.stat_result) -> File:
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    identity = (status.st_dev, status.st_ino) if status.st_ino else None
    return File(path, format_of(path), size, identity)


def _identity_of_stdin() -> object:
    """That of the file which the shell redirected to it, so that no output replaces that."""
    try:
        status = os.fstat(sys.stdin.fileno())
    except (AttributeError, OSError, ValueError):
        return None
    return _file("-", status).identity if stat.S_ISREG(status.st_mode) else None


def holds_inputs(items: Any) -> bool:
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
    if (
        text.startswith("hf://")
        or suffix_of(text) in (*ROW_FORMATS, "txt")
        or os.path.lexists(text)
    ):
        return True
    return "://" not in text and _PATH_SHAPE.fullmatch(text) is not None
