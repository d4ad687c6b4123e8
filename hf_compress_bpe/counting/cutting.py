"""Documents to blocks, a batch at a time: `split_at_markers` and `cut_blocks` on arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.reading import Part, Turn
from hf_compress_bpe.counting import holders
from hf_compress_bpe.counting.markers import Markers
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.words import Words

_BATCH_BYTES = 1 << 20
_BATCH_PARTS = 1 << 14


class Blocks(NamedTuple):
    # The holder of each is its document, which a marker does not end.
    words: Words
    # The bytes of the longest document that is no collection.
    longest: int


# The documents that a batch's own text does not tell, by their place in it: one that began in an
# earlier batch, and the turns of a row.
_Known = dict[int, int]


class Cutter:
    def __init__(self, splitter: Splitter, markers: Sequence[str]) -> None:
        self._splitter, self._markers = splitter, Markers(markers)

    def batches(self, parts: Iterable[Part | Packed]) -> Iterator[Callable[[], Blocks]]:
        """Any thread may call these, in any order."""
        held: list[bytes | memoryview] = []
        known: _Known = {}
        ends, size, carried, row, document = [0], 0, 0, b"", 0
        for part in parts:
            if isinstance(part, Packed):
                yield partial(self._whole, part, {})
                continue
            if isinstance(turn := part[0], Turn):
                if turn.row is not row:
                    row, document = turn.row, holders.document_of(turn.row)
                known[len(ends) - 1] = document
            for text, ends_document in _in_pieces(part) if len(part[0]) > _BATCH_BYTES else [part]:
                held.append(text)
                size += len(text)
                if ends_document:
                    ends.append(size)
                if size - carried < _BATCH_BYTES and len(held) < _BATCH_PARTS:
                    continue
                if ends_document:
                    yield partial(self._whole, Packed.of(held, ends), known)
                    uncut, known = b"", {}
                elif size - ends[-1] > holders.LONG_BYTES or len(ends) - 1 in known:
                    blocks, uncut, known = self._open(Packed.of(held, [*ends, size]), known)
                    yield partial(_as_is, blocks)
                else:  # The open document's number needs more of its text.
                    continue
                held, ends, size, carried = [uncut], [0], len(uncut), len(uncut)
        if size:
            yield partial(self._whole, Packed.of(held, ends), known)

    def _whole(self, packed: Packed, known: _Known, unsettled: int = 0) -> Blocks:
        """No marker or cut is looked for in the last `unsettled` bytes."""
        words = Words.each_once(*packed)
        documents, lengths = holders.documents_of(words), words.lengths
        documents[list(known)], lengths[list(known)] = np.array([*known.values()], np.uint64), 0
        words = self._markers.removed_from(words._replace(holders=documents[:, None]), unsettled)
        starts, ends = words.bounds[:-1], words.bounds[1:].copy()
        ends[-1:] -= unsettled
        if (long := np.flatnonzero(ends - starts > MAX_BLOCK_BYTES + CONTEXT_BYTES)).size:
            words = words.divided(self._splitter.cuts(words.data, starts[long], ends[long]))
        return Blocks(words, int(lengths.max(initial=0, where=lengths <= holders.LONG_BYTES)))

    def _open(self, packed: Packed, known: _Known) -> tuple[Blocks, bytes, _Known]:
        """The last document goes on, so its last block is held back for the next batch."""
        words, longest = self._whole(packed, known, self._markers.longest)
        data, bounds, counts, documents = words
        blocks = Blocks(Words(data, bounds[:-1], counts[:-1], documents[:-1]), longest)
        return blocks, data[bounds[-2] : bounds[-1]].tobytes(), {0: int(documents[-1, 0])}


def _in_pieces(part: Part) -> Iterator[tuple[memoryview, bool]]:
    text, ends_document = memoryview(part[0]), part[1]
    for start in range(0, len(text), _BATCH_BYTES):
        end = start + _BATCH_BYTES
        yield text[start:end], ends_document and end >= len(text)


def _as_is(blocks: Blocks) -> Blocks:
    return blocks
