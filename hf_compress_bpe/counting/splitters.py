"""Blocks to words: by the scanner for a built-in split, or else by `tokenizers` itself."""

import json
import threading
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any, Protocol

import numpy as np
from tokenizers import Tokenizer, models

from hf_compress_bpe.arrays import mapped_zeros
from hf_compress_bpe.corpus.blocks import (
    CONTEXT_BYTES,
    CUT_PATTERNS,
    MIN_BLOCK_BYTES,
    cut_at_line_or_word,
    cut_blocks,
)
from hf_compress_bpe.counting import scanner
from hf_compress_bpe.counting.damping import damped, words_of_blocks
from hf_compress_bpe.counting.secrets import cuts_in_secrets, secrets_in
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, rust_errors_as
from hf_compress_bpe.tokenizer.splits import BUILT_IN, Split, unspell

_CUTS_TRIED_PER_KIND = 4
_NO_SECRETS = np.empty((0, 2), np.int64)


class Splitter(Protocol):
    # Whether a word's symbols are its bytes. If not, they are its characters.
    byte_level: bool

    def cuts(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Where `cut_blocks` would cut the documents that lie at these places."""

    def pieces(self, blocks: Sequence[bytes]) -> Words:
        """Every piece in order, each with a count of 1."""

    def count(self, blocks: Words, *, damp: bool, skip_secrets: bool = False) -> Words:
        """Words with their counts, perhaps repeated. Valid until this thread calls again."""


def splitter_for(tokenizer: Tokenizer) -> Splitter:
    """The fastest splitter that gives the words of this normalizer and pre-tokenizer."""
    if tokenizer.normalizer is None:
        steps = pre_tokenizer_steps(tokenizer.pre_tokenizer)
        for split in BUILT_IN:
            if steps == pre_tokenizer_steps(split.pre_tokenizer()):
                return ScannerSplitter(split)
    return PipelineSplitter(tokenizer)


def pre_tokenizer_steps(pre_tokenizer: Any) -> list[dict[str, Any]]:
    """The settings of each step, less those that change only offsets."""

    def flatten(step: dict[str, Any]) -> list[dict[str, Any]]:
        if step["type"] == "Sequence":
            return [leaf for inner in step["pretokenizers"] for leaf in flatten(inner)]
        return [{key: value for key, value in step.items() if key != "trim_offsets"}]

    if not pre_tokenizer:
        return []
    holder = Tokenizer(models.BPE())
    holder.pre_tokenizer = pre_tokenizer
    try:
        return flatten(json.loads(holder.to_str())["pre_tokenizer"])
    except Exception as error:
        raise UsageError(
            "A pre-tokenizer written in Python cannot be saved in tokenizer.json. "
            "Build it from the steps in tokenizers.pre_tokenizers."
        ) from error


class ScannerSplitter:
    byte_level = True

    def __init__(self, split: Split) -> None:
        self.split = split
        self._buffers = Buffers()

    def cuts(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        cuts = np.empty(len(data) // MIN_BLOCK_BYTES, np.int64)
        return cuts[: scanner.find_cuts(scanner.Text.of(data, self.split), starts, ends, cuts)]

    def pieces(self, blocks: Sequence[bytes]) -> Words:
        return self.scan(Words.listed(blocks), _NO_SECRETS, Buffers())

    def count(self, blocks: Words, *, damp: bool, skip_secrets: bool = False) -> Words:
        secrets = secrets_in(blocks) if skip_secrets else _NO_SECRETS
        return words_of_blocks(self.scan(blocks, secrets, self._buffers), blocks, damp=damp)

    def scan(self, blocks: Words, secrets: np.ndarray, buffers: "Buffers") -> Words:
        data, ends = blocks.data, blocks.bounds[1:]
        if len(buffers.bounds) < len(data):
            buffers.bounds = mapped_zeros(2 * len(data), np.int64)
        pieces = scanner.scan(scanner.Text.of(data, self.split), ends, secrets, buffers.bounds)
        if len(buffers.ones) < pieces:
            buffers.ones = np.ones(pieces * 5 // 4, np.int64)
        return Words(data, buffers.bounds[: pieces + 1], buffers.ones[:pieces])


class Buffers(threading.local):
    """Kept from batch to batch: faulting in fresh pages takes longer than scanning."""

    bounds = ones = np.empty(0, np.int64)


class PipelineSplitter:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._normalizer, self._pre_tokenizer = tokenizer.normalizer, tokenizer.pre_tokenizer
        steps = pre_tokenizer_steps(self._pre_tokenizer)
        self.byte_level = any(step["type"] == "ByteLevel" for step in steps)

    def _find_cut(self, text: bytes, start: int, stop: int) -> int:
        """No place is safe under every pipeline, so likely ones are tried on the text nearby."""
        for pattern in CUT_PATTERNS:
            for match in islice(pattern.finditer(text, start, stop), _CUTS_TRIED_PER_KIND):
                cut = match.end()
                left = text[cut - CONTEXT_BYTES : cut].decode(errors="ignore")
                right = text[cut : cut + CONTEXT_BYTES].decode(errors="ignore")
                if self._split(left) + self._split(right) == self._split(left + right):
                    return cut
        return cut_at_line_or_word(text, start, stop)

    def cuts(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        cuts = []
        for start, end in zip(starts, ends, strict=True):
            blocks = cut_blocks([(data[start:end].tobytes(), False)], self._find_cut)
            cuts.append(start + np.cumsum([len(block) for block, _ in blocks]))
        return np.concatenate(cuts)

    def pieces(self, blocks: Sequence[bytes]) -> Words:
        return Words.listed(
            [self._bytes(word) for block in blocks for word in self._split(block.decode())]
        )

    def count(self, blocks: Words, *, damp: bool, skip_secrets: bool = False) -> Words:
        parts = blocks.divided(cuts_in_secrets(blocks)) if skip_secrets else blocks
        texts = list(map(bytes.decode, parts.to_list()))
        by_block = [
            Counter(chain.from_iterable(map(self._split, texts[first:stop])))
            for first, stop in pairwise(np.searchsorted(parts.bounds, blocks.bounds))
        ]
        as_bytes = cache(self._bytes)
        words = Words.listed([as_bytes(word) for counts in by_block for word in counts])
        words.counts[:] = [damped(n) if damp else n for each in by_block for n in each.values()]
        return words.held_by(blocks, list(map(len, by_block)))

    def _split(self, text: str) -> list[str]:
        if self._normalizer:
            text = _guarded(self._normalizer.normalize_str, text)
        if not self._pre_tokenizer:
            return [text] if text else []
        return [word for word, _ in _guarded(self._pre_tokenizer.pre_tokenize_str, text) if word]

    def _bytes(self, word: str) -> bytes:
        return unspell(word) if self.byte_level else word.encode()


def _guarded(function: Any, argument: Any) -> Any:
    with rust_errors_as(_gave_up, expected=()):
        return function(argument)


def _gave_up(panic: BaseException) -> UsageError:
    return UsageError(
        f"The split gave up on this text ({panic}). Its regex most likely backtracks without "
        "end: remove nested repeats such as (a+)+, or use a built-in split."
    )
