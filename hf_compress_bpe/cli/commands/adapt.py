from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

import hf_compress_bpe as hcb
from hf_compress_bpe.adapting.model.plan import HOLDOUT, LEAST_FIT_TOKENS, MOST_FIT_TOKENS
from hf_compress_bpe.cli.arguments import Output, Paths, as_sources
from hf_compress_bpe.cli.flag import Flag, Printed, switch, takes
from hf_compress_bpe.cli.train_flags import PUSHING, READING, RUNNING, TRAIN_FLAGS, of_train

_FLAGS = {
    "fit_tokens": Flag(
        int,
        "N",
        "How much text to fit on. More takes longer, and gives a better model. "
        f"[default: {LEAST_FIT_TOKENS} to {MOST_FIT_TOKENS} a new token, as the model needs]",
    ),
    "keep_data": replace(
        TRAIN_FLAGS["eval_data"],
        help="General text to stay good at. Repeatable. [default: the model writes some]",
        heading=None,
    ),
    "keep_ascii": switch("Leave ASCII text encoded exactly as before."),
    **of_train("min_documents skip_secrets"),
    "tokenizer": Flag(str, "TOKENIZER", "The model's tokenizer, if it is kept elsewhere."),
    "device": Flag(str, "D", "Such as cpu or cuda:1. [default: a GPU if there is one]"),
    **of_train(READING, "holdout eval_data push_to_hub", PUSHING, "allow_private_tokens", RUNNING),
}
for keyword, kind, default in (("holdout", float, HOLDOUT), ("max_memory", str, "what is free")):
    help = f"{_FLAGS[keyword].help} [default: {default}]"
    _FLAGS[keyword] = replace(_FLAGS[keyword], default=kind, help=help)


@takes(**_FLAGS)
def command(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A causal language model's folder or Hub name.")
    ],
    inputs: Paths,
    new_tokens: Annotated[int, Option(metavar="N", help="How many tokens to add, at most.")],
    output: Output,
    **keywords: Any,
) -> Printed:
    """Add tokens to a language model, and fit them to your text."""
    result = hcb.adapt(model, as_sources(inputs), new_tokens, output=output, **keywords)
    saved = f"Saved to {output}; AutoTokenizer and AutoModelForCausalLM load it unchanged."
    return f"{result.summary()}\n{saved}", result.record
