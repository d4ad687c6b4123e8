"""The `evaluate` modules that come with the package."""

from pathlib import Path
from typing import Any, get_args

from hf_compress_bpe.errors import require_choice
from hf_compress_bpe.measures.settings import MetricName

METRICS = get_args(MetricName)


def metric_folder(name: str) -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    require_choice("The metric", name, METRICS)
    package = Path(__file__).resolve().parents[1]
    return (package if (package / "metrics").is_dir() else package.parent) / "metrics" / name


def load_metric(name: MetricName, **options: Any) -> Any:
    """Load one of the `evaluate` modules without the network.

    Args:
        name: The metric. Its `inputs_description` tells what `compute` takes and returns.
        options: Those of `evaluate.load`.

    >>> load_metric("unigram_entropy").compute(data=[[0, 1, 2, 3]])["unigram_entropy"]
    2.0
    """
    script = metric_folder(name) / f"{name}.py"
    require_choice("module_type", options.get("module_type") or "metric", ["metric"])
    import evaluate

    return evaluate.load(str(script), **options)
