"""How long the token stream is, and how small general-purpose compressors make it and the text."""

import lzma
import threading
import weakref
import zlib
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hf_compress_bpe.memory import usable_cores
from hf_compress_bpe.scores.options import COMPRESSOR_LEVELS, MetricSettings
from hf_compress_bpe.scores.stats import Accumulator, Row, TextBatch, TokenStats, id_type, ratio
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

# The compressors go on with this much while the n-grams are counted.
_BACKLOG_BYTES = 24_000_000
# A full sample has about so many runs.
_RUNS = 16


def gzip_size(ids: np.ndarray, vocab_size: int) -> int:
    return len(zlib.compress(ids.astype(id_type(vocab_size)).tobytes(), COMPRESSOR_LEVELS["gzip"]))


def _zstd(level: int) -> Any:
    import zstandard

    return zstandard.ZstdCompressor(level=level).compressobj()


# zlib writes gzip's DEFLATE stream, with a header 12 bytes shorter.
_COMPRESSORS: dict[str, Callable[[int], Any]] = {
    "gzip": zlib.compressobj,
    "zstd": _zstd,
    "lzma": lambda level: lzma.LZMACompressor(preset=level),
}


class SizeCounter:
    """The compressed size of a stream that arrives in parts, worked out in a thread of its own.

    lzma takes longer than all other scoring, and one stream cannot be divided. The thread is a
    daemon, since Python would wait for an executor's backlog before it exits after an error.
    """

    def __init__(self, compressor: str, turns: threading.Semaphore) -> None:
        self._work = work = _Work(_COMPRESSORS[compressor](COMPRESSOR_LEVELS[compressor]), turns)
        self._is_closed = False
        # After an error, nobody wants the rest.
        weakref.finalize(self, work.waiting.clear)

    def add(self, data: bytes) -> None:
        if data:
            self._queue(data)

    def close(self) -> None:
        """lzma holds its input back, and may do most of its work only now."""
        if not self._is_closed:
            self._is_closed = True
            self._queue(b"")

    def _queue(self, data: bytes) -> None:
        work = self._work
        with work.changed:
            work.changed.wait_for(lambda: sum(map(len, work.waiting)) < _BACKLOG_BYTES)
            work.waiting.append(data)
            if not work.is_running:
                threading.Thread(target=work.run, daemon=True).start()
                work.is_running = True

    def finish(self) -> int:
        self.close()
        work = self._work
        with work.changed:
            work.changed.wait_for(lambda: not work.is_running)
        if work.fault:
            raise work.fault
        return work.size


class _Work:
    def __init__(self, stream: Any, turns: threading.Semaphore) -> None:
        self.stream, self._turns = stream, turns
        self.waiting: deque[bytes] = deque()
        self.changed, self.is_running, self.size = threading.Condition(), False, 0
        self.fault: Exception | None = None

    def run(self) -> None:
        while (data := self._next()) is not None:
            try:
                with self._turns:
                    self.size += len(self.stream.compress(data) if data else self.stream.flush())
            except Exception as error:
                self.fault = error
            if not data:
                self.stream = None  # It takes about 100 MB.

    def _next(self) -> bytes | None:
        with self.changed:
            self.is_running = bool(self.waiting)
            self.changed.notify_all()
            return self.waiting.popleft() if self.waiting else None


