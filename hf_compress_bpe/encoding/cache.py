"""The ids of the words met so far, so that each is merged only once.

With superwords, phrases seldom repeat, but words do. The earliest merge always goes first. So the
merges before the first superword can be applied to each word alone, and cached. All merges then go
on from there, with the same result.
"""

from collections.abc import Callable

import numpy as np

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.table import WordTable
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.intrinsics import prefetch
from hf_compress_bpe.jit.kernels import kernel
from hf_compress_bpe.merging.encoder import NO_MERGE, Merges, merge_table
from hf_compress_bpe.merging.sequences import Sequences

# Past either, it starts again. That keeps it to some 60 MB.
MAX_WORDS, MAX_TEXT_BYTES = 700_000, 12_000_000
_INLINE, _PREFETCH_DISTANCE = 3, 16
_SPACE = ord(" ")


class WordCache:
    """For one thread at a time."""

    size: int
    _filled: int
    _entries: np.ndarray
    _longer: np.ndarray

    def __init__(self) -> None:
        self._forget()

    def ids_of(self, words: Words, merge: Callable[[Words], Sequences]) -> Sequences:
        numbers = self._table.numbers_of(words)
        self._remember(merge(self._table.words_from(self.size)))
        # No word has more ids than bytes.
        ids, bounds = np.empty(len(words.data), np.int32), np.empty_like(words.bounds)
        _gather(self._entries, self._longer, numbers, ids, bounds)
        if self.size > MAX_WORDS or self._table.text_bytes > MAX_TEXT_BYTES:
            self._forget()
        return Sequences(ids[: bounds[-1]], bounds, words.counts)

    def _remember(self, new: Sequences) -> None:
        lengths, starts = np.diff(new.bounds), new.bounds[:-1]
        entries = np.zeros((len(lengths), _INLINE + 1), np.int32)
        entries[:, 0], is_long = lengths, lengths > _INLINE
        entries[:, 1:] = new.symbols.take(starts[:, None] + np.arange(_INLINE), mode="clip")
        entries[is_long, 1] = self._filled + bounds_of(lengths[is_long])[:-1]
        longer = new.symbols[np.repeat(is_long, lengths)]
        self._entries = _with(self._entries, self.size, entries)
        self._longer = _with(self._longer, self._filled, longer)
        self.size, self._filled = self.size + len(entries), self._filled + len(longer)

    def _forget(self) -> None:
        self._table, self.size, self._filled = WordTable.unbounded(), 0, 0
        # For each word, how many ids it has, and then those or else where `_longer` has them.
        self._entries = np.empty((0, _INLINE + 1), np.int32)
        self._longer = np.empty(0, np.int32)


def _with(array: np.ndarray, filled: int, more: np.ndarray) -> np.ndarray:
    if (stop := filled + len(more)) > len(array):
        array, old = np.empty((2 * stop, *array.shape[1:]), array.dtype), array
        array[:filled] = old[:filled]
    array[filled:stop] = more
    return array


@kernel
def _gather(
    entries: np.ndarray,
    longer: np.ndarray,
    numbers: np.ndarray,
    ids: np.ndarray,
    bounds: np.ndarray,
) -> None:
    filled = bounds[0] = 0
    for word in range(len(numbers)):
        prefetch(entries, numbers[min(word + _PREFETCH_DISTANCE, len(numbers) - 1)] * (_INLINE + 1))
        number = numbers[word]
        length = entries[number, 0]
        # A loop over just the word's ids would be mispredicted for every few words.
        for at in range(_INLINE):
            ids[np.uint64(filled + at)] = entries[number, 1 + at]
        if length > _INLINE:
            for at in range(length):
                ids[filled + at] = longer[entries[number, 1] + at]
        filled += length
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
