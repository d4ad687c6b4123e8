"""A datatrove step that counts each task's documents into a shard for `train`."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import wraps
from typing import Annotated, Any, BinaryIO

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Consume, Source
from hf_compress_bpe.counting.sources import WeightedSource
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import Option, ShowProgress, described
from hf_compress_bpe.training.count import count_into, shard_counting
from hf_compress_bpe.training.options import ShardOptions

try:
    from datatrove.io import get_datafolder
    from datatrove.pipeline.base import PipelineStep
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "CountWords needs datatrove: pip install 'hf-compress-bpe[datatrove]'", name=error.name
    ) from error

__all__ = ["CountWords"]

_SHARD_NAME = re.compile(r"\d+-of-(\d+)\.parquet")


@dataclass(frozen=True)
class _StepOptions(ShardOptions):
    output_folder: Annotated[Any, Option("Anything that datatrove takes as a folder.")]
    _: KW_ONLY
    threads: Annotated[int | None, Option("datatrove gives a task one core by default.", low=1)] = 1
    show_progress: ShowProgress = False


class CountWords(PipelineStep):
    """The last step of a pipeline. Task 3 of 8 writes `00003-of-00008.parquet`."""

    __doc__ = described(__doc__, _StepOptions)
    name = "Count words"
    type = "TOKENIZER"

    @wraps(_StepOptions.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        given = _StepOptions(*arguments, **keywords)
        folder = given.output_folder
        self.output_folder = get_datafolder(
            os.fspath(folder) if isinstance(folder, os.PathLike) else folder
        )
        self._options = given.part(ShardOptions)
        # A mistake should stop the job here, not in each of its tasks.
        shard_counting(self._options)

    def run(self, data: Iterable[Any] | None, rank: int = 0, world_size: int = 1) -> None:
        if data is None:
            raise UsageError("CountWords gets no documents. Put it last, after a reader.")
        name = f"{rank:05d}-of-{world_size:05d}.parquet"
        self._prepare_folder(name, world_size)
        source = WeightedSource(None, _TaskSource(data, self._options), multiplier=1, unit=1)
        with self.track_time("task"), self._publishing(name) as file:
            where, part = self.output_folder.resolve_paths(name), (rank, world_size)
            stats = count_into(file, where, [source], shard_counting(self._options), part)
        for label, value in stats.items():
            self.stat_update(label, value=value, unit="task")

    def _prepare_folder(self, name: str, world_size: int) -> None:
        folder = self.output_folder
        folder.invalidate_cache()
        for found in folder.list_files(recursive=False):
            if (shard := _SHARD_NAME.fullmatch(found)) and int(shard[1]) != world_size:
                raise UsageError(
                    f"{folder.resolve_paths(found)} is from a job of {int(shard[1])} tasks, and "
                    f"this one has {world_size}, so text would be counted twice. Remove that "
                    "job's shards, or choose another folder."
                )
            if found.startswith(f".{name}.") and found.endswith(".partial"):
                folder.rm(found)

    @contextmanager
    def _publishing(self, name: str) -> Iterator[BinaryIO]:
        folder = self.output_folder
        # Hidden and not named as Parquet, so no folder or `*.parquet` input takes in what a killed
        # worker leaves. Random, since a worker that was given up on may still be writing.
        partial = f".{name}.{secrets.token_hex(4)}.partial"
        try:
            with folder.open(partial, "wb") as file:
                yield file
                if folder.is_local():
                    os.fsync(file.fileno())
            folder.mv(partial, name)
        except BaseException:
            with suppress(OSError):
                folder.rm(partial)
            raise


class _TaskSource(Source):
    """A task's documents. Unlike a whole corpus, they may hold no text."""

    may_be_empty = True

    def __init__(self, documents: Iterable[Any], options: ReadOptions) -> None:
        self._document_id: Any = None
        # With the column named, no row is read ahead, and strings of JSON are text too.
        super().__init__(self._rows(documents), replace(options, text_column="text"))

    def feed(self, consume: Consume, workers: Executor, files_at_once: int) -> None:
        try:
            super().feed(consume, workers, files_at_once)
        except UsageError as error:
            raise UsageError(f"Document {self._document_id!r}: {error}") from error

    def _rows(self, documents: Iterable[Any]) -> Iterator[dict[str, str]]:
        for document in documents:
            self._document_id = document.id
            yield {"text": document.text}
