"""The entry point: runs a command, and turns a user's mistake into one message."""

import atexit
import codecs
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from hf_compress_bpe.cli.commands import program
from hf_compress_bpe.errors import UsageError, naming_flags
from hf_compress_bpe.progress import ForgivingStream, say

_INTERRUPTED = 130
_STDERR = 2
_HANDLER = "hf-compress-bpe"
_STAND_INS = {"│": "|", "←": "<", "×": "x", "²": "^2", "†": "*"}


def main() -> None:
    # numba and a vocabulary are very many lasting objects, which each collection would walk.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        with standard_streams():
            run()
    except SystemExit as stopped:
        if stopped.code != _INTERRUPTED:
            raise
        # Files are cleaned up by now. A normal exit would wait for threads that are compiling.
        os._exit(_INTERRUPTED)


def run() -> None:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    try:
        with naming_flags():
            # On Windows, click would expand the * and $X in a regex or a special token.
            sys.exit(
                program(prog_name=program.name, standalone_mode=False, windows_expand_args=False)
            )
    except click.Abort as stopped:
        if isinstance(stopped.__cause__, EOFError):  # click takes that for Ctrl-D at a prompt.
            raise stopped.__cause__ from None
        sys.exit(_INTERRUPTED)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (UsageError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)


@contextmanager
def standard_streams() -> Iterator[None]:
    """For the whole of a process: the streams are not put back."""
    # The next file to be opened would take a closed stream's number, and get what is sent there.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)
    codecs.register_error(_HANDLER, _stand_in)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=_HANDLER)
    sys.stderr = ForgivingStream(sys.stderr)
    try:
        yield
    finally:
        # Python flushes on exit, where text that could not be written would fail once more.
        sys.stdout = ForgivingStream(sys.stdout)
        sys.stdout.flush()


def _stand_in(error: Any) -> tuple[str, int]:
    text = error.object[error.start : error.end].translate(str.maketrans(_STAND_INS))
    return text.encode("ascii", "backslashreplace").decode(), error.end
