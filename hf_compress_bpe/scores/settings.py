"""The metrics' names and settings. The command line reads them, so nothing slow is imported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from hf_compress_bpe.errors import as_list, require_choice, require_ints, require_number

# Always measured.
BasicMetric = Literal["unigram_entropy", "capacity_utilization"]
FurtherMetric = Literal["conditional_entropy", "compression_ratio", "reconstruction_error"]
# language_parity compares several corpora, so it has no accumulator.
MetricName = Literal[BasicMetric, FurtherMetric, "language_parity", "vocabulary_health"]
MetricChoice = Literal["basic", BasicMetric, FurtherMetric]

COMPRESSOR_LEVELS = {"gzip": 6, "zstd": 3, "lzma": 6}


@dataclass
class MetricSettings:
    alpha: float = 2.0
    orders: Sequence[int] = (2, 3, 4, 5)
    compressors: Iterable[str] = tuple(COMPRESSOR_LEVELS)
    # Whether reconstruction_error also tries prompts.
    cut_prompts: bool = True

    def __post_init__(self) -> None:
        self.alpha = require_number("alpha", self.alpha, 0)
        self.orders = require_ints("orders", self.orders, each="Each order")
        listed = as_list(self.compressors)
        for compressor in listed:
            require_choice("Each compressor", compressor, COMPRESSOR_LEVELS)
        self.compressors = list(dict.fromkeys(listed))
