"""What chooses the merges. The command line reads the table, so nothing slow is imported here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hf_compress_bpe.errors import require_choice
from hf_compress_bpe.scores.settings import COMPRESSOR_LEVELS

if TYPE_CHECKING:
    from hf_compress_bpe.merging.engine import Engine
    from hf_compress_bpe.merging.sequences import Sequences
    from hf_compress_bpe.progress import Advance
    from hf_compress_bpe.training.settings import MergeSettings
    from hf_compress_bpe.training.stages import Job

ObjectiveName = Literal["code-length", "frequency", "gzip", "zstd"]
# From bytes to their compressed size.
SizeFunction = Callable[[bytes], int]


@dataclass(frozen=True)
class Objective:
    name: str
    # Fills the engine's vocabulary. It also gets the validation stream, the job and the progress.
    merge: Callable[[Engine, Sequences, Job, Advance], None]
    # The settings that have an effect under it, and not under all objectives.
    options: tuple[str, ...] = ()
    levels: range | None = None

    @property
    def uses_stream(self) -> bool:
        """Trying merges on a validation stream is slow enough to need a checkpoint."""
        return "validation_bytes" in self.options


def _by_frequency(engine: Engine, _: Sequences, job: Job, advance: Advance) -> None:
    engine.merge_best(None, advance)


def _by_code_length(engine: Engine, _: Sequences, job: Job, advance: Advance) -> None:
    engine.merge_best(job.settings.merging.token_cost, advance)


def _compressor(
    name: str, size_under: Callable[[MergeSettings], SizeFunction], levels: range | None
) -> Objective:
    """Takes the pairs that most shrink the validation stream. Code length does the rest."""

    def merge(engine: Engine, validation: Sequences, job: Job, advance: Advance) -> None:
        from hf_compress_bpe.merging.choosers import ExactChooser, FastChooser
        from hf_compress_bpe.merging.probing import Compressor, Prober
        from hf_compress_bpe.merging.stream import Stream
        from hf_compress_bpe.scores.streams import id_type

        merging = job.settings.merging
        compressor = Compressor(name, size_under(merging), id_type(job.settings.vocab_size))
        chooser = (ExactChooser if merging.exact else FastChooser)(merging.candidates)
        # A user's function may not be safe to call from two threads.
        threads = 1 if callable(merging.objective) else job.settings.resources.threads
        prober = Prober(compressor, chooser, threads, job.checkpoint)
        prober.merge(engine, Stream.of(validation), advance)
        _by_code_length(engine, validation, job, advance)

    options = ("token_cost", "candidates", "exact", "level", "validation_bytes")
    return Objective(name, merge, options, levels)


def _gzip_size(settings: MergeSettings) -> SizeFunction:
    import zlib

    from zlib_ng import zlib_ng

    # zlib-ng is faster, but its sizes differ a little from gzip's.
    library = zlib if settings.exact else zlib_ng
    level = settings.level or COMPRESSOR_LEVELS["gzip"]
    return lambda data: len(library.compress(data, level))


def _zstd_size(settings: MergeSettings) -> SizeFunction:
    import zstandard

    level = settings.level or COMPRESSOR_LEVELS["zstd"]
    return lambda data: len(zstandard.compress(data, level))


_BUILT_IN = (
    Objective("code-length", _by_code_length, ("token_cost",)),
    Objective("frequency", _by_frequency),
    _compressor("gzip", _gzip_size, levels=range(1, 10)),
    _compressor("zstd", _zstd_size, levels=range(1, 23)),
)
OBJECTIVES = {objective.name: objective for objective in _BUILT_IN}


def objective_of(given: str | SizeFunction) -> Objective:
    if callable(given):
        return _compressor("custom", lambda _: given, levels=None)
    require_choice("objective", given, OBJECTIVES)
    return OBJECTIVES[given]
