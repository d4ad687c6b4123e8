"""Sweeps that train and measure: `scale`, `size` and `pretrained`."""

from importlib import import_module
from typing import Any

__all__ = ["pretrained", "scale", "size"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name}_study"), name)
