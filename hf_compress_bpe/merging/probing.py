"""LZ-aware merging: a compressor tries each candidate on a validation stream."""

import operator
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.sequences import Merge
from hf_compress_bpe.merging.stream import Stream
from hf_compress_bpe.progress import Advance

# Of the candidates in a round of the fast mode, at most one in this many is merged.
CANDIDATES_PER_MERGE = 6
# The fast mode ends once the two halves of the stream stop agreeing on which candidates are
# good: when the correlation of their sizes, averaged over the latest rounds, is below this.
MIN_AGREEMENT = 0.2
ROUNDS_AVERAGED = 16

Pair = tuple[int, int, int]


@dataclass(frozen=True)
class Compressor:
    name: str
    size: Callable[[bytes], int]
    id_type: np.dtype


@dataclass(frozen=True)
class Prober:
    compressor: Compressor
    candidates: int
    exact: bool
    threads: int
    checkpoint: Checkpoint

    def merge(self, engine: Engine, stream: Stream, advance: Advance) -> None:
        """Merge until the vocabulary is full or, in the fast mode, probes no longer help."""
        agreements: deque[float] = deque(maxlen=ROUNDS_AVERAGED)
        per_round = 1 if self.exact else max(self.candidates // CANDIDATES_PER_MERGE, 1)
        stream = stream if self.exact else stream.halved()
        with ThreadPoolExecutor(self.threads) as pool:
            size = sum(self._sizes(stream))
            while engine.room > 0 and (pairs := engine.commonest_pairs(self.candidates)):
                new_id = len(engine.vocabulary.tokens)
                sizes = self._probe(pool, stream, pairs, new_id, size)
                ranked = [pairs[index] for index in np.argsort(sizes.sum(axis=1), kind="stable")]
                chosen = _sharing_no_token(ranked[: 2 * per_round])[: min(per_round, engine.room)]
                streams = []
                for offset, (left, right, _) in enumerate(chosen):
                    stream = stream.merged(left, right, new_id + offset)
                    streams.append(stream)
                later_sizes = map(sum, pool.map(self._sizes, streams[1:]))
                new_sizes = [int(sizes.sum(axis=1).min()), *later_sizes]
                for pair, new_size in zip(chosen, new_sizes, strict=True):
                    engine.apply(Merge(*pair, size - new_size, self.compressor.name, new_size))
                    size = new_size
                advance(len(chosen))
                if not self.exact:
                    agreements.append(_agreement(sizes))
                    if len(agreements) == ROUNDS_AVERAGED and np.mean(agreements) < MIN_AGREEMENT:
                        return

    def _probe(
        self, pool: ThreadPoolExecutor, stream: Stream, pairs: list[Pair], new_id: int, size: int
    ) -> np.ndarray:
        """For each pair, a row of the sizes that the stream's parts would have after merging it."""

        def probe(pair: Pair) -> list[int]:
            return self._sizes(stream.merged(pair[0], pair[1], new_id))

        question = xxh3_64(np.concatenate(stream.parts).data)
        question.update(repr((self.compressor.name, self.exact, size, pairs)).encode())
        sizes = self.checkpoint.answer(
            question.hexdigest(), lambda: [size for row in pool.map(probe, pairs) for size in row]
        )
        return np.reshape(sizes, (len(pairs), -1))

    def _sizes(self, stream: Stream) -> list[int]:
        sizes = list(map(self.compressor.size, stream.serialized(self.compressor.id_type)))
        try:
            return list(map(operator.index, sizes))
        except TypeError:
            raise UsageError(
                f"The objective must return a size as an int; got {type(sizes[0]).__name__}. "
                "For a compress function, pass lambda data: len(compress(data))."
            ) from None


def _sharing_no_token(pairs: Sequence[Pair]) -> list[Pair]:
    """Such pairs never overlap in the text, so merging one leaves the others' counts alone."""
    chosen: list[Pair] = []
    used: set[int] = set()
    for pair in pairs:
        if used.isdisjoint(pair[:2]):
            chosen.append(pair)
            used.update(pair[:2])
    return chosen


def _agreement(sizes: np.ndarray) -> float:
    if (sizes == sizes[0]).all(axis=0).any():
        return 0.0
    # Rounded, so that the last bit of a sum cannot decide when to stop.
    return round(float(np.corrcoef(sizes.T)[0, 1]), 6)
