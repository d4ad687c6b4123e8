"""Keeping two runs from writing the same files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_compress_bpe.errors import UsageError


@contextmanager
def locked(path: Path, *, if_taken: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`. Wait for it, or with `if_taken`, refuse with that message."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0 if if_taken else -1)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(if_taken) from None
    try:
        yield
    finally:
        # Safe while held: a waiter that locked the removed file notices and starts again.
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def working_on(path: Path) -> Iterator[None]:
    """Claim a file for a whole run. A folder made for it goes again if the run leaves it empty."""
    folder = path.parent
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    taken = f"Another run is writing to {folder}. Choose another path."
    try:
        with locked(folder / f".{path.name}.lock", if_taken=taken):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
