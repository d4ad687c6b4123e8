"""Combining marks: the vowel signs of Hindi and Thai, and the accents of decomposed text."""

import regex

# Stray accents stay well below this.
NOTABLE_SHARE_OF_MARKS = 0.002
# The keycap and the two selectors belong to emoji, not to words.
_MARK = r"[\p{M}--[\u20e3\ufe0e\ufe0f]]"
_MARKS = regex.compile(_MARK, regex.VERSION1)


def share_of_marks(text: str) -> float:
    """The share of the characters that are combining marks.

    >>> share_of_marks("नमस्ते"), share_of_marks("I \\u2764\\ufe0f tea")
    (0.3333333333333333, 0.0)
    """
    return len(_MARKS.findall(text)) / max(len(text), 1)
