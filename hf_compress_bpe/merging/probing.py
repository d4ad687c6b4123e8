"""LZ-aware merging: a compressor tries each candidate on a validation stream."""

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.jit.kernels import kernel
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.merging.choosers import Chooser, Pair, Probes
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.sequences import Merge, Sequences
from hf_compress_bpe.progress import Advance


class Stream(NamedTuple):
    """The validation text as token ids. Each part is compressed on its own."""

    # `2 * id`, plus 1 if the token starts a piece and so cannot join the one before it.
    parts: list[np.ndarray]

    @classmethod
    def of(cls, pieces: Sequences) -> "Stream":
        marked_ids = pieces.symbols.astype(np.int32) * 2
        marked_ids[pieces.bounds[:-1][np.diff(pieces.bounds) > 0]] += 1
        return cls([marked_ids])

    @property
    def length(self) -> int:
        return sum(map(len, self.parts))

    def divided(self, parts: int) -> "Stream":
        return Stream(np.array_split(np.concatenate(self.parts), parts))

    def merged(self, left: int, right: int, token: int) -> "Stream":
        def merge(part: np.ndarray) -> np.ndarray:
            result = np.empty_like(part)
            return result[: _merge(part, left, right, token, result)]

        return Stream(list(map(merge, self.parts)))

    def serialized(self, id_type: np.dtype) -> list[bytes]:
        return [(part >> 1).astype(id_type).tobytes() for part in self.parts]


@kernel
def _merge(marked_ids: np.ndarray, left: int, right: int, token: int, result: np.ndarray) -> int:
    at = written = 0
    while at < len(marked_ids):
        marked = marked_ids[at]
        at += 1
        if at < len(marked_ids) and (marked >> 1 == left) & (marked_ids[at] == 2 * right):
            marked = 2 * token + (marked & 1)
            at += 1
        result[written] = marked
        written += 1
    return written


@dataclass(frozen=True)
class Compressor:
    name: str
    size: Callable[[bytes], int]
    id_type: np.dtype


@dataclass(frozen=True)
class Prober:
    compressor: Compressor
    chooser: Chooser
    threads: int
    checkpoint: Checkpoint

    def merge(self, engine: Engine, stream: Stream, advance: Advance) -> None:
        """Merge until the vocabulary is full or the chooser has no more candidates."""
        stream = stream.divided(self.chooser.stream_parts)
        sizes = self._sizes(stream)
        pool = ThreadPoolExecutor(self.threads)
        try:
            while engine.room > 0 and (pairs := self.chooser.candidates(engine)):
                new_id = len(engine.vocabulary.tokens)
                probes = self._probe(pool, stream, sizes, pairs, new_id)
                chosen = self.chooser.choose(probes)[: engine.room]
                streams = []
                for offset, (left, right, _) in enumerate(chosen):
                    stream = stream.merged(left, right, new_id + offset)
                    streams.append(stream)
                for pair, after in zip(chosen, pool.map(self._sizes, streams), strict=True):
                    saved = sum(sizes) - sum(after)
                    engine.apply(Merge(*pair, saved, self.compressor.name, sum(after)))
                    sizes = after
                advance(len(chosen))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _probe(
        self,
        pool: ThreadPoolExecutor,
        stream: Stream,
        sizes: list[int],
        pairs: list[Pair],
        new_id: int,
    ) -> Probes:
        def probe(pair: Pair) -> list[int]:
            merged = stream.merged(pair[0], pair[1], new_id)
            return [merged.length, *self._sizes(merged)]

        question = xxh3_64(np.concatenate(stream.parts).data)
        question.update(repr((self.compressor.name, sizes, pairs)).encode())
        rows = self.checkpoint.answer(question.hexdigest(), lambda: list(pool.map(probe, pairs)))
        saved = np.array([stream.length, *sizes]) - np.array(rows)
        return Probes(pairs, savings=saved[:, 1:], occurrences=saved[:, 0])

    def _sizes(self, stream: Stream) -> list[int]:
        sizes = list(map(self.compressor.size, stream.serialized(self.compressor.id_type)))
        try:
            return list(map(operator.index, sizes))
        except TypeError:
            raise UsageError(
                f"The objective must return a size as an int; got {type(sizes[0]).__name__}. "
                "For a compress function, pass lambda data: len(compress(data))."
            ) from None
