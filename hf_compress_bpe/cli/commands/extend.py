from typing import Annotated

from typer import Argument, Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli import options as shared
from hf_compress_bpe.cli import training_options as training
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY


def command(
    tokenizer: Annotated[
        str, Argument(metavar="TOKENIZER", help="A folder, a tokenizer.json or a Hub name.")
    ],
    inputs: shared.Inputs,
    new_tokens: Annotated[int, Option(metavar="N", help="How many tokens to add.")],
    output: shared.Output,
    keep_ascii: Annotated[
        bool, Option("--keep-ascii", help="Leave ASCII text encoded exactly as before.")
    ] = False,
    objective: training.Objective = "frequency",
    token_cost: training.TokenCost = 4.0,
    candidates: training.Candidates = 50,
    exact: training.Exact = False,
    level: training.Level = None,
    validation_data: training.ValidationData = None,
    validation_bytes: training.ValidationBytes = 250_000,
    max_token_bytes: training.MaxTokenBytes = 256,
    min_frequency: training.MinFrequency = 0,
    holdout: Annotated[
        float, Option(metavar="FRACTION", help="Hold text out, and compare with the base on it.")
    ] = 0.0,
    eval_data: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Compare with the base on this text.")
    ] = None,
    text_column: shared.TextColumn = None,
    documents: shared.Documents = "file",
    on_error: shared.OnError = "stop",
    overwrite: shared.Overwrite = False,
    threads: shared.Threads = None,
    max_memory: shared.MaxMemory = DEFAULT_MAX_MEMORY,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Add tokens to a BPE tokenizer, keeping every old id."""
    keywords = shared.keywords_of(locals())
    keywords.update(
        eval_data=shared.optional_inputs(eval_data),
        validation_data=shared.optional_inputs(validation_data),
    )
    result = hcb.extend(data=shared.sources_of(inputs), **keywords)
    saved = f"Saved to {output}; AutoTokenizer loads it with the same ids."
    shared.print_result(f"{result.summary()}\n{saved}", result.record, as_json=as_json)
