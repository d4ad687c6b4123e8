"""What every reader shares: the options, the counts, and what happens to bad input."""

from dataclasses import dataclass, field

from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import UsageError, require_choice

Part = tuple[bytes, bool]  # valid UTF-8, and whether it ends its document

REPLACE_OR_SKIP = "pass --on-error replace to put U+FFFD there, or --on-error skip to drop the"


@dataclass(frozen=True)
class ReadOptions:
    text_column: str | None = None
    documents: str = "file"
    on_error: str = "stop"

    def __post_init__(self) -> None:
        require_choice("documents", self.documents, ("file", "paragraph", "line"))
        require_choice("on_error", self.on_error, ("stop", "replace", "skip"))
        if not isinstance(self.text_column, str | None):
            raise UsageError(f"text_column must be a column's name; got {self.text_column!r}.")


@dataclass
class ReadStats:
    documents: int = 0
    bytes: int = 0
    empty_rows: int = 0
    skipped: int = 0  # rows, lines and files
    replaced: int = 0  # U+FFFD characters put in


@dataclass
class Reading:
    """One pass over a source."""

    options: ReadOptions
    stats: ReadStats = field(default_factory=ReadStats)
    first_skipped: str | None = None

    def reject(self, problem: str, fix: str = "Pass --on-error skip to leave it out.") -> None:
        """Stop at something that cannot be repaired or, if the user allows, count it as skipped."""
        if self.options.on_error == "stop":
            raise refusal(f"{problem}. {fix}")
        self.stats.skipped += 1
        self.first_skipped = self.first_skipped or problem


def refusal(message: str) -> UsageError:
    """An error whose message quotes file names or their content."""
    return UsageError(printable(message))


def excerpt(value: object, width: int = 40) -> str:
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")
