"""Documents to blocks, a batch at a time: special tokens go, and long texts are divided."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.arrays import bounds_of, padded
from hf_compress_bpe.corpus.batches import BATCH_BYTES, BATCH_ROWS, LARGE_BATCH_BYTES, Batch
from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES
from hf_compress_bpe.counting import holders
from hf_compress_bpe.counting.markers import Markers
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.words import Words

# Texts that are shorter than this on average are quicker to copy than to view.
_COPIED_BYTES = 1000


class Blocks(NamedTuple):
    # The holder of each is its document, which a special token does not end.
    words: Words
    # The same one by one, and their 64-bit hashes.
    texts: Sequence[bytes | memoryview]
    hashes: np.ndarray
    # The bytes of the longest document that is no collection.
    longest: int = 0

    @classmethod
    def of(cls, words: Words, longest: int = 0) -> "Blocks":
        texts = _views(words.data, words.bounds)
        return cls(words, texts, holders.hashes_of(texts), longest)


Job = Callable[[], Blocks]


class Cutter:
    def __init__(self, splitter: Splitter, markers: Sequence[str]) -> None:
        self._splitter, self._markers = splitter, Markers(markers)

    def jobs(self, batches: Iterable[Batch]) -> Iterator[Job]:
        """Any thread may call these, in any order. Small batches share one."""
        batches = iter(batches)
        held: list[Batch] = []
        size = rows = 0
        for batch in batches:
            if batch.is_open:
                pieces = _pieces_of_document(batch, batches)
                start = _start_of_document(pieces)
                if len(start) > holders.LONG_BYTES:
                    yield from (partial(Blocks.of, each) for each in self._cut_long(start, pieces))
                    continue
                batch = Batch.of(start)
            if batch.size > LARGE_BATCH_BYTES:  # A worker needs many times its job in memory.
                words, _, _, longest = self._cut_whole([batch])
                yield from (partial(Blocks.of, each, longest) for each in words.in_chunks())
                continue
            held.append(batch)
            size, rows = size + batch.size, rows + len(batch.texts)
            if size >= BATCH_BYTES * 3 // 4 or rows >= BATCH_ROWS:
                yield partial(self._cut_whole, held)
                held, size, rows = [], 0, 0
        if held:
            yield partial(self._cut_whole, held)

    def cut(self, texts: Words, unsettled: int = 0) -> Words:
        """Each block keeps its text's count and holders. The last `unsettled` bytes stay whole."""
        words = self._markers.removed_from(texts, unsettled)
        starts, ends = words.bounds[:-1], words.bounds[1:].copy()
        ends[-1:] -= unsettled
        if (long := np.flatnonzero(ends - starts > MAX_BLOCK_BYTES + CONTEXT_BYTES)).size:
            return words.divided(self._splitter.cuts(words.data, starts[long], ends[long]))
        return words

    def _cut_whole(self, batches: list[Batch]) -> Blocks:
        data = padded(batch.content() for batch in batches)
        lengths = np.concatenate([batch.lengths() for batch in batches])
        bounds = rows = bounds_of(lengths)
        # The turns of a row lie side by side, and together they are its document.
        if has_turns := any(batch.later_turns for batch in batches):
            starts_row = np.concatenate([batch.starts_row() for batch in batches])
            rows = bounds[np.append(starts_row, True)]
            lengths = np.diff(rows)
        if has_turns or bounds[-1] > _COPIED_BYTES * len(lengths):
            documents = _views(data, rows)
        else:
            documents = [*chain.from_iterable(batch.texts.to_pylist() for batch in batches)]
        hashes = holders.hashes_of(documents)
        numbers = holders.documents_of(documents, hashes, lengths)
        numbers = numbers[np.cumsum(starts_row) - 1] if has_turns else numbers
        texts = Words.each_once(data, bounds)._replace(holders=numbers[:, None])
        longest = int(lengths.max(initial=0, where=lengths <= holders.LONG_BYTES))
        if (words := self.cut(texts)) is texts and not has_turns:
            return Blocks(words, documents, hashes, longest)
        return Blocks.of(words, longest)

    def _cut_long(self, start: bytes, rest: Iterable[memoryview]) -> Iterator[Words]:
        """A document that is never all in memory. Its last block waits for the next piece."""
        holder, uncut = np.array([[holders.document_of(start)]], np.uint64), b""
        for piece in chain.from_iterable(map(_in_pieces, chain([memoryview(start)], rest))):
            text = Words.each_once(padded([uncut, piece]), np.array([0, len(uncut) + len(piece)]))
            text = text._replace(holders=holder)
            data, bounds, counts, documents = self.cut(text, self._markers.longest)
            uncut = data[bounds[-2] : bounds[-1]].tobytes()
            yield Words(data, bounds[:-1], counts[:-1], documents[:-1])
        yield self.cut(Words.listed([uncut])._replace(holders=holder))


def _pieces_of_document(first: Batch, later: Iterator[Batch]) -> Iterator[memoryview]:
    for batch in chain([first], later):
        yield batch.content()
        if not batch.is_open:
            return


def _start_of_document(pieces: Iterator[memoryview]) -> bytes:
    """As much as its number depends on."""
    start = b""
    while len(start) <= holders.LONG_BYTES and (piece := next(pieces, None)):
        start += piece
    return start


def _in_pieces(text: memoryview) -> Iterator[memoryview]:
    size = BATCH_BYTES * 5 // 4  # A batch goes on to the end of its line, and need not be divided.
    return (text[start : start + size] for start in range(0, len(text), size))


def _views(data: np.ndarray, bounds: np.ndarray) -> list[memoryview]:
    content = data.data
    return [content[start:end] for start, end in pairwise(bounds.tolist())]
