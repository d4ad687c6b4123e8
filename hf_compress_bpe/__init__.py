"""Compression-aware BPE training and information-theoretic metrics for tokenizers.

The names in `__init__.pyi` are the public surface. Everything else may change between releases.
"""

import lazy_loader

# numba, transformers and evaluate each take seconds to load, so a name is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
