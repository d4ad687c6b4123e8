"""The options of the commands that write a report."""

from os import PathLike
from typing import Annotated

from hf_compress_bpe.options import Option

# In place of a file's name.
STDOUT = "-"

Page = Annotated[
    str | PathLike[str] | None,
    Option("Write the report as one page; - for stdout.", "FILE", "path"),
]
OverwriteFile = Annotated[bool, Option("Replace a file that is not an earlier report.")]
