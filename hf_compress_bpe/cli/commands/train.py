from typing import Any

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import Output, Paths, as_sources
from hf_compress_bpe.cli.flag import Printed, takes
from hf_compress_bpe.cli.train_flags import TRAIN_FLAGS


@takes(**TRAIN_FLAGS)
def command(inputs: Paths, output: Output, **keywords: Any) -> Printed:
    """Train a tokenizer on text or count shards."""
    result = hcb.train(as_sources(inputs), output=output, **keywords)
    return f"{result.summary()}\nSaved to {output}", result.record
