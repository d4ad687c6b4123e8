"""One file, or standard input, to the reader for its format."""

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import BinaryIO

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.delimited import read_delimited
from hf_compress_bpe.corpus.inputs import ARCHIVE_SUFFIXES, File
from hf_compress_bpe.corpus.jsonfiles import read_json, starts_as_json_lines
from hf_compress_bpe.corpus.parquet import read_parquet
from hf_compress_bpe.corpus.reading import Part, Reading, refusal, skipping
from hf_compress_bpe.corpus.streams import PARQUET_START, SIGNATURES, unwrap, why_not_text
from hf_compress_bpe.corpus.text import checked_chunks, divide

_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"(?:[^"\\\n]|\\.)*+"\s*,')


def read_file(file: File, reading: Reading) -> Iterable[Part]:
    if text := _small_plain_text(file):
        return [(text, True)] if reading.options.documents == "file" else divide([text], reading)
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


def _read_stream(file: File, reading: Reading) -> Iterator[Part]:
    name = "standard input" if file.path == "-" else file.path
    with ExitStack() as stack:
        try:
            if file.path == "-":
                stream = sys.stdin.buffer
            else:
                stream = stack.enter_context(open(file.path, "rb"))  # noqa: PTH123
        except OSError as error:
            reading.reject(f"Cannot read {name}: {error.strerror}")
            return
        try:
            yield from _read_content(*unwrap(stream, name), file, name, reading)
        except OSError as error:
            raise refusal(f"Cannot read {name}: {error.strerror or error}.") from None


def _read_content(
    stream: BinaryIO, head: bytes, file: File, name: str, reading: Reading
) -> Iterable[Part]:
    if file.size == 0 and not head and name.lower().endswith(ARCHIVE_SUFFIXES):
        raise refusal(f"The archive {name} is truncated to nothing. Fetch or write it again.")
    if head.startswith(PARQUET_START) or (file.format == "parquet" and head[:7] != b"version"):
        return read_parquet(stream, name, reading)
    offset = 0
    while head.startswith(codecs.BOM_UTF8, offset):
        offset += len(stream.read(len(codecs.BOM_UTF8)))
    head = head[offset:]
    if what := why_not_text(head):
        reading.reject(f"{name} is {what}", f"Pass {skipping()} to leave such files out.")
        return []
    kind = _guess_format(head, reading) if file.format == "unknown" else file.format
    if kind in ("json", "jsonl"):
        return read_json(stream, head, name, reading, named_as_lines=kind == "jsonl")
    if kind in ("csv", "tsv"):
        return read_delimited(stream, head, name, reading, delimiter="," if kind == "csv" else "\t")
    return divide(checked_chunks(stream, name, reading, offset), reading)


def _guess_format(head: bytes, reading: Reading) -> str:
    """For a pipe, or a file without an extension."""
    if _JSON_START.match(head) or starts_as_json_lines(head):
        return "json"
    return "text" if reading.options.text_column is None else "csv"
