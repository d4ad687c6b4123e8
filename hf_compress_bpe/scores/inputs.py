"""Checks on the rows that a metric is given."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import checked
from hf_compress_bpe.tokenizer.encoders import Encoder

MAX_IDS = 1 << 24  # counts are one array, indexed by id
_READ_THEM = (
    "A metric opens no files: pass the texts that they hold, or use hf_compress_bpe.measure."
)
_FILE_NAME = re.compile(
    r"hf://\S+|\S*/\*+|\S+\.(txt|md|jsonl?|ndjson|csv|tsv|parquet|arrow|gz|bz2|xz|zst|zip)", re.I
)
_ROWS_INSPECTED = 200


def checked_rows(data: Any, after: Sequence = ()) -> list:
    """All texts, or all arrays of ids, like the rows that they come `after`."""
    if isinstance(data, os.PathLike) or (isinstance(data, str) and _is_file_name(data)):
        raise UsageError(f"data is the path {os.fspath(data)!r}. {_READ_THEM}")
    if isinstance(data, str | bytes):
        raise UsageError("data must be a list of documents, not one string: pass data=[text].")
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise UsageError(
            f"data must be a list of texts or of lists of ids; got {type(data).__name__}."
        )
    rows = [_checked_row(row, number) for number, row in enumerate(data, len(after))]
    for number, row in enumerate(rows, len(after)):
        if isinstance(row, str) != isinstance((after or rows)[0], str):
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
    _check_ids(ids, number, MAX_IDS)
    return ids.astype(np.int32)  # a copy, since the caller may fill its array again


def _check_ids(ids: np.ndarray, number: int, limit: int) -> None:
    for extreme in map(int, (ids.min(initial=0), ids.max(initial=0))):
        if not 0 <= extreme < limit:
            raise UsageError(
                f"Row {number} has the id {extreme}, outside the vocabulary (0 to {limit - 1:,}). "
                "Remove padding and labels, or correct vocab_size."
            )


def check_scorable(rows: list, encoder: Encoder | None, vocab_size: int | None) -> None:
    """For all the rows, once they are checked and the settings are known."""
    if not any(map(len, rows)):
        raise UsageError(
            "There is nothing to measure: data is empty, or holds only empty rows. "
            "Pass the documents as data=[...]."
        )
    if isinstance(rows[0], str):
        if encoder is None:
            raise UsageError("Texts need a tokenizer: pass tokenizer= to compute.")
    elif vocab_size:
        for number, ids in enumerate(rows):
            _check_ids(ids, number, vocab_size)


def vocabulary_size(encoder: Encoder | None, vocab_size: int | None) -> int | None:
    if vocab_size is not None:
        vocab_size = checked("vocab_size", vocab_size, int, low=1, high=MAX_IDS)
    if encoder and vocab_size not in (None, encoder.vocab_size):
        raise UsageError(
            f"vocab_size is {vocab_size:,}, but the tokenizer has {encoder.vocab_size:,} tokens, "
            "special ones included. Leave vocab_size out."
        )
    return encoder.vocab_size if encoder else vocab_size
