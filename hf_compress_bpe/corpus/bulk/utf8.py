"""Checking UTF-8 without the GIL."""

import numpy as np

from hf_compress_bpe.jit import inlined, kernel, load_eight_bytes

TOP_BITS = np.uint64(0x8080808080808080)


@inlined
def wide_character_end(data: np.ndarray, at: int, end: int) -> int:
    """Where the character that is not ASCII ends, or 0 if it is invalid or cut off."""
    lead = data[at]
    after = at + (2 if lead < 0xE0 else 3 if lead < 0xF0 else 4)
    if lead < 0xC2 or lead > 0xF4 or after > end:
        return 0
    # The second byte rules out overlong forms, surrogates, and what lies past U+10FFFF.
    lowest = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    highest = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not lowest <= data[at + 1] <= highest:
        return 0
    for later in range(at + 2, after):
        if data[later] & 0xC0 != 0x80:
            return 0
    return after


@kernel
def _valid_length(data: np.ndarray) -> int:
    at, end = 0, len(data)
    while at < end:
        if data[at] >= 0x80:
            after = wide_character_end(data, at, end)
            if not after:
                break
            at = after
            continue
        at += 1
        while at + 16 <= end:
            if (load_eight_bytes(data, at) | load_eight_bytes(data, at + 8)) & TOP_BITS:
                while data[at] < 0x80:
                    at += 1
                break
            at += 16
    return at


def valid_length(text: bytes | memoryview) -> int:
    """How many of the first bytes are whole, valid characters."""
    return _valid_length(np.frombuffer(memoryview(text).toreadonly(), np.uint8))
