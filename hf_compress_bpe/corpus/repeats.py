"""Finding inputs that are given twice, under any path or as a copy."""

import filecmp
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from hf_compress_bpe.corpus.formats import File
from hf_compress_bpe.corpus.objects import InMemory

# A source tree holds many small copies, such as licences, so only large files are compared.
_LARGE_BYTES, _LARGE_SHARE = 1_000_000, 0.001
# Fewer bytes than this share of the input, in files that are not large, are not worth a warning.
_NOTABLE_SHARE = 0.1
_START_BYTES = 4096


def repeated_inputs(inputs: Sequence[Any]) -> str | None:
    """A warning, if any is read twice."""
    first: dict[object, Any] = {}
    pairs = []
    for item in inputs:
        if (identity := _identity(item)) in first:
            pairs.append((first[identity], item))
        first.setdefault(identity, item)
    files = [item for item in first.values() if isinstance(item, File) and item.size]
    total = sum(file.size or 0 for file in files)
    pairs += _copies(file for file in files if (file.size or 0) >= _least_compared(total))
    small = [item.size or 0 for _, item in pairs if _is_small(item)]
    if not pairs or (len(small) == len(pairs) and sum(small) < _NOTABLE_SHARE * total):
        return None
    one, other = map(_name, pairs[0])
    what = f"{one} is given twice" if one == other else f"{other} is the same as {one}"
    more = f", and {len(pairs) - 1:,} more inputs are repeated" if pairs[1:] else ""
    return f"{what}{more}, so that text counts twice. Give each input once."


def _is_small(item: Any) -> bool:
    """Parquet may be a shard, which stands for far more text than its size."""
    is_sized = isinstance(item, File) and item.size is not None
    return is_sized and item.size < _LARGE_BYTES and item.format != "parquet"


def _least_compared(total: int) -> float:
    return min(_LARGE_BYTES, _LARGE_SHARE * total)


def _identity(item: Any) -> object:
    if isinstance(item, File):
        return item.identity or item.path
    return id(item.data) if isinstance(item, InMemory) else item


def _name(item: Any) -> str:
    return "A Python object" if isinstance(item, InMemory) else item[0]


def _copies(files: Iterable[File]) -> Iterator[tuple[File, File]]:
    by_size: dict[int | None, list[File]] = {}
    for file in files:
        by_size.setdefault(file.size, []).append(file)
    for group in (group for group in by_size.values() if group[1:]):
        by_start: dict[bytes, File] = {}
        for file in group:
            # The reader names a file that cannot be opened.
            with suppress(OSError), open(file.path, "rb") as stream:  # noqa: PTH123
                original = by_start.setdefault(stream.read(_START_BYTES), file)
                if original is not file and filecmp.cmp(original.path, file.path, shallow=False):
                    yield original, file
