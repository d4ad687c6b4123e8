"""Dividing words where no token could join them, so that each stretch can be encoded alone."""

import numpy as np

from hf_compress_bpe.jit import interruptibly, kernel
from hf_compress_bpe.merging.encoder import NO_MERGE, merge_table, table_row
from hf_compress_bpe.merging.sequences import Sequences


def stretches(words: Sequences, tokens: Sequences, longest: int) -> tuple[Sequences, np.ndarray]:
    """The stretches of at least two symbols, and whether each symbol of `words` is in one.

    `tokens` are spelled in the same symbols. A stretch is also cut when it reaches `longest`.
    """
    inner = np.ones(len(tokens.symbols), np.bool_)
    inner[tokens.bounds[:-1]] = False
    rights = np.flatnonzero(inner)
    pairs = np.column_stack([tokens.symbols[rights - 1], tokens.symbols[rights], rights])
    joined = np.zeros(len(words.symbols) + 1, np.bool_)
    interruptibly(_find_joins, words, merge_table(pairs.astype(np.int32)), longest, joined)
    inside = joined[:-1] | joined[1:]
    starts = np.flatnonzero(~joined[:-1] & joined[1:])
    lengths = np.flatnonzero(joined[:-1] & ~joined[1:]) + 1 - starts
    counts = words.counts[np.searchsorted(words.bounds, starts, side="right") - 1]
    return Sequences(words.symbols[inside], np.append(0, np.cumsum(lengths)), counts), inside


@kernel
def _find_joins(words: Sequences, table: np.ndarray, longest: int, joined: np.ndarray) -> None:
    """Mark each symbol that some token has right after the one before it."""
    symbols = words.symbols
    for word in range(len(words.counts)):
        length = 1
        for at in range(words.bounds[word] + 1, words.bounds[word + 1]):
            row = table_row(table, symbols[at - 1], symbols[at])
            joined[at] = length < longest and table[row, 2] != NO_MERGE
            length = length + 1 if joined[at] else 1
