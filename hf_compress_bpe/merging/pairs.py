"""Kernels that keep the count and the places of every adjacent pair as merges are applied."""

import numpy as np

from hf_compress_bpe.jit.intrinsics import prefetch
from hf_compress_bpe.jit.kernels import inlined, int64, kernel, step
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.merging.state import CELLS_PER_MILESTONE, GAP, NONE, State

_PREFETCH_DISTANCE = 16
# A table of all pairs of bytes stays in the processor's cache.
_CACHED_SLOTS = 1 << 18
_MIX = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inlined
def pair_slot(left: int, right: int, slots: int) -> int:
    mixed = np.uint64(int64(left) << 32 | right) * _MIX
    return int64((mixed >> _HALF) * np.uint64(slots) >> _HALF)


@kernel
def fill_cells(state: State, sequences: Sequences, order: np.ndarray) -> None:
    cells = state.cells
    cells[0].token = GAP
    at = 1
    for place in range(len(order)):
        later = order[min(place + _PREFETCH_DISTANCE, len(order) - 1)]
        soon = order[min(place + _PREFETCH_DISTANCE // 2, len(order) - 1)]
        prefetch(sequences.bounds, later)
        prefetch(sequences.counts, later)
        prefetch(sequences.symbols, sequences.bounds[soon])
        word = order[place]
        count = sequences.counts[word]
        for index in range(sequences.bounds[word], sequences.bounds[word + 1]):
            cells[at].token = sequences.symbols[index]
            state.tokens[sequences.symbols[index]].count += count
            at += 1
        cells[at].token = GAP
        at += 1


@inlined
def _weight(state: State, at: int) -> int:
    run = np.uint64(state.milestones[np.uint64(at) // np.uint64(CELLS_PER_MILESTONE)])
    while state.runs[run].end <= at:
        run += np.uint64(1)
    return state.runs[run].count


@inlined
def _new_pair(state: State, left: int, right: int) -> int:
    index = state.totals[0].pairs
    state.totals[0].pairs += 1
    pair = state.pairs[index]
    pair.count, pair.left, pair.right, pair.size = 0, left, right, 0
    return index


@inlined
def _count_at(state: State, at: int, pair: int, weight: int) -> None:
    state.cells[at].pair = pair
    state.pairs[pair].count += weight
    state.pairs[pair].size += 1


@step
def _reserve_positions(state: State, first_pair: int) -> None:
    totals = state.totals[0]
    for index in range(first_pair, totals.pairs):
        pair = state.pairs[index]
        pair.start = totals.positions
        totals.positions += pair.size
        pair.size = 0


@inlined
def _list_position(state: State, at: int) -> None:
    pair = state.pairs[state.cells[at].pair]
    state.positions[pair.start + pair.size] = at
    pair.size += 1


@inlined
def _slot_at(state: State, at: int, slots: int) -> int:
    return pair_slot(state.cells[at].token, state.cells[at + 1].token, slots)


@kernel
def index_pairs(state: State, slots: int) -> None:
    """Find all pairs, before any merge.

    Until they are counted, `positions[:slots]`, filled with NONE, serves as their hash table.
    """
    cells, table = state.cells, state.positions
    for at in range(len(cells)):
        if slots > _CACHED_SLOTS and at + _PREFETCH_DISTANCE + 1 < len(cells):
            prefetch(table, _slot_at(state, at + _PREFETCH_DISTANCE, slots))
            prefetch(state.pairs, table[_slot_at(state, at + _PREFETCH_DISTANCE // 2, slots)])
        left = cells[at].token
        if left == GAP or cells[at + 1].token == GAP:
            cells[at].pair = NONE
        else:
            right = cells[at + 1].token
            slot = pair_slot(left, right, slots)
            while table[slot] != NONE and not (
                state.pairs[table[slot]].left == left and state.pairs[table[slot]].right == right
            ):
                slot = slot + 1 if slot + 1 < slots else 0
            if table[slot] == NONE:
                table[slot] = _new_pair(state, left, right)
            _count_at(state, at, table[slot], _weight(state, at))
    _reserve_positions(state, 0)
    for at in range(len(cells)):
        prefetch(state.pairs, cells[min(at + _PREFETCH_DISTANCE, len(cells) - 1)].pair)
        soon = cells[min(at + _PREFETCH_DISTANCE // 2, len(cells) - 1)].pair
        if soon != NONE:
            prefetch(state.positions, int64(state.pairs[soon].start) + state.pairs[soon].size)
        if cells[at].pair != NONE:
            _list_position(state, at)


@kernel
def clear_out(state: State) -> None:
    """Drop the stale positions and the pairs that are gone. The other pairs get new numbers."""
    cells, positions, totals = state.cells, state.positions, state.totals[0]
    pairs = filled = 0
    for old in range(totals.pairs):
        pair, first = state.pairs[old], filled
        for index in range(int64(pair.start), int64(pair.start) + pair.size):
            prefetch(cells, positions[min(index + 2 * _PREFETCH_DISTANCE, len(positions) - 1)])
            # Whether it is stale cannot be predicted, so both are written in either case.
            at = positions[filled] = positions[index]
            is_live = cells[at].pair == old
            cells[at].pair -= is_live * (old - pairs)
            filled += is_live
        if filled > first:
            pair.start, pair.size = first, filled - first
            state.pairs[pairs] = pair
            pairs += 1
    totals.pairs, totals.positions = pairs, filled


@step
def drop_if_too_few_hold(state: State, index: int) -> bool:
    """A pair only loses places, so one that too few documents hold is out for good."""
    pair, seen, found = state.pairs[index], state.holders_seen, 0
    if not len(seen):
        return False
    # The commonest words lie last, and one of them is usually enough.
    for place in range(int64(pair.start) + pair.size - 1, int64(pair.start) - 1, -1):
        at = state.positions[place]
        if state.cells[at].pair != index:
            continue
        word, last = 0, len(state.word_ends) - 1
        while word < last:
            middle = (word + last) >> 1
            word, last = (middle + 1, last) if state.word_ends[middle] <= at else (word, middle)
        for column in range(len(seen)):
            holder = seen[found] = state.holders[state.word_rows[word], column]
            first = 0
            while seen[first] != holder:
                first += 1
            found += holder != 0 and first == found
            if found == len(seen):
                return False
    pair.count = 0
    return True


@inlined
def has_room(state: State, pair: int) -> bool:
    totals = state.totals[0]
    most_positions = min(2 * int64(state.pairs[pair].size), len(state.cells))
    fits = totals.positions + most_positions <= len(state.positions)
    return fits and totals.pairs <= totals.pair_limit and totals.positions <= totals.position_limit


@step
def replace_pair(state: State, pair: int, token: int) -> int:
    """Replace the pair by the token from left to right. Returns how often that happened."""
    cells, pairs, positions, newest = state.cells, state.pairs, state.positions, state.newest_pair
    left_span, span = state.tokens[pairs[pair].left].span, state.tokens[token].span
    first_new = state.totals[0].pairs
    start = replaced_end = int64(pairs[pair].start)
    end = start + pairs[pair].size
    replaced = 0
    for index in range(start, end):
        later = int64(positions[min(index + _PREFETCH_DISTANCE, end - 1)])
        prefetch(cells, later - 2)
        prefetch(cells, later + span)
        soon = int64(positions[min(index + _PREFETCH_DISTANCE // 2, end - 1)])
        if cells[soon].pair == pair:
            prefetch(pairs, cells[soon + min(cells[soon - 1].token, -1)].pair)
            prefetch(pairs, cells[soon + left_span].pair)
        at = int64(positions[index])
        if cells[at].pair != pair:
            continue
        positions[replaced_end] = at
        replaced_end += 1
        weight = _weight(state, at)
        replaced += weight
        if cells[at - 1].token != GAP:
            before = at + min(cells[at - 1].token, -1)
            other = cells[before].token
            pairs[cells[before].pair].count -= weight
            if newest[other, 0] < first_new:
                newest[other, 0] = _new_pair(state, other, token)
            _count_at(state, before, newest[other, 0], weight)
        other = cells[at + span].token
        if other == GAP:
            cells[at].pair = NONE
        else:
            pairs[cells[at + left_span].pair].count -= weight
            if newest[other, 1] < first_new:
                newest[other, 1] = _new_pair(state, token, other)
            _count_at(state, at, newest[other, 1], weight)
        cells[at].token = token
        cells[at + left_span].pair = NONE
        cells[at + span - 1].token = -span
    pairs[pair].count = 0

    _reserve_positions(state, first_new)
    for index in range(start, replaced_end):
        prefetch(cells, positions[min(index + _PREFETCH_DISTANCE, replaced_end - 1)])
        at = int64(positions[index])
        if cells[at - 1].token != GAP:
            before = at + min(cells[at - 1].token, -1)
            if cells[before].token != token:
                _list_position(state, before)
        if cells[at].pair != NONE:
            _list_position(state, at)
    return replaced
