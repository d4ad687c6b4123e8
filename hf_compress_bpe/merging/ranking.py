"""Kernels that score a pair, and find the best pair without scoring them all."""

import math

import numpy as np

from hf_compress_bpe.jit import boolean, inlined, int64, kernel, step
from hf_compress_bpe.merging.pairs import drop_if_too_few_hold, has_room, replace_pair
from hf_compress_bpe.merging.state import NONE, State

# Rounding keeps the choice of merges the same across maths libraries.
STEPS_PER_BIT = 1024.0
PAUSED, NEEDS_ROOM, NEEDS_CANDIDATES = range(3)

# A token may lose one part in 2**slack_bits before its candidates are scored again. More slack
# means fewer renewals, but more bounds to check before the best pair is certain. So it is adjusted
# to keep the two about equal, which changes the time taken and never the result.
_MIN_SLACK_BITS, _MAX_SLACK_BITS = 2, 12
_CHECKS_PER_RENEWAL = 2
_MERGES_PER_ADJUSTMENT = 128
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
    return _bits_saved(
        totals.token_count, merged, merged, merged, boolean(False), totals.token_cost
    )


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
        _place(state, index, candidate, score(state, pair, boolean(True)))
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


@kernel
def add_candidates(state: State, first_pair: int) -> None:
    totals = state.totals[0]
    for index in range(first_pair, totals.pairs):
        pair = state.pairs[index]
        if pair.count < totals.threshold or not _is_allowed(state, index):
            continue
        # Most that will be refused have few places. Finding each as the best would take a search.
        if pair.size < state.holders.shape[1] and drop_if_too_few_hold(state, index):
            continue
        number = totals.candidates
        totals.candidates += 1
        candidate = state.candidates[number]
        candidate.pair = index
        left, right = state.tokens[pair.left], state.tokens[pair.right]
        if pair.left == pair.right:
            left.doubled = number
        else:
            candidate.next_as_left, left.as_left = left.as_left, number
            candidate.next_as_right, right.as_right = right.as_right, number
        candidate.heap_index = totals.heap_size
        totals.heap_size += 1
        _renew(state, number)


@step
def _after_losing(state: State, index: int) -> None:
    """Renew the bounds that a token's lower count may have broken."""
    token = state.tokens[index]
    if token.doubled != NONE:
        _renew(state, int64(token.doubled))
    if token.count >= token.floor:
        return
    token.floor = token.count - (token.count >> state.totals[0].slack_bits)
    # Each list is linked anew, without the candidates that have dropped out.
    number, token.as_left = int64(token.as_left), NONE
    while number != NONE:
        state.totals[0].excess_checks -= _CHECKS_PER_RENEWAL
        following = int64(state.candidates[number].next_as_left)
        if _renew(state, number):
            state.candidates[number].next_as_left, token.as_left = token.as_left, number
        number = following
    number, token.as_right = int64(token.as_right), NONE
    while number != NONE:
        state.totals[0].excess_checks -= _CHECKS_PER_RENEWAL
        following = int64(state.candidates[number].next_as_right)
        if _renew(state, number):
            state.candidates[number].next_as_right, token.as_right = token.as_right, number
        number = following


@step
def _best_candidate(state: State) -> tuple[int, float]:
    totals, heap, stack = state.totals[0], state.heap, state.search_stack
    while totals.heap_size:
        top = int64(heap[0].candidate)
        if _renew(state, top) and heap[0].candidate == top:
            break
    best, best_score, best_order = int64(NONE), -1.0, 0
    stack[0], depth = 0, 1
    while depth:
        depth -= 1
        index = stack[depth]
        if index >= totals.heap_size:
            continue
        entry = heap[index]
        if not _outranks(entry.bound, entry.order, best_score, best_order):
            continue
        totals.excess_checks += 1
        if state.pairs[entry.pair].count >= totals.threshold:
            exact = score(state, int64(entry.pair), boolean(False))
            if _outranks(exact, entry.order, best_score, best_order):
                best, best_score, best_order = int64(entry.candidate), exact, entry.order
        stack[depth], stack[depth + 1] = 2 * index + 1, 2 * index + 2
        depth += 2
    return best, best_score


@kernel
def merge_pair(state: State, index: int, pair_score: float) -> bool:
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

    new.count = replace_pair(state, index, new_id)
    new.floor = new.count
    left.count -= new.count
    right.count -= new.count
    totals.token_count -= new.count
    if not totals.by_frequency:
        _after_losing(state, int64(pair.left))
        _after_losing(state, int64(pair.right))
    add_candidates(state, first_new_pair)
    return True


@kernel
def merge_best_pairs(state: State, vocab_size: int) -> int:
    """Merge the best pair over and over. Returns why it stopped."""
    totals = state.totals[0]
    work = 0
    while totals.tokens < vocab_size and work < _WORK_PER_CALL:
        best, pair_score = _best_candidate(state)
        if best == NONE or (
            totals.threshold > totals.min_count
            and pair_score <= best_possible_score(state, totals.threshold - 1)
        ):
            return NEEDS_CANDIDATES
        pair = int64(state.candidates[best].pair)
        work += state.pairs[pair].size + _WORK_PER_MERGE
        if drop_if_too_few_hold(state, pair):
            _renew(state, best)  # Left in the heap, it would slow every later search.
            continue
        if not merge_pair(state, pair, pair_score):
            return NEEDS_ROOM
        if totals.tokens % _MERGES_PER_ADJUSTMENT == 0:
            wanted = totals.slack_bits + (1 if totals.excess_checks > 0 else -1)
            totals.slack_bits = min(max(wanted, _MIN_SLACK_BITS), _MAX_SLACK_BITS)
            totals.excess_checks = 0
    return PAUSED
