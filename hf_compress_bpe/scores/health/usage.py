"""How a text uses a vocabulary."""

import numpy as np

from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.health.marks import MarkedWords
from hf_compress_bpe.scores.prompt_ends import PromptEnds
from hf_compress_bpe.scores.stats import TextBatch
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

BARELY_USED_BELOW = 5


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
