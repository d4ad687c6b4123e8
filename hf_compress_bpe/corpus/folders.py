"""What the files of a folder are, judged by their company."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.formats import (
    ARCHIVE_SUFFIXES,
    FORMATS,
    PROSE_SUFFIXES,
    TEXT_TABLES,
    File,
    Standing,
    name_of,
    suffix_of,
)

# Data sets keep these beside their tables, so they say nothing of a folder being source code.
_MEDIA_SUFFIXES = {
    *("avi", "bmp", "flac", "gif", "jpeg", "jpg", "mkv", "mov", "mp3", "mp4", "ogg", "pdf", "png"),
    *("tif", "tiff", "wav", "webm", "webp", "bin", "npy", "npz", "pt", "safetensors", "tar", "zip"),
    "arrow",
}
_ABOUT_THE_FOLDER = ("readme", "licen", "copying", "notice", "citation", "changelog")
_TRAIN, _HELD_OUT = (
    re.compile(rf"(?<![a-z])(?:{names})(?![a-z])", re.IGNORECASE)
    for names in ("train|training", "test|testing|valid|validation|val|dev|eval")
)
# Whatever its suffix, a `train.*` of this size is no script.
_CORPUS_BYTES = 200_000
_RECORD_FILE = "training_record.json"
_SAVED_FILES = ("state.json", "dataset_info.json", "dataset_dict.json")


class SavedDataset(NamedTuple):
    """A folder that `save_to_disk` wrote."""

    path: str


def as_found_together(files: list[File], has_column: bool) -> list[File]:
    """In a tree of source code, a .json or .csv file is more source code, not a table."""
    suffixes = [suffix_of(file.path) for file in files]
    sizes = list(zip((file.size or 0 for file in files), suffixes, strict=True))
    data_bytes = sum(size for size, suffix in sizes if suffix in FORMATS)
    all_bytes = sum(size for size, suffix in sizes if suffix not in _MEDIA_SUFFIXES)
    if has_column or 2 * data_bytes >= all_bytes:
        return files
    not_code = {*FORMATS, *_MEDIA_SUFFIXES, *PROSE_SUFFIXES, "log"}
    # A data set often comes with the script that made it.
    has_code = sum(suffix not in not_code for suffix in suffixes) > 1
    standing: Standing = "source code" if has_code else "maybe rows"
    return [
        file._replace(format="text", standing=standing if file.format in TEXT_TABLES else "")
        if file.format not in ("text", "parquet")
        else file
        for file in files
    ]


def with_metadata_marked(inputs: list[Any]) -> list[Any]:
    def names(*formats: str) -> Iterator[str]:
        files = (item for item in inputs if isinstance(item, File) and item.format in formats)
        return (name_of(file.path) for file in files)

    if not any(names(*TEXT_TABLES)):
        return inputs
    texts = (name for name in names("text") if not name.startswith(_ABOUT_THE_FOLDER))
    stems = {name.partition(".")[0] for name in texts}

    def marked(file: File) -> File:
        name = name_of(file.path)
        is_twin = file.format == "json" and name.partition(".")[0] in stems
        return file._replace(standing="metadata" if is_twin or "meta" in name else "beside text")

    return [
        marked(item) if stems and isinstance(item, File) and item.format in TEXT_TABLES else item
        for item in inputs
    ]


def with_saved_datasets(inputs: list[Any]) -> list[Any]:
    """Each saved data set in the place of its files."""
    paths = {item.path for item in inputs if isinstance(item, File)}
    marks = {path for path in paths if path.endswith(_SAVED_FILES)}
    roots = sorted(
        mark.removesuffix(name)
        for mark in marks
        for name, needed in (("dataset_dict.json", ""), ("state.json", "dataset_info.json"))
        if name_of(mark) == name and mark.removesuffix(name) + (needed or name) in marks
    )
    arrow = [path for path in paths if path.endswith(".arrow")] if roots else []
    roots = [root for root in roots if any(path.startswith(root) for path in arrow)]
    if not roots:
        return inputs
    arranged: list[Any] = []
    placed: set[str] = set()
    for item in inputs:
        is_part = isinstance(item, File) and item.path.endswith((*_SAVED_FILES, ".arrow"))
        root = next((root for root in roots if is_part and item.path.startswith(root)), None)
        if root is None:
            arranged.append(item)
        elif root not in placed:
            placed.add(root)
            arranged.append(SavedDataset(root or os.curdir))
    return arranged


def mixed_splits(files: Sequence[File]) -> str | None:
    """A warning, if these files are a data set's training split and others too."""
    if any(file.standing == "source code" for file in files):
        return None
    paths = [file.path for file in files if _may_be_a_split(file)]
    root = _common_folder(paths)
    held_out = [path for path in paths if _HELD_OUT.search(path[len(root) :])]
    others = (path[len(root) :] for path in paths if not _HELD_OUT.search(path[len(root) :]))
    train = next(filter(None, map(_TRAIN.search, others)), None) if held_out else None
    if not train:
        return None
    advice = _advice([f"{glob.escape(root)}**/*{train[0]}*"], held_out)
    return (
        f"{root or 'The input'} holds several splits, and all are read, {held_out[0]} too. "
        f"To take one split, {advice}."
    )


def saved_tokenizer(files: Sequence[File]) -> str | None:
    """A warning, if an earlier run's output is among the files."""
    records = (file.path for file in files if file.path.endswith(_RECORD_FILE))
    if not (record := next(records, None)):
        return None
    return (
        f"{PurePath(record).parent} holds a saved tokenizer, whose files are taken as input too. "
        "Move it out of the input."
    )


def how_to_pass(wanted: Sequence[str], others: Sequence[str]) -> str:
    """Advice that leads to the `wanted` files without the `others`."""
    endings = {
        "".join(PurePath(path).suffixes[-2 if path.endswith(ARCHIVE_SUFFIXES) else -1 :])
        for path in wanted
    }
    root = glob.escape(_common_folder(wanted))
    return _advice([f"{root}**/*{ending}" for ending in sorted(endings)], others)


def _advice(patterns: list[str], unwanted: Sequence[str]) -> str:
    for folder, _, name in (pattern.rpartition("**/") for pattern in patterns):
        if any(fnmatchcase(path, folder + name) for path in unwanted):
            return "name those files alone"
    listed = " ".join(f"'{pattern}'" for pattern in patterns)
    return f"pass {'globs' if patterns[1:] else 'a glob'} in quotes, such as {listed}"


def _may_be_a_split(file: File) -> bool:
    if (suffix := suffix_of(file.path)) in FORMATS:
        return not file.path.endswith(_SAVED_FILES)
    return (file.size or 0) >= _CORPUS_BYTES and suffix not in _MEDIA_SUFFIXES


def _common_folder(paths: Sequence[str]) -> str:
    """With its last separator, or empty."""
    prefix = os.path.commonprefix(list(paths))
    return prefix[: max(prefix.rfind("/"), prefix.rfind(os.sep)) + 1]
