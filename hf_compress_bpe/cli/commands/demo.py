from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.flag import Printed, takes
from hf_compress_bpe.cli.train_flags import of_train

VOCAB_SIZE = 8192
HOLDOUT = 0.1


@takes(**of_train("overwrite show_progress"))
def command(
    output: Annotated[Path | None, Option(metavar="DIR", help="Save the tokenizer here.")] = None,
    **keywords: Any,
) -> Printed:
    """Train on Python's own source and compare with classic BPE."""
    from hf_compress_bpe.corpus.demo import standard_library_texts

    data = {"Python's standard library": iter(standard_library_texts())}
    result = hcb.train(data, VOCAB_SIZE, holdout=HOLDOUT, output=output, **keywords)
    saved = f"\nSaved to {output}" if output else ""
    return result.summary() + saved, result.record
