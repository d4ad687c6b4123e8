"""Kernels that score a pair, and find the best pair without scoring them all.

A heap holds a bound for each candidate. That of a FAR one holds until one of its tokens has lost a
good part of its uses. Once it reaches the top, it is NEAR: it has its exact score, which is renewed
whenever one of its tokens loses any. So a NEAR candidate that stays on top is the best.
"""

import math

import numpy as np

from hf_compress_bpe.jit.kernels import inlined, int64, kernel, step
from hf_compress_bpe.merging.pairs import drop_if_too_few_hold, has_room, replace_pair
from hf_compress_bpe.merging.state import FAR, NEAR, NONE, State

# Rounding keeps the choice of merges the same across maths libraries.
STEPS_PER_BIT = 1024.0
PAUSED, NEEDS_ROOM, NEEDS_CANDIDATES = range(3)

# A token's floor is lower than its count by one part in 2**this. It changes only the time taken.
SLACK_BITS = 2
# The kernel returns to Python, for progress and Ctrl-C, after about this many occurrences.
_WORK_PER_CALL = 2_000_000
_WORK_PER_MERGE = 1000


@inlined
def _drop(count: int, by: int) -> float:
    """n ln n - (n - by) ln (n - by), without subtracting two huge numbers."""
    rest = 0.0 if count == by else (count - by) * math.log1p(-by / count)
    return by * math.log(count) - rest


@step
def _bits_saved(
    total: int, merged: int, left: int, right: int, doubled: bool, token_cost: float
) -> float:
    if merged == 0:
        return 0.0
    halves = _drop(left, 2 * merged) if doubled else _drop(left, merged) + _drop(right, merged)
    nats = _drop(total, merged) - halves + merged * math.log(merged)
    bits = nats / math.log(2.0) + token_cost * merged
    return max(np.floor(bits * STEPS_PER_BIT + 0.5), 0.0) / STEPS_PER_BIT


