"""`count`: the counting alone, saved as a shard."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, BinaryIO

from hf_compress_bpe.corpus.account import account_record
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.corpus.source import refuse_inputs_among
from hf_compress_bpe.counting.shards import write_shard
from hf_compress_bpe.counting.sources import Inputs, WeightedSource
from hf_compress_bpe.counting.tally import SUPERWORD_SAMPLE_BYTES, Counting, Tally
from hf_compress_bpe.errors import UsageError, picked, require_switches
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.tokenizer.saving import (
    atomic_file,
    check_output_file,
    explaining_write_errors,
    output_path,
)
from hf_compress_bpe.tokenizer.splits import Digits, WordSplit
from hf_compress_bpe.training.blueprint import byte_level_blueprint
from hf_compress_bpe.training.presets import PresetName, with_preset
from hf_compress_bpe.training.settings import END_TOKEN, SpecialTokens, SplitSettings, TrainSettings


def count(
    data: Any,
    output: str | PathLike[str],
    *,
    preset: PresetName | None = None,
    split: WordSplit | None = None,
    split_regex: str | None = None,
    digits: Digits | None = None,
    special_tokens: Sequence[str] = (),
    eos_token: str | None = END_TOKEN,
    damp: bool | None = None,
    min_documents: int | None = None,
    skip_secrets: bool | None = None,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> dict[str, int]:
    """Count the words of `data` into one Parquet shard, for `train` to read later.

    Args:
        data: Any data that `train` reads, other shards too.
        output: The shard, whose name must end in `.parquet`.
        preset, split, split_regex, digits, special_tokens, eos_token, damp, min_documents,
            skip_secrets: As for `train`, which must be given the same special tokens.
        overwrite: Replace an earlier shard.
        text_column, documents, on_error, threads, max_memory, show_progress: As for `train`.

    Returns:
        How many `documents` and `bytes` were read, and how many faults were met.
    """
    keywords = dict(locals())
    path = output_path(output)
    if path.suffix != ".parquet":
        raise UsageError(f"A shard's name must end in .parquet; got {path}.")
    inputs = Inputs.of(keywords)
    counting = shard_counting(keywords, inputs.counted)
    check_output_file(path, overwrite=overwrite)
    lost = "{} is also text to count. Choose another path for the shard."
    refuse_inputs_among([path], inputs.texts(), lost)
    if show_progress:
        announce_compiling()
    with forgiving_stderr(), atomic_file(path) as temporary, temporary.open("wb") as file:
        stats = count_into(file, str(path), inputs.sources, counting)
    if show_progress:
        inputs.report("counting")
    return stats


def shard_counting(keywords: Mapping[str, Any], counted: Mapping[str, Any] = {}) -> Counting:
    require_switches(keywords)
    keywords = with_preset(keywords, counted)
    settings = TrainSettings.of(keywords, splitting=SplitSettings.of(keywords))
    blueprint = byte_level_blueprint(settings.splitting, picked(SpecialTokens, keywords))
    return blueprint.counting(settings)


def count_into(
    file: BinaryIO,
    name: str,
    sources: Sequence[WeightedSource],
    counting: Counting,
    part: tuple[int, int] | None = None,
) -> dict[str, int]:
    """`part` is the task's rank and the number of tasks, if the shard is one of a job's."""
    tally = Tally(counting, SUPERWORD_SAMPLE_BYTES)
    with tally.counter:
        tally.read(sources, for_shard=True)
        header = {"counting": counting.identity(), "corpus": tally.stats(), "part": part}
        header["read"] = account_record(*((None, source.account) for source in tally.sources))
        header["documents"] = {
            "holders": [holder for source in tally.sources for holder in source.holders()],
            "longest": max(source.longest_document for source in tally.sources),
            "checked_by_sample": any(source.is_checked_by_sample for source in tally.sources),
        }
        with explaining_write_errors(name):
            try:
                write_shard(file, tally.counter.totals(), tally.sample.entries(), header)
                file.flush()
            except OSError:
                # Closing would try to write the buffer again, and hide this error behind another.
                with suppress(OSError):
                    file.close()
                raise
    return tally.stats()
