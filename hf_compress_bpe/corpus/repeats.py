"""Finding inputs that are given twice, under any path or as a copy."""

import filecmp
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hf_compress_bpe.corpus.formats import File
from hf_compress_bpe.corpus.objects import InMemory
from hf_compress_bpe.corpus.reading import refusal

# A source tree holds many small copies, such as licences, so only large files are compared.
_LARGE_BYTES, _LARGE_SHARE = 1_000_000, 0.001
# Fewer bytes than this share of the input, in files that are not large, do no harm.
_NOTABLE_SHARE = 0.1
_START_BYTES = 4096


def repeated_inputs(inputs: Sequence[Any]) -> list[tuple[int, int]]:
    """The place of an input, and of a later one that repeats it."""
    first: dict[object, int] = {}
    pairs = [(first.setdefault(_identity(item), at), at) for at, item in enumerate(inputs)]
    pairs = [(original, at) for original, at in pairs if original != at]
    files = {at: inputs[at] for at in first.values() if isinstance(inputs[at], File)}
    total = sum(file.size or 0 for file in files.values())
    least = max(1, min(_LARGE_BYTES, _LARGE_SHARE * total))
    pairs += _copies({at: file for at, file in files.items() if (file.size or 0) >= least})
    small = [inputs[at].size for _, at in pairs if _is_small(inputs[at])]
    return [] if len(small) == len(pairs) and sum(small) < _NOTABLE_SHARE * total else pairs


def refuse_repeats(inputs: Sequence[Any]) -> None:
    if pairs := repeated_inputs(inputs):
        one, other = (_name(inputs[at]) for at in pairs[0])
        what = f"{one} is given twice" if one == other else f"{other} is the same as {one}"
        more = f", and {len(pairs) - 1:,} more inputs are repeated" if pairs[1:] else ""
        raise refusal(f"{what}{more}, so that text would count twice. Give each input once.")


def _is_small(item: Any) -> bool:
    """Parquet may be a shard, which stands for far more text than its size."""
    is_sized = isinstance(item, File) and item.size is not None
    return is_sized and item.size < _LARGE_BYTES and item.format != "parquet"


def _identity(item: Any) -> object:
    if isinstance(item, File):
        return item.identity or item.path
    return id(item.data) if isinstance(item, InMemory) else item


def _name(item: Any) -> str:
    return "A Python object" if isinstance(item, InMemory) else item[0]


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
                    yield original, at
