"""Byte-level BPE on the compiled scanner and merges."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from unicodedata import category

import numpy as np
from tokenizers import Tokenizer, pre_tokenizers

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.markers import Markers
from hf_compress_bpe.counting.splitters import (
    ScannerSplitter,
    Splitter,
    pre_tokenizer_steps,
    splitter_for,
)
from hf_compress_bpe.counting.table import ABSENT, Lexicon
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.encoding.cache import WordCache, merges_before_phrases, words_of
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.merging.encoder import Merges, apply_merges, listed_merges
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.encoders import Encoded, FastEncoder
from hf_compress_bpe.tokenizer.splits import ALPHABET, CHAR_OF_BYTE, GPT2, Split, unspell

_DIGITS_FIRST = pre_tokenizer_steps(
    pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), GPT2.pre_tokenizer()])
)
_BLANKS_BEFORE_NUMBER = re.compile(r"\s\s(?=[^\s\0-/:-\x7f])")


class CompiledBpe:
    """Byte-level BPE on a split that the scanner knows."""

    def __init__(self, bpe: Anatomy, splitter: Splitter, added: Mapping[int, str]) -> None:
        self._splitter, self._cache, vocab = splitter, WordCache(), bpe.model["vocab"]
        self._vocab, self._added = vocab, added
        self._markers = Markers(list(filter(None, added.values())))
        self._lacking = [byte for byte, char in enumerate(CHAR_OF_BYTE) if char not in vocab]
        known = set(ALPHABET).intersection(vocab)
        tokens = {unspell(t): i for t, i in vocab.items() if t and known.issuperset(t)}
        edges = np.zeros((bpe.size, 2), np.uint8)
        edges[list(tokens.values())] = [(token[0], token[-1]) for token in tokens]
        rows = [(vocab[left], vocab[right], vocab[left + right]) for left, right in bpe.merges]
        self._merges = listed_merges(np.array(rows, np.int32).reshape(-1, 3), edges)
        self._early_merges = merges_before_phrases(self._merges, {i: t for t, i in tokens.items()})
        self._id_of_byte = np.array([vocab.get(char, 0) for char in CHAR_OF_BYTE], np.int32)
        self._whole_words = Lexicon(tokens if bpe.model.get("ignore_merges") else {})

    @classmethod
    def of(cls, encoder: FastEncoder) -> "CompiledBpe | None":
        tokenizer = encoder.tokenizer
        if not encoder.is_plain_bpe or (splitter := _scanner_for(tokenizer)) is None:
            return None
        added = {at: token.content for at, token in tokenizer.get_added_tokens_decoder().items()}
        # Of the model alone, since a decoder written in Python could not be taken apart.
        return cls(Anatomy(Tokenizer(tokenizer.model)), splitter, added)

    def encode(self, texts: Sequence[str], threads: int) -> tuple[Encoded, np.ndarray]:
        """Also lists the texts left empty: those with an added token, or a byte without a token."""
        documents = Words.listed([text.encode() for text in texts])
        unusual = np.array(self._markers.edges_in(documents)[::2] if texts else [], np.int64)
        if self._lacking:
            unusual = np.append(unusual, np.flatnonzero(np.isin(documents.content, self._lacking)))
        refused = np.unique(np.searchsorted(documents.bounds, unusual, side="right") - 1)
        sizes = documents.lengths
        if refused.size:
            sizes[refused] = 0
            documents = documents.take(np.flatnonzero(sizes))
        words = self._splitter.count(documents, damp=False)
        if self._early_merges:
            merge = partial(self._merged_in_stages, self._early_merges, threads)
            ids, bounds, *_ = self._ids_of(words, merge)
        else:
            merge = partial(self._merged, self._merges, threads)
            ids, bounds, *_ = self._cache.ids_of(words, partial(self._ids_of, merge=merge))
        ends = bounds[np.searchsorted(words.bounds, bounds_of(sizes))]
        return Encoded(ids, np.diff(ends)), refused

    def decode(self, encoded: Encoded) -> list[str]:
        """As a ByteLevel decoder does."""
        tokens = self._tokens.take(encoded.ids.astype(np.int64))
        texts = Words.each_once(tokens.data, tokens.bounds[bounds_of(encoded.lengths)])
        return [text.decode(errors="replace") for text in texts.to_list()]

    @cached_property
    def _tokens(self) -> Words:
        by_id = {index: token for token, index in self._vocab.items()} | dict(self._added)
        tokens, known = (by_id.get(index, "") for index in range(max(by_id) + 1)), set(ALPHABET)
        return Words.listed([unspell(t) if known.issuperset(t) else t.encode() for t in tokens])

    def _merged(self, merges: Merges, threads: int, words: Words) -> Sequences:
        symbols = Sequences(self._id_of_byte[words.content], words.bounds, words.counts)
        return apply_merges(symbols, merges, threads)

    def _merged_in_stages(self, early_merges: Merges, threads: int, phrases: Words) -> Sequences:
        words = words_of(phrases, early_merges)
        early = self._cache.ids_of(words, partial(self._merged, early_merges, threads))
        bounds = early.bounds[np.searchsorted(words.bounds, phrases.bounds)]
        return apply_merges(Sequences(early.symbols, bounds, phrases.counts), self._merges, threads)

    def _ids_of(self, words: Words, merge: Callable[[Words], Sequences]) -> Sequences:
        found = self._whole_words.find(words)
        is_divided = found == ABSENT
        divided = merge(words.take(np.flatnonzero(is_divided)))
        lengths = np.ones(len(found), np.int64)
        lengths[is_divided] = np.diff(divided.bounds)
        ids = np.repeat(found, lengths)
        ids[ids == ABSENT] = divided.symbols
        return Sequences(ids, bounds_of(lengths), words.counts)


class _DigitsFirst(ScannerSplitter):
    """As in SmolLM2 and StarCoder: digits are cut out, and then comes GPT-2's split.

    One pass would differ only in leaving the last of several blanks for the number after them.
    """

    def __init__(self) -> None:
        super().__init__(Split("gpt2", "single"))

    def count(self, blocks: Words, **options: bool) -> Words:
        parts = []
        for text in map(bytes.decode, blocks.to_list()):
            ends = (blanks.end() for blanks in _BLANKS_BEFORE_NUMBER.finditer(text))
            cuts = [0, *(at for at in ends if category(text[at])[0] == "N"), len(text)]
            parts += [text[start:end].encode() for start, end in pairwise(cuts)]
        return super().count(Words.listed(parts), **options)


def _scanner_for(tokenizer: Tokenizer) -> Splitter | None:
    try:
        steps, splitter = pre_tokenizer_steps(tokenizer.pre_tokenizer), splitter_for(tokenizer)
    except UsageError:  # A pre-tokenizer written in Python.
        return None
    if tokenizer.normalizer is None and steps == _DIGITS_FIRST:
        return _DigitsFirst()
    return splitter if isinstance(splitter, ScannerSplitter) else None
