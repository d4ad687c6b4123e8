"""The options of every command that reads text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from hf_compress_bpe.errors import UsageError, as_list, option
from hf_compress_bpe.options import Option, RunOptions

Documents = Literal["file", "paragraph", "line"]
OnError = Literal["stop", "replace", "skip"]

_INPUTS = "Files, folders, globs, - for stdin, or hf://datasets/OWNER/NAME."
# In Python, each also takes data sets and strings.
Data = Annotated[Any, Option(_INPUTS, "INPUT...", "inputs", positional=True)]
NamedData = Annotated[Any, Option(_INPUTS, "[NAME=]INPUT...", "sources", positional=True)]


@dataclass(frozen=True, kw_only=True)
class ReadOptions(RunOptions):
    heading = "reading"

    text_column: Annotated[
        str | Sequence[str] | None,
        Option(
            "The column or key with the text, or several.", "NAME", "texts", usual="by its name"
        ),
    ] = None
    documents: Annotated[Documents, Option("What a document is in a text file.")] = "file"
    on_error: Annotated[OnError, Option("What to do with bad bytes and rows.")] = "stop"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(isinstance(name, str) for name in self.columns):
            raise UsageError(f"{option('text_column')} must be names; got {self.text_column!r}.")

    @property
    def columns(self) -> list[str]:
        """Those that were named."""
        return [] if self.text_column is None else list(dict.fromkeys(as_list(self.text_column)))

    @property
    def wanted(self) -> Sequence[str | None]:
        """The same or, if none was, None for the column whose name says that it is text."""
        return self.columns or [None]
