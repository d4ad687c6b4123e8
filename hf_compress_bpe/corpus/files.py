"""One file, or standard input, to the reader for its format."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from hf_compress_bpe.corpus import formats, json_files, tables
from hf_compress_bpe.corpus.batches import Batch
from hf_compress_bpe.corpus.columns import LOOKS_LIKE_ROWS, ROWS_INSPECTED, require_text
from hf_compress_bpe.corpus.csv_files import read_csv, rows_of_csv
from hf_compress_bpe.corpus.formats import File
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import Pass, Reading, Unusable, refusal, skipping
from hf_compress_bpe.corpus.rows import read_rows
from hf_compress_bpe.corpus.streams import Content, content_of, damaged
from hf_compress_bpe.corpus.text_files import read_text
from hf_compress_bpe.errors import option


class _NotText(Unusable):
    """Nobody is surprised that such a file is left out."""


def read_file(file: File, reading: Reading) -> Iterator[Batch]:
    try:
        stream = _opened(file.path, reading)
    except OSError as error:
        reading.reject(f"Cannot read {reading.name}: {error.strerror or error}")
        return
    if size := file.size:
        reading.share_read = lambda: 1.0 if stream.closed else stream.tell() / size
    try:
        content = content_of(stream, reading.name, reading.claim_much_memory)
        reading.format = _format_of(file, content.head, reading)
        yield from _read_content(stream, content, reading)
    except OSError as error:
        raise refusal(f"Cannot read {reading.name}: {error.strerror or error}.") from None
    except Unusable as fault:
        reading.reject(fault.problem, f"{fault.fix}, or pass {skipping()} to leave such files out.")
        if not isinstance(fault, _NotText):
            reading.whole.warn_once("file left out", f"{fault.problem}. Such files are left out.")


def _read_content(stream: BinaryIO, content: Content, reading: Reading) -> Iterator[Batch]:
    if reading.format in tables.SIGNATURES:
        with tables.opened_table(stream, content, reading) as table:
            yield from tables.read_table(table, reading)
    elif reading.format == "jsonl":
        yield from json_files.read_json_lines(content, reading)
    elif reading.format == "json":
        yield from read_rows(json_files.rows_of_json(content, reading), "record", reading)
    elif reading.format in ("csv", "tsv"):
        yield from read_csv(content, reading)
    elif reading.format == "notebook":
        yield from read_text(json_files.notebook_source(content, reading), reading)
    else:
        yield from read_text(content, reading)


def table_rows(path: Path) -> Iterator[Any]:
    """The whole rows of a file in any format that has rows. Those of CSV hold only strings."""
    file = File(str(path), formats.format_of(str(path)), None)
    with Reading(file.path, Pass(ReadOptions())) as reading:
        stream = _opened(file.path, reading)
        content = content_of(stream, file.path)
        reading.format = _format_of(file, content.head, reading)
        if reading.format in tables.SIGNATURES:
            with tables.opened_table(stream, content, reading) as table:
                for batch in table.batches(table.schema.names):
                    yield from tables.rows_in(batch)
        elif file.has_rows:
            read = rows_of_csv if reading.format in ("csv", "tsv") else json_files.rows_of_json
            yield from (row for _, row in read(content, reading) if row is not None)
        else:
            raise refusal(f"The name of {path} does not say that it is a table.")


def _opened(path: str, reading: Reading) -> BinaryIO:
    if path == "-":
        if sys.stdin is None:
            raise refusal("Standard input is closed. Pipe the text in, or name a file.")
        return sys.stdin.buffer
    if path.startswith("hf://"):
        from huggingface_hub import HfFileSystem

        return reading.enter_context(io.BufferedReader(HfFileSystem().open(path)))  # type: ignore
    return reading.enter_context(open(path, "rb"))  # noqa: PTH123, SIM115


def _format_of(file: File, head: bytes, reading: Reading) -> str:
    """The suffix decides. Without one, the start does. Rows are never read as text."""
    if not head and file.size == 0 and file.is_packed:
        raise damaged(f"The archive {reading.name}", "it is empty")
    for format, signature in tables.SIGNATURES.items():
        if head.startswith(signature):
            return format
    if what := formats.why_not_text(file, head):
        raise _NotText(f"{reading.name} is {what[0]}", what[1])
    start, wanted = formats.decoded(head), reading.options.wanted[0]
    # JSON and JSON Lines are often saved under each other's name.
    first, _, rest = start.lstrip().partition("\n")
    if file.format == "jsonl" and (first.startswith("[") or first.strip() == "{"):
        return "json"
    if file.format == "json" and formats.json_type(first) is dict and rest.strip():
        return "jsonl"
    if file.format not in formats.TEXT_FORMATS:
        return file.format
    suffix = formats.suffix_of(file.path)
    rows = None if suffix in formats.PROSE else formats.format_of_rows(start, wanted)
    if file.format == "unknown" and (wanted or rows in ("json", "jsonl")):
        return rows or "csv"
    if rows and wanted:
        return rows
    if file.format == formats.SOURCE_CODE and rows in (None, "json"):
        return file.format if suffix in formats.ROW_FORMATS else "text"
    if rows:
        raise Unusable(
            f"{reading.name} {LOOKS_LIKE_ROWS}",
            f"Name the column with {option('text_column')}, or end the file's name in .{rows}, or "
            "in .md if it is prose",
        )
    if file.path == "-":
        require_text(start.splitlines()[:ROWS_INSPECTED], "Standard input", reading)
    return "text"
