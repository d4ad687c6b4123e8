"""An exact hash table of word counts that grows up to a size and then hands its words over."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.counting.words import PADDING, Words, hash_word, up_to_eight_bytes
from hf_compress_bpe.jit import inlined, kernel, prefetch

# A word's first 16 bytes sit in its slot, so most lookups touch one cache line.
_SLOT = np.dtype(
    [("head", "u8"), ("tail", "u8"), ("count", "i8"), ("index", "u4"), ("length", "u4")], align=True
)
# Slots are at most half full, and each word has a bound and, on the way out, a count.
_BYTES_PER_SLOT = _SLOT.itemsize + 8
_FIRST_SLOTS = 1 << 14
_FIRST_TEXT_BYTES = 1 << 20
_LOOKAHEAD = 16


class _Arrays(NamedTuple):
    slots: np.ndarray
    data: np.ndarray
    bounds: np.ndarray
    # The slots of the next few words, which are being fetched into the cache.
    upcoming: np.ndarray


class WordTable:
    def __init__(self, max_bytes: int, overflow: Callable[[Words], None]) -> None:
        self._max_bytes = max_bytes
        self._overflow = overflow
        self._allocate(_FIRST_SLOTS, _FIRST_TEXT_BYTES)

    def add(self, words: Words) -> None:
        done = 0
        while True:
            done, self._size = _insert(self._arrays, self._size, words, done)
            if done == len(words.counts):
                return
            self._make_room(words.bounds[done + 1] - words.bounds[done])

    def drain(self) -> Words:
        """Take the words out, and free the table's memory."""
        slots, data, bounds, _ = self._arrays
        counts = np.empty(self._size, np.int64)
        _read_counts(slots, counts)
        words = Words(data[: bounds[self._size] + PADDING], bounds[: self._size + 1], counts)
        self._allocate(_FIRST_SLOTS, _FIRST_TEXT_BYTES)
        return words

    def _make_room(self, next_length: int) -> None:
        slots, text_bytes = len(self._arrays.slots), len(self._arrays.data)
        words = self.drain()
        more_slots = slots * 2 if len(words.counts) == slots // 2 else slots
        more_text = max(text_bytes, 2 * (len(words.data) + next_length))
        if more_slots * _BYTES_PER_SLOT + more_text <= self._max_bytes:
            self._allocate(more_slots, more_text)
            self.add(words)
        else:
            self._overflow(words)
            del words
            self._allocate(slots, max(text_bytes, next_length + PADDING))

    def _allocate(self, slots: int, text_bytes: int) -> None:
        raw = np.zeros((slots + 1) * _SLOT.itemsize, np.uint8)
        aligned = raw[-raw.ctypes.data % _SLOT.itemsize :][: slots * _SLOT.itemsize]
        bounds = np.zeros(slots // 2 + 1, np.int64)
        data, upcoming = np.zeros(text_bytes, np.uint8), np.zeros(_LOOKAHEAD, np.uint64)
        self._arrays = _Arrays(aligned.view(_SLOT), data, bounds, upcoming)
        self._size = 0


@inlined
def _same_after_sixteen(table: _Arrays, index: int, words: Words, start: int, length: int) -> bool:
    stored = table.bounds[index]
    for at in range(16, length, 8):
        ours = up_to_eight_bytes(table.data, stored + at, length - at)
        if ours != up_to_eight_bytes(words.data, start + at, length - at):
            return False
    return True


@kernel
def _insert(table: _Arrays, size: int, words: Words, first: int) -> tuple[int, int]:
    """Add words from `first` on until one does not fit. Returns its index and the table's size."""
    mask = np.uint64(len(table.slots) - 1)
    stop = len(words.counts)
    for ahead in range(first, stop + _LOOKAHEAD):
        place = table.upcoming[ahead & (_LOOKAHEAD - 1)]
        if ahead < stop:
            later = table.upcoming[ahead & (_LOOKAHEAD - 1)] = hash_word(words, ahead) & mask
            prefetch(table.slots, later)
        signed = ahead - _LOOKAHEAD
        if signed < first:
            continue
        word = np.uint64(signed)
        start = words.bounds[word]
        length = words.bounds[np.uint64(signed + 1)] - start
        head = up_to_eight_bytes(words.data, start, length)
        tail = up_to_eight_bytes(words.data, start + 8, length - 8)
        while True:
            slot = table.slots[place]
            if (slot.head == head) & (slot.tail == tail) & (slot.length == length) and (
                length <= 16 or _same_after_sixteen(table, slot.index, words, start, length)
            ):
                break
            if slot.length == 0:
                filled = table.bounds[size]
                if size + 1 == len(table.bounds) or filled + length + PADDING > len(table.data):
                    return signed, size
                for at in range(length):
                    table.data[filled + at] = words.data[start + at]
                slot.head, slot.tail, slot.index, slot.length = head, tail, size, length
                size += 1
                table.bounds[size] = filled + length
                break
            place = (place + np.uint64(1)) & mask
        slot.count += words.counts[word]
    return stop, size


@kernel
def _read_counts(slots: np.ndarray, counts: np.ndarray) -> None:
    for place in range(len(slots)):
        if slots[place].length:
            counts[slots[place].index] = slots[place].count
