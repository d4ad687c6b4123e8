"""JSON Lines some megabytes at a time, parsed by the workers."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hf_compress_bpe.arrays import bounds_of, padded
from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.bulk.crew import Crew
from hf_compress_bpe.corpus.bulk.json_kernel import UNUSUAL, Keys, take_texts
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.reading import Part, Reading
from hf_compress_bpe.corpus.rows import Rows
from hf_compress_bpe.corpus.streams import chunks_of, joined

# Reads a stream whose first line has this number.
ReadSlowly = Callable[[BinaryIO, int], Iterator[Part]]

_OPENING_SHARE = 32
# From a longer line on, the ordinary reader takes over, since it watches the memory budget.
_LONGEST_IN_PARTS = 8


def read_in_bulk(
    stream: BinaryIO, slowly: ReadSlowly, rows: Rows, reading: Reading, crew: Crew, row_limit: int
) -> Iterator[Part | Packed]:
    lines, number = _Lines(stream, row_limit), 1

    def read_slowly(text: bytes) -> Generator[Part, None, None]:
        nonlocal number
        yield from slowly(BytesIO(text), number)
        number += text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")

    # The first rows settle the column.
    for chunk in lines.chunks(limits.PART_BYTES // _OPENING_SHARE + 1):
        yield from read_slowly(chunk)
        if reading.current.is_inspected:
            break
    keys = rows.plain_keys
    chunks = lines.chunks(crew.parts_per_job * limits.PART_BYTES) if keys else ()
    for parsed in crew.mapped(partial(_parsed, _as_arrays(keys)), chunks):
        if 2 * np.count_nonzero(parsed.lengths == UNUSUAL) > len(parsed.lengths):
            reading.go_alone()
        done, stop = 0, len(parsed.lengths)
        for first, after in parsed.unusual_runs:
            if rows.plain_keys != keys:
                break
            number, done = number + first - done, after
            yield from read_slowly(parsed.lines(first, after))
        # An unusual row can change the column, and then what was taken after it does not count.
        stop = stop if rows.plain_keys == keys else done
        number += stop - done
        reading.stats.empty_rows += int(np.count_nonzero(parsed.lengths[:stop] == 0))
        if (texts := parsed.texts_before(stop)).documents:
            yield texts
        if stop < len(parsed.lengths):
            yield from read_slowly(parsed.lines(stop, len(parsed.lengths)))
    if not lines.is_at_end:
        reading.go_alone()
    yield from slowly(lines.rest(), number)


class _Lines:
    """Chunks of whole lines, up to a line that is too long or has no line feed."""

    def __init__(self, stream: Any, row_limit: int) -> None:
        self._stream, self._row_limit = stream, row_limit
        self._left: list[bytes] | None = None
        self.is_at_end = False

    def chunks(self, size: int) -> Iterator[bytes]:
        size = min(size, self._row_limit // 2)
        longest = min(_LONGEST_IN_PARTS * limits.PART_BYTES, self._row_limit // 2)
        while self._left is None:
            pieces, missing = [], size
            try:
                while missing and (piece := self._stream.read1(missing)):
                    pieces.append(piece)
                    missing -= len(piece)
                pieces.append(self._stream.readline(longest))
            except Exception:
                # A bad line before the damage in an archive is the first fault.
                text = b"".join(pieces)
                yield text[: text.rfind(b"\n") + 1]
                raise
            text = b"".join(pieces)
            if not pieces[-1].endswith(b"\n"):
                end = text.rfind(b"\n") + 1
                text, self._left = text[:end], [text[end:]]
                self.is_at_end = len(pieces[-1]) < longest
            yield text

    def rest(self) -> BinaryIO:
        return joined(chain(self._left or (), chunks_of(self._stream)))


class _Parsed(NamedTuple):
    chunk: bytes
    line_bounds: np.ndarray
    # Of each line's text.
    lengths: np.ndarray
    texts: Packed
    # The first line of each, and the line after its last.
    unusual_runs: list[list[int]]

    def lines(self, first: int, stop: int) -> bytes:
        return self.chunk[self.line_bounds[first] : self.line_bounds[stop]]

    def texts_before(self, line: int) -> Packed:
        count = np.count_nonzero(self.lengths[:line] > 0)
        return Packed(self.texts.data, self.texts.bounds[: count + 1])


def _as_arrays(keys: tuple[str, ...]) -> Keys:
    encoded = [key.encode(errors="surrogatepass") for key in keys]
    return Keys(padded(encoded), bounds_of(np.array(list(map(len, encoded)), np.int64)))


def _parsed(keys: Keys, chunk: bytes) -> _Parsed:
    data = padded([chunk])
    lines = np.count_nonzero(data == ord("\n"))
    out, line_bounds = np.empty_like(data), np.empty(lines + 1, np.int64)
    lengths = np.empty(lines, np.int64)
    take_texts(data, keys, out, line_bounds, lengths)
    edges = np.flatnonzero(np.diff(lengths == UNUSUAL, prepend=False, append=False))
    texts = Packed(out, bounds_of(lengths[lengths > 0]))
    return _Parsed(chunk, line_bounds, lengths, texts, edges.reshape(-1, 2).tolist())
