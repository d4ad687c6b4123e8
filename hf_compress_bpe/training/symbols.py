"""Words as the ids of their starting symbols, which are bytes or characters."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.bytelevel import spell


def symbols_in(words: Words, *, byte_level: bool) -> set[str]:
    if byte_level:
        present = np.zeros(256, np.bool_)
        present[words.content] = True
        return set(spell(bytes(np.flatnonzero(present).tolist())))
    return set(words.content.tobytes().decode())


def starting_tokens(first_tokens: Sequence[str], alphabet: Iterable[str]) -> list[str]:
    """In BpeTrainer's order."""
    return list(dict.fromkeys([*first_tokens, *sorted(alphabet)]))


def to_sequences(words: Words, tokens: Sequence[str], *, byte_level: bool) -> Sequences:
    """Every symbol of the words must be one of the tokens."""
    ids = {token: index for index, token in enumerate(tokens) if len(token) == 1}
    if byte_level:
        id_of_byte = np.array([ids.get(char, 0) for char in spell(bytes(range(256)))], np.int32)
        return Sequences(id_of_byte[words.content], words.bounds, words.counts)
    id_of_code = np.zeros(sys.maxunicode + 1, np.int32)
    id_of_code[list(map(ord, ids))] = list(ids.values())
    codes = np.frombuffer(words.content.tobytes().decode().encode("utf-32-le"), np.uint32)
    char_starts = np.flatnonzero(words.content & 0xC0 != 0x80)
    return Sequences(id_of_code[codes], np.searchsorted(char_starts, words.bounds), words.counts)
