"""Where GPT-2's and GPT-4's splits cut ASCII, as a table over four neighbouring bytes.

Looking each byte up takes no branch that could be mispredicted, which matching a piece does.
"""

from functools import cache
from itertools import product

import numpy as np

from hf_compress_bpe.counting import char_classes as classes
from hf_compress_bpe.tokenizer.splits import Split

# HARD is an apostrophe, or a byte beyond ASCII. START stands for all that precedes a known cut.
LETTER, DIGIT, SYMBOL, SPACE, BLANK, NEWLINE, HARD, START = range(8)
KIND_BITS = 3
JOIN, CUT, UNSURE = range(3)

_WHITE = (SPACE, BLANK, NEWLINE)
_OF_CLASS = {
    classes.LETTER: LETTER,
    classes.NUMBER: DIGIT,
    classes.OTHER: SYMBOL,
    classes.BLANK: BLANK,
    classes.NEWLINE: NEWLINE,
}
KINDS = np.array([*map(_OF_CLASS.get, classes.char_classes()[:128]), *[HARD] * 128], np.uint8)
KINDS[list(b" '")] = SPACE, HARD


@cache
def verdicts(split: Split) -> np.ndarray:
    """On the place between the middle two of four kinds, which index it from the top bits down."""
    return np.array([_verdict(split, *kinds) for kinds in product(range(8), repeat=4)], np.uint8)


def _verdict(split: Split, before: int, left: int, right: int, after: int) -> int:
    if HARD in (left, right) or (left in _WHITE and right in _WHITE and after == HARD):
        return UNSURE
    if left == right == DIGIT:
        if split.digits is None or (split.digits == "left" and before != DIGIT):
            return JOIN
        return CUT if split.digits == "single" else UNSURE
    if split.name == "gpt2":
        return _gpt2(split, left, right, after)
    return _gpt4(before, left, right, after)


def _gpt2(split: Split, left: int, right: int, after: int) -> int:
    if left in _WHITE and right in _WHITE:
        return JOIN if after in _WHITE else CUT
    space_leads = left == SPACE and (right != DIGIT or split.digits is None)
    return JOIN if left == right or space_leads else CUT


def _gpt4(before: int, left: int, right: int, after: int) -> int:
    if right == LETTER:
        symbol_leads = left == SYMBOL and before not in (SYMBOL, SPACE)
        return JOIN if left in (LETTER, SPACE, BLANK) or symbol_leads else CUT
    if right == SYMBOL:
        return JOIN if left in (SYMBOL, SPACE) else CUT
    if right == NEWLINE:
        return JOIN if left == SYMBOL or left in _WHITE else CUT
    if right == DIGIT or left not in _WHITE or after not in _WHITE:
        return CUT
    if left == NEWLINE:
        # The blanks belong to this line end only if another follows them.
        return CUT if before == SYMBOL else UNSURE
    return JOIN
