"""Whatever the user calls a corpus, as a stream of UTF-8 documents."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import chain, groupby, islice, takewhile
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.batches import BATCH_BYTES, Batch
from hf_compress_bpe.corpus.blocks import Part
from hf_compress_bpe.corpus.files import read_file
from hf_compress_bpe.corpus.formats import TEXT_FORMATS, File, suffix_of
from hf_compress_bpe.corpus.hub import HubDataset, explaining_hub_errors, hub_inputs, hub_origins
from hf_compress_bpe.corpus.inputs import Input, Resolver
from hf_compress_bpe.corpus.log import FAULTS, ReadLog, ReadStats, log_lines, log_record
from hf_compress_bpe.corpus.objects import InMemory, is_table, read_object, saved_dataset
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import Pass, Reading, refusal
from hf_compress_bpe.errors import option
from hf_compress_bpe.progress import say

Consume = Callable[[Iterable[Batch]], None]

_DEFAULTS = ReadOptions()
_WOULD_REPLACE = (
    "The input includes {}, which this run would replace. Choose another output, "
    "or if it is from an earlier run, move that out of the input."
)


class Source:
    """Files, folders, globs, `-`, Hub addresses, data sets or strings, read lazily.

    Paths are resolved at once, so a mistyped one fails here. Pass `as_inputs(strings)` to have
    strings taken as paths whatever they look like, and `iter(strings)` to have them taken as text.
    """

    may_be_empty = False

    def __init__(self, data: Any, options: ReadOptions = _DEFAULTS) -> None:
        self.data, self.options = data, options
        self._resolver = Resolver(has_column=bool(options.columns))
        self.inputs = self._resolver.resolve(data)
        self._start()

    @staticmethod
    def joining(sources: Sequence["Source"]) -> "Source":
        first, *others = sources
        for other in others:
            first.inputs += other.inputs
            first._resolver.left_out |= other._resolver.left_out
            first._resolver.ignored += other._resolver.ignored
            first._resolver.unnamed |= other._resolver.unnamed
        return first

    @property
    def files(self) -> list[File]:
        """The regular local files. Pipes are left out, since a look at one would consume it."""
        return [item for item in self.inputs if isinstance(item, File) and item.size is not None]

    @property
    def passed_over(self) -> Counter[str]:
        """How many entries of folders and globs are not read, by what they are."""
        return self._resolver.ignored + Counter(self._resolver.left_out.values())

    @cached_property
    def size_hint(self) -> int | None:
        """The bytes of text to expect, if all of it is in plain text files."""
        plain = [file.size or 0 for file in self.files if _kind(file) == ("text", False)]
        return sum(plain) if len(plain) == len(self.inputs) else None

    def expected_bytes(self) -> float:
        """While reading in order: the text so far, and that of the files like the current one."""
        if not self._current:
            return self.stats.bytes
        file, reading, before = self._current
        used = (file.size or 0) * reading.share_read()
        rest = self._unread[_kind(file)] + (file.size or 0) - used
        return self.stats.bytes + (rest * (self.stats.bytes - before) / used if used else 0)

    def reads(self, path: Path) -> bool:
        """Whether this file is one of the inputs, or left out of them, under any name."""
        if not path.is_file():
            return False
        status, folders = path.stat(), path.resolve().parents
        return any(
            item.identity == (status.st_dev, status.st_ino)
            or (item.format == "saved" and Path(item.path).resolve() in folders)
            for item in chain(self.inputs, self._resolver.left_out)
            if isinstance(item, File)
        )

    def batches(self) -> Iterator[Batch]:
        """In order, read by this thread."""
        self._start()
        for item in self._expanded(self.inputs):
            yield from self._read(item)
        self._finish()

    def parts(self) -> Iterator[Part]:
        """Pairs of non-empty, valid UTF-8 and whether it ends a document."""
        return (part for batch in self.batches() for part in batch.parts())

    def texts(self) -> Iterator[str]:
        """Whole documents."""
        held: list[bytes] = []
        for data, ends_document in self.parts():
            held.append(data)
            if ends_document:
                text = b"".join(held).decode()
                held.clear()
                yield text

    def feed(self, consume: Consume, workers: Executor, files_at_once: int) -> None:
        """Give `consume` the same documents, sooner. Several threads call it, each for some inputs.

        `workers` help to parse.
        """
        self._start().workers = workers
        for are_large, group in groupby(self._expanded(self.inputs), _is_large_local_file):
            items: Any = list(group) if are_large else group  # noqa: B031
            threads = min(len(items), files_at_once) if are_large else 1
            self._pass.chunks_ahead = 2 * files_at_once // threads
            if threads > 1:
                self._feed_at_once(items, consume, threads)
            else:
                consume(chain.from_iterable(map(self._read, items)))
        self._finish()

    def report(self, name: str) -> None:
        """Say on stderr what the last pass read as what."""
        lines = [f"Read for {name}:", *log_lines(log_record((None, self.log)))]
        counts = ((label, getattr(self.stats, key)) for key, label in FAULTS.items())
        lines += [f"{label} in {name}: {count:,}." for label, count in counts if count]
        for line in lines:
            say(line.replace("\n", r"\n"))

    def _feed_at_once(self, files: list[Any], consume: Consume, threads: int) -> None:
        stopped, pool = threading.Event(), ThreadPoolExecutor(threads, "reader")

        def feed(file: File) -> None:
            with closing(self._read(file)) as batches:
                consume(takewhile(lambda _: not stopped.is_set(), batches))

        try:
            list(pool.map(feed, files))  # It raises the fault of the first file that has one.
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def _start(self) -> Pass:
        self._pass = Pass(self.options)
        self.stats: ReadStats = self._pass.stats
        self.log: ReadLog = self._pass.log
        self._current: tuple[File, Reading, int] | None = None
        self._read_as_text: list[str] = []
        self._unread = Counter[tuple[str, bool]]()
        for file in self.files:
            self._unread[_kind(file)] += file.size or 0
        return self._pass

    def _expanded(self, inputs: Iterable[Input]) -> Iterator[File | InMemory]:
        """What only reading can tell: the files of a data set, and what an iterator yields."""
        for item in inputs:
            if isinstance(item, HubDataset):
                with explaining_hub_errors(item.name):
                    found: list[Any] = list(hub_inputs(item, self.log))
                is_folder = found and found[0].split is None and found[0].name != item.name
                yield from self._resolver.found_together(found) if is_folder else found
            elif isinstance(item, File):
                yield saved_dataset(item.path) if item.format == "saved" else item
            elif not isinstance(item.data, Iterator):
                yield item
            else:
                first = list(islice(item.data, 1))
                every = chain(first, item.data)
                if first and isinstance(first[0], os.PathLike):  # as from Path.glob
                    yield from self._expanded(self._resolver.resolve(list(every)))
                elif first and is_table(first[0]):  # as from read_csv with a chunksize
                    yield from map(InMemory, every)
                else:
                    yield InMemory(every)

    def _read(self, item: File | InMemory) -> Generator[Batch, None, None]:
        size = 0
        with Reading(item.name, self._pass, item.split) as reading:
            if item.name.startswith("hf://"):
                reading.enter_context(explaining_hub_errors(item.name))
            if isinstance(item, File):
                self._current = item, reading, self.stats.bytes
                self._unread[_kind(item)] -= item.size or 0
                batches = read_file(item, reading)
            else:
                self._current = None
                self.log.hub_sources |= hub_origins(item.data)
                batches = read_object(item.data, reading)
            for batch in batches:
                if batch.size:
                    size += batch.size
                    reading.count(bytes=batch.size, documents=len(batch.texts) - batch.is_open)
                    yield batch
        if size:
            with self._pass.lock:
                self.log.add(reading.format, size, reading.column, reading.split)
                self._read_as_text += [item.name] if reading.format == "text" else []

    def _finish(self) -> None:
        self._current = None
        self.log.passed_over += self.passed_over
        if not (self.stats.bytes or self.may_be_empty):
            raise refusal(self._why_no_text())
        as_text = sorted(self._read_as_text)
        has_rows = any(format not in (*TEXT_FORMATS, "notebook") for format, _, _ in self.log.read)
        if as_text and self.options.columns and not has_rows:
            self._pass.warn_once(
                "no column",
                f"{option('text_column')} does not apply to {as_text[0]}, which is read as plain "
                "text. If it holds rows, give it their suffix, such as .jsonl or .csv.",
            )
        found = (path for path in as_text if path in self._resolver.unnamed)
        if has_rows and (others := [path for path in found if suffix_of(path) != "txt"]):
            more = f" and {len(others) - 1:,} more files are" if others[1:] else " is"
            rows = next((Path(file.path) for file in self.files if file.has_rows), Path("*.jsonl"))
            self._pass.warn_once(
                "text beside rows",
                f"Beside the rows, {others[0]}{more} read as plain text. To read the rows alone, "
                f"pass a glob in quotes, such as '{rows.parent / '*'}{''.join(rows.suffixes)}'.",
            )

    def _why_no_text(self) -> str:
        where = self.inputs[0].name if self.inputs else "the data"
        where += f" or the {len(self.inputs) - 1} other inputs" if self.inputs[1:] else ""
        if self._pass.first_skipped:
            return f"There is no usable text in {where}. First fault: {self._pass.first_skipped}."
        if self.stats.empty_rows > len(self.inputs):
            return (
                f"There is no text in {where}: every row is empty. Check {option('text_column')}."
            )
        return f"There is no text in {where}: it is empty. Pass at least one non-empty document."


def _kind(file: File) -> tuple[str, bool]:
    """Its format, and whether it is compressed."""
    return "text" if file.format in TEXT_FORMATS else file.format, file.is_packed


def _is_large_local_file(item: File | InMemory) -> bool:
    return isinstance(item, File) and bool(item.identity) and (item.size or 0) >= BATCH_BYTES // 4


def refuse_inputs_among(
    outputs: Iterable[Path], sources: Collection[Source], message: str = _WOULD_REPLACE
) -> None:
    for path in outputs:
        if any(source.reads(path) for source in sources):
            raise refusal(message.format(path))
