from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import TokenizerName
from hf_compress_bpe.cli.flag import Flag, Printed, takes
from hf_compress_bpe.cli.train_flags import of_train


@takes(format=Flag("tiktoken", "tiktoken", "The format to write."), **of_train("overwrite"))
def command(
    tokenizer: TokenizerName,
    output: Annotated[Path, Option("--output", metavar="FILE", help="The rank file to write.")],
    **keywords: Any,
) -> Printed:
    """Write a tokenizer for tiktoken, if it gives the same ids there."""
    from hf_compress_bpe.tokenizer.export import settings_path

    settings = hcb.export(tokenizer, output, **keywords)
    text = (
        f"Wrote the ranks to {output}, and the regex and special tokens to "
        f"{settings_path(output)}.\n{settings['vocab_size']:,} tokens; tiktoken gave the same ids "
        "on every probe text."
    )
    return text, settings
