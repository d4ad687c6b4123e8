"""Where a run's checkpoint lives, and when it may be used or dropped."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import UsageError, option, options
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.options import OPEN
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import CHECKPOINT_FILE
from hf_compress_bpe.tokenizer.saving import working_on
from hf_compress_bpe.tokenizer.special_tokens import END_TOKEN
from hf_compress_bpe.training.options import TrainOptions
from hf_compress_bpe.training.presets import is_open


@contextmanager
def checkpoint_in(
    output: Path | None, given: TrainOptions, *, needed: bool
) -> Iterator[Checkpoint]:
    """The checkpoint is removed when the block succeeds, so save the result inside it."""
    resume, overwrite, resuming = given.resume, given.overwrite, option("resume", True)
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
            yield Checkpoint(path, _first_defaults(given))
        except KeyboardInterrupt:
            if path.exists():
                say(f"Stopped. To continue, repeat the command with {resuming}.")
            raise
        path.unlink(missing_ok=True)


def _first_defaults(given: TrainOptions) -> str:
    """What release 0.1 chose for the options that `train` was not given."""
    chosen: dict[str, Any] = {"min_documents": 0, "skip_secrets": False}
    if given.preset is None:
        end = END_TOKEN if given.eos_token is OPEN else given.eos_token or ""
        chosen = {} if given.like else {"pad_token": end}
        prunes = given.prune not in (OPEN, 0)
        by_words = given.split or given.split_regex or given.morphemes or given.like or prunes
        if not is_open(given, "superwords") or not by_words:
            chosen |= {"superwords": 0.1, "superword_span": "line", "skip_repeats": False}
    elif given.preset == "standard" and not (given.split_regex or given.like):
        chosen["split"] = "gpt4"
    return options({name: value for name, value in chosen.items() if is_open(given, name)})
