"""Writing the training or the validation part, shard after shard, in the stage.

The counts say how much of each file holds. A run that goes on from earlier counts writes over the
rest, so no file is cut to its size until all is encoded.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hf_compress_bpe.token_files.folder import staged
from hf_compress_bpe.token_files.formats import Contents, Format
from hf_compress_bpe.tokenizer.saving import sync_file

_CHUNK = 1 << 20
# A shard's first file has its ids. Beside it in the stage are the ends of its documents.
_IDS, _ENDS = 0, "ends"
_END = np.dtype("<i8")


@dataclass
class Shard:
    tokens: int = 0
    # How many documents have ended in it, and where the last one did.
    ends: int = 0
    last_end: int = 0


class PartWriter:
    def __init__(
        self, folder: Path, name: str, format: Format, dtype: np.dtype, limit: int
    ) -> None:
        self._folder, self.name, self._format, self._dtype = folder, name, format, dtype
        self._limit = limit
        self.shards: list[Shard] = []
        self._unsynced: set[Path] = set()

    def damaged_files(self) -> Iterator[Path]:
        """Those that hold less than the counts say."""
        for at, shard in enumerate(self.shards):
            ids, ends = self._path(at, _IDS), self._path(at, _ENDS)
            for path, size in (ids, self._offset(shard.tokens)), (ends, shard.ends * _END.itemsize):
                if not path.exists() or path.stat().st_size < size:
                    yield path

    def add(self, ids: np.ndarray, ends: np.ndarray) -> None:
        """`ends` are the places in `ids` at which a document ends."""
        while len(ids) or len(ends):
            if not self.shards or (len(ids) and self.shards[-1].tokens == self._limit):
                self._next_shard()
            room = min(self._limit - self.shards[-1].tokens, len(ids))
            fitting = np.searchsorted(ends, room, "right")
            self._append(ids[:room], ends[:fitting])
            ids, ends = ids[room:], ends[fitting:] - room

    def sync(self) -> None:
        while self._unsynced:
            sync_file(self._unsynced.pop())

    def finish(self, subfolder: str, tokenizer: str) -> list[dict[str, Any]]:
        """Complete each shard, and list it with its files. This can be repeated."""
        listed, digits = [], max(5, len(str(len(self.shards))))
        for at, shard in enumerate(self.shards):
            stem = subfolder + self.name + (f"-{at:0{digits}d}" if self.shards[1:] else "")
            documents = shard.ends + (shard.last_end < shard.tokens)
            ends = partial(self._ends_of, at)
            contents = Contents(shard.tokens, self._dtype.itemsize, documents, ends, tokenizer)
            self._write(self._path(at, _IDS), 0, self._format.header(contents))
            os.truncate(self._path(at, _IDS), self._offset(shard.tokens))
            for place, chunks in enumerate(self._format.indexes.values(), _IDS + 1):
                with self._path(at, place).open("wb") as file:
                    file.writelines(chunks(contents))
                self._unsynced.add(self._path(at, place))
            files = [stem + suffix for suffix in (self._format.suffix, *self._format.indexes)]
            listed.append({"files": files, "tokens": shard.tokens, "documents": documents})
        self.sync()
        return listed

    def _next_shard(self) -> None:
        """Where documents are indexed, an unfinished one moves along, unless it fills a shard."""
        self.shards.append(Shard())
        if self._format.indexes and self.shards[1:] and (full := self.shards[-2]).last_end:
            path = self._path(len(self.shards) - 2, _IDS)
            for start in range(full.last_end, full.tokens, _CHUNK):
                count = min(_CHUNK, full.tokens - start)
                moved = np.fromfile(path, self._dtype, count, offset=self._offset(start))
                self._append(moved, np.empty(0, _END))
            full.tokens = full.last_end

    def _append(self, ids: np.ndarray, ends: np.ndarray) -> None:
        at, shard = len(self.shards) - 1, self.shards[-1]
        ends = shard.tokens + ends
        ends = ends[np.diff(ends, prepend=shard.last_end) > 0].astype(_END)  # none is empty
        self._write(self._path(at, _IDS), self._offset(shard.tokens), ids.data)
        self._write(self._path(at, _ENDS), shard.ends * _END.itemsize, ends.data)
        shard.tokens += len(ids)
        shard.ends += len(ends)
        shard.last_end = int(ends[-1]) if len(ends) else shard.last_end

    def _ends_of(self, at: int) -> Iterator[np.ndarray]:
        shard, path = self.shards[at], self._path(at, _ENDS)
        for done in range(0, shard.ends, _CHUNK):
            yield np.fromfile(
                path, _END, min(_CHUNK, shard.ends - done), offset=done * _END.itemsize
            )
        if shard.last_end < shard.tokens:
            yield np.array([shard.tokens], _END)

    def _write(self, path: Path, offset: int, content: bytes | memoryview) -> None:
        with path.open("r+b" if path.exists() else "wb") as file:
            file.seek(offset)
            file.write(content)
            if sys.platform == "linux":  # The disk then starts on it now, and not at the next sync.
                os.posix_fadvise(file.fileno(), offset, 0, os.POSIX_FADV_DONTNEED)
        self._unsynced.add(path)

    def _offset(self, tokens: int) -> int:
        return self._format.header_bytes + tokens * self._dtype.itemsize

    def _path(self, at: int, file: int | str) -> Path:
        return staged(self._folder, self.name, at, file)
