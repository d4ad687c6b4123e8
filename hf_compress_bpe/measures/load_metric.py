"""The `evaluate` modules that come with the package."""

from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import require_choice

METRICS = (
    "unigram_entropy",
    "conditional_entropy",
    "capacity_utilization",
    "compression_ratio",
    "reconstruction_error",
    "language_parity",
)


def metric_folder(name: str) -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    require_choice("The metric", name, METRICS)
    package = Path(__file__).resolve().parents[1]
    return (package if (package / "metrics").is_dir() else package.parent) / "metrics" / name


def load_metric(name: str, **options: Any) -> Any:
    """Load a metric without the network. `options` are those of `evaluate.load`.

    >>> load_metric("unigram_entropy").compute(data=[[0, 1, 2, 3]])["unigram_entropy"]
    2.0
    """
    script = metric_folder(name) / f"{name}.py"
    import evaluate

    return evaluate.load(str(script), **options)
