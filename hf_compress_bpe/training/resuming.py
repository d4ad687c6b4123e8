"""Where a run's checkpoint lives, and when it may be used or dropped."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.locks import working_on

CHECKPOINT_FILE = "checkpoint.jsonl"


@contextmanager
def checkpoint_in(
    output: Path | None, *, needed: bool, resume: bool, overwrite: bool
) -> Iterator[Checkpoint]:
    """The checkpoint is removed when the block succeeds, so save the result inside it."""
    resuming = option("resume", True)
    if resume and output is None:
        raise UsageError(f"{option('resume')} needs {option('output')}, where the checkpoint is.")
    if output is None or not needed:
        yield Checkpoint()
        return
    path = output / CHECKPOINT_FILE
    with working_on(path):
        if path.exists() and not resume:
            if not overwrite:
                raise UsageError(
                    f"{output} holds an unfinished run. Pass {resuming} to continue it, "
                    f"or {option('overwrite', True)} to start again."
                )
            path.unlink()
        try:
            yield Checkpoint(path)
        except KeyboardInterrupt:
            if path.exists():
                say(f"Stopped. To continue, repeat the command with {resuming}.")
            raise
        path.unlink(missing_ok=True)
