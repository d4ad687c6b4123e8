"""Hash tables of words: exact counts that are handed over at a size, and a fixed list."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.arrays import PADDING, mapped_zeros
from hf_compress_bpe.counting.holders import add_holders
from hf_compress_bpe.counting.words import Words, hash_word, mixed_with, sixteen_bytes
from hf_compress_bpe.jit.intrinsics import prefetch, trailing_zeros
from hf_compress_bpe.jit.kernels import by_reference, inlined, int64, kernel, step

# A word's first 16 bytes sit in its slot, so most lookups touch one cache line.
_SLOT = np.dtype(
    [("head", "u8"), ("tail", "u8"), ("count", "i8"), ("index", "u4"), ("length", "u4")], align=True
)
_KEY = np.dtype([("head", "u8"), ("tail", "u8"), ("place", "u8"), ("length", "u8")], align=True)
# Common words come early and get their own slot, so a full table slows only the rare ones.
_FULLEST = 3 / 4
# Each word has a bound and, on the way out, a count.
_BYTES_PER_SLOT = _SLOT.itemsize + 16 * _FULLEST
_FIRST_SLOTS = 1 << 14
_FIRST_TEXT_BYTES = 1 << 20
_GROUP_SIZE = 64  # Each member has a bit.
ABSENT = -1


@by_reference
class _Arrays(NamedTuple):
    slots: np.ndarray
    data: np.ndarray
    bounds: np.ndarray
    # A group of words is hashed first, so that their slots reach the cache in time.
    keys: np.ndarray


@by_reference
class _Told(NamedTuple):
    """Each array that is not empty gets a value for every word that is added."""

    numbers: np.ndarray = np.empty(0, np.uint32)
    totals: np.ndarray = np.empty(0, np.int64)
    # Whether it did not fit. With this, such a word does not stop the rest.
    is_left: np.ndarray = np.empty(0, np.bool_)


class WordTable:
    _arrays: _Arrays
    _holders: np.ndarray
    _size: int

    def __init__(self, max_bytes: int, overflow: Callable[[Words], None], holders: int = 0) -> None:
        """Each word keeps up to so many `holders`."""
        self._max_bytes, self._overflow, self._width = max_bytes, overflow, holders
        self._allocate(_FIRST_SLOTS, _FIRST_TEXT_BYTES)

    @classmethod
    def unbounded(cls, holders: int = 0) -> "WordTable":
        return cls(1 << 62, lambda words: None, holders)

    @property
    def text_bytes(self) -> int:
        return int(self._arrays.bounds[self._size])

    def add(self, words: Words) -> None:
        if self._width and words.holders.size:
            self.numbers_of(words)
        else:
            self._add(words, _Told())

    def numbers_of(self, words: Words) -> np.ndarray:
        """Add the words. In an unbounded table, each keeps the number that it got when new."""
        return self._add(words, _Told(numbers=np.empty(len(words.counts), np.uint32))).numbers

    def totals_of(self, words: Words) -> np.ndarray:
        """Add the words, and give the count that each then has."""
        return self._add(words, _Told(totals=np.empty(len(words.counts), np.int64))).totals

    def add_what_fits(self, words: Words) -> Words:
        """Returns the new words for which the table would have had to grow."""
        is_left = np.zeros(len(words.counts), np.bool_)
        numbers = np.empty(len(words.counts), np.uint32)
        _, self._size = _insert(self._arrays, self._size, words, 0, _Told(numbers, is_left=is_left))
        if words.holders.size:
            add_holders(self._holders, numbers[~is_left], words.holders[~is_left])
        return words.take(np.flatnonzero(is_left))

    def words_from(self, number: int) -> Words:
        bounds = self._arrays.bounds[number : self._size + 1]
        return Words.each_once(self._arrays.data[bounds[0] :], bounds - bounds[0])

    def drain(self) -> Words:
        """Take the words out, and free the table's memory."""
        slots, data, bounds, _ = self._arrays
        counts = mapped_zeros(self._size, np.int64)
        _read_counts(slots, counts)
        data, bounds = data[: bounds[self._size] + PADDING], bounds[: self._size + 1]
        words = Words(data, bounds, counts, self._holders[: self._size])
        self._allocate(_FIRST_SLOTS, _FIRST_TEXT_BYTES)
        return words

    def _add(self, words: Words, told: _Told) -> _Told:
        done = 0
        while True:
            first = done
            done, self._size = _insert(self._arrays, self._size, words, first, told)
            if self._width and words.holders.size:
                add_holders(self._holders, told.numbers[first:done], words.holders[first:done])
            if done == len(words.counts):
                return told
            self._make_room(words.bounds[done + 1] - words.bounds[done])

    def _make_room(self, next_length: int) -> None:
        slots, text_bytes = len(self._arrays.slots), len(self._arrays.data)
        more_slots = slots * 2 if self._size == slots * _FULLEST else slots
        more_text = max(text_bytes, 2 * (self.text_bytes + PADDING + next_length))
        per_slot = _BYTES_PER_SLOT + self._width * self._holders.itemsize * _FULLEST
        if more_slots * per_slot + more_text <= self._max_bytes:
            self._grow(more_slots, more_text)
        else:
            self._overflow(self.drain())
            self._allocate(slots, max(text_bytes, next_length + PADDING))

    def _grow(self, slots: int, text_bytes: int) -> None:
        if text_bytes > len(self._arrays.data):
            data = _lengthened(self._arrays.data[: self.text_bytes], text_bytes)
            self._arrays = self._arrays._replace(data=data)
        if slots > len(self._arrays.slots):
            bounds = _lengthened(self._arrays.bounds, int(slots * _FULLEST) + 1)
            self._arrays = self._arrays._replace(bounds=bounds)
            self._holders = _lengthened(self._holders, len(bounds))
            _move_slots(self._arrays, larger := mapped_zeros(slots, _SLOT))
            self._arrays = self._arrays._replace(slots=larger)

    def _allocate(self, slots: int, text_bytes: int) -> None:
        bounds = mapped_zeros(int(slots * _FULLEST) + 1, np.int64)
        data, keys = mapped_zeros(text_bytes, np.uint8), np.zeros(_GROUP_SIZE, _KEY)
        self._arrays = _Arrays(mapped_zeros(slots, _SLOT), data, bounds, keys)
        self._holders = _lengthened(np.empty((0, self._width), np.uint64), len(bounds))
        self._size = 0


