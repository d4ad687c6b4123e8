"""A byte-level Unigram model on the compiled search for the cheapest spelling."""

import json

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.encoding.cache import WordCache
from hf_compress_bpe.encoding.compiled import Compiled, scanner_for
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.merging.unigram import NEVER, PARTS_OF_A_BIT, Trie, cheapest_spellings
from hf_compress_bpe.tokenizer.encoders import FastEncoder
from hf_compress_bpe.tokenizer.splits import ALPHABET


class CompiledUnigram(Compiled):
    def __init__(
        self, tokenizer: Tokenizer, vocab: dict[str, int], prices: np.ndarray, splitter: Splitter
    ) -> None:
        super().__init__(tokenizer, vocab, splitter)
        self._trie, self._prices = Trie.of(self._ids_by_bytes), prices

    @classmethod
    def of(cls, encoder: FastEncoder) -> "CompiledUnigram | None":
        """Only for scores that add up exactly, as ours do. With others, rounding breaks ties."""
        model = json.loads(encoder.tokenizer.model.__getstate__())
        vocab = {token: index for index, (token, _) in enumerate(model["vocab"])}
        prices = -PARTS_OF_A_BIT * np.array([score for _, score in model["vocab"]])
        is_exact = (prices == np.rint(prices).clip(-NEVER, NEVER)).all()
        has_bytes = model["unk_id"] is None and vocab.keys() >= set(ALPHABET)
        splitter = scanner_for(encoder.tokenizer) if is_exact and has_bytes else None
        return (
            cls(encoder.tokenizer, vocab, prices.astype(np.int64), splitter) if splitter else None
        )

    def _encoded(self, words: Words, cache: WordCache) -> Sequences:
        def spell(new: Words) -> Sequences:
            data = Sequences(new.content, new.bounds, new.counts)
            return cheapest_spellings(data, self._trie, self._prices)

        return cache.ids_of(words, spell)
