"""Whatever the user calls a corpus, as a stream of UTF-8 documents."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.files import read_file
from hf_compress_bpe.corpus.hub import HubDataset, read_hub_dataset
from hf_compress_bpe.corpus.inputs import ARCHIVE_SUFFIXES, File, InMemory, resolve
from hf_compress_bpe.corpus.objects import read_object
from hf_compress_bpe.corpus.reading import Part, Reading, ReadOptions, ReadStats, refusal
from hf_compress_bpe.errors import option

_DEFAULTS = ReadOptions()


class Source:
    """Files, folders, globs, `-`, Hub addresses, data sets or strings, read lazily.

    Paths are resolved at once, so a mistyped one fails here. Pass `as_inputs(strings)` to have
    strings taken as paths whatever they look like, and `iter(strings)` to have them taken as text.
    """

    def __init__(self, data: Any, options: ReadOptions = _DEFAULTS) -> None:
        self.data, self.options = data, options
        self.stats = ReadStats()
        self.inputs = self._resolve(data)

    @cached_property
    def files(self) -> list[Path]:
        """The regular local files, sorted. Pipes are left out: a look at one would consume it."""
        return [Path(file.path) for file in self._regular_files()]

    @cached_property
    def parquet_files(self) -> list[Path]:
        """Those of `files` that are named as Parquet; far cheaper for a tree of source code."""
        return [Path(file.path) for file in self._regular_files() if file.format == "parquet"]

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

    def parts(self) -> Iterator[Part]:
        """Pairs of non-empty, valid UTF-8 and whether it ends a document."""
        reading = Reading(self.options)
        self.stats = stats = reading.stats
        for item in self.inputs:
            for part in self._read(item, reading):
                stats.bytes += len(part[0])
                stats.documents += part[1]
                yield part
        if not stats.bytes:
            raise refusal(self._why_no_text(reading))

    def texts(self) -> Iterator[str]:
        """Whole documents."""
        held: list[bytes] = []
        for data, ends_document in self.parts():
            held.append(data)
            if ends_document:
                text = b"".join(held).decode()
                held.clear()
                yield text

    def _regular_files(self) -> list[File]:
        return sorted(
            item for item in self.inputs if isinstance(item, File) and item.size is not None
        )

    def _resolve(self, data: Any) -> list[File | HubDataset | InMemory]:
        return resolve(data, has_column=self.options.text_column is not None)

    def _read(self, item: File | HubDataset | InMemory, reading: Reading) -> Iterable[Part]:
        if isinstance(item, File):
            return read_file(item, reading)
        if isinstance(item, HubDataset):
            return read_hub_dataset(item, reading)
        data = item.data
        if isinstance(data, Iterator):
            first = list(islice(data, 1))
            data = chain(first, data)
            if first and isinstance(first[0], os.PathLike):  # as from Path.glob
                found = self._resolve(list(data))
                return chain.from_iterable(self._read(each, reading) for each in found)
        return read_object(data, "the data", reading)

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
