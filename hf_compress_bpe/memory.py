"""The memory budget and how the stages of training share it."""

import ctypes
import math
import os
import re
import sys
from dataclasses import dataclass, replace

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, option

MIN_TRAINING_MEMORY = 800_000_000

# The interpreter, numba while it compiles, the sample and read buffers.
_RESERVED = 450_000_000
# What a base tokenizer can take without crowding out words: part of the reserve is free by the
# time of merging, and the engine stays a little below its own share.
_SPARE_BYTES, _SPARE_SHARE = 180_000_000, 0.1
# The merge engine's arrays on text that repeats very little, such as base64.
_BYTES_PER_SYMBOL = 48
# A decompressor or two Parquet pages, and the text that is on its way to the workers.
_BYTES_PER_FILE = 110_000_000
# The engine addresses symbols with 32 bits.
_MAX_SYMBOLS = 1_000_000_000


def parse_size(size: str | int) -> int:
    """`"1.5GB"` gives 1,500,000,000 and `"1KiB"` gives 1,024."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise UsageError(f"Cannot read the size {size!r}. Write it like 800MB or 4GB.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


@dataclass(frozen=True)
class Resources:
    threads: int
    max_memory: int
    reserved: int = _RESERVED

    @classmethod
    def of(cls, threads: int | None, max_memory: str | int) -> "Resources":
        threads = threads or usable_cores()
        size = parse_size(max_memory)
        if size < MIN_TRAINING_MEMORY:
            raise UsageError(
                f"{option('max_memory')} must be at least {human_bytes(MIN_TRAINING_MEMORY)}; "
                f"got {human_bytes(size)}."
            )
        return cls(threads, size)

    def beside(self, base_bytes: int, name: str) -> "Resources":
        """What is left for words while the tokenizer `name` takes `base_bytes`."""
        room = self.max_memory - self.reserved
        if base_bytes > room:
            needed = math.ceil((self.reserved + base_bytes) / 1e8) * 100
            raise UsageError(
                f"{name} is too large for a budget of {human_bytes(self.max_memory)}. "
                f"Pass {option('max_memory', f'{needed}MB')} or more."
            )
        spare = _SPARE_BYTES + round(_SPARE_SHARE * room)
        return replace(self, reserved=self.reserved + max(base_bytes - spare, 0))

    @property
    def counting_bytes(self) -> int:
        """For the hash tables. Growing, spilling and selecting take as much again."""
        return (self.max_memory - self.reserved) // 2

    @property
    def files_at_once(self) -> int:
        return max(min(self.threads, self.counting_bytes // _BYTES_PER_FILE), 1)

    @property
    def max_symbols(self) -> int:
        """How many symbols, plus one for each word, the merge stage may hold."""
        return min((self.max_memory - self.reserved) // _BYTES_PER_SYMBOL, _MAX_SYMBOLS)


def release_free_memory() -> None:
    """glibc keeps what each thread has freed, where the next stage's large arrays cannot use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
