"""Progress on stderr: bars in terminals and notebooks, plain lines in logs."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hf_compress_bpe.display import printable

SECONDS_BETWEEN_LOG_LINES = 10.0

Advance = Callable[[int], object]


def say(message: str) -> None:
    print(printable(message, keep="\n"), file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int | None, unit: str, *, show: bool = True) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done. The unit `B` is bytes."""
    if not show:
        yield lambda amount: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        with tqdm(desc=label, total=total, unit=unit, unit_scale=unit == "B") as bar:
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
            say(f"{label}: {done:,} of {total:,} {unit}, ETA {left:.0f} s")
        else:
            say(f"{label}: {done:,} {unit}")

    yield advance
    say(f"{label}: {done:,} {unit} in {time.monotonic() - started:.1f} s")
