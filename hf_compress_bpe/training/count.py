"""`count`: the counting alone, saved as a shard."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from hf_compress_bpe.corpus.log import log_record
from hf_compress_bpe.corpus.source import refuse_inputs_among
from hf_compress_bpe.counting.counting_pass import SUPERWORD_SAMPLE_BYTES, Counting, CountingPass
from hf_compress_bpe.counting.options import CountingOptions
from hf_compress_bpe.counting.shards import write_shard
from hf_compress_bpe.counting.sources import Inputs, WeightedSource
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.jit.kernels import announce_compiling
from hf_compress_bpe.options import takes
from hf_compress_bpe.tokenizer.saving import (
    atomic_file,
    check_output_file,
    explaining_write_errors,
    output_path,
)
from hf_compress_bpe.training.blueprint import byte_level_blueprint
from hf_compress_bpe.training.options import CountOptions, ShardOptions, TrainOptions
from hf_compress_bpe.training.presets import with_preset
from hf_compress_bpe.training.settings import Settings


@takes(CountOptions)
def count(options: CountOptions) -> dict[str, int]:
    """Count the words of `data` into one Parquet shard, for `train` to read later.

    `data` can be other shards too. Returns how many `documents` and `bytes` were read, and how
    many faults were met.
    """
    path = output_path(options.output)
    if path.suffix != ".parquet":
        raise UsageError(f"A shard's name must end in .parquet; got {path}.")
    inputs = Inputs.of(options.data, options.part(CountingOptions))
    counting = shard_counting(options, inputs.counted)
    check_output_file(path, overwrite=options.overwrite)
    lost = "{} is also text to count. Choose another path for the shard."
    refuse_inputs_among([path], inputs.texts(), lost)
    if options.show_progress:
        announce_compiling()
    with atomic_file(path) as temporary, temporary.open("wb") as file:
        stats = count_into(file, str(path), inputs.sources, counting)
    if options.show_progress:
        inputs.report("counting")
    return stats


def shard_counting(options: ShardOptions, counted: Mapping[str, Any] = {}) -> Counting:
    settings = Settings.of(with_preset(options.part(TrainOptions, data=None), counted))
    return byte_level_blueprint(settings).counting(settings)


def count_into(
    file: BinaryIO,
    name: str,
    sources: Sequence[WeightedSource],
    counting: Counting,
    part: tuple[int, int] | None = None,
) -> dict[str, int]:
    """`part` is the task's rank and the number of tasks, if the shard is one of a job's."""
    reader = CountingPass(counting, SUPERWORD_SAMPLE_BYTES)
    with reader.counter:
        reader.read(sources, for_shard=True)
        header = {"counting": counting.identity(), "corpus": reader.stats(), "part": part}
        header["read"] = log_record(*((None, source.log) for source in reader.sources))
        header["documents"] = {
            "holders": [holder for source in reader.sources for holder in source.holders()],
            "longest": max(source.longest_document for source in reader.sources),
            "checked_by_sample": any(source.is_checked_by_sample for source in reader.sources),
        }
        with explaining_write_errors(name):
            try:
                write_shard(file, reader.counter.totals(), reader.sample.entries(), header)
                file.flush()
            except OSError:
                # Closing would try to write the buffer again, and hide this error behind another.
                with suppress(OSError):
                    file.close()
                raise
    return reader.stats()
