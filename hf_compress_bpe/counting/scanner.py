"""Kernels that match the built-in splits on UTF-8, piece for piece as their regexes do."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES, MIN_BLOCK_BYTES
from hf_compress_bpe.counting.ascii_rules import KIND_BITS, KINDS, START, UNSURE, verdicts
from hf_compress_bpe.counting.char_classes import (
    BLANK,
    LETTER,
    MARK,
    NEWLINE,
    NUMBER,
    OTHER,
    WHITESPACE,
    char_classes,
    with_joiners_as_marks,
)
from hf_compress_bpe.jit.kernels import (
    by_reference,
    inlined,
    int64,
    kernel,
    load_eight_bytes,
    step,
    trailing_zeros,
)
from hf_compress_bpe.tokenizer.splits import MAX_DIGIT_GROUPS, Split

GPT4, GPT2, WORDS, LINE, WHOLE = range(5)
RUN, SINGLE, LEFT, RIGHT = range(4)
SPACE, APOSTROPHE, LINE_FEED = b" '\n"
SYMBOL = OTHER | MARK

_STYLES = {"gpt2": GPT2, "words": WORDS, "line": LINE, "none": WHOLE}
_WORD_CLASSES = {"gpt4-joiners": LETTER | MARK, "gpt4-marks": LETTER | MARK, "words": LETTER | MARK}
_DIGITS = {None: RUN, "single": SINGLE, "left": LEFT, "right": RIGHT}
_ONES = 0x0101010101010101
_CASE_BITS, _TOP_BITS, _LOW_BITS = (np.uint64(_ONES * byte) for byte in (0x20, 0x80, 0x7F))
_UP_FROM_A, _UP_FROM_BRACE = (np.uint64(_ONES * (0x80 - byte)) for byte in b"a{")


@by_reference
class Text(NamedTuple):
    """UTF-8 followed by padding, and how to split it."""

    data: np.ndarray
    classes: np.ndarray
    style: int
    digits: int
    word_classes: int
    verdicts: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, split: Split) -> "Text":
        classes = with_joiners_as_marks() if split.name == "gpt4-joiners" else char_classes()
        style, word_classes = _STYLES.get(split.name, GPT4), _WORD_CLASSES.get(split.name, LETTER)
        return cls(data, classes, style, _DIGITS[split.digits], word_classes, verdicts(split))


@inlined
def _read(text: Text, at: int, end: int) -> tuple[int, int]:
    """The class of the character at an offset, or 0 at the end, and the offset after it."""
    if at >= end:
        return 0, at
    lead = text.data[np.uint64(at)]
    if lead < 0x80:
        return int64(text.classes[lead]), at + 1
    return _read_wide(text.data, text.classes, at)


@step
def _read_wide(data: np.ndarray, classes: np.ndarray, at: int) -> tuple[int, int]:
    lead = data[at]
    width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    code = lead & (0x7F >> width)
    for offset in range(1, width):
        code = code << 6 | data[at + offset] & 0x3F
    return classes[code] & 0xFF, at + width


@inlined
def _skip(text: Text, at: int, end: int, wanted: int) -> int:
    while True:
        found, after = _read(text, at, end)
        if not found & wanted:
            return at
        at = after


@inlined
def _skip_word(text: Text, at: int, end: int) -> int:
    # Eight ASCII letters at a time: a loop over bytes would mispredict once for every word.
    while True:
        eight = load_eight_bytes(text.data, at)
        lower = (eight | _CASE_BITS) & _LOW_BITS
        letters = (lower + _UP_FROM_A) & ~(lower + _UP_FROM_BRACE) & ~eight
        length = trailing_zeros(~letters & _TOP_BITS) >> 3
        at += length
        if at >= end:
            return end
        if length < 8:
            break
    if text.data[np.uint64(at)] < 0x80:
        return at
    return _skip(text, at, end, text.word_classes)


@step
def _contraction_end(data: np.ndarray, at: int, end: int, ignore_case: bool) -> int:
    """Where the ending after an apostrophe stops, or 0 if there is none."""
    case_bit = 0x20 if ignore_case else 0
    if at < end and (data[at] | case_bit) in (0x73, 0x74, 0x6D, 0x64):  # s t m d
        return at + 1
    if at + 1 >= end:
        return 0
    if ((data[at] | case_bit) << 8 | data[at + 1] | case_bit) in (0x7265, 0x7665, 0x6C6C):
        return at + 2  # re ve ll
    if ignore_case and data[at] == 0xC5 and data[at + 1] == 0xBF:
        return at + 2  # The long s folds to s.
    return 0


@step
def _digits_end(text: Text, at: int, end: int) -> int:
    if text.digits == RUN:
        return _skip(text, at, end, NUMBER)
    group = 1 if text.digits == SINGLE else 3
    if text.digits == RIGHT:
        longest = 3 * MAX_DIGIT_GROUPS + 3
        length = 0
        found, after = _read(text, at, end)
        while found == NUMBER and length <= longest:
            length += 1
            found, after = _read(text, after, end)
        if length <= longest:
            group = (length - 1) % 3 + 1
    for _ in range(group):
        found, after = _read(text, at, end)
        if found == NUMBER:
            at = after
    return at


@inlined
def _whitespace_end(text: Text, start: int, end: int) -> int:
    at = last = after_newline = start
    found, after = _read(text, at, end)
    while found & WHITESPACE:
        if found == NEWLINE:
            after_newline = after
        last, at = at, after
        found, after = _read(text, at, end)
    if text.style != GPT2 and after_newline > start:
        return after_newline
    # The last blank is left to lead the next piece.
    return last if at < end and last > start else at


@inlined
def _word_piece_end(text: Text, start: int, end: int) -> int:
    lead = text.data[np.uint64(start)]
    if lead == APOSTROPHE and text.style != WORDS:
        contraction = _contraction_end(text.data, start + 1, end, text.style == GPT4)
        if contraction:
            return contraction
    first, at = _read(text, start, end)
    second, _ = _read(text, at, end)
    may_lead = lead == SPACE if text.style == GPT2 else first & (NEWLINE | NUMBER) == 0
    if (first | second * may_lead) & text.word_classes:
        at = _skip_word(text, at, end)
        while text.style == WORDS and at < end and text.data[at] in (SPACE, APOSTROPHE):
            word_end = _skip(text, at + 1, end, text.word_classes)
            if word_end == at + 1:
                break
            at = word_end
        return at
    if (first | second * (lead == SPACE)) & SYMBOL:
        at = _skip(text, at, end, SYMBOL)
        return at if text.style == GPT2 else _skip(text, at, end, NEWLINE)
    if first == NUMBER:
        return _digits_end(text, start, end)
    if text.digits == RUN and lead == SPACE and second == NUMBER:
        return _digits_end(text, at, end)
    return _whitespace_end(text, start, end)


@step
def _line_piece_end(text: Text, start: int, end: int) -> int:
    at = _skip(text, _skip(text, start, end, LETTER | SYMBOL | BLANK), end, NEWLINE)
    return at if at > start else _digits_end(text, start, end)


@inlined
def _cut_by_table(text: Text, end: int, bounds: np.ndarray, pieces: int) -> int:
    """Go on from the last bound while the table is sure. Returns the new number of pieces."""
    data, start, one = text.data, np.uint64(bounds[pieces]), np.uint64(1)
    kinds = (START << KIND_BITS | KINDS[data[start]]) << KIND_BITS | KINDS[data[start + one]]
    for at in range(start + one, np.uint64(end - 1)):
        kinds = kinds << KIND_BITS | KINDS[data[at + one]]
        verdict = text.verdicts[np.uint64(kinds & (1 << 4 * KIND_BITS) - 1)]
        if verdict == UNSURE:
            break
        bounds[np.uint64(pieces + 1)] = at
        pieces += verdict
    return pieces


@kernel
def scan(text: Text, block_ends: np.ndarray, bounds: np.ndarray) -> int:
    """Fill `bounds` with 0 and then the end of every piece. Returns the number of pieces."""
    pieces = at = bounds[0] = 0
    for block in range(len(block_ends)):
        end = block_ends[block]
        while at < end:
            if text.style == WHOLE:
                at = end
            elif text.style == LINE:
                at = _line_piece_end(text, at, end)
            else:
                if text.style != WORDS and text.data[np.uint64(at + 1)] < 0x80:
                    pieces = _cut_by_table(text, end, bounds, pieces)
                    at = bounds[pieces]
                at = _word_piece_end(text, at, end)
            pieces += 1
            bounds[np.uint64(pieces)] = at
    return pieces


@kernel
def find_cuts(text: Text, starts: np.ndarray, ends: np.ndarray, cuts: np.ndarray) -> int:
    """Fill `cuts` for these documents as `cut_blocks` would cut them. Returns their number."""
    found = 0
    for document in range(len(starts)):
        at = starts[document]
        while ends[document] - at > MAX_BLOCK_BYTES + CONTEXT_BYTES:
            at = cuts[found] = _find_cut(text, at + MIN_BLOCK_BYTES, at + MAX_BLOCK_BYTES)
            found += 1
    return found


@step
def _find_cut(text: Text, at: int, stop: int) -> int:
    """The first offset before `stop` at which cutting changes no piece, under any superword span.

    Failing that, the first that changes no word; failing that, the first character boundary.
    """
    # Three bytes short, so that the last character read is whole.
    end = stop + CONTEXT_BYTES - 3
    while text.data[at] & 0xC0 == 0x80:
        at += 1
    first_boundary, between_words, before = at, 0, BLANK
    left, at = _read(text, at, end)
    while at < stop:
        right, after = _read(text, at, end)
        if left == NUMBER and right != NUMBER:
            return at
        if text.data[at - 1] == LINE_FEED:
            if text.style == GPT2:
                if not (before | right) & WHITESPACE:
                    return at
            elif _read(text, _skip(text, at, end, BLANK), end)[0] & ~WHITESPACE:
                return at
        ends_word = left == LETTER and not right & (LETTER | MARK)
        ends_visible = not left & WHITESPACE and (
            right == BLANK or (right == NEWLINE and text.style == GPT2)
        )
        if not between_words and (ends_word or ends_visible):
            between_words = at
        before, left, at = left, right, after
    return between_words or first_boundary
