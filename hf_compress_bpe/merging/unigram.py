"""Spelling each word with the tokens whose prices add up to the least, as a Unigram model does.

The symbols of the words are their bytes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit.kernels import int64, kernel, step
from hf_compress_bpe.merging.encoder import NO_MERGE, in_tasks, merge_table, table_row
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.merging.state import NONE

# Prices are whole numbers of these. Sums are then exact, so every library finds the same spelling.
PARTS_OF_A_BIT = 256
# The price of a token that no word may use.
NEVER = 10_000 * PARTS_OF_A_BIT
_UNREACHED = 1 << 62


class Trie(NamedTuple):
    # Rows of node, byte and child, as for `table_row`. Node `b` is the byte `b`.
    edges: np.ndarray
    # The token that each node spells, or NONE.
    tokens: np.ndarray
    # The bytes of each token.
    lengths: np.ndarray

    @classmethod
    def of(cls, ids: Mapping[bytes, int]) -> "Trie":
        """Every single byte must be a token."""
        nodes = {bytes([byte]): byte for byte in range(256)}
        rows = []
        for token in ids:
            for end in range(2, len(token) + 1):
                if (prefix := token[:end]) not in nodes:
                    rows.append((nodes[prefix[:-1]], prefix[-1], len(nodes)))
                    nodes[prefix] = len(nodes)
        tokens = np.array([ids.get(prefix, NONE) for prefix in nodes], np.int32)
        lengths = np.zeros(max(ids.values()) + 1, np.int32)
        lengths[list(ids.values())] = list(map(len, ids))
        return cls(merge_table(np.array(rows, np.int32).reshape(-1, 3)), tokens, lengths)


class _Lattice(NamedTuple):
    # For each prefix of a word, its least price and the last token of that spelling.
    least: np.ndarray
    last: np.ndarray

    @classmethod
    def fitting(cls, lengths: np.ndarray) -> "_Lattice":
        size = int(lengths.max(initial=0)) + 1
        return cls(np.empty(size, np.int64), np.empty(size, np.int32))


def cheapest_spellings(
    words: Sequences, trie: Trie, prices: np.ndarray, threads: int = 1
) -> Sequences:
    def spell(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        ids = np.empty(len(data), np.int32)
        return ids[_spell_words(trie, prices, _Lattice.fitting(lengths), data, lengths, ids) :]

    return in_tasks(words, spell, threads)


def undercut(spellings: np.ndarray, ids: np.ndarray, trie: Trie, prices: np.ndarray) -> np.ndarray:
    """What each token saves over its cheapest spelling by others.

    `spellings` has the bytes of the tokens `ids` end to end, and shorter ones first. A token that
    would save nothing could never be used, so its price is lowered until it does.
    """
    savings = np.empty(len(ids), np.int64)
    _undercut(trie, prices, _Lattice.fitting(trie.lengths), spellings, ids, savings)
    return savings


@step
def _solve(trie: Trie, prices: np.ndarray, lattice: _Lattice, word: np.ndarray) -> None:
    """Of two spellings at one price, that with the longer last token wins, as in `tokenizers`."""
    least, last = lattice
    least[0] = 0
    for end in range(1, len(word) + 1):
        least[end] = _UNREACHED
    for start in range(len(word)):
        node, end = int64(word[start]), start + 1
        while node != NO_MERGE:
            token = trie.tokens[node]
            if token != NONE and least[start] + prices[token] < least[end]:
                least[end], last[end] = least[start] + prices[token], token
            if end == len(word):
                break
            node = int64(trie.edges[table_row(trie.edges, node, int64(word[end])), 2])
            end += 1


@kernel
def _spell_words(
    trie: Trie,
    prices: np.ndarray,
    lattice: _Lattice,
    data: np.ndarray,
    lengths: np.ndarray,
    ids: np.ndarray,
) -> int:
    """A spelling is read from its end, so `ids` fills backwards. Returns where they start."""
    first = stop = len(ids)
    for word in range(len(lengths) - 1, -1, -1):
        _solve(trie, prices, lattice, data[stop - lengths[word] : stop])
        stop -= lengths[word]
        end, after = lengths[word], first
        while end:
            first -= 1
            ids[first] = lattice.last[end]
            end -= trie.lengths[ids[first]]
        lengths[word] = after - first
    return first


@kernel
def _undercut(
    trie: Trie,
    prices: np.ndarray,
    lattice: _Lattice,
    spellings: np.ndarray,
    ids: np.ndarray,
    savings: np.ndarray,
) -> None:
    start = 0
    for index in range(len(ids)):
        token, own = ids[index], prices[ids[index]]
        prices[token] = NEVER
        _solve(trie, prices, lattice, spellings[start : start + trie.lengths[token]])
        start += trie.lengths[token]
        by_others = lattice.least[trie.lengths[token]]
        prices[token] = min(own, by_others - 1)
        savings[index] = by_others - prices[token]