class _Sample:
    """Evenly spaced runs of whole texts, with their ids. When it is full, every other one goes."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._runs, self.stride = max_bytes, 0, 1
        # By a run's number: its text under None, and its ids under each encoder.
        self._kept: dict[int, dict[Encoder | None, bytes]] = {}
        self._in_batch: dict[int, tuple[int, int]] = {}

    @property
    def size(self) -> int:
        return sum(len(run[None]) for run in self._kept.values())

    def add_text(self, batch: TextBatch) -> None:
        places = np.cumsum([0, *batch.sizes[:-1]]) * _RUNS // self._max_bytes
        firsts = np.unique(places, return_index=True)[1].tolist()
        self._in_batch = dict(enumerate(pairwise([*firsts, len(places)]), self._runs))
        self._runs += len(firsts)
        for number, (first, stop) in self._in_batch.items():
            if number % self.stride == 0:
                self._kept[number] = {None: "".join(batch.texts[first:stop]).encode()}
        while self.size > self._max_bytes and len(self._kept) > 1:
            self.stride *= 2
            self._kept = {at: run for at, run in self._kept.items() if at % self.stride == 0}

    def add_tokens(self, encoder: Encoder, encoded: Encoded) -> None:
        bounds = np.cumsum(np.append(0, encoded.lengths))
        for number in self._in_batch.keys() & self._kept.keys():
            first, stop = self._in_batch[number]
            self._kept[number][encoder] = encoded.ids[bounds[first] : bounds[stop]].tobytes()

    def text(self) -> bytes:
        return self.of(None)

    def of(self, encoder: Encoder | None) -> bytes:
        return b"".join(run[encoder] for run in self._kept.values())


class CompressedSizes(Accumulator):
    needs_text = True

    def __init__(self, settings: MetricSettings, threads: int | None = None) -> None:
        super().__init__(settings, threads)
        self._words = 0
        turns = threading.Semaphore(threads or usable_cores())

        def counters() -> dict[str, SizeCounter]:
            return {name: SizeCounter(name, turns) for name in settings.compressors}

        self._sample = _Sample(settings.compress_bytes) if settings.compress_bytes else None
        self._text = counters()
        self._streams: dict[Encoder | None, dict[str, SizeCounter]] = defaultdict(counters)

    def add_text(self, batch: TextBatch) -> None:
        self._words += int(batch.words.sum())
        if self._sample:
            self._sample.add_text(batch)
        else:
            _feed(self._text, "".join(batch.texts).encode())

    def add_tokens(self, encoder: Encoder, batch: TextBatch, encoded: Encoded) -> None:
        if self._sample:
            self._sample.add_tokens(encoder, encoded)
        else:
            _feed(self._streams[encoder], encoded.ids.tobytes())

    def begin_scoring(self, stats: TokenStats) -> None:
        if self._sample:
            if "_text_sizes" not in vars(self):
                _feed(self._text, self._sample.text())
            _feed(self._streams[stats.encoder], self._sample.of(stats.encoder))
        for counter in (*self._text.values(), *self._streams[stats.encoder].values()):
            counter.close()

    def scores(self, stats: TokenStats) -> Row:
        scores = stats.length_scores()
        scores |= {"tokens_per_word": ratio(stats.tokens, self._words), "words": self._words}
        size, characters, stream = stats.bytes, stats.characters, self._streams.pop(stats.encoder)
        if self._sample:
            size, characters = self._sample.size, len(self._sample.text().decode())
            scores["compressed_sample_bytes"] = size if self._sample.stride > 1 else None
        for what, sizes in (("text", self._text_sizes), ("stream", _finished(stream))):
            for unit, amount in (("byte", size), ("character", characters)):
                scores[f"{what}_bits_per_{unit}"] = {
                    name: ratio(8 * size, amount) for name, size in sizes.items()
                }
        return scores

    def signed(self, stats: TokenStats) -> dict[str, object]:
        levels = (f"{name}-{COMPRESSOR_LEVELS[name]}" for name in self.settings.compressors)
        return {
            "compressors": ",".join(levels) or None,
            "sample": self._sample.size if self._sample and self._sample.stride > 1 else None,
            "stream": f"{id_type(len(stats.counts)).name}-le",
            "words": "whitespace",
        }

    @cached_property
    def _text_sizes(self) -> dict[str, int]:
        return _finished(self._text)


def _feed(counters: dict[str, SizeCounter], data: bytes) -> None:
    for counter in counters.values():
        counter.add(data)


def _finished(counters: dict[str, SizeCounter]) -> dict[str, int]:
    return {name: counter.finish() for name, counter in counters.items()}
