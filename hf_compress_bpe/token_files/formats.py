"""The formats of token files. All hold little-endian ids; they differ in what comes with them."""

import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.display import printable
from hf_compress_bpe.token_files.options import FormatName

# Megatron counts a document's tokens in an int32.
_LARGE_SHARD = 2_000_000_000


class Contents(NamedTuple):
    """Of one finished shard."""

    tokens: int
    # Bytes for each token: 2 or 4.
    width: int
    documents: int
    # Yields where the documents end, in tokens, a chunk at a time.
    ends: Callable[[], Iterator[np.ndarray]]
    tokenizer: str


Chunks = Iterable[bytes]


class Format(NamedTuple):
    suffix: str
    usual_tokens: int
    header_bytes: int = 0
    header: Callable[[Contents], bytes] = lambda _: b""
    # The files beside each shard, by suffix. With an index, a shard holds whole documents.
    indexes: dict[str, Callable[[Contents], Chunks]] = {}
    # Its reader takes every file in a folder, so the validation part must not lie beside the rest.
    reads_folders: bool = False


def _llm_c_header(shard: Contents) -> bytes:
    # The wide kind is that of llm.c's Llama 3.
    magic, version = (20240520, 1) if shard.width == 2 else (20240801, 7)
    return struct.pack("<256i", magic, version, shard.tokens, *[0] * 253)


def _megatron_index(shard: Contents) -> Iterator[bytes]:
    """Each document is one sequence."""

    def bounds() -> Iterator[np.ndarray]:
        start = 0
        for ends in shard.ends():
            yield np.append(start, ends)
            start = ends[-1]

    type_code = 8 if shard.width == 2 else 4
    yield b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, type_code, shard.documents, shard.documents + 1)
    yield from (np.diff(each).astype("<i4").tobytes() for each in bounds())
    yield from ((each[:-1] * shard.width).astype("<i8").tobytes() for each in bounds())
    yield struct.pack("<q", 0)
    done = 0
    for ends in shard.ends():
        yield np.arange(done + 1, done + len(ends) + 1, dtype="<i8").tobytes()
        done += len(ends)


def _datatrove_index(shard: Contents) -> Iterator[bytes]:
    return (ends.astype("<u8").tobytes() for ends in shard.ends())


def _datatrove_metadata(shard: Contents) -> Iterator[bytes]:
    """nanotron splits the first line at `|`, and loads the tokenizer by that name."""
    name = printable(shard.tokenizer).replace("|", " ")
    yield f"{name}|{shard.width}\n{shard.tokens}\n{shard.tokens:,} T".encode()


FORMATS: dict[FormatName, Format] = {
    # nanoGPT reads one file.
    "bin": Format(".bin", sys.maxsize),
    "llm.c": Format(".bin", 100_000_000, header_bytes=1024, header=_llm_c_header),
    "megatron": Format(".bin", _LARGE_SHARD, indexes={".idx": _megatron_index}),
    "datatrove": Format(
        ".ds",
        _LARGE_SHARD,
        indexes={".ds.index": _datatrove_index, ".ds.metadata": _datatrove_metadata},
        reads_folders=True,
    ),
}
