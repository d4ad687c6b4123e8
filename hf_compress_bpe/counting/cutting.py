"""Documents to blocks, a batch at a time: `split_at_markers` and `cut_blocks` on arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.reading import Part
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


class _Unfinished(NamedTuple):
    """A document that goes on in the next batch."""

    uncut: bytes = b""
    document: int = 0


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
                elif size - ends[-1] > holders.LONG_BYTES or (unfinished.uncut and not ends[-1]):
                    blocks, unfinished = self._open(Packed.of(held, [*ends, size]), unfinished)
                    yield partial(_as_is, blocks)
                else:  # The open document's number needs more of its text.
                    continue
                held, ends, size = [unfinished.uncut], [0], len(unfinished.uncut)
        if size:
            yield partial(self._whole, Packed.of(held, ends), unfinished)

    def _whole(self, packed: Packed, before: _Unfinished, unsettled: int = 0) -> Blocks:
        """No marker or cut is looked for in the last `unsettled` bytes."""
        words = Words.each_once(*packed)
        documents, lengths = holders.documents_of(words), words.lengths
        if before.uncut:
            documents[0], lengths[0] = before.document, 0
        words = self._markers.removed_from(words._replace(holders=documents[:, None]), unsettled)
        starts, ends = words.bounds[:-1], words.bounds[1:].copy()
        ends[-1:] -= unsettled
        if (long := np.flatnonzero(ends - starts > MAX_BLOCK_BYTES + CONTEXT_BYTES)).size:
            words = words.divided(self._splitter.cuts(words.data, starts[long], ends[long]))
        return Blocks(words, int(lengths.max(initial=0, where=lengths <= holders.LONG_BYTES)))

    def _open(self, packed: Packed, before: _Unfinished) -> tuple[Blocks, _Unfinished]:
        """The last document goes on, so its last block is held back."""
        (data, bounds, counts, documents), longest = self._whole(
            packed, before, self._markers.longest
        )
        blocks = Blocks(Words(data, bounds[:-1], counts[:-1], documents[:-1]), longest)
        return blocks, _Unfinished(data[bounds[-2] : bounds[-1]].tobytes(), int(documents[-1, 0]))


def _in_pieces(part: Part) -> Iterator[tuple[memoryview, bool]]:
    text, ends_document = memoryview(part[0]), part[1]
    for start in range(0, len(text), _BATCH_BYTES):
        end = start + _BATCH_BYTES
        yield text[start:end], ends_document and end >= len(text)


def _as_is(blocks: Blocks) -> Blocks:
    return blocks
