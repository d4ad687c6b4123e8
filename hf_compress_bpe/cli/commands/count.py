from pathlib import Path
from typing import Annotated

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli import options as shared
from hf_compress_bpe.cli import training_options as training
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY
from hf_compress_bpe.training.summary import corpus_lines


def command(
    inputs: shared.Inputs,
    output: Annotated[Path, Option(metavar="SHARD.parquet", help="The file to write.")],
    split: training.Split = None,
    split_regex: training.SplitRegex = None,
    digits: training.Digits = None,
    special_tokens: training.SpecialTokens = None,
    eos_token: training.EosToken = "<|endoftext|>",
    damp: training.Damp = False,
    text_column: shared.TextColumn = None,
    documents: shared.Documents = "file",
    on_error: shared.OnError = "stop",
    overwrite: shared.Overwrite = False,
    threads: shared.Threads = None,
    max_memory: shared.MaxMemory = DEFAULT_MAX_MEMORY,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Count words into a shard that train can read."""
    keywords = {**shared.keywords_of(locals()), "special_tokens": special_tokens or ()}
    stats = hcb.count(shared.optional_inputs(inputs), **keywords)
    text = "\n".join([*corpus_lines(stats), f"Saved to {output}"])
    shared.print_result(text, stats, as_json=as_json)
