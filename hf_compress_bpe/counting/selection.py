"""Leaving out the rarest words when the merge stage could not hold them all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.counting.words import Words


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
    order = np.lexsort((words.hashes(), -words.counts))
    last = np.searchsorted(np.cumsum(words.lengths[order] + 1), max_symbols)
    return words.take(order[: last + 1])
