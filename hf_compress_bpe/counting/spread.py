"""In how many documents long strings occur."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.counting.words import Words, hash_word
from hf_compress_bpe.jit import interruptibly, kernel

# Strings are looked up by this many of their first bytes, so none may be shorter.
MIN_STRING_BYTES = 16
_END = -1


class Documents(NamedTuple):
    """Blocks, with those of one document together. A block's count is what its document adds."""

    blocks: Words
    ids: np.ndarray


def found_in_enough(strings: Words, documents: Documents, enough: int) -> np.ndarray:
    """For each string, whether the counts of the documents that hold it add up to `enough`."""
    size = len(strings.counts)
    heads = np.full(16 << size.bit_length(), _END, np.int32)
    following, last_document = np.empty(size, np.int32), np.full(size, _END, np.int64)
    missing = np.full(size, enough, np.int64)
    if size:
        interruptibly(_search, strings, documents, heads, following, last_document, missing)
    return missing <= 0


@kernel
def _search(
    strings: Words,
    documents: Documents,
    heads: np.ndarray,
    following: np.ndarray,
    last_document: np.ndarray,
    missing: np.ndarray,
) -> None:
    blocks, mask = documents.blocks, np.uint64(len(heads) - 1)
    for string in range(len(missing)):
        slot = hash_word(strings.data, strings.bounds[string], MIN_STRING_BYTES) & mask
        following[string], heads[slot] = heads[slot], string
    unsettled = len(missing)
    for block in range(len(blocks.counts)):
        if not unsettled:
            return
        end, document = blocks.bounds[block + 1], documents.ids[block]
        for at in range(blocks.bounds[block], end - MIN_STRING_BYTES + 1):
            slot = hash_word(blocks.data, at, MIN_STRING_BYTES) & mask
            before, string = _END, heads[slot]
            while string != _END:
                start = strings.bounds[string]
                length = strings.bounds[string + 1] - start
                if last_document[string] != document and at + length <= end:
                    same = 0
                    while same < length and strings.data[start + same] == blocks.data[at + same]:
                        same += 1
                    if same == length:
                        last_document[string] = document
                        missing[string] -= blocks.counts[block]
                        unsettled -= missing[string] <= 0
                # A string that is settled leaves its list, or runs of blanks would be slow.
                if missing[string] > 0:
                    before = string
                elif before == _END:
                    heads[slot] = following[string]
                else:
                    following[before] = following[string]
                string = following[string]
