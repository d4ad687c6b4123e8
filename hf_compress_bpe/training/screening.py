"""Tokens that are learned and then left out, because of what they spell."""

import re
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from unicodedata import category

import numpy as np

from hf_compress_bpe.corpus.bulk.packed import bounds_of, padded
from hf_compress_bpe.counting.cutting import SECTION_BITS
from hf_compress_bpe.counting.spread import MIN_STRING_BYTES, Documents, found_in_enough
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import TokenizerWarning, option
from hf_compress_bpe.training.intake.gather import Corpus
from hf_compress_bpe.training.settings import TrainSettings

# A token is long if it reaches either.
LONG_CHARACTERS, LONG_BYTES = MIN_STRING_BYTES, 24
# A document that its weight magnifies counts for that much less, down to one part in this many.
_PARTS = 10
# With fewer, each is likely a collection, so its sections count as documents.
_ENOUGH_DOCUMENTS = 16
_QUOTE_BYTES, _QUOTE_DOCUMENTS = 30, 3


class Screen:
    def __init__(
        self, corpus: Corpus, settings: TrainSettings, text_of: Callable[[str], bytes]
    ) -> None:
        self._corpus, self._text_of = corpus, text_of
        self._min_documents = settings.keeping.min_documents if corpus.documents else 0
        self._plain_numbers = settings.splitting.superword_span == "sentence"

    @property
    def is_idle(self) -> bool:
        return self._min_documents <= 1 and not self._plain_numbers

    def unwanted(self, tokens: Sequence[str]) -> set[str]:
        """A token that is built from one of these is among them too."""
        texts = {self._text_of(token): token for token in tokens}
        refused = list(filter(_is_wide_number, texts)) if self._plain_numbers else []
        if self._min_documents > 1:
            refused += self._in_fewer_than(self._min_documents, list(filter(_is_long, texts)))
        return {texts[text] for text in refused}

    def warn_of_quotes(self, tokens: Sequence[str]) -> None:
        if self._min_documents or not self._corpus.documents:
            return
        texts = [self._text_of(token) for token in tokens if len(token) >= _QUOTE_BYTES]
        wordy = [text for text in texts if re.search(r"[^\W\d_]{3}", text.decode(errors="ignore"))]
        if quotes := self._in_fewer_than(_QUOTE_DOCUMENTS, wordy):
            warnings.warn(
                f"{len(quotes):,} of the tokens of {_QUOTE_BYTES} bytes or more come from one or "
                "two documents, or from a small source with a large weight, such as "
                f"{quotes[0].decode(errors='replace')[:60]!r}. Publishing the tokenizer publishes "
                f"that text. {option('preset', 'standard')} and {option('preset', 'compact')} "
                "leave such tokens out.",
                TokenizerWarning,
                stacklevel=3,
            )

    def _in_fewer_than(self, documents: int, texts: list[bytes]) -> list[bytes]:
        if not texts:
            return []
        strings = Words.of(dict.fromkeys(texts, 1))
        spread = found_in_enough(strings, self._documents, documents * _PARTS)
        return [text for text, is_spread in zip(texts, spread, strict=True) if not is_spread]

    @cached_property
    def _documents(self) -> Documents:
        corpus = self._corpus
        ids, magnified = np.array(corpus.documents, np.int64), np.array(corpus.single_weights)
        if len(np.unique(ids >> SECTION_BITS)) >= _ENOUGH_DOCUMENTS:
            ids >>= SECTION_BITS
        lengths = np.array([len(block) for block, _ in corpus.sample], np.int64)
        usual = np.quantile(magnified, 0.5, weights=lengths, method="inverted_cdf")
        parts = np.rint(_PARTS * usual / magnified).clip(1, _PARTS).astype(np.int64)
        order = np.lexsort((-parts, ids))
        blocks = padded(corpus.sample[index][0] for index in order)
        return Documents(Words(blocks, bounds_of(lengths[order]), parts[order]), ids[order])


def _is_long(text: bytes) -> bool:
    return len(text) >= LONG_BYTES or len(text.decode(errors="ignore")) >= LONG_CHARACTERS


def _is_wide_number(text: bytes) -> bool:
    """llama.cpp groups only ASCII digits, so it would cut a number like this elsewhere."""
    if text.isascii():
        return False
    characters = text.decode(errors="ignore")
    return len(characters) > 1 and all(category(each)[0] == "N" for each in characters)
