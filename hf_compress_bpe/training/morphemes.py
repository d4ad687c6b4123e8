"""Cutting counted words into their morphemes, so that no merge is learned across them."""

import threading
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from hf_compress_bpe.corpus.reading import excerpt
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.training.options import Segmenter
from hf_compress_bpe.training.segmentations import (
    LETTERS,
    Cuts,
    cuts_between,
    folded,
    read_segmentations,
)

FindCuts = Callable[[str], tuple[int, ...] | None]

_CACHED_WORDS = 1 << 20
_FEW_DIVIDED = 0.01


class MorphemesRecord(TypedDict):
    """Shares of the words in the training text, as weights and damping count them."""

    known_share: float
    divided_share: float


class Morphemes:
    def __init__(self, given: Any) -> None:
        find_cuts: FindCuts
        if isinstance(given, str | PathLike):
            find_cuts = _looking_up(read_segmentations(Path(given).expanduser()))
        elif callable(given):
            find_cuts = partial(_asking, given)
        else:
            raise UsageError(
                "morphemes must be a file, or a function from a word to its parts (for a dict, its "
                f"`get`); got {excerpt(given)}."
            )
        self._byte_cuts = lru_cache(_CACHED_WORDS)(partial(_in_bytes, find_cuts))
        # Trials run side by side, and the user's function may not be safe for that.
        self._lock = threading.Lock()

    def cut(self, words: Words) -> Words:
        """The same text in the same order."""
        with self._lock:
            found = (start + cut for _, start, cuts in self._runs(words) for cut in cuts or ())
            return words.divided(np.fromiter(found, np.int64))

    def coverage(self, words: Words) -> MorphemesRecord:
        """Warns if the morphemes hardly apply."""
        total = known = divided = 0
        for count, _, cuts in self._runs(words):
            total += count
            known += count * (cuts is not None)
            divided += count * bool(cuts)
        known_share, divided_share = known / max(total, 1), divided / max(total, 1)
        if divided_share < _FEW_DIVIDED:
            warn(
                f"{option('morphemes')} divides only {divided_share:.2%} of the words in the "
                "training text, so it will change little. Segment the words of this text."
            )
        return {"known_share": round(known_share, 6), "divided_share": round(divided_share, 6)}

    def _runs(self, words: Words) -> Iterator[tuple[int, int, tuple[int, ...] | None]]:
        """For each run of letters: its word's count, where it starts, and its cuts in bytes."""
        data = words.data.data
        spans = pairwise(map(int, words.bounds))
        for (start, end), count in zip(spans, map(int, words.counts), strict=True):
            at = start
            for index, piece in enumerate(LETTERS.split(str(data[start:end], "utf-8"))):
                if index % 2:
                    yield count, at, self._byte_cuts(piece)
                at += len(piece.encode())


def _in_bytes(find_cuts: FindCuts, word: str) -> tuple[int, ...] | None:
    cuts = find_cuts(word)
    return cuts and tuple(len(word[:cut].encode()) for cut in cuts)


def _looking_up(listed: Cuts) -> FindCuts:
    """A word that is not listed is divided as it is in another case, the lowest first."""
    any_case = {folded(word): listed[word] for word in sorted(listed)}
    return lambda word: listed[word] if word in listed else any_case.get(folded(word))


def _asking(segment: Segmenter, word: str) -> tuple[int, ...] | None:
    if (parts := segment(word)) is None:
        return None
    is_parts = isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts)
    if not is_parts or (cuts := cuts_between(word, parts)) is None:
        hint = " Morfessor's viterbi_segment returns that list and a cost, so take its [0]."
        raise UsageError(
            f"The morphemes function gave {parts!r:.80} for {excerpt(word)}. It must "
            "return a list of strings that spell the word, or None."
            + (hint if isinstance(parts, tuple) and not is_parts else "")
        )
    return cuts
