from pathlib import Path
from typing import Annotated

from typer import Option

from hf_compress_bpe.cli import options as shared


def command(
    output: Annotated[Path | None, Option(metavar="DIR", help="Save the tokenizer here.")] = None,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Train on Python's own source and compare with classic BPE."""
    from hf_compress_bpe.training.demo import demo

    result = demo(output=output, overwrite=overwrite, show_progress=not quiet)
    saved = f"\nSaved to {output}" if output else ""
    shared.print_result(result.summary() + saved, result.record, as_json=as_json)
