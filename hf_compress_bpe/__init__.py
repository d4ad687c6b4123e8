"""Compression-aware BPE training and information-theoretic metrics for tokenizers.

The names in `__all__` are the public surface. Everything else may change between releases.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use: numba, transformers and evaluate each take seconds to load.
_HOMES = {
    "CompressionBpeTrainer": "training.trainer",
    "TokenizerWarning": "errors",
    "TrainResult": "training.result",
    "UsageError": "errors",
    "count": "training.count",
    "export": "tokenizer.export",
    "extend": "training.extend",
    "heal_prompt": "tokenizer.healing",
    "load_metric": "measures.load_metric",
    "measure": "measures.measure",
    "push": "hub.push",
    "push_metric": "hub.spaces",
    "resize_embeddings": "training.embeddings",
    "shrink": "training.shrink",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
