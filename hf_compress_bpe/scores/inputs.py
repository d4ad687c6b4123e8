"""Checks on the rows that a metric is given."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from hf_compress_bpe.errors import UsageError

MAX_IDS = 1 << 24  # counts are one array, indexed by id
NO_TOKENIZER = "Texts need a tokenizer: pass tokenizer= to compute."
NO_DATA = "There is nothing to measure: data is empty, or holds only empty rows."
_READ_THEM = (
    "A metric opens no files: pass the texts that they hold, or use hf_compress_bpe.measure."
)
_FILE_NAME = re.compile(
    r"hf://\S+|\S*/\*+|\S+\.(txt|md|jsonl?|ndjson|csv|tsv|parquet|arrow|gz|bz2|xz|zst|zip)", re.I
)
_ROWS_INSPECTED = 200


def checked_rows(data: Any, first_row: int = 0) -> list:
    """All texts, or all arrays of ids."""
    if isinstance(data, os.PathLike) or (isinstance(data, str) and _is_file_name(data)):
        raise UsageError(f"data is the path {os.fspath(data)!r}. {_READ_THEM}")
    if isinstance(data, str | bytes):
        raise UsageError("data must be a list of documents, not one string: pass data=[text].")
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise UsageError(
            f"data must be a list of texts or of lists of ids; got {type(data).__name__}."
        )
    rows = [_checked_row(row, number) for number, row in enumerate(data, first_row)]
    for number, row in enumerate(rows, first_row):
        if isinstance(row, str) != isinstance(rows[0], str):
            raise UsageError(f"Row {number} mixes texts with ids; pass only one kind.")
    return rows


def refuse_file_names(data: Any, rows: list) -> None:
    """As everywhere in the package, what an iterator gives is text, whatever it looks like."""
    given = data.values() if isinstance(data, Mapping) else [data]
    if any(isinstance(each, Iterator) for each in given):
        return
    head = rows[:_ROWS_INSPECTED]
    names = [row for row in head if isinstance(row, str) and _is_file_name(row)]
    if names and 2 * len(names) >= len(head):
        raise UsageError(
            f"data holds paths, such as {names[0]!r}. {_READ_THEM} "
            "If these strings are the texts, pass iter(texts)."
        )


def _is_file_name(text: str) -> bool:
    # Without a letter, a text such as "." would be taken for a folder.
    if len(text) > 4096 or not any(map(str.isalpha, text)):
        return False
    return bool(_FILE_NAME.fullmatch(text)) or os.path.lexists(text)


def _checked_row(row: Any, number: int) -> str | np.ndarray:
    if isinstance(row, str):
        try:
            row.encode()
        except UnicodeEncodeError as error:
            raise UsageError(
                f"Row {number} has a lone surrogate at character {error.start}; remove it."
            ) from None
        return row
    if isinstance(row, os.PathLike):
        raise UsageError(f"Row {number} is the path {os.fspath(row)!r}. {_READ_THEM}")
    if row is None:
        raise UsageError(f"Row {number} is None; drop the missing rows first.")
    if isinstance(row, Mapping):
        raise UsageError(f"Row {number} has the columns {list(row)}; pass one column as data.")
    try:
        ids = np.asarray(row.cpu() if hasattr(row, "cpu") else row)
    except ValueError:  # ragged
        ids = np.asarray(None)
    if ids.ndim == 0 and ids.dtype.kind in "iu":
        raise UsageError(f"Row {number} is one id, not a document of ids: pass data=[ids].")
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise UsageError(f"Row {number} is neither a text nor a list of integers: {row!r:.60}")
    for extreme in (ids.min(initial=0), ids.max(initial=0)):
        check_id(int(extreme), number, None)
    return ids.astype(np.int32)  # a copy, since the caller may fill its array again


def check_id(token_id: int, row: int, vocab_size: int | None) -> None:
    limit = vocab_size or MAX_IDS
    if not 0 <= token_id < limit:
        raise UsageError(
            f"Row {row} has the id {token_id}, outside the vocabulary (0 to {limit - 1:,}). "
            "Remove padding and labels, or correct vocab_size."
        )
