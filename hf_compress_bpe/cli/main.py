"""The entry point: runs a command, and turns a user's mistake into one message."""

import atexit
import gc
import os
import sys
import warnings

import click

from hf_compress_bpe.cli.commands import program
from hf_compress_bpe.cli.streams import standard_streams
from hf_compress_bpe.errors import UsageError, naming_flags
from hf_compress_bpe.progress import say

_INTERRUPTED = 130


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
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (UsageError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
