"""The options of `measure`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, get_args

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.options import Option
from hf_compress_bpe.scores.options import EntropyOptions, FurtherMetric, MetricChoice

Tokenizers = Annotated[
    Any,
    Option(
        "Folders, tokenizer.json files, Hub names (NAME@REVISION) or tiktoken:NAME. "
        "The first is the baseline.",
        "[LABEL=]TOKENIZER...",
        "tokenizers",
        positional=True,
    ),
]


@dataclass(frozen=True)
class MeasureOptions(EntropyOptions, ReadOptions):
    tokenizers: Tokenizers
    data: Annotated[Any, Option("A data set to score on.", "[NAME=]INPUT", "data sets")]
    _: KW_ONLY
    metrics: Annotated[
        MetricChoice | Iterable[MetricChoice] | None,
        Option(
            "basic (bytes per token, H1 and utilization, always measured), "
            f"{', '.join(get_args(FurtherMetric))}.",
            "NAME,...",
            "names",
            usual="all",
        ),
    ] = None
    fit_data: Annotated[
        Any,
        Option(
            "Other text to fit the n-gram models on.", "INPUT", "inputs", usual="the other half"
        ),
    ] = None
    reference_language: Annotated[
        str | None, Option("Take the data sets as translations of this one.", "NAME")
    ] = None
