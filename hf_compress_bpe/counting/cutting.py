"""Documents to blocks, a batch at a time: `split_at_markers` and `cut_blocks` on arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest

from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.reading import Part
from hf_compress_bpe.counting.markers import Markers
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.words import Words

Hash = TypeVar("Hash", int, np.ndarray)

# A corpus may be one file, so a text longer than any book counts as several documents. The last
# bits of a document's number tell its sections apart, for a corpus of only a few files.
SECTION_BITS, SECTION_BLOCKS = 3, 32
_DOCUMENT_BLOCKS = SECTION_BLOCKS << SECTION_BITS
_BATCH_BYTES = 1 << 20
_BATCH_PARTS = 1 << 14


def document_starting(block: bytes) -> int:
    return _first_section(xxh3_64_intdigest(block))


def _first_section(narrow_hash: Hash) -> Hash:
    """It fits a signed 64-bit integer."""
    return narrow_hash >> (SECTION_BITS + 1) << SECTION_BITS


class Blocks(NamedTuple):
    words: Words
    # How many blocks of its document come before each.
    positions: np.ndarray
    # The number of a document that began in an earlier batch.
    continued: int

    def documents(self, narrow_hashes: np.ndarray) -> np.ndarray:
        """For each block, a number that stands for its document and section."""
        heads = np.arange(len(self.positions)) - self.positions
        numbers = _first_section(narrow_hashes[heads.clip(0)])
        numbers[heads < 0] = self.continued
        return numbers + (self.positions // SECTION_BLOCKS).astype(np.uint64)


class _Unfinished(NamedTuple):
    """A document that goes on in the next batch."""

    uncut: bytes = b""
    position: int = 0
    number: int = 0


class Cutter:
    def __init__(self, splitter: Splitter, markers: Sequence[str]) -> None:
        self._splitter, self._markers = splitter, Markers(markers)

    def batches(self, parts: Iterable[Part | Packed]) -> Iterator[Callable[[], Blocks]]:
        """Any thread may call these, in any order."""
        held: list[bytes | memoryview] = []
        ends, size, unfinished = [0], 0, _Unfinished()
        for part in parts:
            if isinstance(part, Packed):
                yield partial(self._whole, part, _Unfinished())
                continue
            for text, ends_document in _in_pieces(part) if len(part[0]) > _BATCH_BYTES else [part]:
                held.append(text)
                size += len(text)
                if ends_document:
                    ends.append(size)
                if size - len(unfinished.uncut) < _BATCH_BYTES and len(held) < _BATCH_PARTS:
                    continue
                if ends_document:
                    yield partial(self._whole, Packed.of(held, ends), unfinished)
                    unfinished = _Unfinished()
                else:
                    blocks, unfinished = self._open(Packed.of(held, [*ends, size]), unfinished)
                    yield partial(_as_is, blocks)
                held, ends, size = [unfinished.uncut], [0], len(unfinished.uncut)
        if size:
            yield partial(self._whole, Packed.of(held, ends), unfinished)

    def _whole(self, documents: Packed, before: _Unfinished, unsettled: int = 0) -> Blocks:
        """No marker or cut is looked for in the last `unsettled` bytes."""
        words = self._markers.removed_from(Words.each_once(*documents), unsettled)
        starts, ends = words.bounds[:-1], words.bounds[1:].copy()
        ends[-1:] -= unsettled
        long = np.flatnonzero(ends - starts > MAX_BLOCK_BYTES + CONTEXT_BYTES)
        positions = np.zeros(len(starts), np.int64)
        positions[:1] = before.position
        if long.size:
            cuts = self._splitter.cuts(words.data, starts[long], ends[long])
            bounds = np.insert(words.bounds, np.searchsorted(words.bounds, cuts), cuts)
            firsts = np.searchsorted(bounds, words.bounds)
            positions = np.repeat(positions - firsts[:-1], np.diff(firsts)) + np.arange(firsts[-1])
            words = Words.each_once(words.data, bounds)
        return Blocks(words, positions % _DOCUMENT_BLOCKS, before.number)

    def _open(self, documents: Packed, before: _Unfinished) -> tuple[Blocks, _Unfinished]:
        """The last document goes on, so its last block is held back."""
        words, positions, number = self._whole(documents, before, self._markers.longest)
        position, (start, end) = int(positions[-1]), words.bounds[-2:]
        if (head := len(positions) - 1 - position) >= 0:
            number = document_starting(words.data[slice(*words.bounds[head : head + 2])].tobytes())
        blocks = Blocks(
            Words.each_once(words.data, words.bounds[:-1]), positions[:-1], before.number
        )
        return blocks, _Unfinished(words.data[start:end].tobytes(), position, number)


def _in_pieces(part: Part) -> Iterator[tuple[memoryview, bool]]:
    text, ends_document = memoryview(part[0]), part[1]
    for start in range(0, len(text), _BATCH_BYTES):
        end = start + _BATCH_BYTES
        yield text[start:end], ends_document and end >= len(text)


def _as_is(blocks: Blocks) -> Blocks:
    return blocks
