"""Whatever the user calls a corpus, as a stream of UTF-8 documents."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, cast

from hf_compress_bpe.corpus.account import Account, account_lines, account_record
from hf_compress_bpe.corpus.bulk.crew import Crew
from hf_compress_bpe.corpus.bulk.lanes import is_local_file, read_in_lanes, suits_lanes
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.folders import SavedDataset, how_to_pass
from hf_compress_bpe.corpus.forecast import Forecast
from hf_compress_bpe.corpus.formats import ARCHIVE_SUFFIXES, File, suffix_of
from hf_compress_bpe.corpus.hub import HubDataset, explaining_hub_errors, hub_inputs
from hf_compress_bpe.corpus.inputs import Input, Resolver
from hf_compress_bpe.corpus.objects import InMemory, is_table
from hf_compress_bpe.corpus.one_input import AS_TEXT, read_input
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import FAULTS, Part, Reading, refusal
from hf_compress_bpe.errors import option
from hf_compress_bpe.progress import say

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

    def __init__(self, data: Any, options: ReadOptions = _DEFAULTS) -> None:
        self.data, self.options = data, options
        self._resolver = Resolver(has_column=options.text_column is not None)
        self.inputs = self._resolver.resolve(data)
        self._start()

    @staticmethod
    def joining(sources: Sequence["Source"]) -> "Source":
        first, *others = sources
        for other in others:
            first.inputs += other.inputs
            first._resolver.left_out |= other._resolver.left_out
            first._resolver.passed_over += other._resolver.passed_over
            first._resolver.unnamed |= other._resolver.unnamed
        return first

    @cached_property
    def files(self) -> list[Path]:
        """The regular local files, sorted. Pipes are left out: a look at one would consume it."""
        return sorted(Path(file.path) for file in self._regular_files())

    @cached_property
    def parquet_files(self) -> list[Path]:
        """Those of `files` that are named as Parquet; far cheaper for a tree of source code."""
        paths = sorted(file.path for file in self._regular_files() if file.format == "parquet")
        return list(map(Path, paths))

    @cached_property
    def size_hint(self) -> int | None:
        """The bytes of text to expect, if all of it is in plain text files."""
        total = 0
        for item in self.inputs:
            if not isinstance(item, File) or item.size is None:
                return None
            if item.format not in ("text", "unknown") or item.path.endswith(ARCHIVE_SUFFIXES):
                return None
            total += item.size
        return total

    def expected_bytes(self) -> float:
        """While reading: the text in all of the files, going by those read so far."""
        return self._forecast.text_bytes(self.stats.bytes, self._reading.current.share_read())

    def reads(self, path: Path) -> bool:
        """Whether this file is one of the inputs, or left out of them, under any name."""
        if not path.is_file():
            return False
        status, folders = path.stat(), path.resolve().parents
        return any(
            item.identity == (status.st_dev, status.st_ino)
            if isinstance(item, File)
            else isinstance(item, SavedDataset) and Path(item.path).resolve() in folders
            for item in chain(self.inputs, self._resolver.left_out)
        )

    def parts(self) -> Iterator[Part]:
        """Pairs of non-empty, valid UTF-8 and whether it ends a document."""
        return cast(Iterator[Part], self._pass(None))

    def feed(self, crew: Crew) -> None:
        """Give the crew the same documents as `parts` does, sooner and in any order."""
        crew.consume(self._pass(crew))

    def texts(self) -> Iterator[str]:
        """Whole documents."""
        held: list[bytes] = []
        for data, ends_document in self.parts():
            held.append(data)
            if ends_document:
                text = b"".join(held).decode()
                held.clear()
                yield text

    def report(self, name: str) -> None:
        """Say on stderr what the last pass read as what."""
        lines = [f"Read for {name}:", *account_lines(account_record((None, self.account)))]
        counts = ((label, getattr(self.stats, key)) for key, label in FAULTS.items())
        lines += [f"{label} in {name}: {count:,}." for label, count in counts if count]
        for line in lines:
            say(line.replace("\n", r"\n"))

    def _pass(self, crew: Crew | None) -> Iterator[Part | Packed]:
        reading = self._start(crew)
        yield from self._read_all(self.inputs, reading)
        reading.account.passed_over += self._resolver.passed_over
        reading.account.passed_over.update(self._resolver.left_out.values())
        if not reading.stats.bytes:
            raise refusal(self._why_no_text(reading))

    def _start(self, crew: Crew | None = None) -> Reading:
        self._reading = Reading(self.options, crew=crew)
        self._forecast = Forecast(self._regular_files)
        self.stats = self._reading.stats
        self.account: Account = self._reading.account
        return self._reading

    def _regular_files(self) -> list[File]:
        return [item for item in self.inputs if isinstance(item, File) and item.size is not None]

    def _read_all(self, inputs: Sequence[Input], reading: Reading) -> Iterator[Part | Packed]:
        read_as: list[tuple[File, str]] = []
        for _, group in groupby(inputs, is_local_file):
            items: list[Any] = list(group)
            if (crew := reading.crew) and crew.lanes > 1 and suits_lanes(items):
                read = partial(read_input, options=self.options)
                read_as += zip(items, read_in_lanes(items, read, reading, crew), strict=True)
                continue
            for item in items:
                yield from self._read(item, reading)
                if isinstance(item, File):
                    read_as.append((item, reading.current.format))
        self._warn_of_text_files(
            [file.path for file, format in read_as if format in AS_TEXT],
            [file.path for file, format in read_as if format and format not in AS_TEXT],
        )

    def _read(self, item: Input, reading: Reading) -> Iterator[Part | Packed]:
        if isinstance(item, InMemory) and isinstance(item.data, Iterator):
            first = list(islice(item.data, 1))
            item = item._replace(data=chain(first, item.data))
            if first and isinstance(first[0], os.PathLike):  # as from Path.glob
                yield from self._read_all(self._resolver.resolve(list(item.data)), reading)
                return
            if first and is_table(first[0]):  # as from read_csv with a chunksize
                for table in item.data:
                    yield from self._read(item._replace(data=table), reading)
                return
        if isinstance(item, HubDataset):
            with explaining_hub_errors(item):
                found = hub_inputs(item, reading, self._resolver.found_together)
                yield from self._read_all(found, reading)
            return
        self._forecast.begin(item, reading.stats.bytes)
        yield from read_input(item, reading, self.options)

    def _warn_of_text_files(self, as_text: list[str], as_rows: list[str]) -> None:
        if as_text and not as_rows and (column := self.options.text_column) is not None:
            self._reading.warn_once(
                "no column",
                f"{option('text_column', column)} does not apply to {as_text[0]}, which shows no "
                "such column and is read as plain text. If it holds rows, give it their suffix, "
                "such as .jsonl or .csv.",
            )
        beside = self._resolver.unnamed.intersection(as_text if as_rows else ())
        if others := sorted(path for path in beside if suffix_of(path) != "txt"):
            more = f" and {len(others) - 1:,} more files are" if others[1:] else " is"
            self._reading.warn_once(
                "text beside rows",
                f"Beside the rows, {others[0]}{more} read as plain text. To read the rows alone, "
                f"{how_to_pass(as_rows, as_text)}.",
            )

    def _why_no_text(self, reading: Reading) -> str:
        names = [item[0] for item in self.inputs if not isinstance(item, InMemory)]
        where = "the data"
        if names:
            where = "standard input" if names[0] == "-" else names[0]
            where += f" or the {len(names) - 1} other inputs" if names[1:] else ""
        if reading.first_skipped:
            return f"There is no usable text in {where}. First fault: {reading.first_skipped}."
        if reading.stats.empty_rows > len(self.inputs):
            column = option("text_column")
            return f"There is no text in {where}: every row is empty. Check {column}."
        return f"There is no text in {where}: it is empty. Pass at least one non-empty document."


def refuse_inputs_among(
    outputs: Iterable[Path], sources: Collection[Source], message: str = _WOULD_REPLACE
) -> None:
    for path in outputs:
        if any(source.reads(path) for source in sources):
            raise refusal(message.format(path))
