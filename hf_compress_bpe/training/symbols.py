"""Words as ids: of their starting symbols, which are bytes or characters, or of tokens."""

import sys
from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.arrays import bounds_of, padded
from hf_compress_bpe.counting.counter import HolderOf
from hf_compress_bpe.counting.counting_pass import word_counter
from hf_compress_bpe.counting.options import NO_PRIVACY, PrivacyOptions
from hf_compress_bpe.counting.sample import WeightedBlock
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.counting.table import ABSENT, Lexicon
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.merging.state import NONE
from hf_compress_bpe.merging.unigram import Trie, cheapest_spellings
from hf_compress_bpe.tokenizer.splits import ALPHABET, spell, unspell


def symbols_in(words: Words, *, byte_level: bool) -> set[str]:
    if byte_level:
        present = np.zeros(256, np.bool_)
        present[words.content] = True
        return set(spell(bytes(np.flatnonzero(present).tolist())))
    return set(words.content.tobytes().decode())


def to_sequences(words: Words, tokens: Sequence[str], *, byte_level: bool) -> Sequences:
    """Every symbol of the words must be one of the tokens."""
    ids = {token: index for index, token in enumerate(tokens) if len(token) == 1}
    if byte_level:
        id_of_byte = np.array([ids.get(char, 0) for char in spell(bytes(range(256)))], np.int32)
        return Sequences(id_of_byte[words.content], words.bounds, words.counts, words.holders)
    id_of_code = np.zeros(sys.maxunicode + 1, np.int32)
    id_of_code[list(map(ord, ids))] = list(ids.values())
    codes = np.frombuffer(words.content.tobytes().decode().encode("utf-32-le"), np.uint32)
    char_starts = np.flatnonzero(words.content & 0xC0 != 0x80)
    bounds = np.searchsorted(char_starts, words.bounds)
    return Sequences(id_of_code[codes], bounds, words.counts, words.holders)


def encoded(words: Words, vocabulary: Vocabulary, resources: Resources) -> Sequences:
    """For a byte-level vocabulary."""
    if vocabulary.prices is not None:
        trie, prices = trie_of(vocabulary), vocabulary.prices
        return cheapest_spellings(as_bytes(words), trie, prices, resources.threads)
    sequences = to_sequences(words, vocabulary.tokens, byte_level=True)
    sequences = encode(sequences, vocabulary, resources.threads)
    if not vocabulary.whole_words:
        return sequences
    whole, lengths = token_of_each(words, vocabulary, byte_level=True), np.diff(sequences.bounds)
    is_token = whole != NONE
    kept = np.repeat(~is_token, lengths)
    kept[sequences.bounds[:-1]] = True
    sequences.symbols[sequences.bounds[:-1][is_token]] = whole[is_token]
    bounds = bounds_of(np.where(is_token, 1, lengths))
    return sequences._replace(symbols=sequences.symbols[kept], bounds=bounds)


def trie_of(vocabulary: Vocabulary) -> Trie:
    """Of the bytes and the merged tokens, since no word is spelled with a special token."""
    first, ids = vocabulary.first_merged_id, vocabulary.ids()
    return Trie.of(
        {unspell(token): ids[token] for token in (*ALPHABET, *vocabulary.tokens[first:])}
    )


def as_bytes(words: Words) -> Sequences:
    return Sequences(words.content, words.bounds, words.counts)


def as_words(tokens: Sequence[str], *, byte_level: bool) -> Words:
    if not byte_level:
        return Words.listed(list(map(str.encode, tokens)))
    lengths = np.fromiter(map(len, tokens), np.int64, len(tokens))
    return Words.each_once(padded([unspell("".join(tokens))]), bounds_of(lengths))


def token_of_each(words: Words, vocabulary: Vocabulary, *, byte_level: bool) -> np.ndarray:
    """The merged token that each word spells, or NONE."""
    first = vocabulary.first_merged_id
    tokens = as_words(vocabulary.tokens[first:], byte_level=byte_level).to_list()
    found = Lexicon({token: index for index, token in enumerate(tokens, first)}).find(words)
    return np.where(found == ABSENT, NONE, found)


def token_uses(sequences: Sequences, vocab_size: int) -> np.ndarray:
    weights = np.repeat(sequences.counts, np.diff(sequences.bounds))
    return np.bincount(sequences.symbols, weights, vocab_size)


def counted(
    blocks: Sequence[WeightedBlock],
    splitter: Splitter,
    resources: Resources,
    *,
    damp: bool,
    privacy: PrivacyOptions = NO_PRIVACY,
    holder_of: HolderOf | None = None,
) -> Words:
    with word_counter(splitter, resources, damp=damp, privacy=privacy) as counter:
        counter.add_weighted_blocks(blocks, holder_of)
        return Words.joined(list(counter.totals()))
