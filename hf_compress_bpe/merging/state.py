"""The arrays that the merge kernels work on."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit.kernels import by_reference

NONE = -1
# The token of the cell between two words.
GAP = -1


def _record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# One for each starting symbol. A token's first cell holds it and the pair that it starts;
# if it covers more cells, the last holds minus their number, to step back by.
CELL = _record(token="i4", pair="i4")

# Words lie in the order of their counts, so those with one count form a run of cells.
RUN = _record(end="i8", count="i8")
CELLS_PER_MILESTONE = 64

# All of a pair's occurrences arise in the merge that makes its newer token. So its count only
# ever falls, and its cells are one sorted run of `positions`, in which some go stale.
PAIR = _record(count="i8", left="i4", right="i4", start="u4", size="u4")

TOKEN = _record(
    count="i8",
    floor="i8",  # The bounds in the heap hold while `count` is at least this.
    hash="u8",
    hash_shift="u8",
    span="i4",
    length="i4",
    apart="i4",
    first_byte="u1",
    last_byte="u1",
)

# A pair that is frequent enough to compete.
CANDIDATE = _record(pair="i4", heap_index="i4", tier="i4")
NEAR, FAR = range(2)

# `bound` is never below the candidate's score, and `order` breaks ties.
HEAP_ENTRY = _record(bound="f8", order="i8", candidate="i4", pair="i4")

MERGE = _record(left="i4", right="i4", count="i8", score="f8")

TOTALS = _record(
    token_count="i8",
    tokens="i8",
    pairs="i8",
    pair_limit="i8",
    positions="i8",
    position_limit="i8",
    candidates="i8",
    heap_size="i8",
    threshold="i8",  # Every allowed pair with at least this count is a candidate.
    min_count="i8",
    max_length="i8",
    whole_characters="i8",
    token_cost="f8",
    by_frequency="i8",
    is_collected="i8",  # Whether the heap has the candidates for this threshold.
)


@by_reference
class State(NamedTuple):
    totals: np.ndarray
    cells: np.ndarray
    runs: np.ndarray
    # The run of every so many cells.
    milestones: np.ndarray
    pairs: np.ndarray
    positions: np.ndarray
    tokens: np.ndarray
    # The newest pair with a token on its left (column 0) or its right (column 1).
    newest_pair: np.ndarray
    reserved_hashes: np.ndarray
    # By the last byte of a pair's left token and the first of its right.
    never_joined: np.ndarray
    candidates: np.ndarray
    heap: np.ndarray
    # By token and tier, the first link of a list of the candidates that hold the token. A link is
    # twice a candidate's number, plus 1 for its right token. `links` gives the next.
    lists: np.ndarray
    links: np.ndarray
    # Indexed by the id of the token made.
    merges: np.ndarray
    # For each word as it lies, the cell after it and its row of `holders`.
    word_ends: np.ndarray
    word_rows: np.ndarray
    holders: np.ndarray
    holders_seen: np.ndarray
