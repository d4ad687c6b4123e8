"""A byte-level tokenizer on the compiled scanner: all of it but its model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from itertools import pairwise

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
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.encoding.cache import WordCache
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.encoders import Encoded
from hf_compress_bpe.tokenizer.splits import ALPHABET, CHAR_OF_BYTE, GPT2, Split, unspell

# Each thread has a cache of its own. With more, reading the text is the limit.
_MOST_THREADS, BYTES_PER_THREAD = 4, 200_000
_DIGITS_FIRST = pre_tokenizer_steps(
    pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), GPT2.pre_tokenizer()])
)
_BLANKS_BEFORE_NUMBER = re.compile(r"\s\s(?=[^\s\0-/:-\x7f])")


class Compiled(ABC):
    def __init__(self, tokenizer: Tokenizer, vocab: Mapping[str, int], splitter: Splitter) -> None:
        self._splitter, self._vocab = splitter, vocab
        self._caches = [WordCache() for _ in range(_MOST_THREADS)]
        self._workers = ThreadPoolExecutor(_MOST_THREADS - 1, "encoder")
        added = tokenizer.get_added_tokens_decoder()
        self._added = {index: token.content for index, token in added.items()}
        self._markers = Markers(list(filter(None, self._added.values())))
        self._lacking = [byte for byte, char in enumerate(CHAR_OF_BYTE) if char not in vocab]
        known = set(ALPHABET).intersection(vocab)
        self._ids_by_bytes = {unspell(t): i for t, i in vocab.items() if t and known.issuperset(t)}

    @abstractmethod
    def _encoded(self, words: Words, cache: WordCache) -> Sequences: ...

    def encode(self, texts: Sequence[bytes], threads: int) -> tuple[Encoded, np.ndarray]:
        """Also lists the texts left empty: those with an added token, or a byte without a token."""
        ends = bounds_of(np.fromiter(map(len, texts), np.int64, len(texts)))
        parts = max(min(threads, _MOST_THREADS, ends[-1] // BYTES_PER_THREAD), 1)
        firsts = np.searchsorted(ends, np.arange(parts) * ends[-1] // parts)
        shares = [texts[first:stop] for first, stop in pairwise([*firsts, len(texts)])]
        others = self._workers.map(self._encode, shares[1:], self._caches[1:])
        ids, lengths, refused = zip(self._encode(shares[0], self._caches[0]), *others, strict=True)
        encoded = Encoded(np.concatenate(ids) if parts > 1 else ids[0], np.concatenate(lengths))
        return encoded, np.concatenate(tuple(map(np.add, refused, firsts)))

    def _encode(self, texts: Sequence[bytes], cache: WordCache) -> tuple[np.ndarray, ...]:
        documents = Words.listed(texts)
        unusual = np.array(self._markers.edges_in(documents)[::2] if texts else [], np.int64)
        if self._lacking:
            unusual = np.append(unusual, np.flatnonzero(np.isin(documents.content, self._lacking)))
        refused = np.unique(np.searchsorted(documents.bounds, unusual, side="right") - 1)
        sizes = documents.lengths
        if refused.size:
            sizes[refused] = 0
            documents = documents.take(np.flatnonzero(sizes))
        words = self._splitter.count(documents, damp=False)
        ids, bounds, *_ = self._encoded(words, cache)
        ends = bounds[np.searchsorted(words.bounds, bounds_of(sizes))]
        return ids, np.diff(ends), refused

    def decode(self, encoded: Encoded) -> list[str]:
        """As a ByteLevel decoder does."""
        tokens = self._tokens.take(encoded.ids.astype(np.int64))
        texts = Words.each_once(tokens.data, tokens.bounds[bounds_of(encoded.lengths)])
        return [text.decode(errors="replace") for text in texts.to_list()]

    @cached_property
    def _tokens(self) -> Words:
        by_id = {index: token for token, index in self._vocab.items()} | self._added
        tokens, known = (by_id.get(index, "") for index in range(max(by_id) + 1)), set(ALPHABET)
        return Words.listed([unspell(t) if known.issuperset(t) else t.encode() for t in tokens])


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
            cuts = [0, *(at for at in ends if _is_digit(text[at])), len(text)]
            parts += [text[start:end].encode() for start, end in pairwise(cuts)]
        return super().count(Words.listed(parts), **options)


@cache
def _is_digit(char: str) -> bool:
    """By the step's own Unicode tables, which can be newer than Python's."""
    return len(pre_tokenizers.Digits().pre_tokenize_str(f"a{char}")) > 1


def scanner_for(tokenizer: Tokenizer) -> Splitter | None:
    try:
        steps, splitter = pre_tokenizer_steps(tokenizer.pre_tokenizer), splitter_for(tokenizer)
    except UsageError:  # A pre-tokenizer written in Python.
        return None
    if tokenizer.normalizer is None and steps == _DIGITS_FIRST:
        return _DigitsFirst()
    return splitter if isinstance(splitter, ScannerSplitter) else None
