"""The ids of the words met so far, so that each is merged only once."""

from collections.abc import Callable

import numpy as np

from hf_compress_bpe.counting.table import WordTable
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import kernel
from hf_compress_bpe.merging.sequences import Sequences

# Past either, it starts again. That keeps it to some 60 MB.
MAX_WORDS, MAX_TEXT_BYTES = 600_000, 12_000_000


class WordCache:
    _ids: np.ndarray
    _bounds: np.ndarray

    def __init__(self) -> None:
        self._forget()

    def ids_of(self, words: Words, merge: Callable[[Words], Sequences]) -> Sequences:
        numbers = self._table.numbers_of(words)
        new = merge(self._table.words_from(len(self._bounds) - 1))
        self._bounds = np.append(self._bounds, len(self._ids) + new.bounds[1:])
        self._ids = np.append(self._ids, new.symbols)
        # No word has more ids than bytes.
        ids, bounds = np.empty(len(words.data), np.int32), np.empty_like(words.bounds)
        _gather(self._ids, self._bounds, numbers, ids, bounds)
        if len(self._bounds) > MAX_WORDS or self._table.text_bytes > MAX_TEXT_BYTES:
            self._forget()
        return Sequences(ids[: bounds[-1]], bounds, words.counts)

    def _forget(self) -> None:
        self._table = WordTable.unbounded()
        self._ids, self._bounds = np.empty(0, np.int32), np.zeros(1, np.int64)


@kernel
def _gather(
    known: np.ndarray,
    known_bounds: np.ndarray,
    numbers: np.ndarray,
    ids: np.ndarray,
    bounds: np.ndarray,
) -> None:
    filled = bounds[0] = 0
    for word in range(len(numbers)):
        for at in range(known_bounds[numbers[word]], known_bounds[numbers[word] + 1]):
            ids[filled] = known[at]
            filled += 1
        bounds[word + 1] = filled
