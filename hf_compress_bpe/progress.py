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
        log = _ProgressLog(label, total, unit)
        yield log.advance
        log.finish()


class _ProgressLog:
    def __init__(self, label: str, total: int | None, unit: str) -> None:
        self.label, self.total = label, total
        self.unit = "bytes" if unit == "B" else unit.strip()
        self.done = 0
        self.started = self.last_line = time.monotonic()

    def advance(self, amount: int) -> None:
        self.done += amount
        now = time.monotonic()
        if now - self.last_line < SECONDS_BETWEEN_LOG_LINES:
            return
        self.last_line = now
        if self.total and 0 < self.done <= self.total:
            left = (now - self.started) * (self.total / self.done - 1)
            say(f"{self.label}: {self.done:,} of {self.total:,} {self.unit}, ETA {left:.0f} s")
        else:
            say(f"{self.label}: {self.done:,} {self.unit}")

    def finish(self) -> None:
        say(f"{self.label}: {self.done:,} {self.unit} in {time.monotonic() - self.started:.1f} s")
