"""Encoding with the compiled scanner and merges, for tokenizers whose pipeline they match."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.counting.lexicon import ABSENT, Lexicon
from hf_compress_bpe.counting.splitters import ScannerSplitter, Splitter, splitter_for
from hf_compress_bpe.counting.words import Words, bounds_of
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.measures.encoders import Encoder, FastEncoder
from hf_compress_bpe.memory import usable_cores
from hf_compress_bpe.merging.encoder import apply_merges, listed_merges
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET, CHAR_OF_BYTE, unspell

# On less, setting up costs more than it saves.
MIN_CHARACTERS = 400_000
_CHECKED_TEXTS, _CHECKED_CHARACTERS = 50, 2000
_ALPHABET = frozenset(ALPHABET)


def accelerated(encoder: Encoder) -> Encoder:
    """An encoder that gives the same ids, and sooner if it can."""
    return _CompiledEncoder(encoder) if isinstance(encoder, FastEncoder) else encoder


class CompiledBpe:
    """Byte-level BPE on a built-in split, for texts that hold no added token."""

    def __init__(self, bpe: Anatomy, splitter: Splitter) -> None:
        self._splitter, vocab = splitter, bpe.model["vocab"]
        tokens = {unspell(t): i for t, i in vocab.items() if t and _ALPHABET.issuperset(t)}
        edges = np.zeros((bpe.size, 2), np.uint8)
        edges[list(tokens.values())] = [(token[0], token[-1]) for token in tokens]
        rows = [(vocab[left], vocab[right], vocab[left + right]) for left, right in bpe.merges]
        self._merges = listed_merges(np.array(rows, np.int32).reshape(-1, 3), edges)
        self._id_of_byte = np.array([vocab[char] for char in CHAR_OF_BYTE], np.int32)
        if not bpe.model.get("ignore_merges"):
            lengths = np.diff(self._merged(Words.of(tokens), threads=1).bounds)
            tokens = {t: i for (t, i), n in zip(tokens.items(), lengths, strict=True) if n == 1}
        # Most words are one token, and need no merging.
        self._whole_words = Lexicon(tokens)

    @classmethod
    def of(cls, encoder: FastEncoder) -> "CompiledBpe | None":
        if not encoder.is_plain_bpe:
            return None
        try:
            splitter = splitter_for(encoder.tokenizer)
        except UsageError:  # A pre-tokenizer written in Python.
            return None
        if not isinstance(splitter, ScannerSplitter):
            return None
        # Of the model alone, since a decoder written in Python could not be taken apart.
        bpe = Anatomy(Tokenizer(encoder.tokenizer.model))
        return cls(bpe, splitter) if bpe.vocab.keys() >= _ALPHABET else None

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


class _CompiledEncoder(FastEncoder):
    """Changes over at its first long batch, if both ways agree on a sample of that."""

    def __init__(self, plain: FastEncoder) -> None:
        super().__init__(plain.tokenizer, plain.name, plain.origin)
        self._plain, self._is_decided = plain, False
        self._compiled: CompiledBpe | None = None
        added = [token.content for token in self.tokenizer.get_added_tokens_decoder().values()]
        self._added = re.compile("|".join(map(re.escape, added))) if added else None

    def encode(self, texts: Sequence[str], threads: int | None = None) -> list[list[int]]:
        if not self._is_decided and sum(map(len, texts)) >= MIN_CHARACTERS:
            self._decide(texts)
        if self._compiled is None:
            return self._plain.encode(texts, threads)
        has_added = [bool(self._added and self._added.search(text)) for text in texts]
        marked = list(zip(texts, has_added, strict=True))
        rows = self._compiled.encode(
            ["" if has else t for t, has in marked], threads or usable_cores()
        )
        others = iter(self._plain.encode([text for text, has in marked if has], threads))
        return [next(others) if has else row for row, has in zip(rows, has_added, strict=True)]

    def _decide(self, texts: Sequence[str]) -> None:
        self._is_decided, self._compiled = True, CompiledBpe.of(self._plain)
        sample = [text[:_CHECKED_CHARACTERS] for text in texts[:_CHECKED_TEXTS]]
        if self._compiled and self.encode(sample) != self._plain.encode(sample):
            self._compiled = None
