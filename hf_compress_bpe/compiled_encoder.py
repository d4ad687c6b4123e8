"""Encoding with the compiled scanner and merges, for tokenizers whose pipeline they match."""

import re
from collections.abc import Sequence
from itertools import pairwise
from unicodedata import category

import numpy as np
from tokenizers import Tokenizer, pre_tokenizers

from hf_compress_bpe.corpus.bulk.packed import bounds_of
from hf_compress_bpe.counting.lexicon import ABSENT, Lexicon
from hf_compress_bpe.counting.splitters import (
    ScannerSplitter,
    Splitter,
    pre_tokenizer_steps,
    splitter_for,
)
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.measures.encoders import Encoder, FastEncoder
from hf_compress_bpe.memory import usable_cores
from hf_compress_bpe.merging.encoder import apply_merges, listed_merges
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET, CHAR_OF_BYTE, unspell
from hf_compress_bpe.tokenizer.splits import GPT2, Split

# On less, setting up costs more than it saves.
MIN_CHARACTERS = 400_000
_CHECKED_TEXTS, _CHECKED_CHARACTERS = 50, 2000
_DIGITS_FIRST = pre_tokenizer_steps(
    pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), GPT2.pre_tokenizer()])
)
_BLANKS_BEFORE_NUMBER = re.compile(r"\s\s(?=[^\s\0-/:-\x7f])")


def accelerated(encoder: Encoder) -> Encoder:
    """An encoder that gives the same ids, and sooner if it can."""
    return _CompiledEncoder(encoder) if isinstance(encoder, FastEncoder) else encoder


class CompiledBpe:
    """Byte-level BPE on a split that the scanner knows."""

    def __init__(self, bpe: Anatomy, splitter: Splitter, added: Sequence[str]) -> None:
        self._splitter, vocab = splitter, bpe.model["vocab"]
        self._added = re.compile("|".join(map(re.escape, added))) if added else None
        self._lacking = [byte for byte, char in enumerate(CHAR_OF_BYTE) if char not in vocab]
        known = set(ALPHABET).intersection(vocab)
        tokens = {unspell(t): i for t, i in vocab.items() if t and known.issuperset(t)}
        edges = np.zeros((bpe.size, 2), np.uint8)
        edges[list(tokens.values())] = [(token[0], token[-1]) for token in tokens]
        rows = [(vocab[left], vocab[right], vocab[left + right]) for left, right in bpe.merges]
        self._merges = listed_merges(np.array(rows, np.int32).reshape(-1, 3), edges)
        self._id_of_byte = np.array([vocab.get(char, 0) for char in CHAR_OF_BYTE], np.int32)
        if not bpe.model.get("ignore_merges"):
            lengths = np.diff(self._merged(Words.of(tokens), threads=1).bounds)
            tokens = {t: i for (t, i), n in zip(tokens.items(), lengths, strict=True) if n == 1}
        # Most words are one token, and need no merging.
        self._whole_words = Lexicon(tokens)

    @classmethod
    def of(cls, encoder: FastEncoder) -> "CompiledBpe | None":
        tokenizer = encoder.tokenizer
        if not encoder.is_plain_bpe or (splitter := _scanner_for(tokenizer)) is None:
            return None
        added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        # Of the model alone, since a decoder written in Python could not be taken apart.
        return cls(Anatomy(Tokenizer(tokenizer.model)), splitter, added)

    def takes(self, text: str) -> bool:
        """Not with an added token, nor with a byte that has no token."""
        if self._added and self._added.search(text):
            return False
        return not (self._lacking and any(map(text.encode().__contains__, self._lacking)))

    def encode(self, texts: Sequence[str], threads: int) -> list[list[int]]:
        blocks = [text.encode() for text in texts]
        words = self._splitter.pieces(list(filter(None, blocks)))
        found = self._whole_words.find(words)
        is_divided = found == ABSENT
        divided = self._merged(words.take(np.flatnonzero(is_divided)), threads)
        lengths = np.ones(len(found), np.int64)
        lengths[is_divided] = np.diff(divided.bounds)
        ids = np.repeat(found, lengths)
        ids[ids == ABSENT] = divided.symbols
        first_words = np.searchsorted(words.bounds, bounds_of(np.array(list(map(len, blocks)))))
        flat, bounds = ids.tolist(), bounds_of(lengths)[first_words].tolist()
        return [flat[start:end] for start, end in pairwise(bounds)]

    def _merged(self, words: Words, threads: int) -> Sequences:
        symbols = Sequences(self._id_of_byte[words.content], words.bounds, words.counts)
        return apply_merges(symbols, self._merges, threads)


class _DigitsFirst(ScannerSplitter):
    """As in SmolLM2 and StarCoder: digits are cut out, and then comes GPT-2's split.

    One pass would differ only in leaving the last of several blanks for the number after them.
    """

    def __init__(self) -> None:
        super().__init__(Split("gpt2", "single"))

    def pieces(self, blocks: Sequence[bytes]) -> Words:
        parts = []
        for text in map(bytes.decode, blocks):
            ends = (blanks.end() for blanks in _BLANKS_BEFORE_NUMBER.finditer(text))
            cuts = [0, *(at for at in ends if category(text[at])[0] == "N"), len(text)]
            parts += [text[start:end].encode() for start, end in pairwise(cuts)]
        return super().pieces(parts)


def _scanner_for(tokenizer: Tokenizer) -> Splitter | None:
    try:
        steps, splitter = pre_tokenizer_steps(tokenizer.pre_tokenizer), splitter_for(tokenizer)
    except UsageError:  # A pre-tokenizer written in Python.
        return None
    if tokenizer.normalizer is None and steps == _DIGITS_FIRST:
        return _DigitsFirst()
    return splitter if isinstance(splitter, ScannerSplitter) else None


class _CompiledEncoder(FastEncoder):
    """Changes over at its first long batch, if both ways agree on a sample of that."""

    def __init__(self, plain: FastEncoder) -> None:
        super().__init__(plain.tokenizer, plain.name, plain.origin)
        self._plain, self._is_decided = plain, False
        self._compiled: CompiledBpe | None = None

    def encode(self, texts: Sequence[str], threads: int | None = None) -> list[list[int]]:
        if not self._is_decided and sum(map(len, texts)) >= MIN_CHARACTERS:
            self._decide(texts)
        if self._compiled is None:
            return self._plain.encode(texts, threads)
        marked = [(text, self._compiled.takes(text)) for text in texts]
        threads = threads or usable_cores()
        rows = iter(self._compiled.encode([text for text, taken in marked if taken], threads))
        others = iter(self._plain.encode([text for text, taken in marked if not taken], threads))
        return [next(rows if taken else others) for _, taken in marked]

    def _decide(self, texts: Sequence[str]) -> None:
        self._is_decided, self._compiled = True, CompiledBpe.of(self._plain)
        sample = [text[:_CHECKED_CHARACTERS] for text in texts[:_CHECKED_TEXTS]]
        if self._compiled and self.encode(sample) != self._plain.encode(sample):
            self._compiled = None
