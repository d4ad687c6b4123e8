"""The ids of the words met so far, so that each is merged only once.

With superwords, phrases seldom repeat, but words do. The earliest merge always goes first. So the
merges before the first superword can be applied to each word alone, and cached. All merges then go
on from there, with the same result.
"""

from collections.abc import Callable

import numpy as np

from hf_compress_bpe.counting.table import WordTable
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.kernels import kernel
from hf_compress_bpe.merging.encoder import NO_MERGE, Merges, merge_table
from hf_compress_bpe.merging.sequences import Sequences

# Past either, it starts again. That keeps it to some 60 MB.
MAX_WORDS, MAX_TEXT_BYTES = 600_000, 12_000_000
_SPACE = ord(" ")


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


def merges_before_phrases(merges: Merges, tokens: dict[int, bytes]) -> Merges | None:
    """None if no merge joins words, or one does so early that two stages would not pay."""
    rows = merges.table[merges.table[:, 2] != NO_MERGE]
    ends, starts = merges.edges[rows[:, 0], 1], merges.edges[rows[:, 1], 0]
    joining = rows[(ends != _SPACE) & (starts == _SPACE)].tolist()
    first = min((rank for _, right, rank in joining if _is_word(tokens[right])), default=0)
    if first <= len(rows) // 4:
        return None
    is_early, joinable = rows[:, 2] < first, np.zeros_like(merges.joinable)
    joinable[ends[is_early], starts[is_early]] = True
    return merges._replace(table=merge_table(rows[is_early]), joinable=joinable)


def words_of(phrases: Words, early: Merges) -> Words:
    """Cut wherever no early merge joins the two bytes."""
    bounds = np.empty(len(phrases.data), np.int64)
    return Words.each_once(phrases.data, bounds[: _cut(phrases, early.joinable, bounds) + 1])


@kernel
def _cut(phrases: Words, joinable: np.ndarray, bounds: np.ndarray) -> int:
    data, one = phrases.data, np.uint64(1)
    words = bounds[0] = 0
    for phrase in range(len(phrases.counts)):
        start, end = phrases.bounds[phrase], phrases.bounds[phrase + 1]
        for at in range(np.uint64(start + 1), np.uint64(end)):
            bounds[np.uint64(words + 1)] = at
            words += not joinable[data[at - one], data[at]]
        words += 1
        bounds[words] = end
    return words


def _is_word(token: bytes) -> bool:
    return token.decode(errors="replace")[1:2].isalpha()
