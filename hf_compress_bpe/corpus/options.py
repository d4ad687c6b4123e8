"""The options of every command that reads text."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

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
        str | None, Option("The column or key that holds the text.", "NAME", usual="by its name")
    ] = None
    documents: Annotated[Documents, Option("What a document is in a text file.")] = "file"
    on_error: Annotated[OnError, Option("What to do with bad bytes and rows.")] = "stop"
