"""How long the token stream is, and how small general-purpose compressors make it and the text."""

from collections.abc import Mapping, Sequence
from typing import Any

from hf_compress_bpe.measures.sample import Sample, ratio
from hf_compress_bpe.measures.streams import DEFAULT_LEVELS, SizeCounter, id_type


class StreamSizes:
    """One stream of bytes under several compressors."""

    def __init__(self, compressors: Sequence[str]) -> None:
        self._counters = {name: SizeCounter(name) for name in compressors}

    def add(self, data: bytes) -> None:
        for counter in self._counters.values():
            counter.add(data)

    def finish(self) -> dict[str, int]:
        return {name: counter.finish() for name, counter in self._counters.items()}


def count_words(texts: Sequence[str]) -> int:
    return sum(len(text.split()) for text in texts)


def length_scores(sample: Sample) -> dict[str, Any]:
    return {
        "bytes_per_token": ratio(sample.bytes, sample.tokens),
        "tokens_per_character": ratio(sample.tokens, sample.characters),
    }


def compression_scores(
    sample: Sample, words: int, text_sizes: Mapping[str, int], stream_sizes: Mapping[str, int]
) -> dict[str, Any]:
    scores: dict[str, Any] = {"tokens_per_word": ratio(sample.tokens, words), "words": words}
    for what, sizes in (("text", text_sizes), ("stream", stream_sizes)):
        for unit, amount in (("byte", sample.bytes), ("character", sample.characters)):
            scores[f"{what}_bits_per_{unit}"] = {
                name: ratio(8 * size, amount) for name, size in sizes.items()
            }
    return scores


def compression_settings(vocab_size: int, compressors: Sequence[str]) -> dict[str, object]:
    return {
        "compressors": ",".join(f"{name}-{DEFAULT_LEVELS[name]}" for name in compressors) or None,
        "stream": f"{id_type(vocab_size).name}-le",
        "words": "whitespace",
    }
