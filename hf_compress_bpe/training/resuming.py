"""Where a run's checkpoint lives, and when it may be used or dropped."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.progress import say

CHECKPOINT_FILE = "checkpoint.jsonl"


@contextmanager
def checkpoint_in(
    output: Path | None, *, needed: bool, resume: bool, overwrite: bool
) -> Iterator[Checkpoint]:
    """The checkpoint is removed when the block succeeds, so save the result inside it."""
    if resume and output is None:
        raise UsageError("resume needs output, the folder that holds the checkpoint.")
    if output is None or not needed:
        yield Checkpoint()
        return
    from filelock import FileLock, Timeout

    path = output / CHECKPOINT_FILE
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output / f".{CHECKPOINT_FILE}.lock", timeout=0)
        lock.acquire()
    except Timeout:
        raise UsageError(f"Another run is training into {output}. Choose another path.") from None
    try:
        if path.exists() and not resume:
            if not overwrite:
                raise UsageError(
                    f"{output} holds an unfinished run. Pass --resume to continue it, "
                    "or --overwrite to start again."
                )
            path.unlink()
        yield Checkpoint(path)
        path.unlink(missing_ok=True)
    except KeyboardInterrupt:
        if path.exists():
            say("Stopped. To continue, repeat the command with --resume.")
        raise
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):
                output.rmdir()  # Only if it is still empty.
