"""One file, or standard input, to the reader for its format."""

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import BinaryIO

from hf_compress_bpe.corpus import formats, limits
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.delimited import read_delimited
from hf_compress_bpe.corpus.formats import ARCHIVE_SUFFIXES, File, suffix_of
from hf_compress_bpe.corpus.jsonfiles import read_json
from hf_compress_bpe.corpus.parquet import read_parquet
from hf_compress_bpe.corpus.reading import Part, Reading, Unusable, refusal, skipping
from hf_compress_bpe.corpus.streams import (
    HEAD_BYTES,
    PARQUET_START,
    SIGNATURES,
    TAR,
    unwrap,
    why_not_text,
)
from hf_compress_bpe.corpus.text import checked_chunks, divide
from hf_compress_bpe.errors import option

_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_file(file: File, reading: Reading) -> Iterable[Part | Packed]:
    text = _small_plain_text(file)
    with suppress(Unusable):  # It is raised again below, where the file can be left out.
        if text and _decide_format(file, text[:HEAD_BYTES], reading) == "text":
            is_whole = reading.options.documents == "file"
            return [(text, True)] if is_whole else divide([text], reading)
    return _read_stream(file, reading)


def _small_plain_text(file: File) -> bytes | None:
    """Most files of a source tree, in three system calls. Anything unusual gives None."""
    if file.format != "text" or not file.size or file.size > limits.PART_BYTES:
        return None
    try:
        descriptor = os.open(file.path, _READ_BYTES)
        try:
            data = os.read(descriptor, file.size + 1)
        finally:
            os.close(descriptor)
        data.decode()
    except (OSError, UnicodeDecodeError):
        return None
    plain = len(data) == file.size and 0 not in data and not data.startswith(SIGNATURES)
    return data if plain else None


def _read_stream(file: File, reading: Reading) -> Iterator[Part | Packed]:
    name = "standard input" if file.path == "-" else file.path
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(_opened(file.path))
        except OSError as error:
            reading.reject(f"Cannot read {name}: {error.strerror or error}")
            return
        if size := file.size:
            reading.current.share_read = lambda: stream.tell() / size
            stack.callback(setattr, reading.current, "share_read", lambda: 1.0)
        reading.current.standing = file.standing
        read_before = reading.stats.bytes
        try:
            yield from _read_content(*unwrap(stream, name, reading.go_alone), file, name, reading)
        except OSError as error:
            raise refusal(f"Cannot read {name}: {error.strerror or error}.") from None
        except Unusable as fault:
            if reading.stats.bytes > read_before:
                raise  # What was used of it cannot be taken back.
            reading.leave_out_file(fault)


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    if path == "-":
        if sys.stdin is None:
            raise refusal("Standard input is closed. Pipe the text in, or name a file.")
        return nullcontext(sys.stdin.buffer)
    if path.startswith("hf://"):
        from huggingface_hub import HfFileSystem

        return io.BufferedReader(HfFileSystem().open(path))  # type: ignore[arg-type]
    return open(path, "rb")  # noqa: PTH123


def _read_content(
    stream: BinaryIO, head: bytes, file: File, name: str, reading: Reading
) -> Iterable[Part | Packed]:
    if file.size == 0 and not head and name.lower().endswith(ARCHIVE_SUFFIXES):
        raise refusal(f"The archive {name} is truncated to nothing. Fetch or write it again.")
    if head.startswith(PARQUET_START) or (file.format == "parquet" and head[:7] != b"version"):
        return read_parquet(stream, name, reading, is_local=file.is_local)
    offset = 0
    while head.startswith(codecs.BOM_UTF8, offset):
        offset += len(stream.read(len(codecs.BOM_UTF8)))
    head = head[offset:]
    what = TAR if formats.is_named_as_tar(file.path) else why_not_text(head)
    if what:
        reading.reject(f"{name} is {what}", f"Pass {skipping()} to leave such files out.")
        return []
    kind = _decide_format(file, head, reading)
    if kind in ("json", "jsonl"):
        return read_json(stream, head, name, reading, named_as_lines=kind == "jsonl")
    if kind in ("csv", "tsv"):
        reading.go_alone()
        return read_delimited(stream, head, name, reading, delimiter="," if kind == "csv" else "\t")
    return divide(checked_chunks(stream, name, reading, offset), reading)


def _decide_format(file: File, head: bytes, reading: Reading) -> str:
    """A table's suffix decides, then a named column. Rows are never read as text."""
    wanted, suffix = reading.options.text_column, suffix_of(file.path)
    if file.format in formats.TEXT_TABLES:
        return file.format
    if file.format == "unknown" and formats.starts_as_json(head):
        return "json"
    # A notebook has keys such as "text", and Markdown has tables, but neither is rows.
    is_prose = suffix in formats.PROSE_SUFFIXES
    rows = None if is_prose else formats.format_of_rows(head, wanted)
    if file.format == "unknown" and wanted:
        return rows or "csv"
    if wanted and not (rows or is_prose):  # The name may be misspelt.
        rows = formats.format_of_rows(head, None)
    rows = None if is_prose else formats.inner_format(file.path) or rows
    if rows and wanted:
        return rows
    # Schemas and settings in source code often have a key such as "text", but are not packed.
    is_packed = file.standing and file.path.endswith(ARCHIVE_SUFFIXES)
    is_settings = file.standing == "source code" and rows == "json"
    is_json = suffix == "txt" and formats.starts_as_json(head)
    if (rows and not is_settings) or is_packed or is_json:
        name = "Standard input" if file.path == "-" else file.path
        raise Unusable(
            f"{name} looks like rows, whose syntax and other columns would be read as text",
            f"Name the column with {option('text_column')}. If that is not enough, end the file's "
            "name in .json or .csv, or in .md if it is prose",
        )
    reading.current.format = "source code" if file.standing else "text"
    return "text"
