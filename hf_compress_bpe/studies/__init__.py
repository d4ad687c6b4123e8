"""Sweeps that train and measure: `scale`, `size` and `pretrained`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pretrained", "scale", "size"]

if TYPE_CHECKING:
    from hf_compress_bpe.studies.pretrained.study import pretrained
    from hf_compress_bpe.studies.scale.study import scale
    from hf_compress_bpe.studies.size.study import size
else:
    # Each function has a folder of the same name, which its first import would put in its place.
    for _name in __all__:
        import_module(f"{__name__}.{_name}")
        del globals()[_name]

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{name}.study"), name)

    def __dir__() -> list[str]:
        return __all__
