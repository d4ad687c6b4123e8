"""LZ-aware merging: a compressor tries each candidate on a validation stream."""

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.merging.choosers import Chooser, Pair, Probes
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.sequences import Merge
from hf_compress_bpe.merging.stream import Stream
from hf_compress_bpe.progress import Advance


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
