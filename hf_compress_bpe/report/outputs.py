"""Checks, before any work, on the files that a report will be written to."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.report.page import TEMPLATE
from hf_compress_bpe.report.plots import SIGNATURE
from hf_compress_bpe.tokenizer.saving import check_output_file, files_of, how_to_replace

# How the CSV of `measure` begins, and every page.
_REPORT_STARTS = (
    b"tokenizer,data,documents,bytes,characters,tokens,vocab_size,signature,",
    TEMPLATE.partition("{{")[0].encode(),
)
_START_BYTES = 1024


def check_outputs(
    outputs: Sequence[Path],
    tokenizers: Iterable[Any],
    sources: Collection[Source],
    *,
    overwrite: bool,
) -> None:
    taken = {path for tokenizer in tokenizers for path in files_of(tokenizer)}
    for path in outputs:
        if path.resolve() in taken:
            raise UsageError(f"{path} is also an input or another output; name another file.")
        check_output_file(path, overwrite=True)
        taken.add(path.resolve())
    lost = "{} is also an input, and would be lost. Name another file."
    refuse_inputs_among(outputs, sources, lost)
    for path in () if overwrite else outputs:
        if path.exists() and not _is_replaceable(path):
            raise UsageError(f"{path} exists, and is not an earlier report. {how_to_replace()}")


def _is_replaceable(path: Path) -> bool:
    """An empty file is, since `mktemp` makes one."""
    with path.open("rb") as file:
        start = file.read(_START_BYTES).replace(b"\r\n", b"\n")
    return not start or start.startswith(_REPORT_STARTS) or SIGNATURE.encode() in start
