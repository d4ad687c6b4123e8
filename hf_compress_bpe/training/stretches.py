"""What pruning judges: words divided where no token could span, with each stretch listed once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hf_compress_bpe.arrays import bounds_of, padded
from hf_compress_bpe.counting.table import WordTable
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.merging.trials import Spans

_BYTES_PER_TASK = 1 << 18
_SYMBOL_BYTES = 4


def stretches(
    words: Words, spelled: Sequences, started: Callable[[Words], Sequences], threads: int
) -> Sequences:
    """`started` encodes words as the tokens are `spelled`. Those come first, with their counts."""
    spans, table = Spans(spelled), WordTable.unbounded()

    def divided(chosen: np.ndarray) -> Words:
        return _packed(spans.divide(started(words.take(chosen))))

    tasks = np.array_split(np.flatnonzero(words.counts), words.bounds[-1] // _BYTES_PER_TASK + 1)
    with ThreadPoolExecutor(threads) as pool:
        for parts in pool.map(divided, tasks):
            table.add(parts)
    data, bounds, counts, _ = Words.joined([_packed(spelled), table.drain()])
    return Sequences(data[: bounds[-1]].view(np.int32), bounds // _SYMBOL_BYTES, counts)


def spellings(spelled: Sequences, fixed: int) -> np.ndarray:
    """Rows of left, right and token: every way to make one that is `spelled` from two others."""
    ids, table = np.arange(fixed + 1, dtype=np.int32), WordTable.unbounded()
    tokens = Words.joined([_packed(Sequences(ids[:-1], ids, ids[1:])), _packed(spelled)])
    table.add(tokens)
    ways = tokens.lengths // _SYMBOL_BYTES - 1
    made = np.repeat(np.arange(len(ways)), ways)
    copies, places = tokens.take(made), np.arange(len(made)) - bounds_of(ways)[made] + 1
    halves = table.numbers_of(copies.divided(copies.bounds[:-1] + _SYMBOL_BYTES * places))
    rows = np.column_stack([halves.reshape(-1, 2), made])
    return rows[rows.max(axis=1) < len(ways)].astype(np.int32)


def _packed(sequences: Sequences) -> Words:
    bounds = _SYMBOL_BYTES * sequences.bounds.astype(np.int64)
    return Words(padded([sequences.symbols.data]), bounds, sequences.counts)
