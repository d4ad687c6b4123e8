"""What chooses the merges: their frequency, their code length, or a compressor."""

import zlib

from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.merging.choosers import ExactChooser, FastChooser
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.probing import Compressor, Prober, Stream
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.scores.options import COMPRESSOR_LEVELS
from hf_compress_bpe.scores.stats import id_type
from hf_compress_bpe.training.options import SizeFunction
from hf_compress_bpe.training.settings import Settings


def merge_by_counts(engine: Engine, settings: Settings, advance: Advance) -> None:
    """Fill the engine's vocabulary. After a compressor, code length does the rest."""
    engine.merge_best(None if settings.objective == "frequency" else settings.token_cost, advance)


def merge_by_compressor(
    engine: Engine,
    validation: Sequences,
    settings: Settings,
    checkpoint: Checkpoint,
    advance: Advance,
) -> None:
    """Take the pairs that most shrink the validation stream."""
    ids = id_type(settings.vocab_size)
    compressor = Compressor(settings.objective_name, _size_function(settings), ids)
    chooser = (ExactChooser if settings.exact else FastChooser)(settings.candidates)
    # A user's function may not be safe to call from two threads.
    threads = 1 if callable(settings.objective) else settings.resources.threads
    Prober(compressor, chooser, threads, checkpoint).merge(engine, Stream.of(validation), advance)


def _size_function(settings: Settings) -> SizeFunction:
    import zstandard
    from zlib_ng import zlib_ng

    if callable(settings.objective):
        return settings.objective
    level = settings.level or COMPRESSOR_LEVELS[settings.objective]
    if settings.objective == "zstd":
        return lambda data: len(zstandard.compress(data, level))
    # zlib-ng is faster, but its sizes differ a little from gzip's.
    library = zlib if settings.exact else zlib_ng
    return lambda data: len(library.compress(data, level))
