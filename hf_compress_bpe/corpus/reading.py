"""What every reader shares: the counts, the limits, and what happens to bad input."""

import threading
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, field

from hf_compress_bpe.corpus.log import ReadLog, ReadStats
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.display import human_bytes, printable
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.memory import MIN_TRAINING_MEMORY, parse_size

MAX_ROW_BYTES = 256_000_000
# What the interpreter and the libraries leave of the budget is for the row.
_RESERVED = 400_000_000


class Unusable(UsageError):
    """A fault of a whole input, found before any of it was used. Such a file can be skipped."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(printable(f"{problem}. {fix}.") if fix else problem)
        self.problem, self.fix = problem, fix


@dataclass
class Pass:
    """One pass over a source. Several threads may be reading its files."""

    options: ReadOptions
    # They may parse chunks of JSON Lines, so many ahead for each file.
    workers: Executor | None = None
    chunks_ahead: int = 0
    stats: ReadStats = field(default_factory=ReadStats)
    log: ReadLog = field(default_factory=ReadLog)
    first_skipped: str | None = None
    warned_of: set[str] = field(default_factory=set)
    # For changes to all of the above.
    lock: threading.Lock = field(default_factory=threading.Lock)
    much_memory: threading.Lock = field(default_factory=threading.Lock)

    def warn_once(self, kind: str, message: str) -> None:
        with self.lock:
            if kind not in self.warned_of:
                self.warned_of.add(kind)
                warn(message)


class Reading(ExitStack):
    """One input of a pass, and what its reader makes of it. What it opens is closed with it."""

    def __init__(self, name: str, whole: Pass, split: str | None = None) -> None:
        super().__init__()
        self.name, self.whole, self.options, self.split = name, whole, whole.options, split
        self.format = ""
        self.column: str | None = None
        self.share_read = lambda: 1.0
        self._has_much_memory = False

    def count(self, **counts: int) -> None:
        with self.whole.lock:
            for name, count in counts.items():
                vars(self.whole.stats)[name] += count

    def reject(self, problem: str, fix: str | None = None) -> None:
        """Stop at something that cannot be repaired or, if the user allows, count it as skipped."""
        if self.options.on_error == "stop":
            raise refusal(f"{problem}. {fix or f'Pass {skipping()} to leave it out.'}")
        self.count(skipped=1)
        self.whole.first_skipped = self.whole.first_skipped or problem

    def claim_much_memory(self) -> None:
        """Wait until no other file that is being read needs much."""
        if not self._has_much_memory:
            self._has_much_memory = self.enter_context(self.whole.much_memory)

    def row_limit(self, bytes_per_character: int) -> int:
        """The longest row, for a reader that needs so much memory for each character of one."""
        budget = max(parse_size(self.options.max_memory), MIN_TRAINING_MEMORY)
        return min(MAX_ROW_BYTES, (budget - _RESERVED) // bytes_per_character)


def row_too_large(where: str, limit: int) -> UsageError:
    more = f"raise {option('max_memory')}, " if limit < MAX_ROW_BYTES else ""
    return refusal(
        f"{where} is over {human_bytes(limit)}, the limit for one row. "
        f"Divide it, {more}or save it as a text file, which may be of any size."
    )


def skipping() -> str:
    return option("on_error", "skip")


def remedies(unit: str) -> str:
    replacing = option("on_error", "replace")
    return f"pass {replacing} to put U+FFFD there, or {skipping()} to drop the {unit}"


def refusal(message: str) -> UsageError:
    """An error whose message quotes file names or their content."""
    return UsageError(printable(message))


def excerpt(value: object, width: int = 40) -> str:
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")
