"""Byte-level BPE on the compiled merges."""

from collections.abc import Callable
from functools import partial

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.table import ABSENT, Lexicon
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.encoding.cache import WordCache, merges_before_phrases, words_of
from hf_compress_bpe.encoding.compiled import Compiled, scanner_for
from hf_compress_bpe.merging.encoder import Merges, apply_merges, listed_merges
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.encoders import FastEncoder
from hf_compress_bpe.tokenizer.splits import CHAR_OF_BYTE


class CompiledBpe(Compiled):
    def __init__(self, tokenizer: Tokenizer, splitter: Splitter) -> None:
        # Of the model alone, since a decoder written in Python could not be taken apart.
        bpe = Anatomy(Tokenizer(tokenizer.model))
        super().__init__(tokenizer, vocab := bpe.model["vocab"], splitter)
        tokens = self._ids_by_bytes
        edges = np.zeros((bpe.size, 2), np.uint8)
        edges[list(tokens.values())] = [(token[0], token[-1]) for token in tokens]
        rows = [(vocab[left], vocab[right], vocab[left + right]) for left, right in bpe.merges]
        self._merges = listed_merges(np.array(rows, np.int32).reshape(-1, 3), edges)
        self._early_merges = merges_before_phrases(self._merges, {i: t for t, i in tokens.items()})
        self._id_of_byte = np.array([vocab.get(char, 0) for char in CHAR_OF_BYTE], np.int32)
        self._whole_words = Lexicon(tokens if bpe.model.get("ignore_merges") else {})

    @classmethod
    def of(cls, encoder: FastEncoder) -> "CompiledBpe | None":
        splitter = scanner_for(encoder.tokenizer) if encoder.is_plain_bpe else None
        return cls(encoder.tokenizer, splitter) if splitter else None

    def _encoded(self, words: Words, cache: WordCache) -> Sequences:
        if self._early_merges:
            return self._ids_of(words, partial(self._merged_in_stages, self._early_merges, cache))
        return cache.ids_of(words, partial(self._ids_of, merge=partial(self._merged, self._merges)))

    def _merged(self, merges: Merges, words: Words) -> Sequences:
        symbols = Sequences(self._id_of_byte[words.content], words.bounds, words.counts)
        return apply_merges(symbols, merges)

    def _merged_in_stages(self, first: Merges, cache: WordCache, phrases: Words) -> Sequences:
        words = words_of(phrases, first)
        early = cache.ids_of(words, partial(self._merged, first))
        bounds = early.bounds[np.searchsorted(words.bounds, phrases.bounds)]
        return apply_merges(Sequences(early.symbols, bounds, phrases.counts), self._merges)

    def _ids_of(self, words: Words, merge: Callable[[Words], Sequences]) -> Sequences:
        found = self._whole_words.find(words)
        is_divided = found == ABSENT
        divided = merge(words.take(np.flatnonzero(is_divided)))
        lengths = np.ones(len(found), np.int64)
        lengths[is_divided] = np.diff(divided.bounds)
        ids = np.repeat(found, lengths)
        ids[ids == ABSENT] = divided.symbols
        return Sequences(ids, bounds_of(lengths), words.counts)
