"""Compiled kernels on disk, and a second process that puts some there on a first run."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from xxhash import xxh3_64, xxh3_64_hexdigest

_WAIT_SECONDS, _MOST_WAITS = 0.02, 1500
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
        while (found := self._load(signature, context)) is None:
            if not any(helper.waited_for(self._py_func.__module__) for helper in _helpers):
                break
        return found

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
        self._module, self._kernels, self._waits_left = module, kernels, _MOST_WAITS
        self.process: subprocess.Popen | None = None

    def waited_for(self, module: str) -> bool:
        """Waits a moment for a kernel that the process compiles. Any other starts the process."""
        if module.startswith(self._kernels):
            if not (self.process and self._waits_left):
                return False
            self._waits_left = self._waits_left - 1 if self.process.poll() is None else 0
            time.sleep(_WAIT_SECONDS)
            return True
        if not self.process:
            paths = os.pathsep.join(map(str, sys.path))
            with suppress(OSError):
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", self._module],
                    env={**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
        return False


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
