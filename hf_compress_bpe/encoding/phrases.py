"""Encoding in two stages, for a tokenizer with superwords: phrases seldom repeat, but words do.

The earliest merge always goes first. So the merges before the first superword can be applied to
each word alone, and cached. All merges then go on from there, with the same result.
"""

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit import kernel
from hf_compress_bpe.merging.encoder import NO_MERGE, Merges, merge_table

_SPACE = ord(" ")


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
