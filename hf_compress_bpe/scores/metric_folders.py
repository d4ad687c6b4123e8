"""Where the `evaluate` modules that come with the package are."""

from pathlib import Path
from typing import get_args

from hf_compress_bpe.errors import require_choice
from hf_compress_bpe.scores.settings import MetricName

METRICS = get_args(MetricName)


def metric_folder(name: str) -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    require_choice("The metric", name, METRICS)
    package = Path(__file__).resolve().parents[1]
    return (package if (package / "metrics").is_dir() else package.parent) / "metrics" / name
