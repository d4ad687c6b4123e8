"""How long the token stream is, and how small general-purpose compressors make it and the text."""

import os
import threading
from collections import defaultdict
from functools import cached_property

from hf_compress_bpe.scores.accumulator import Accumulator
from hf_compress_bpe.scores.settings import COMPRESSOR_LEVELS, MetricSettings
from hf_compress_bpe.scores.stats import Row, TextBatch, TokenStats, ratio
from hf_compress_bpe.scores.streams import SizeCounter, id_type
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder


class CompressedSizes(Accumulator):
    needs_text = True

    def __init__(self, settings: MetricSettings, threads: int | None = None) -> None:
        super().__init__(settings, threads)
        self._words = 0
        self._turns = threading.Semaphore(threads or os.cpu_count() or 1)
        self._text = self._counters()
        self._streams: dict[Encoder | None, dict[str, SizeCounter]] = defaultdict(self._counters)

    def add_text(self, batch: TextBatch) -> None:
        self._words += sum(len(text.split()) for text in batch.texts)
        _feed(self._text, "".join(batch.texts).encode())

    def add_tokens(self, encoder: Encoder, batch: TextBatch, encoded: Encoded) -> None:
        _feed(self._streams[encoder], encoded.ids.tobytes())

    def scores(self, stats: TokenStats) -> Row:
        scores = stats.length_scores()
        scores |= {"tokens_per_word": ratio(stats.tokens, self._words), "words": self._words}
        stream_sizes = _finished(self._streams.pop(stats.encoder))
        for what, sizes in (("text", self._text_sizes), ("stream", stream_sizes)):
            for unit, amount in (("byte", stats.bytes), ("character", stats.characters)):
                scores[f"{what}_bits_per_{unit}"] = {
                    name: ratio(8 * size, amount) for name, size in sizes.items()
                }
        return scores

    def signed(self, stats: TokenStats) -> dict[str, object]:
        levels = (f"{name}-{COMPRESSOR_LEVELS[name]}" for name in self.settings.compressors)
        return {
            "compressors": ",".join(levels) or None,
            "stream": f"{id_type(len(stats.counts)).name}-le",
            "words": "whitespace",
        }

    @cached_property
    def _text_sizes(self) -> dict[str, int]:
        return _finished(self._text)

    def _counters(self) -> dict[str, SizeCounter]:
        return {name: SizeCounter(name, self._turns) for name in self.settings.compressors}


def _feed(counters: dict[str, SizeCounter], data: bytes) -> None:
    for counter in counters.values():
        counter.add(data)


def _finished(counters: dict[str, SizeCounter]) -> dict[str, int]:
    return {name: counter.finish() for name, counter in counters.items()}
