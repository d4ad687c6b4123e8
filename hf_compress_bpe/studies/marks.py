"""Marking the tokenizers that lose text."""

from collections.abc import Iterable

from hf_compress_bpe.studies.result import Row

LOSS_MARK = "†"


def marked(name: str, rows: Iterable[Row]) -> str:
    return name if all(row["lossless"] for row in rows) else name + LOSS_MARK


def lost(row: Row) -> str:
    percent = 100 * row["reconstruction_error"]
    if row["lossless"]:
        return "0"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"
