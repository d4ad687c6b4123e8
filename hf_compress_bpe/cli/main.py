"""The entry point: finds the commands, and turns a user's mistake into one message."""

import atexit
import gc
import os
import pkgutil
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

from hf_compress_bpe.cli import commands
from hf_compress_bpe.cli.flag import HeadedCommand
from hf_compress_bpe.cli.streams import standard_streams
from hf_compress_bpe.errors import UsageError, naming_flags
from hf_compress_bpe.progress import say
from hf_compress_bpe.version import __version__

_INTERRUPTED = 130


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train, adapt, measure and publish compression-aware BPE tokenizers."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        name = module.name.replace("_", "-")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=HeadedCommand)(command)
    return app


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
            # On Windows, typer would expand the * and $X in a regex or a special token.
            build_app()(prog_name="hf-compress-bpe", windows_expand_args=False)
    except (UsageError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
