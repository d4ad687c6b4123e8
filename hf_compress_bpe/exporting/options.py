"""The options of `export`."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated, Literal

from hf_compress_bpe.options import Option, Options, Overwrite, TokenizerName

ExportFormat = Literal["tiktoken", "gguf"]


@dataclass(frozen=True)
class ExportOptions(Options):
    tokenizer: TokenizerName
    output: Annotated[
        str | PathLike[str],
        Option("The file. For tiktoken, the rest goes to this name plus .json.", "FILE", "path"),
    ]
    _: KW_ONLY
    format: Annotated[
        ExportFormat | None, Option("The format.", usual="gguf for a .gguf file, or tiktoken")
    ] = None
    overwrite: Overwrite = False
