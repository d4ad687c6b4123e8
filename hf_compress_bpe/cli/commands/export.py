from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import TokenizerName
from hf_compress_bpe.cli.flag import Flag, Printed, takes
from hf_compress_bpe.cli.train_flags import of_train


@takes(
    format=Flag(str, "tiktoken|gguf", "The format.  [default: gguf for a .gguf file, or tiktoken]"),
    **of_train("overwrite"),
)
def command(
    tokenizer: TokenizerName,
    output: Annotated[Path, Option("--output", metavar="FILE", help="The file to write.")],
    **keywords: Any,
) -> Printed:
    """Write a tokenizer for tiktoken or llama.cpp, if it gives the same ids there."""
    written = hcb.export(tokenizer, output, **keywords)
    describe = _of_tiktoken if "pat_str" in written else _of_gguf
    return describe(written, output), written


def _of_tiktoken(written: dict[str, Any], output: Path) -> str:
    from hf_compress_bpe.exporting.to_tiktoken import settings_path

    return (
        f"Wrote the ranks to {output}, and the regex and special tokens to "
        f"{settings_path(output)}.\n{written['vocab_size']:,} tokens; tiktoken gave the same ids "
        "on every probe text."
    )


def _of_gguf(written: dict[str, Any], output: Path) -> str:
    exceptions = f" It differs on {written['exceptions']}." if written["exceptions"] else ""
    build = (
        f"It needs llama.cpp from {written['needs']}, or later. A build that lacks this split "
        "refuses the file.\n"
        if written["needs"]
        else ""
    )
    return (
        f"Wrote {written['vocab_size']:,} tokens to {output}. llama.cpp's split "
        f"{written['split']} gives the same ids on every probe text.{exceptions}\n{build}"
        f"llama.cpp ends generation at {', '.join(written['end_tokens'])}.\n\n"
        "llama.cpp's converter refuses any vocabulary that it does not know. To convert a model:\n"
        "1. Save the model, and copy this tokenizer's files into its folder, MODEL_DIR.\n"
        "2. In a clone of llama.cpp, with its requirements installed, run:\n\n"
        f"{written['converter_command']}"
    )