@step
def score(state: State, index: int, at_floors: bool) -> float:
    """A pair's score or, `at_floors`, the most it can be while its tokens stay above theirs.

    A score rises as the pair's tokens get rarer. Nothing else that merging does raises it.
    """
    totals, pair = state.totals[0], state.pairs[index]
    if totals.by_frequency:
        return float(pair.count)
    left, right = state.tokens[pair.left], state.tokens[pair.right]
    doubled = pair.left == pair.right
    merged, left_count, right_count = pair.count, left.count, right.count
    if doubled:
        merged = min(merged, left_count // 2)
    elif at_floors:
        left_count, right_count = max(left.floor, merged), max(right.floor, merged)
    return _bits_saved(
        totals.token_count, merged, left_count, right_count, doubled, totals.token_cost
    )


@inlined
def best_possible_score(state: State, count: int) -> float:
    """No pair with at most this count scores more than one whose tokens occur nowhere else."""
    totals = state.totals[0]
    if totals.by_frequency:
        return float(count)
    merged = min(count, totals.token_count // 2)
    return _bits_saved(totals.token_count, merged, merged, merged, False, totals.token_cost)


@inlined
def _outranks(bound: float, order: int, other_bound: float, other_order: int) -> bool:
    return bound > other_bound or (bound == other_bound and order < other_order)


@inlined
def _move(state: State, source: int, target: int) -> None:
    state.heap[target] = state.heap[source]
    state.candidates[state.heap[target].candidate].heap_index = target


@step
def _place(state: State, index: int, candidate: int, bound: float) -> None:
    """Put a candidate in the heap, sifting up or down from the free place `index`."""
    heap, size = state.heap, state.totals[0].heap_size
    pair = state.candidates[candidate].pair
    order = int64(state.pairs[pair].left) << 32 | state.pairs[pair].right
    while index > 0:
        parent = (index - 1) >> 1
        if not _outranks(bound, order, heap[parent].bound, heap[parent].order):
            break
        _move(state, parent, index)
        index = parent
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and _outranks(
            heap[child + 1].bound, heap[child + 1].order, heap[child].bound, heap[child].order
        ):
            child += 1
        if _outranks(bound, order, heap[child].bound, heap[child].order):
            break
        _move(state, child, index)
        index = child
    entry = heap[index]
    entry.bound, entry.order, entry.candidate, entry.pair = bound, order, candidate, pair
    state.candidates[candidate].heap_index = index


@step
def _renew(state: State, candidate: int) -> bool:
    """Bring a candidate's bound up to date. Returns False if it has dropped out."""
    totals = state.totals[0]
    index = int64(state.candidates[candidate].heap_index)
    if index == NONE:
        return False
    pair = int64(state.candidates[candidate].pair)
    if state.pairs[pair].count >= totals.threshold:
        _place(state, index, candidate, score(state, pair, state.candidates[candidate].tier == FAR))
        return True
    state.candidates[candidate].heap_index = NONE
    totals.heap_size -= 1
    if index < totals.heap_size:
        last = state.heap[totals.heap_size]
        _place(state, index, int64(last.candidate), last.bound)
    return False


@inlined
def _is_part(first_byte: int, length: int) -> bool:
    """Whether a token, which is whole characters or a part of one, is a part."""
    width = 1 if first_byte < 0x80 else 2 if first_byte < 0xE0 else 3 if first_byte < 0xF0 else 4
    return first_byte & 0xC0 == 0x80 or length < width


@inlined
def _is_allowed(state: State, pair: int) -> bool:
    left, right = state.tokens[state.pairs[pair].left], state.tokens[state.pairs[pair].right]
    if left.length + right.length > state.totals[0].max_length or left.apart & right.apart:
        return False
    if state.never_joined[left.last_byte, right.first_byte]:
        return False
    if (
        state.totals[0].whole_characters
        and right.first_byte & 0xC0 != 0x80
        and (_is_part(left.first_byte, left.length) or _is_part(right.first_byte, right.length))
    ):
        return False
    spelling = left.hash + left.hash_shift * right.hash
    low, high = 0, len(state.reserved_hashes) - 1
    while low < high:
        middle = (low + high) >> 1
        if state.reserved_hashes[middle] < spelling:
            low = middle + 1
        else:
            high = middle
    return state.reserved_hashes[low] != spelling


@step
def _enlist(state: State, candidate: int, tier: int) -> None:
    """Put it in that list of each of its tokens."""
    state.candidates[candidate].tier = tier
    pair = state.pairs[state.candidates[candidate].pair]
    for side in range(1 + (pair.left != pair.right)):
        token, link = pair.right if side else pair.left, 2 * candidate + side
        state.links[link, tier], state.lists[token, tier] = state.lists[token, tier], link


@step
def _add_candidates(state: State, first_pair: int) -> None:
    totals = state.totals[0]
    for index in range(first_pair, totals.pairs):
        pair = state.pairs[index]
        if pair.count < totals.threshold or not _is_allowed(state, index):
            continue
        # Most that will be refused have few places, so this finds them cheaply.
        if pair.size < state.holders.shape[1] and drop_if_too_few_hold(state, index):
            continue
        number = totals.candidates
        totals.candidates += 1
        state.candidates[number].pair = index
        state.candidates[number].heap_index = totals.heap_size
        totals.heap_size += 1
        _enlist(state, number, NEAR if pair.left == pair.right else FAR)
        _renew(state, number)


@step
def _after_losing(state: State, index: int) -> None:
    """Renew the bounds that a token's lower count may have broken."""
    token, lists = state.tokens[index], state.lists
    is_too_low = token.count < token.floor
    if is_too_low:
        token.floor = token.count - (token.count >> SLACK_BITS)
    for tier in range(NEAR, (FAR if is_too_low else NEAR) + 1):
        # The list is linked anew, without the candidates that have left it.
        link, lists[index, tier] = lists[index, tier], NONE
        while link != NONE:
            following = state.links[link, tier]
            if state.candidates[link >> 1].tier == tier and _renew(state, link >> 1):
                state.links[link, tier], lists[index, tier] = lists[index, tier], link
            link = following


@inlined
def _best_candidate(state: State) -> int:
    while state.totals[0].heap_size:
        top = state.heap[0].candidate
        if state.candidates[top].tier == FAR:
            _enlist(state, top, NEAR)
        if _renew(state, top) and state.heap[0].candidate == top:
            return top
    return NONE


@step
def _merge_pair(state: State, index: int, pair_score: float) -> bool:
    """Make the pair the next token. Returns False, having done nothing, if there is no room."""
    if not has_room(state, index):
        return False
    totals, pair = state.totals[0], state.pairs[index]
    new_id, first_new_pair = totals.tokens, totals.pairs
    totals.tokens += 1
    merge = state.merges[new_id]
    merge.left, merge.right, merge.count, merge.score = (
        pair.left,
        pair.right,
        pair.count,
        pair_score,
    )
    left, right, new = state.tokens[pair.left], state.tokens[pair.right], state.tokens[new_id]
    new.span, new.length = left.span + right.span, left.length + right.length
    new.first_byte, new.last_byte = left.first_byte, right.last_byte
    new.hash = left.hash + left.hash_shift * right.hash
    new.hash_shift = left.hash_shift * right.hash_shift

    state.lists[new_id, NEAR] = state.lists[new_id, FAR] = NONE
    new.count = replace_pair(state, index, new_id)
    new.floor = new.count - (new.count >> SLACK_BITS)
    left.count -= new.count
    right.count -= new.count
    totals.token_count -= new.count
    if not totals.by_frequency:
        _after_losing(state, int64(pair.left))
        _after_losing(state, int64(pair.right))
    _add_candidates(state, first_new_pair)
    return True


@kernel
def merge_best_pairs(state: State, vocab_size: int) -> int:
    """Collect the candidates if need be, and merge the best over and over. Says why it stopped."""
    totals = state.totals[0]
    if not totals.is_collected:
        totals.is_collected = True
        _add_candidates(state, 0)
    work = 0
    while totals.tokens < vocab_size and work < _WORK_PER_CALL:
        best, pair_score = _best_candidate(state), state.heap[0].bound
        if best == NONE or (
            totals.threshold > totals.min_count
            and pair_score <= best_possible_score(state, totals.threshold - 1)
        ):
            return NEEDS_CANDIDATES
        pair = int64(state.candidates[best].pair)
        work += state.pairs[pair].size + _WORK_PER_MERGE
        if drop_if_too_few_hold(state, pair):
            continue
        if not _merge_pair(state, pair, pair_score):
            return NEEDS_ROOM
    return PAUSED


@kernel
def merge_pair(state: State, index: int, pair_score: float) -> bool:
    return _merge_pair(state, index, pair_score)


@kernel
def too_few_hold(state: State, index: int) -> bool:
    return drop_if_too_few_hold(state, index)
