"""Combining marks: the vowel signs of Hindi and Thai, and the accents of decomposed text."""

from collections.abc import Sequence
from typing import Any

import regex

from hf_compress_bpe.tokenizer.encoders import Encoder

# Stray accents stay well below this.
NOTABLE_SHARE_OF_MARKS = 0.002
# The keycap and the two selectors belong to emoji, not to words.
_MARK = r"[\p{M}--[\u20e3\ufe0e\ufe0f]]"
_MARKS = regex.compile(_MARK, regex.VERSION1)
_WORD = regex.compile(rf"\p{{L}}[\p{{L}}{_MARK}]{{1,30}}", regex.VERSION1)
_CHARACTERS_COUNTED, _WORDS_TRIED = 100_000, 200


def share_of_marks(text: str) -> float:
    """The share of the characters that are combining marks.

    >>> share_of_marks("नमस्ते"), share_of_marks("I \\u2764\\ufe0f tea")
    (0.3333333333333333, 0.0)
    """
    return len(_MARKS.findall(text)) / max(len(text), 1)


class MarkedWords:
    """The first words with marks, from batches in which marks are no mere strays.

    A batch comes from one source, so a small source in Hindi is not lost beside much English.
    """

    def __init__(self) -> None:
        self._words: dict[str, None] = {}

    def add(self, texts: Sequence[str]) -> None:
        if len(self._words) == _WORDS_TRIED:
            return
        text = "\n".join(texts)
        if share_of_marks(text[:: len(text) // _CHARACTERS_COUNTED + 1]) >= NOTABLE_SHARE_OF_MARKS:
            for word in filter(_MARKS.search, (match[0] for match in _WORD.finditer(text))):
                self._words[word] = None
                if len(self._words) == _WORDS_TRIED:
                    return

    def cut_by(self, encoder: Encoder, examples: int) -> dict[str, Any]:
        divided = map(encoder.pieces, self._words)
        cut = [pieces for pieces in divided if any(map(_MARKS.match, pieces[1:]))]
        return {"count": len(cut), "tried": len(self._words), "examples": cut[:examples]}
