from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_compress_bpe.cli.options import AsJson, Overwrite, print_result


def command(
    tokenizer: Annotated[
        str, Argument(metavar="TOKENIZER", help="A folder, a tokenizer.json or a Hub name.")
    ],
    output: Annotated[Path, Option("--output", metavar="FILE", help="The rank file to write.")],
    format: Annotated[str, Option(metavar="tiktoken", help="The format to write.")] = "tiktoken",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a tokenizer for tiktoken, if it gives the same ids there."""
    from hf_compress_bpe.tokenizer.export import export, settings_path

    settings = export(tokenizer, output, format=format, overwrite=overwrite)
    text = (
        f"Wrote the ranks to {output}, and the regex and special tokens to "
        f"{settings_path(output)}.\n{settings['vocab_size']:,} tokens; tiktoken gave the same ids "
        "on every probe text."
    )
    print_result(text, settings, as_json=as_json)
