"""What every reader shares: the options, the counts, and what happens to bad input."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hf_compress_bpe.corpus.account import Account, account_record
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import TokenizerWarning, UsageError, option

if TYPE_CHECKING:
    from hf_compress_bpe.corpus.bulk.crew import Crew

Part = tuple[bytes, bool]  # valid UTF-8, and whether it ends its document
FAULTS = {
    "empty_rows": "Empty rows skipped",
    "skipped": "Bad rows or files skipped",
    "replaced": "Faults replaced",
}


class Turn(bytes):
    """One of a row's several texts, as in a chat. For privacy, they are all one document."""

    row: bytes


@dataclass
class ReadStats:
    documents: int = 0
    bytes: int = 0
    empty_rows: int = 0
    skipped: int = 0  # rows, lines and files
    replaced: int = 0  # U+FFFD characters put in


@dataclass
class Current:
    """What the readers make of the input that is being read."""

    format: str = ""
    column: str | None = None
    split: str | None = None
    # Whether the text files beside it make it doubtful, as in `File.standing`.
    standing: str = ""
    share_read: Callable[[], float] = lambda: 1.0
    # Whether its first documents have been looked at. Until then, none is packed.
    is_inspected: bool = False
    # The text that each column holds in the first rows, if no column was named.
    column_sizes: Counter[str] = field(default_factory=Counter)


class Unusable(UsageError):
    """A fault of a whole input. A file that has it can be skipped, if none of it was used."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(printable(f"{problem}. {fix}.") if fix else problem)
        self.problem, self.fix = problem, fix


@dataclass
class Reading:
    """One pass over a source, or over the files of it that one lane reads."""

    options: ReadOptions
    stats: ReadStats = field(default_factory=ReadStats)
    first_skipped: str | None = None
    account: Account = field(default_factory=Account)
    current: Current = field(default_factory=Current)
    warned_of: set[str] = field(default_factory=set)
    # With a crew, readers may yield packed documents, in any order.
    crew: "Crew | None" = None
    # The rest is for a lane. A reader calls this before it takes much memory or runs much Python.
    go_alone: Callable[[], None] = lambda: None
    held_warnings: list[tuple[str, str]] | None = None

    def warn_once(self, kind: str, message: str) -> None:
        if kind in self.warned_of:
            return
        self.warned_of.add(kind)
        if self.held_warnings is None:
            warnings.warn(printable(message), TokenizerWarning, stacklevel=2)
        else:
            self.held_warnings.append((kind, message))

    def give_warnings_of(self, lane: "Reading") -> None:
        for kind, message in tuple(lane.held_warnings or ()):
            self.warn_once(kind, message)

    def add(self, lane: "Reading") -> None:
        for name, count in vars(lane.stats).items():
            setattr(self.stats, name, getattr(self.stats, name) + count)
        self.first_skipped = self.first_skipped or lane.first_skipped
        self.account.add_record(account_record((None, lane.account)))

    def leave_out_file(self, fault: Unusable) -> None:
        self.reject(fault.problem, f"{fault.fix}, or pass {skipping()} to leave such files out.")
        self.warn_once("file left out", f"{fault.problem}. Such files are left out.")

    def reject(self, problem: str, fix: str | None = None) -> None:
        """Stop at something that cannot be repaired or, if the user allows, count it as skipped."""
        if self.options.on_error == "stop":
            raise refusal(f"{problem}. {fix or f'Pass {skipping()} to leave it out.'}")
        self.stats.skipped += 1
        self.first_skipped = self.first_skipped or problem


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
