"""Compiled kernels on disk, and a second process that puts some there on a first run."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from xxhash import xxh3_64, xxh3_64_hexdigest

_LONGEST_WAIT_SECONDS = 30
_PACKAGE = Path(__file__).parents[1]
# What kernels are made from: their steps, and the constants that they take in.
_SOURCES = (
    *("counting/*.py", "merging/*.py", "encoding/*.py", "corpus/blocks.py", "tokenizer/splits.py"),
    *("arrays.py", "jit/*.py"),
)


class KernelCache(FunctionCache):
    """numba's disk cache, but quicker to read, and never the reason that a run fails."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := self._load(signature, context)) is not None:
            return found
        for helper in _helpers:
            helper.note_missing(self._py_func.__module__)
        return self._load(signature, context)

    def _load(self, signature: Any, context: Any) -> Any:
        # The base class first loads the whole compiler, and SciPy: half a second for nothing.
        with suppress(Exception):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):
    """A file for each signature and processor, with no index that could disagree with it.

    It starts with a hash of the rest and of the source, so damaged or old code is never run.
    """

    def save(self, key: Any, data: Any) -> None:
        content = self._dump(data)
        with self._open_for_write(str(self._path(key))) as file:
            file.write(_seal(content) + content)

    def load(self, key: Any) -> Any:
        stored = self._path(key).read_bytes()
        seal, content = stored[:8], stored[8:]
        return pickle.loads(content) if seal == _seal(content) else None

    def _path(self, key: Any) -> Path:
        return Path(self._cache_path, self._index_name).with_suffix(
            f".{xxh3_64_hexdigest(repr(key).encode())}.nbc"
        )


def _seal(content: bytes) -> bytes:
    return xxh3_64(content, seed=_source_digest()).digest()


@cache
def _source_digest() -> int:
    digest = xxh3_64(f"{numba.__version__} {llvmlite.__version__} {sys.version}".encode())
    for path in sorted(path for each in _SOURCES for path in _PACKAGE.glob(each)):
        digest.update(path.read_bytes())
    return digest.intdigest()


class _Helper:
    def __init__(self, module: str, kernels: str) -> None:
        self._module, self._kernels = module, kernels
        self.process: subprocess.Popen | None = None

    def note_missing(self, module: str) -> None:
        """Waits for a kernel that the process compiles. Any other starts the process."""
        if module.startswith(self._kernels):
            if self.process:
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_LONGEST_WAIT_SECONDS)
        elif not self.process:
            paths = os.pathsep.join(map(str, sys.path))
            with suppress(OSError):
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", self._module],
                    env={**os.environ, "PYTHONPATH": paths},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )


_helpers: list[_Helper] = []


@contextmanager
def compiling_ahead(module: str, kernels: str) -> Iterator[None]:
    """If any other kernel turns out to be missing, run `module`, which compiles those of `kernels`.

    It takes a process, since numba compiles one function at a time. If that fails, no harm is done.
    """
    helper = _Helper(module, kernels)
    if sys.executable and not getattr(sys, "frozen", False):
        _helpers.append(helper)
    try:
        yield
    finally:
        with suppress(ValueError):
            _helpers.remove(helper)
        if helper.process:
            helper.process.kill()
            helper.process.wait()
