"""The options of `measure`."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated, Any, get_args

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.options import Option, Options
from hf_compress_bpe.report.options import OverwriteFile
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


@dataclass(frozen=True, kw_only=True)
class ModelSize(Options):
    """Of the transformer whose work is counted."""

    model_width: Annotated[int, Option("The model's hidden size.", low=1, high=1_000_000)] = 768
    model_layers: Annotated[int, Option("The model's depth.", low=1, high=10_000)] = 12


@dataclass(frozen=True)
class MeasureOptions(ModelSize, EntropyOptions, ReadOptions):
    tokenizers: Tokenizers
    data: Annotated[Any, Option("A data set to score on.", "[NAME=]INPUT", "data sets")]
    _: KW_ONLY
    share: Annotated[
        Mapping[Any, float] | None,
        Option(
            "A data set's part of the mixture's bytes.", "NAME=FRACTION", "by name", usual="by size"
        ),
    ] = None
    plots: Annotated[
        str | PathLike[str] | None,
        Option("Write each figure there, as SVG and PNG.", "DIR", "path"),
    ] = None
    overwrite: OverwriteFile = False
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
    compress_bytes: Annotated[
        int, Option("The most text for gzip, zstd and lzma, from all over; 0 for all.", low=0)
    ] = 4_000_000
    fit_data: Annotated[
        Any,
        Option(
            "Other text to fit the n-gram models on.", "INPUT", "inputs", usual="the other half"
        ),
    ] = None
    reference_language: Annotated[
        str | None, Option("Take the data sets as translations of this one.", "NAME")
    ] = None
