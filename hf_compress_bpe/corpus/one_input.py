"""One file, folder or object to its reader, with what comes out inspected and accounted for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.columns import ROWS_INSPECTED
from hf_compress_bpe.corpus.files import read_file
from hf_compress_bpe.corpus.folders import SavedDataset
from hf_compress_bpe.corpus.formats import File
from hf_compress_bpe.corpus.lookalikes import BYTES_INSPECTED, check_start
from hf_compress_bpe.corpus.objects import InMemory, read_object, read_saved_dataset
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import Current, Part, Reading

AS_TEXT = ("text", "source code")


def read_input(
    item: File | SavedDataset | InMemory, reading: Reading, options: ReadOptions
) -> Iterator[Part | Packed]:
    stats, before = reading.stats, reading.stats.bytes
    reading.current = current = Current()
    reading.options = options
    if isinstance(item, File):
        current.split = item.split
        if item.column:
            reading.options = replace(options, text_column=item.column)
        parts = read_file(item, reading)
    elif isinstance(item, SavedDataset):
        parts = read_saved_dataset(item.path, reading)
    else:
        current.split = item.split
        parts = read_object(item.data, item.name, reading)
    for part in _inspected(item, parts, options.text_column, reading):
        if isinstance(part, Packed):
            stats.bytes += part.size
            stats.documents += part.documents
        else:
            stats.bytes += len(part[0])
            stats.documents += part[1]
        yield part
    if stats.bytes > before:
        reading.account.add(current.format, stats.bytes - before, current.column, current.split)
    else:
        current.format = ""


def _inspected(
    item: Any, parts: Iterable[Any], wanted: str | None, reading: Reading
) -> Iterable[Part | Packed]:
    """The same parts, of which the first are checked for being text."""
    is_stdin = isinstance(item, File) and item.path == "-"
    rest = iter(parts)

    def first() -> Iterator[Part]:
        starts = []
        for part in islice(rest, ROWS_INSPECTED):
            starts.append(part[0][:BYTES_INSPECTED])
            yield part
        if reading.current.format in AS_TEXT:
            starts = b"".join(starts).splitlines()[:ROWS_INSPECTED] if is_stdin else []
        name = item.name if isinstance(item, InMemory) else item.path
        check_start(starts, "standard input" if is_stdin else name, wanted, reading)
        reading.current.is_inspected = True

    return chain(first(), rest)
