"""Progress on stderr: bars in terminals and notebooks, plain lines in logs."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, suppress
from typing import Any, TextIO

from hf_compress_bpe.display import printable

SECONDS_BETWEEN_LOG_LINES = 10.0
# Before this much is done, the time so far says more of starting up than of the rest.
_TELLING_SHARE = 0.02

Advance = Callable[[int], object]


class ForgivingStream:
    """Drops what a closed or full stream refuses, since no message is worth a run's result."""

    def __init__(self, stream: TextIO | None) -> None:
        # Runs that overlap in threads would otherwise leave ever more layers on `sys.stderr`.
        stream = stream._stream if isinstance(stream, ForgivingStream) else stream
        self._stream: TextIO = io.StringIO() if stream is None else stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError, ValueError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError, ValueError):
            self._stream.flush()

    def isatty(self) -> bool:
        with suppress(OSError, ValueError):
            return self._stream.isatty()
        return False


def forgiving_stderr() -> AbstractContextManager[object]:
    """The same for warnings and other libraries' bars, which find stderr for themselves."""
    return redirect_stderr(ForgivingStream(sys.stderr))


@contextmanager
def without_transformers_bars() -> Iterator[None]:
    """It draws them for loading and saving weights, even in a log."""
    from transformers.utils import logging

    if were_shown := logging.is_progress_bar_enabled():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()


@contextmanager
def without_transformers_warnings() -> Iterator[None]:
    """It reports each weight that it does not load, though our files keep them all."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def say(message: str) -> None:
    print(printable(message, keep="\n"), file=ForgivingStream(sys.stderr), flush=True)


@contextmanager
def progress(label: str, total: int | None, unit: str, *, show: bool = True) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done. The unit `B` is bytes."""
    stderr = ForgivingStream(sys.stderr)
    if not show:
        yield lambda amount: None
    elif stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        with tqdm(
            desc=label,
            total=total,
            unit=unit,
            unit_scale=unit == "B",
            file=stderr,
            dynamic_ncols=True,
        ) as bar:
            yield bar.update
    else:
        yield from _log_lines(label, total, "bytes" if unit == "B" else unit.strip())


def _log_lines(label: str, total: int | None, unit: str) -> Iterator[Advance]:
    done, started = 0, (last_line := time.monotonic())

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        if (now := time.monotonic()) - last_line < SECONDS_BETWEEN_LOG_LINES:
            return
        last_line = now
        if total and 0 < done <= total:
            left = (now - started) * (total / done - 1)
            eta = f", ETA {left:.0f} s" if done >= _TELLING_SHARE * total else ""
            say(f"{label}: {done:,} of {total:,} {unit}{eta}")
        else:
            say(f"{label}: {done:,} {unit}")

    yield advance
    say(f"{label}: {done:,} {unit} in {time.monotonic() - started:.1f} s")
