"""Finding words in a fixed list."""

import numpy as np

from hf_compress_bpe.counting.words import Words, hash_word
from hf_compress_bpe.jit import inlined, int64, kernel

ABSENT = -1


class Lexicon:
    def __init__(self, values: dict[bytes, int]) -> None:
        self._entries = Words.of(values)
        self._slots = np.full(4 << len(values).bit_length(), ABSENT, np.int32)
        _fill(self._entries, self._slots)

    def find(self, words: Words) -> np.ndarray:
        """The value of each word, or ABSENT."""
        values = np.empty(len(words.counts), np.int32)
        _find(self._entries, self._slots, words, values)
        return values


@inlined
def _slot_of(entries: Words, slots: np.ndarray, words: Words, word: int) -> int:
    """Where the word is, or else the free slot where it would go."""
    start = words.bounds[word]
    length, mask = words.bounds[word + 1] - start, len(slots) - 1
    slot = int64(hash_word(words.data, start, length) & np.uint64(mask))
    while slots[slot] != ABSENT:
        other = entries.bounds[slots[slot]]
        if entries.bounds[slots[slot] + 1] - other == length:
            same = 0
            while same < length and entries.data[other + same] == words.data[start + same]:
                same += 1
            if same == length:
                break
        slot = (slot + 1) & mask
    return slot


@kernel
def _fill(entries: Words, slots: np.ndarray) -> None:
    for entry in range(len(entries.counts)):
        slots[_slot_of(entries, slots, entries, entry)] = entry


@kernel
def _find(entries: Words, slots: np.ndarray, words: Words, values: np.ndarray) -> None:
    for word in range(len(values)):
        entry = slots[_slot_of(entries, slots, words, word)]
        values[word] = ABSENT if entry == ABSENT else entries.counts[entry]
