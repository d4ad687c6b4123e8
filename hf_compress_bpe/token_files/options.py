"""The options of `encode`."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated, Literal

from hf_compress_bpe.corpus.options import NamedData, ReadOptions
from hf_compress_bpe.options import AnyTokenizer, Option

FormatName = Literal["bin", "llm.c", "megatron", "datatrove"]


@dataclass(frozen=True)
class EncodeOptions(ReadOptions):
    common = ("output", "format", "holdout", "shard_tokens", "text_column", "overwrite", "threads")
    heading = "special tokens"

    tokenizer: AnyTokenizer
    data: NamedData
    output: Annotated[str | PathLike[str], Option("The folder to write to.", "DIR", "path")]
    _: KW_ONLY
    format: Annotated[
        FormatName, Option("bin is bare ids, as nanoGPT reads them. nanotron reads datatrove.")
    ] = "bin"
    holdout: Annotated[
        float, Option("The share of the text to write apart, as val.", "FRACTION", low=0, below=1)
    ] = 0.0
    shard_tokens: Annotated[
        float | None,
        Option(
            "The most tokens in a file, such as 1e8.",
            low=1,
            below=2**31,
            usual="no limit for bin, 1e8 for llm.c, or else 2e9",
        ),
    ] = None
    eos_token: Annotated[
        str | None,
        Option(
            "The token after each document; '' for none.",
            "T",
            usual="the one that ends a text, never the one that ends a turn",
        ),
    ] = None
    bos_token: Annotated[
        str | None,
        Option("The token before each document; '' for none.", "T", usual="the one it adds"),
    ] = None
    parse_special: Annotated[
        bool, Option("Take a special token's text for that token, as in rendered chats.")
    ] = False
    overwrite: Annotated[bool, Option("Replace other token files in the output folder.")] = False
