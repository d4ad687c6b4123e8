from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import Paths, as_data
from hf_compress_bpe.cli.flag import Printed, takes
from hf_compress_bpe.cli.train_flags import READING, RUNNING, of_train


@takes(
    **of_train("preset split split_regex digits special_tokens eos_token damp"),
    **of_train("min_documents skip_secrets", READING, RUNNING),
)
def command(
    inputs: Paths,
    output: Annotated[Path, Option(metavar="SHARD.parquet", help="The file to write.")],
    **keywords: Any,
) -> Printed:
    """Count words into a shard that train can read."""
    from hf_compress_bpe.training.summary import corpus_lines

    stats = hcb.count(as_data(inputs), output, **keywords)
    return "\n".join([*corpus_lines(stats), f"Saved to {output}"]), stats
