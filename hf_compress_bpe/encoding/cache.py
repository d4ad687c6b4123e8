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
from hf_compress_bpe.jit.kernels import kernel
from hf_compress_bpe.merging.encoder import NO_MERGE, Merges, merge_table
from hf_compress_bpe.merging.sequences import Sequences

# Past either, it starts again. That keeps it to some 60 MB.
MAX_WORDS, MAX_TEXT_BYTES = 700_000, 12_000_000
_INLINE, _LENGTH_BITS, _ID_BITS = 3, 2, 20
_SPACE = ord(" ")


class WordCache:
    """For one thread at a time. In place of a count, its table has an entry for each word.

    The lowest bits of that say how many ids follow them. If none, the rest is a place in `_longer`.
    """

    size: int
    _filled: int
    _longer: np.ndarray

    def __init__(self) -> None:
        self._zeros = np.zeros(0, np.int64)
        self._forget()

    def ids_of(self, words: Words, merge: Callable[[Words], Sequences]) -> Sequences:
        if len(self._zeros) < len(words.counts):
            self._zeros = np.zeros(2 * len(words.counts), np.int64)
        asked = words._replace(counts=self._zeros[: len(words.counts)])
        entries = self._table.totals_of(asked)
        if len((new := self._table.words_from(self.size)).counts):
            self._table.add(new._replace(counts=self._entries_for(merge(new))))
            missing = np.flatnonzero(entries == 0)
            entries[missing] = self._table.totals_of(asked.take(missing))
            self.size += len(new.counts)
        # No word has more ids than bytes.
        ids, bounds = np.empty(len(words.data), np.int32), np.empty_like(words.bounds)
        _gather(entries, self._longer, ids, bounds)
        if self.size > MAX_WORDS or self._table.text_bytes > MAX_TEXT_BYTES:
            self._forget()
        return Sequences(ids[: bounds[-1]], bounds, words.counts)

    def _entries_for(self, new: Sequences) -> np.ndarray:
        lengths, places = np.diff(new.bounds), np.arange(_INLINE)
        firsts = new.symbols.take(new.bounds[:-1, None] + places, mode="clip").astype(np.int64)
        entries = lengths | (firsts << _LENGTH_BITS + _ID_BITS * places).sum(axis=1)
        is_long = (lengths > _INLINE) | (firsts >> _ID_BITS).any(axis=1)
        # There, each word's ids come after their number.
        starts = bounds_of(lengths[is_long])[:-1]
        more = np.insert(new.symbols[np.repeat(is_long, lengths)], starts, lengths[is_long])
        entries[is_long] = self._filled + starts + np.arange(len(starts)) << _LENGTH_BITS
        if (filled := self._filled + len(more)) > len(self._longer):
            self._longer = np.append(self._longer, np.empty(filled, np.int32))
        self._longer[self._filled : filled], self._filled = more, filled
        return entries

    def _forget(self) -> None:
        # The first place is left free, since an entry of 0 is that of a new word.
        self._table, self.size, self._filled = WordTable.unbounded(), 0, 1
        self._longer = np.empty(1, np.int32)


@kernel
def _gather(entries: np.ndarray, longer: np.ndarray, ids: np.ndarray, bounds: np.ndarray) -> None:
    filled = bounds[0] = 0
    for word in range(len(entries)):
        length, rest = entries[word] & _INLINE, entries[word] >> _LENGTH_BITS
        # A loop over just the word's ids would be mispredicted for every few words.
        for at in range(_INLINE):
            ids[np.uint64(filled + at)] = rest >> at * _ID_BITS & (1 << _ID_BITS) - 1
        if not length:
            length = longer[rest]
            for at in range(length):
                ids[filled + at] = longer[rest + 1 + at]
        filled += length
        bounds[np.uint64(word + 1)] = filled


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
