from dataclasses import replace
from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import Output, Paths, TokenizerName, as_sources
from hf_compress_bpe.cli.flag import Printed, switch, takes
from hf_compress_bpe.cli.train_flags import READING, RUNNING, TRAIN_FLAGS, of_train
from hf_compress_bpe.training.settings import EXTEND_OBJECTIVE, MergeSettings


@takes(
    keep_ascii=switch("Leave ASCII text encoded exactly as before."),
    objective=replace(
        TRAIN_FLAGS["objective"], default=EXTEND_OBJECTIVE, help="What chooses the merges."
    ),
    token_cost=replace(
        TRAIN_FLAGS["token_cost"],
        help=f"What code-length charges a token.  [default: {MergeSettings.token_cost}]",
    ),
    **of_train(
        "min_documents skip_secrets candidates exact level validation_data validation_bytes"
    ),
    **of_train("max_token_bytes min_frequency holdout eval_data", READING, RUNNING),
)
def command(
    tokenizer: TokenizerName,
    inputs: Paths,
    new_tokens: Annotated[int, Option(metavar="N", help="How many tokens to add.")],
    output: Output,
    **keywords: Any,
) -> Printed:
    """Add tokens to a BPE tokenizer, keeping every old id."""
    result = hcb.extend(tokenizer, as_sources(inputs), new_tokens, output=output, **keywords)
    saved = f"Saved to {output}; AutoTokenizer loads it with the same ids."
    return f"{result.summary()}\n{saved}", result.record
