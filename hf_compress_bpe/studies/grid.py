"""Checking a study's axes, and finding rows along them."""

from collections.abc import Iterable
from typing import Any

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.measures.checks import as_list
from hf_compress_bpe.studies.result import Row
from hf_compress_bpe.training.settings import require_int


def checked_axis(name: str, values: Any, low: int, high: int | None = None) -> list[int]:
    """Sorted whole numbers, which may be written like `1e6`."""
    listed = [int(v) if isinstance(v, float) and v.is_integer() else v for v in as_list(values)]
    if not listed:
        raise UsageError(f"{name} is empty; give at least one.")
    for value in listed:
        require_int(f"Each of {name}", value, low, high)
    return sorted(set(map(int, listed)))


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple, list[Row]]:
    groups: dict[tuple, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def distinct(rows: Iterable[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))
