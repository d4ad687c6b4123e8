"""What the files of a folder are, judged by their company."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.formats import (
    ARCHIVE_SUFFIXES,
    FORMATS,
    PROSE_SUFFIXES,
    TEXT_TABLES,
    File,
    name_of,
    suffix_of,
)
from hf_compress_bpe.corpus.reading import refusal

# Data sets keep these beside their tables, so they say nothing of a folder being source code.
_MEDIA_SUFFIXES = {
    *("avi", "bmp", "flac", "gif", "jpeg", "jpg", "mkv", "mov", "mp3", "mp4", "ogg", "pdf", "png"),
    *("tif", "tiff", "wav", "webm", "webp", "bin", "npy", "npz", "pt", "safetensors", "tar", "zip"),
    "arrow",
}
_ABOUT_THE_FOLDER = {"readme", "license", "licence", "copying", "notice", "citation", "changelog"}
# Not beside a space, as in the title of a book.
_TRAIN, _HELD_OUT = (
    re.compile(rf"(?<![a-z ])(?:{names})(?![a-z ])", re.IGNORECASE)
    for names in ("train|training", "test|testing|valid|validation|val|dev|eval")
)
# Whatever its suffix, a `train.*` of this size is no script.
_CORPUS_BYTES = 200_000
_RECORD_FILE = "training_record.json"
_SAVED_FILES = ("state.json", "dataset_info.json", "dataset_dict.json")


class SavedDataset(NamedTuple):
    """A folder that `save_to_disk` wrote."""

    path: str


def is_source_code(files: Sequence[File]) -> bool:
    suffixes = [suffix_of(file.path) for file in files]
    sizes = list(zip((file.size or 0 for file in files), suffixes, strict=True))
    data_bytes = sum(size for size, suffix in sizes if suffix in FORMATS)
    all_bytes = sum(size for size, suffix in sizes if suffix not in _MEDIA_SUFFIXES)
    not_code = {*FORMATS, *_MEDIA_SUFFIXES, *PROSE_SUFFIXES, "log"}
    # A data set often comes with the script that made it.
    return 2 * data_bytes < all_bytes and sum(suffix not in not_code for suffix in suffixes) > 1


def as_source_code(file: File) -> File:
    """In a tree of source code, a .json or .csv file is more source code, not a table."""
    if file.format in ("text", "parquet"):
        return file
    return file._replace(
        format="text", standing="source code" if file.format in TEXT_TABLES else ""
    )


def with_metadata_marked(inputs: list[Any]) -> list[Any]:
    files = [item for item in inputs if isinstance(item, File)]
    if all(file.format != "text" or _is_about_the_folder(file) for file in files):
        return inputs
    return [
        item._replace(standing="beside text")
        if isinstance(item, File) and item.format in TEXT_TABLES
        else item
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


def notes_on_rows(files: Sequence[File]) -> list[File]:
    """The README, licence and the like of a folder that has rows in it or below it."""
    notes = list(filter(_is_about_the_folder, files))
    tables = (PurePath(file.path) for file in files if notes and _has_rows(file))
    with_rows = {folder for table in tables for folder in table.parents}
    return [file for file in notes if PurePath(file.path).parent in with_rows]


def held_out_splits(files: Sequence[File], *, is_code: bool) -> list[File]:
    """Those named as such, beside a training split or, outside source code, files of their kind."""
    if any(name_of(file.path) == "dataset_dict.json" for file in files):
        return []  # Its reader takes the training split.
    splits = [file for file in files if _may_be_a_split(file, is_code)]
    start = len(_common_folder([file.path for file in splits]))
    held_out = {file.path: file for file in splits if _HELD_OUT.search(file.path[start:])}
    others = [file.path[start:] for file in splits if file.path not in held_out]
    has_train = any(map(_TRAIN.search, others))
    kinds = set() if is_code else set(map(suffix_of, others))
    return [
        file
        for path, file in held_out.items()
        # A folder of prose may well be called `dev`.
        if has_train
        or (suffix_of(path) in kinds and (_has_rows(file) or _HELD_OUT.search(name_of(path))))
    ]


def refuse_saved_tokenizer(files: Sequence[File]) -> None:
    if records := [file.path for file in files if name_of(file.path) == _RECORD_FILE]:
        raise refusal(
            f"{PurePath(records[0]).parent} holds a saved tokenizer from an earlier run, which "
            "would be read as text. Move it out, or pass a glob in quotes that leaves it out."
        )


def how_to_pass(wanted: Sequence[str], others: Sequence[str]) -> str:
    """Advice that leads to the `wanted` files without the `others`."""
    endings = {
        "".join(PurePath(path).suffixes[-2 if path.endswith(ARCHIVE_SUFFIXES) else -1 :])
        for path in wanted
    }
    root = glob.escape(_common_folder(wanted))
    patterns = [f"{root}**/*{ending}" for ending in sorted(endings)]
    if any(fnmatchcase(path, f"{root}*{ending}") for path in others for ending in endings):
        return "name those files alone"
    listed = " ".join(f"'{pattern}'" for pattern in patterns)
    return f"pass {'globs' if patterns[1:] else 'a glob'} in quotes, such as {listed}"


def _has_rows(file: File) -> bool:
    return file.format in (*TEXT_TABLES, "parquet") or file.path.endswith(".arrow")


def _is_about_the_folder(file: File) -> bool:
    return not _has_rows(file) and name_of(file.path).partition(".")[0] in _ABOUT_THE_FOLDER


def _may_be_a_split(file: File, is_code: bool) -> bool:
    suffix = suffix_of(file.path)
    if not is_code and (suffix in FORMATS or suffix == "arrow"):
        return not _is_about_the_folder(file)
    return (file.size or 0) >= _CORPUS_BYTES and suffix not in _MEDIA_SUFFIXES


def _common_folder(paths: Sequence[str]) -> str:
    """With its last separator, or empty."""
    prefix = os.path.commonprefix(list(paths))
    return prefix[: max(prefix.rfind("/"), prefix.rfind(os.sep)) + 1]
