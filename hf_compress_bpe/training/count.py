"""`count`: the first stage alone, saved as a shard."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.counting.shards import write_shard
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.tokenizer.saving import atomic_file, check_output_file
from hf_compress_bpe.training.blueprint import END_OF_TEXT, byte_level_blueprint
from hf_compress_bpe.training.settings import SplitSettings
from hf_compress_bpe.training.sources import WeightedSource, resolve_sources
from hf_compress_bpe.training.tally import SUPERWORD_SAMPLE_BYTES, Counting, Tally


def count(
    data: Any,
    output: str | PathLike[str],
    *,
    split: str | None = None,
    split_regex: str | None = None,
    digits: str | None = None,
    special_tokens: Sequence[str] = (),
    eos_token: str | None = END_OF_TEXT,
    damp: bool = False,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> dict[str, int]:
    """Count `data`, which may itself be shards, into one Parquet shard for `train`.

    The options are `train`'s, and the two must agree. Returns how much text was read.
    """
    path = Path(output).expanduser()
    if path.suffix != ".parquet":
        raise UsageError(f"A shard's name must end in .parquet; got {path}.")
    counting = shard_counting(split, split_regex, digits, special_tokens, eos_token, damp)
    resources = Resources.of(threads, max_memory)
    sources = resolve_sources(data, ReadOptions(text_column, documents, on_error))
    check_output_file(path, overwrite=overwrite)
    if path.exists() and any(_reads_text_of(source, path) for source in sources):
        raise UsageError(f"{path} is also text to count. Choose another path for the shard.")
    if show_progress:
        announce_compiling()
    with atomic_file(path) as temporary, temporary.open("wb") as file:
        return count_into(
            file, str(path), sources, counting, resources, show_progress=show_progress
        )


def _reads_text_of(source: WeightedSource, path: Path) -> bool:
    files = source.content.parquet_files if isinstance(source.content, Source) else []
    return any(path.samefile(file) for file in files)


def shard_counting(
    split: str | None,
    split_regex: str | None,
    digits: str | None,
    special_tokens: Sequence[str],
    eos_token: str | None,
    damp: bool,
) -> Counting:
    splitting = SplitSettings.of(split, split_regex, digits, superwords=0)
    blueprint = byte_level_blueprint(splitting, special_tokens, eos_token=eos_token)
    return Counting(blueprint.splitter, blueprint.markers, damp, splitting.identity())


def count_into(
    file: BinaryIO,
    name: str,
    sources: Sequence[WeightedSource],
    counting: Counting,
    resources: Resources,
    *,
    part: tuple[int, int] | None = None,
    show_progress: bool,
) -> dict[str, int]:
    """`part` is the task's rank and the number of tasks, if the shard is one of a job's."""
    tally = Tally(counting, resources, SUPERWORD_SAMPLE_BYTES)
    with tally.counter:
        tally.read(sources, show_progress=show_progress)
        header = {"counting": counting.identity(), "corpus": tally.stats(), "part": part}
        try:
            write_shard(file, tally.counter.totals(), tally.sample.blocks(), header)
            file.flush()
        except OSError as error:
            # Closing would try to write the buffer again, and hide this error behind a bare one.
            with suppress(OSError):
                file.close()
            raise UsageError(
                f"Cannot write to {name}: {error.strerror or error}. "
                "Fix that, or choose another path."
            ) from error
    return tally.stats()