def _lengthened(array: np.ndarray, length: int) -> np.ndarray:
    shape = length, *array.shape[1:]
    longer = mapped_zeros(math.prod(shape), array.dtype).reshape(shape)
    longer[: len(array)] = array
    return longer


@kernel
def _move_slots(table: _Arrays, larger: np.ndarray) -> None:
    """In this order, memory is written in sequence, and a word with its own slot gets one again."""
    mask = np.uint64(len(larger) - 1)
    for old in range(len(table.slots)):
        slot = table.slots[old]
        if slot.length > 16:
            place = hash_word(table.data, table.bounds[slot.index], int64(slot.length)) & mask
        elif slot.length:
            place = mixed_with(np.uint64(slot.length), slot.head, slot.tail) & mask
        else:
            continue
        while larger[place].length:
            place = (place + np.uint64(1)) & mask
        larger[place] = slot


@step
def _same_after_sixteen(
    stored: np.ndarray, stored_start: int, data: np.ndarray, start: int, length: int
) -> bool:
    for at in range(16, length, 16):
        ours = sixteen_bytes(stored, stored_start + at, length - at)
        theirs = sixteen_bytes(data, start + at, length - at)
        if ours[0] != theirs[0] or ours[1] != theirs[1]:
            return False
    return True


@step
def _find_or_add(table: _Arrays, size: int, words: Words, word: int, key: np.record) -> int:
    """Count a word that its first slot did not settle. Returns the new size, or -1 if full."""
    start, length, place = words.bounds[word], int64(key.length), int64(key.place)
    while True:
        slot = table.slots[place]
        if slot.length == 0:
            filled = table.bounds[size]
            if size + 1 == len(table.bounds) or filled + length + PADDING > len(table.data):
                return -1
            for at in range(length):
                table.data[filled + at] = words.data[start + at]
            slot.head, slot.tail, slot.index, slot.length = key.head, key.tail, size, length
            size += 1
            table.bounds[size] = filled + length
            break
        if (slot.head == key.head) & (slot.tail == key.tail) & (slot.length == length) and (
            length <= 16
            or _same_after_sixteen(table.data, table.bounds[slot.index], words.data, start, length)
        ):
            break
        place = (place + 1) & (len(table.slots) - 1)
    slot.count += words.counts[word]
    key.place = place
    return size


@inlined
def _tell(told: _Told, word: np.uint64, slot: np.record) -> None:
    if len(told.numbers):
        told.numbers[word] = slot.index
    if len(told.totals):
        told.totals[word] = slot.count


@kernel
def _insert(table: _Arrays, size: int, words: Words, first: int, told: _Told) -> tuple[int, int]:
    """Add words from `first` on until one does not fit. Returns its index and the table's size."""
    mask, one = np.uint64(len(table.slots) - 1), np.uint64(1)
    stop = len(words.counts)
    for group in range(first, stop, _GROUP_SIZE):
        # Unsigned indices spare numba's test for negative ones.
        base, members = np.uint64(group), np.uint64(min(_GROUP_SIZE, stop - group))
        for member in range(members):
            start = words.bounds[base + member]
            length = words.bounds[base + member + one] - start
            head, tail = sixteen_bytes(words.data, start, length)
            place = hash_word(words.data, start, length) & mask
            prefetch(table.slots, place)
            key = table.keys[member]
            key.head, key.tail, key.place, key.length = head, tail, place, length
        # If the whole group fits, the words that are in their first slot go ahead, with no branch.
        room = len(table.data) - PADDING - table.bounds[size]
        fits = size + _GROUP_SIZE < len(table.bounds)
        fits &= words.bounds[base + members] - words.bounds[base] <= room
        longest, unsettled = np.uint64(16 * fits), np.uint64(0)
        for member in range(members):
            key = table.keys[member]
            slot = table.slots[key.place]
            differences = slot.head ^ key.head | slot.tail ^ key.tail | slot.length ^ key.length
            is_settled = (differences == 0) & (key.length <= longest)
            slot.count += words.counts[base + member] * is_settled
            _tell(told, base + member, slot)
            unsettled |= np.uint64(not is_settled) << member
        while unsettled:
            word, unsettled = group + trailing_zeros(unsettled), unsettled & unsettled - one
            key = table.keys[word - group]
            new_size = _find_or_add(table, size, words, word, key)
            if new_size >= 0:
                size = new_size
                _tell(told, np.uint64(word), table.slots[key.place])
            elif len(told.is_left):
                told.is_left[word] = True
            else:
                return word, size
    return stop, size


@kernel
def _read_counts(slots: np.ndarray, counts: np.ndarray) -> None:
    for place in range(len(slots)):
        if slots[place].length:
            counts[slots[place].index] = slots[place].count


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
