"""The options of `audit`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.options import AnyTokenizer, Option
from hf_compress_bpe.report.options import OverwriteFile, Page


@dataclass(frozen=True)
class AuditOptions(ReadOptions):
    tokenizer: AnyTokenizer
    data: Annotated[
        Any, Option("Text that the model will train on, or a sample.", "[NAME=]INPUT", "data sets")
    ] = None
    _: KW_ONLY
    html: Page = None
    overwrite: OverwriteFile = False
    strict: Annotated[
        bool, Option("Fail if a finding is serious: exit with status 3, or raise UsageError.")
    ] = False
