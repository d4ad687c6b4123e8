"""The metrics' names and settings. The command line reads them, so nothing slow is imported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from hf_compress_bpe.errors import as_list, require_choice
from hf_compress_bpe.options import Option, Options

# Always measured.
BasicMetric = Literal["unigram_entropy", "capacity_utilization"]
FurtherMetric = Literal["conditional_entropy", "compression_ratio", "reconstruction_error"]
# language_parity compares several corpora, so it has no accumulator.
MetricName = Literal[BasicMetric, FurtherMetric, "language_parity", "vocabulary_health"]
MetricChoice = Literal["basic", BasicMetric, FurtherMetric]
METRICS = get_args(MetricName)

COMPRESSOR_LEVELS = {"gzip": 6, "zstd": 3, "lzma": 6}


@dataclass(frozen=True, kw_only=True)
class EntropyOptions(Options):
    alpha: Annotated[float, Option("The order of the Rényi entropy.", "A", low=0)] = 2.0
    orders: Annotated[
        Sequence[int],
        Option("The n-gram lengths for conditional entropy.", "K,...", "numbers", low=1),
    ] = (2, 3, 4, 5)


@dataclass(frozen=True, kw_only=True)
class MetricSettings(EntropyOptions):
    compressors: Annotated[Iterable[str], Option("What to compress with.")] = tuple(
        COMPRESSOR_LEVELS
    )
    compress_bytes: Annotated[int, Option("How much text to compress; 0 for all.", low=0)] = 0
    cut_prompts: Annotated[bool, Option("Let reconstruction_error also try prompts.")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        listed = as_list(self.compressors)
        for compressor in listed:
            require_choice("Each compressor", compressor, COMPRESSOR_LEVELS)
        object.__setattr__(self, "compressors", list(dict.fromkeys(listed)))
        object.__setattr__(self, "alpha", float(self.alpha))


def metric_folder(name: str) -> Path:
    """Its `evaluate` module: inside the package from a wheel, and beside it in a checkout."""
    require_choice("The metric", name, METRICS)
    package = Path(__file__).resolve().parents[1]
    return (package if (package / "metrics").is_dir() else package.parent) / "metrics" / name
