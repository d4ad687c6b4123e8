from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import Output, Paths, TokenizerName, as_sources
from hf_compress_bpe.cli.flag import Printed, takes
from hf_compress_bpe.cli.train_flags import READING, RUNNING, of_train


@takes(**of_train("holdout eval_data", READING, RUNNING))
def command(
    tokenizer: TokenizerName,
    inputs: Paths,
    vocab_size: Annotated[int, Option(metavar="N", help="Tokens to keep, special ones too.")],
    output: Output,
    **keywords: Any,
) -> Printed:
    """Keep only the tokens of a BPE tokenizer that a corpus needs most."""
    result = hcb.shrink(tokenizer, as_sources(inputs), vocab_size, output=output, **keywords)
    saved = f"Saved to {output}; AutoTokenizer loads it with the same ids."
    return f"{result.summary()}\n{saved}", result.record
