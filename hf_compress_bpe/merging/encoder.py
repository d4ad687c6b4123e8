"""Applying known merges to sequences, as the saved tokenizer will."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hf_compress_bpe.jit.kernels import by_reference, inlined, int64, kernel, step
from hf_compress_bpe.merging.pairs import pair_slot
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.merging.state import NONE

_SYMBOLS_PER_TASK = 1 << 19
NO_MERGE = (1 << 31) - 1


@by_reference
class Merges(NamedTuple):
    # Rows of left id, right id and rank; free rows have NO_MERGE. The lowest rank merges first.
    table: np.ndarray
    # The id that each rank makes.
    made: np.ndarray
    # The low byte of the first and of the last starting symbol of each token.
    edges: np.ndarray
    # Whether any merge joins a token with this last edge to one with this first edge.
    joinable: np.ndarray


class _Scratch(NamedTuple):
    # A tournament over `rank << 32 | position`, so that its root is the next merge.
    tree: np.ndarray
    following: np.ndarray
    preceding: np.ndarray


def encode(sequences: Sequences, vocabulary: Vocabulary, threads: int = 1) -> Sequences:
    """The sequences may be starting symbols, or encoded already with a prefix of the merges."""
    return apply_merges(sequences, indexed(vocabulary), threads)


def listed_merges(rows: np.ndarray, edges: np.ndarray) -> Merges:
    """From rows of left id, right id and merged id, in the order of a tokenizer.json."""
    ranked = np.column_stack([rows[:, :2], np.arange(len(rows), dtype=np.int32)])
    joinable = np.zeros((256, 256), np.bool_)
    joinable[edges[rows[:, 0], 1], edges[rows[:, 1], 0]] = True
    return Merges(merge_table(ranked), rows[:, 2].copy(), edges, joinable)


def apply_merges(sequences: Sequences, merges: Merges, threads: int = 1) -> Sequences:
    def encode_words(symbols: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        symbols, longest = symbols.astype(np.int32), int(lengths.max(initial=0))
        scratch = _Scratch(*(np.empty(2 * longest + 2, np.int64) for _ in _Scratch._fields))
        return symbols[: _encode(merges, scratch, symbols, lengths)]

    return in_tasks(sequences, encode_words, threads)


def in_tasks(
    sequences: Sequences, encode_words: Callable[[np.ndarray, np.ndarray], np.ndarray], threads: int
) -> Sequences:
    """`encode_words` takes words' symbols and lengths. It gives ids, and updates the lengths."""

    def task(first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        bounds = sequences.bounds[first : stop + 1]
        lengths = np.diff(bounds)
        return encode_words(sequences.symbols[bounds[0] : bounds[-1]], lengths).copy(), lengths

    starts = np.searchsorted(sequences.bounds, range(0, sequences.bounds[-1], _SYMBOLS_PER_TASK))
    with ThreadPoolExecutor(threads) as pool:
        spans = pairwise([0, *starts[1:], len(sequences.counts)])
        each: Any = pool.map if threads > 1 else map
        symbols, lengths = zip(*each(lambda span: task(*span), spans), strict=True)
    bounds = np.cumsum(np.concatenate([[0], *lengths]))
    return sequences._replace(symbols=np.concatenate(symbols), bounds=bounds)


def merge_table(rows: np.ndarray) -> np.ndarray:
    """Rows of left id, right id and merged id, as a hash table for `table_row`."""
    table = np.full((4 * len(rows) + 1, 3), NO_MERGE, np.int32)
    _fill(table, rows)
    return table


def indexed(vocabulary: Vocabulary) -> Merges:
    pairs = np.array([merge[:2] for merge in vocabulary.merges], np.int32).reshape(-1, 2)
    ids = np.arange(len(vocabulary.tokens), dtype=np.int32)
    rows = np.column_stack([pairs, ids[vocabulary.first_merged_id :]])[pairs[:, 0] != NONE]
    if (rows[:, :2] > rows[:, 2:]).any():  # Pruning can leave a token before its parts.
        rows = rows[np.argsort([len(vocabulary.tokens[index]) for index in rows[:, 2]])]
    edges = ids.astype(np.uint8).repeat(2).reshape(-1, 2)
    merges = Merges(merge_table(rows), ids, edges, joinable=np.zeros((256, 256), np.bool_))
    _find_edges(merges, rows)
    return merges


@inlined
def table_row(table: np.ndarray, left: int, right: int) -> int:
    row = pair_slot(left, right, len(table))
    while (table[row, 2] != NO_MERGE) & ((table[row, 0] != left) | (table[row, 1] != right)):
        row = row + 1 if row + 1 < len(table) else 0
    return row


@kernel
def _fill(table: np.ndarray, rows: np.ndarray) -> None:
    for index in range(len(rows)):
        left, right, merged = rows[index, 0], rows[index, 1], rows[index, 2]
        row = table_row(table, left, right)
        table[row, 0], table[row, 1], table[row, 2] = left, right, merged


@kernel
def _find_edges(merges: Merges, rows: np.ndarray) -> None:
    """A token's row must follow those of its parts."""
    edges = merges.edges
    for index in range(len(rows)):
        left, right, merged = rows[index, 0], rows[index, 1], rows[index, 2]
        edges[merged, 0], edges[merged, 1] = edges[left, 0], edges[right, 1]
        merges.joinable[edges[left, 1], edges[right, 0]] = True


@inlined
def _rank(merges: Merges, left: int, right: int) -> int:
    return int64(merges.table[table_row(merges.table, left, right), 2])


@inlined
def _enter(tree: np.ndarray, length: int, at: int, rank: int) -> None:
    node, best = np.uint64(length + at), rank << 32 | at
    while node:
        tree[node] = best
        best = min(best, tree[node ^ np.uint64(1)])
        node >>= np.uint64(1)


@step
def _merge_run(merges: Merges, scratch: _Scratch, run: np.ndarray) -> None:
    """Merge in place. The tokens are left on the chain of `following` from position 0."""
    tree, following, preceding = scratch
    length = len(run)
    for at in range(length):
        following[at], preceding[at] = at + 1, at - 1
        rank = _rank(merges, run[at], run[at + 1]) if at + 1 < length else NO_MERGE
        tree[length + at] = rank << 32 | at
    for node in range(length - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    while tree[1] >> 32 != NO_MERGE:
        at = tree[1] & 0xFFFFFFFF
        run[at] = merges.made[tree[1] >> 32]
        absorbed, before = following[at], preceding[at]
        after = following[at] = following[absorbed]
        preceding[after] = at
        _enter(tree, length, absorbed, int64(NO_MERGE))
        rank = _rank(merges, run[at], run[after]) if after < length else NO_MERGE
        _enter(tree, length, at, rank)
        if before >= 0:
            _enter(tree, length, before, _rank(merges, run[before], run[at]))


@kernel
def _encode(merges: Merges, scratch: _Scratch, symbols: np.ndarray, lengths: np.ndarray) -> int:
    """Encode in place, updating `lengths`. Returns the number of tokens."""
    edges = merges.edges
    start = written = 0
    for word in range(len(lengths)):
        word_end, word_start = start + lengths[word], written
        while start < word_end:
            # Runs that no merge can cross are short, and so are their tournaments.
            end = start + 1
            while (
                end < word_end
                and merges.joinable[edges[symbols[end - 1], 1], edges[symbols[end], 0]]
            ):
                end += 1
            _merge_run(merges, scratch, symbols[start:end])
            at = 0
            while start + at < end:
                symbols[written] = symbols[start + at]
                written += 1
                at = scratch.following[at]
            start = end
        lengths[word] = written - word_start
    return written
