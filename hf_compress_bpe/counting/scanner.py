"""Kernels that match the built-in splits on UTF-8, piece for piece as their regexes do."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.corpus.blocks import CONTEXT_BYTES, MAX_BLOCK_BYTES, MIN_BLOCK_BYTES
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
from hf_compress_bpe.jit.intrinsics import (
    WINDOW,
    byte_finder,
    count_ones,
    leading_zeros,
    trailing_zeros,
)
from hf_compress_bpe.jit.kernels import by_reference, inlined, int64, kernel, step
from hf_compress_bpe.tokenizer.splits import MAX_DIGIT_GROUPS, Split

GPT4, GPT2, WORDS, LINE, WHOLE = range(5)
RUN, SINGLE, LEFT, RIGHT = range(4)
SPACE, APOSTROPHE, LINE_FEED = b" '\n"
SYMBOL = OTHER | MARK

_STYLES = {"gpt2": GPT2, "words": WORDS, "line": LINE, "none": WHOLE}
_WORD_CLASSES = {"gpt4-joiners": LETTER | MARK, "gpt4-marks": LETTER | MARK, "words": LETTER | MARK}
_DIGITS = {None: RUN, "single": SINGLE, "left": LEFT, "right": RIGHT}
_ONE, _TWO, _THREE = map(np.uint64, (1, 2, 3))
_letters_at, _digits_at, _blanks_at, _newlines_at = (
    byte_finder(np.flatnonzero(char_classes()[:128] == kind).tolist())
    for kind in (LETTER, NUMBER, BLANK, NEWLINE)
)
_spaces_at, _apostrophes_at, _wide_at = map(byte_finder, (b" ", b"'", range(128, 256)))


@by_reference
class Text(NamedTuple):
    """UTF-8 followed by padding, and how to split it."""

    data: np.ndarray
    classes: np.ndarray
    style: int
    digits: int
    word_classes: int

    @classmethod
    def of(cls, data: np.ndarray, split: Split) -> "Text":
        classes = with_joiners_as_marks() if split.name == "gpt4-joiners" else char_classes()
        style, word_classes = _STYLES.get(split.name, GPT4), _WORD_CLASSES.get(split.name, LETTER)
        return cls(data, classes, style, _DIGITS[split.digits], word_classes)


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
        at = _skip(text, at, end, text.word_classes)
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
def _cuts_in_window(text: Text, start: int, end: int) -> tuple[np.uint64, bool]:
    """Where GPT-2's or GPT-4's split cuts the ASCII after a known cut, with a bit for each byte.

    The cuts stop before whatever needs a closer look. Also says whether there is any such thing.
    """
    data = text.data
    letters, digits = _letters_at(data, start), _digits_at(data, start)
    blanks, newlines = _blanks_at(data, start), _newlines_at(data, start)
    spaces = _spaces_at(data, start)
    white = blanks | newlines
    symbols = ~(letters | digits | white)
    unsure = _wide_at(data, start) | letters & _apostrophes_at(data, start) << _ONE
    # A set bit joins its byte to the one before.
    joins = letters & letters << _ONE | symbols & (symbols | spaces) << _ONE
    inner_white = white & white << _ONE & white >> _ONE
    if text.style == GPT2:
        joins |= letters & spaces << _ONE | inner_white
    else:
        joins |= letters & (blanks | symbols & ~((symbols | spaces) << _ONE)) << _ONE
        joins |= newlines & (symbols | white) << _ONE | inner_white & ~(newlines << _ONE)
        # The sum carries from the start of an indent to its end, which may be another line end.
        unsure |= newlines & blanks + (blanks & newlines << _ONE)
    later_digits = digits & digits << _ONE
    fourth_digits = later_digits & later_digits << _TWO
    if text.digits == RUN:
        joins |= digits & spaces << _ONE
    elif text.digits == RIGHT:
        unsure |= fourth_digits
    if text.digits != SINGLE:
        groups = digits & ~later_digits
        while groups and text.digits == LEFT:
            groups = groups << _THREE & fourth_digits
            later_digits &= ~groups
        joins |= later_digits
    stop = min(trailing_zeros(unsure), end - start, WINDOW - 1)
    # How white space is cut depends on what follows it.
    sure = (_ONE << np.uint64(stop)) - _ONE
    sure &= (_TWO << np.uint64(WINDOW - leading_zeros(sure & ~white))) - _ONE
    return sure & ~joins & ~_ONE, stop < WINDOW - 1


@inlined
def _cut_ascii(text: Text, end: int, bounds: np.ndarray, pieces: int) -> int:
    """Go on from the last bound, a window at a time. Returns the new number of pieces."""
    start = bounds[pieces]
    while True:
        cuts, is_last = _cuts_in_window(text, start, end)
        if not cuts:
            return pieces
        place, pieces = pieces, pieces + count_ones(cuts)
        following = start + WINDOW - 1 - leading_zeros(cuts)
        # Writing a few too many is quicker than mispredicting their number.
        while cuts:
            for _ in range(16):
                place += 1
                bounds[np.uint64(place)] = start + trailing_zeros(cuts)
                cuts &= cuts - _ONE
        if is_last:
            return pieces
        start = following


@inlined
def _cut_text(text: Text, end: int, bounds: np.ndarray, pieces: int) -> int:
    at = bounds[pieces]
    while at < end:
        if text.style == WHOLE:
            at = end
        elif text.style == LINE:
            at = _line_piece_end(text, at, end)
        else:
            if text.style != WORDS and text.data[np.uint64(at + 1)] < 0x80:
                pieces = _cut_ascii(text, end, bounds, pieces)
            at = _word_piece_end(text, bounds[pieces], end)
        pieces += 1
        bounds[np.uint64(pieces)] = at
    return pieces


@kernel
def scan(text: Text, block_ends: np.ndarray, secrets: np.ndarray, bounds: np.ndarray) -> int:
    """Fill `bounds` with 0 and then the end of every piece. Returns the number of pieces.

    Each character of `secrets` is a piece. `bounds` must be as long as the padded text.
    """
    pieces = secret = bounds[0] = 0
    for block in range(len(block_ends)):
        while bounds[pieces] < block_ends[block]:
            start = end = block_ends[block]
            if secret < len(secrets) and secrets[secret, 0] < end:
                start, end, secret = secrets[secret, 0], secrets[secret, 1], secret + 1
            pieces = _cut_text(text, start, bounds, pieces)
            for at in range(np.uint64(bounds[pieces]) + _ONE, np.uint64(end) + _ONE):
                bounds[np.uint64(pieces + 1)] = at
                pieces += text.data[at] & 0xC0 != 0x80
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
