"""Checks, before any work, on the files that a report will be written to."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.saving import check_output_file, files_of


def check_outputs(
    outputs: Sequence[Path], tokenizers: Iterable[Any], sources: Collection[Source]
) -> None:
    taken = {path for tokenizer in tokenizers for path in files_of(tokenizer)}
    for path in outputs:
        if path.resolve() in taken:
            raise UsageError(f"{path} is also an input or another output; name another file.")
        check_output_file(path, overwrite=True)
        taken.add(path.resolve())
    lost = "{} is also an input, and would be lost. Name another file."
    refuse_inputs_among(outputs, sources, lost)
