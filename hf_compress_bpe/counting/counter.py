"""Exact word counts, made by several threads within a memory budget, and the commonest kept."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.batches import BATCH_BYTES, BATCH_ROWS
from hf_compress_bpe.counting.sample import WeightedBlock
from hf_compress_bpe.counting.spill import Spill
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.table import WordTable
from hf_compress_bpe.counting.words import NO_HOLDERS, Words
from hf_compress_bpe.jit.kernels import interruptibly
from hf_compress_bpe.memory import release_free_memory

# Each thread has a table of its own, and some tens of megabytes for its batch.
_MIN_BYTES_PER_THREAD = 60_000_000

HolderOf = Callable[[bytes], int]


class WordCounter:
    """Use it as a context manager: add text, then read `totals` once."""

    def __init__(
        self,
        splitter: Splitter,
        *,
        threads: int,
        max_bytes: int,
        damp: bool,
        skip_secrets: bool = False,
        holders: int = 0,
    ) -> None:
        self._words_of = partial(splitter.count, damp=damp, skip_secrets=skip_secrets)
        self._max_bytes, self._holders = max_bytes, holders
        self._threads = max(min(threads, max_bytes // _MIN_BYTES_PER_THREAD), 1)
        self._spill = Spill(holders)
        share = max_bytes // self._threads
        self._tables = [WordTable(share, self._spill.write, holders) for _ in range(self._threads)]
        # A worker keeps its table, so the common words stay in its core's cache.
        self._worker = worker = threading.local()
        unclaimed = list(range(self._threads))
        self.workers = ThreadPoolExecutor(
            self._threads, "worker", lambda: setattr(worker, "number", unclaimed.pop())
        )
        self._most_waiting = 2 * self._threads + 1
        self._places = threading.Semaphore(self._most_waiting)
        self._faults: list[BaseException] = []

    def __enter__(self) -> "WordCounter":
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.shutdown(wait=False, cancel_futures=True)
        self._spill.close()

    def add_blocks(
        self, blocks: Iterable[bytes], weight: int = 1, holder_of: HolderOf | None = None
    ) -> None:
        """A negative weight takes back blocks that were added, and 0 adds only their holders."""
        listed = partial(_listed, holder_of)
        batch: list[bytes] = []
        size = 0
        for block in blocks:
            batch.append(block)
            size += len(block)
            if size >= BATCH_BYTES or len(batch) == BATCH_ROWS:
                self.add_made(partial(listed, batch), weight)
                batch, size = [], 0
        if batch:
            self.add_made(partial(listed, batch), weight)

    def add_weighted_blocks(
        self, blocks: Iterable[WeightedBlock], holder_of: HolderOf | None = None
    ) -> None:
        by_weight: dict[int, list[bytes]] = {}
        for block, weight in blocks:
            by_weight.setdefault(weight, []).append(block)
        for weight, group in by_weight.items():
            self.add_blocks(group, weight, holder_of)

    def add(self, words: Words, weight: int = 1) -> None:
        self._start(lambda: words, weight)

    def add_made(self, make_blocks: Callable[[], Words], weight: int = 1) -> None:
        """A worker makes the blocks. Several threads may call this at once."""

        def words() -> Words:
            blocks = make_blocks()
            return self._words_of(blocks if self._holders else blocks._replace(holders=NO_HOLDERS))

        self._start(words, weight)

    def wait(self) -> None:
        """Until all that was added is counted."""
        for _ in range(self._most_waiting):
            self._places.acquire()
        self._places.release(self._most_waiting)
        self._raise_fault()

    def totals(self) -> Iterator[Words]:
        """Each word once, in one or more chunks."""
        self.wait()
        tables, self._tables = self._tables, []
        while tables[2:]:
            # Two by two, so that the workers share it.
            drained = [tables.pop() for _ in range(len(tables) // 2)]
            list(self.workers.map(lambda table, other: table.add(other.drain()), tables, drained))
        self.workers.shutdown()  # The threads' buffers go with them.
        table, *others = tables
        rest = [table.add_what_fits(other.drain()) for other in others]
        words = Words.joined([table.drain(), *rest]) if rest else table.drain()
        del rest
        release_free_memory()
        if not self._spill:
            yield _counted(words)
            return
        self._spill.write(words)
        del words
        release_free_memory()
        for runs in self._spill.ranges(self._max_bytes // 2):
            # Ranges are sized to fit. Should one not, growing is better than counting wrong.
            table = WordTable.unbounded(self._holders)
            for words in runs:
                table.add(words)
            yield _counted(table.drain())

    def _start(self, make_words: Callable[[], Words], weight: int) -> None:
        self._raise_fault()
        self._places.acquire()
        try:
            self.workers.submit(self._count, make_words, weight).add_done_callback(self._finish)
        except RuntimeError:  # The run has stopped, and other readers must not wait for this place.
            self._places.release()
            raise

    def _finish(self, job: Future[None]) -> None:
        if not job.cancelled() and (fault := job.exception()):
            self._faults.append(fault)
        self._places.release()

    def _raise_fault(self) -> None:
        if self._faults:
            raise self._faults[0]

    def _count(self, make_words: Callable[[], Words], weight: int) -> None:
        words, table = make_words(), self._tables[self._worker.number]
        table.add(words if weight == 1 else words._replace(counts=words.counts * weight))


def _listed(holder_of: HolderOf | None, blocks: list[bytes]) -> Words:
    words = Words.listed(blocks)
    if holder_of is None:
        return words
    return words._replace(holders=np.array([[holder_of(block)] for block in blocks], np.uint64))


def _counted(words: Words) -> Words:
    """Taking blocks back from a shard that had another split can leave a count below 0."""
    is_left = words.counts > 0
    return words if is_left.all() else words.take(is_left.nonzero()[0])


class Selection(NamedTuple):
    words: Words
    # Words counted less often than this are left out, and so are some counted just as often.
    threshold: int | None
    left_out_share: float


def keep_commonest(chunks: Iterable[Words], max_symbols: int) -> Selection:
    """Take words by falling count, then rising hash, until they fill `max_symbols`.

    A word takes its length plus one. How the words are chunked makes no difference.
    """
    held: list[Words] = []
    symbols = offered = 0
    text_bytes = 0.0
    for chunk in chunks:
        held.append(chunk)
        offered += len(chunk.counts)
        text_bytes += chunk.text_bytes
        symbols += chunk.bounds[-1] + len(chunk.counts)
        if symbols > 2 * max_symbols:
            held = [_trimmed(Words.joined(held), max_symbols)]
            symbols = max_symbols
    words = _trimmed(held[0] if len(held) == 1 else Words.joined(held), max_symbols)
    if len(words.counts) == offered:
        return Selection(words, None, 0.0)
    return Selection(words, int(words.counts.min()), 1 - words.text_bytes / text_bytes)


def _trimmed(words: Words, max_symbols: int) -> Words:
    if words.bounds[-1] + len(words.counts) <= max_symbols:
        return words
    order = interruptibly(np.lexsort, (words.hashes(), -words.counts))
    last = np.searchsorted(np.cumsum(words.lengths[order] + 1), max_symbols)
    return words.take(order[: last + 1])
