"""What a folder or glob holds beside the text: notes, held-out splits, copies, saved data sets."""

import filecmp
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from hf_compress_bpe.corpus.formats import PROSE, ROW_FORMATS, SOURCE_CODE, File, name_of, suffix_of
from hf_compress_bpe.corpus.reading import refusal

_DATA = {*ROW_FORMATS, "txt", ""}
# Data sets keep these beside their tables, so they say nothing of a folder being source code.
_MEDIA = {
    *("avi", "bmp", "flac", "gif", "jpeg", "jpg", "mkv", "mov", "mp3", "mp4", "ogg", "pdf", "png"),
    *("tif", "tiff", "wav", "webm", "webp", "bin", "npy", "npz", "pt", "safetensors", "tar", "zip"),
}
_NOTES = {"readme", "license", "licence", "copying", "notice", "citation", "changelog"}
# Not beside a space, as in the title of a book.
_TRAIN, _HELD_OUT = (
    re.compile(rf"(?<![a-z ])(?:{names})(?: ?set| ?data)?(?![a-z ])", re.IGNORECASE)
    for names in ("train|training", "test|testing|valid|validation|val|dev|eval")
)
# Whatever its suffix, a `train.*` of this size is no script.
_CORPUS_BYTES = 200_000
_SAVED_FILES = ("state.json", "dataset_info.json", "dataset_dict.json", ".arrow")
# A source tree holds many small copies, such as licences, so only large files are compared.
_LARGE_BYTES, _LARGE_SHARE = 1_000_000, 0.001
# Fewer repeated bytes than this share of the input, in files that are not large, do no harm.
_NOTABLE_SHARE = 0.1
_START_BYTES = 4096


def with_source_code_marked(files: list[File]) -> list[File]:
    """In a tree of source code, a .json or .csv file is more source code, and not a table."""
    sizes = [(suffix_of(file.path), file.size or 0) for file in files]
    data_bytes = sum(size for suffix, size in sizes if suffix in _DATA)
    all_bytes = sum(size for suffix, size in sizes if suffix not in _MEDIA)
    not_code = {*_DATA, *_MEDIA, *PROSE, "ipynb", "log"}
    # A data set often comes with the script that made it.
    if 2 * data_bytes >= all_bytes or sum(suffix not in not_code for suffix, _ in sizes) < 2:
        return files
    return [file._replace(format=SOURCE_CODE) if _may_be_code(file) else file for file in files]


def _may_be_code(file: File) -> bool:
    return file.format in ("text", "unknown", "json", "csv", "tsv") and not file.is_packed


def files_to_leave_out(files: Sequence[File]) -> dict[File, str]:
    """Among files that were found together, and what they are."""
    if records := [file.path for file in files if file.path.endswith("training_record.json")]:
        raise refusal(
            f"{PurePath(records[0]).parent} holds a saved tokenizer from an earlier run, which "
            "would be read as text. Move it out, or pass a glob in quotes that leaves it out."
        )
    folders = {os.path.dirname(file.path) for file in files if file.has_rows}  # noqa: PTH120
    with_rows = {each for path in map(PurePath, folders) for each in (path, *path.parents)}
    notes = [file for file in filter(_is_note, files) if PurePath(file.path).parent in with_rows]
    return {
        **dict.fromkeys(_held_out_splits(files), "files of held-out splits"),
        **dict.fromkeys(notes, "READMEs and licences beside rows"),
    }


def _is_note(file: File) -> bool:
    return not file.has_rows and name_of(file.path).partition(".")[0] in _NOTES


def _held_out_splits(files: Sequence[File]) -> Iterator[File]:
    """Those that are named as such, beside a training split or other files of their kind."""
    splits = [file for file in files if _may_be_a_split(file) and not _is_note(file)]
    start = len(os.path.dirname(os.path.commonprefix([file.path for file in splits])))  # noqa: PTH120
    others = [file.path[start:] for file in splits if not _HELD_OUT.search(file.path[start:])]
    has_train, kinds = any(map(_TRAIN.search, others)), set(map(suffix_of, others))
    for file in splits:
        # A folder of prose may well be called `dev`.
        is_named = file.has_rows or _HELD_OUT.search(name_of(file.path))
        has_its_kind = is_named and file.format != SOURCE_CODE and suffix_of(file.path) in kinds
        if (has_train or has_its_kind) and _HELD_OUT.search(file.path[start:]):
            yield file


def _may_be_a_split(file: File) -> bool:
    suffix = suffix_of(file.path)
    if file.has_rows or (suffix in _DATA and file.format != SOURCE_CODE):
        return True
    return (file.size or 0) >= _CORPUS_BYTES and suffix not in _MEDIA


def with_saved_datasets(inputs: list[Any]) -> list[Any]:
    """Each folder that `save_to_disk` wrote, in the place of its files."""
    parts = [item for item in inputs if isinstance(item, File) and item.path.endswith(_SAVED_FILES)]
    paths = {part.path for part in parts}
    roots = [
        path.removesuffix(name)
        for path in paths
        for name, beside in [("dataset_dict.json",) * 2, ("state.json", "dataset_info.json")]
        if name_of(path) == name and path.removesuffix(name) + beside in paths
    ]
    for root in sorted(roots):  # A dict of splits comes before the splits inside it.
        inside = [part for part in parts if part.path.startswith(root)]
        if any(part.format == "arrow" for part in inside):
            saved = File(root.rstrip("/\\") or os.curdir, "saved", None)
            inputs = [saved if item is inside[0] else item for item in inputs]
            inputs = [item for item in inputs if not (isinstance(item, File) and item in inside)]
    return inputs


def repeated_files(inputs: Sequence[Any]) -> dict[int, int]:
    """The place of each file that repeats another, under any path or as a copy, and the other's."""
    files = {at: item for at, item in enumerate(inputs) if isinstance(item, File)}
    first: dict[object, int] = {}
    originals = {at: first.setdefault(file.identity or file.path, at) for at, file in files.items()}
    total = sum(files[at].size or 0 for at in first.values())
    least = max(1, min(_LARGE_BYTES, _LARGE_SHARE * total))
    originals |= _copies({at: files[at] for at in first.values() if (files[at].size or 0) >= least})
    repeats = {at: original for at, original in originals.items() if at != original}
    # Parquet may be a shard, which stands for far more text than its size.
    sizes = [files[at].size if files[at].format != "parquet" else None for at in repeats]
    small = [size for size in sizes if size is not None and size < _LARGE_BYTES]
    return {} if len(small) == len(sizes) and sum(small) < _NOTABLE_SHARE * total else repeats


def _copies(files: Mapping[int, File]) -> Iterator[tuple[int, int]]:
    by_size: dict[int | None, list[int]] = {}
    for at, file in files.items():
        by_size.setdefault(file.size, []).append(at)
    for group in (group for group in by_size.values() if group[1:]):
        by_start: dict[bytes, int] = {}
        for at in group:
            path = files[at].path
            # The reader names a file that cannot be opened.
            with suppress(OSError), open(path, "rb") as stream:  # noqa: PTH123
                original = by_start.setdefault(stream.read(_START_BYTES), at)
                if original != at and filecmp.cmp(files[original].path, path, shallow=False):
                    yield at, original
