"""How a text uses a vocabulary, and whether the split cuts its words at combining marks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.prompt_ends import PromptEnds
from hf_compress_bpe.scores.stats import TextBatch
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

BARELY_USED_BELOW = 5
# Combining marks are the vowel signs of Hindi and Thai, and the accents of decomposed text.
# Stray accents stay well below this share of a text.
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


class Usage:
    def __init__(self, encoder: Encoder) -> None:
        self.prompt_ends, self.documents = PromptEnds(encoder), 0
        self.marked_words = MarkedWords()
        # The first and the last document that uses each token.
        self._first = np.full(encoder.vocab_size, np.iinfo(np.int64).max)
        self._last = np.full(encoder.vocab_size, -1)

    def add(self, batch: TextBatch, encoded: Encoded) -> None:
        ends, lengths = np.array(batch.ends), encoded.lengths.tolist()
        documents = np.repeat(self.documents + np.cumsum(ends) - ends, lengths)
        np.minimum.at(self._first, encoded.ids, documents)
        np.maximum.at(self._last, encoded.ids, documents)
        self.documents += int(ends.sum())
        self.prompt_ends.add(batch.texts, lengths, encoded.ids)
        self.marked_words.add(batch.texts)

    def tokens(self, inventory: Inventory, counts: np.ndarray) -> dict[str, Tokens | None]:
        learned = np.array(inventory.learned, np.int64)

        def where(chosen: np.ndarray) -> Tokens:
            return inventory.tokens(learned[chosen[learned]].tolist())

        is_rare = counts < BARELY_USED_BELOW
        unused, seldom = where(counts == 0), where(is_rare & (counts > 0))
        in_one = where(~is_rare & (self._first == self._last))
        return {
            "unused_tokens": unused,
            "barely_used_tokens": Tokens(seldom.ids + unused.ids, inventory),
            "one_document_tokens": in_one if self.documents > 1 else None,
        }
