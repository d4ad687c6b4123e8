"""The `evaluate` modules that come with the package."""

from typing import Any

from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.errors import require_choice
from hf_compress_bpe.scores.options import MetricName, metric_folder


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

    module = evaluate.load(str(script), **options)
    module.accelerate = compiled_encoder
    return module
