"""The size function behind each compressor objective."""

import zlib

from hf_compress_bpe.measures.streams import DEFAULT_LEVELS, id_type
from hf_compress_bpe.merging.probing import Compressor
from hf_compress_bpe.training.settings import MergeSettings


def compressor_for(settings: MergeSettings, vocab_size: int) -> Compressor:
    name = settings.objective_name
    if callable(settings.objective):
        return Compressor(name, settings.objective, id_type(vocab_size))
    level = settings.level or DEFAULT_LEVELS[name]
    if name == "zstd":
        from zstandard import compress
    elif settings.exact:
        compress = zlib.compress  # type: ignore[assignment]
    else:
        from zlib_ng.zlib_ng import compress  # type: ignore[assignment]
    return Compressor(name, lambda data: len(compress(data, level)), id_type(vocab_size))
