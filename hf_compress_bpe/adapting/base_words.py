"""A corpus's words as an existing tokenizer encodes them."""

from array import array
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Merge, Sequences, Vocabulary
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.splits import spell
from hf_compress_bpe.training.symbols import symbols_in, to_sequences


def tokens_for(bpe: Anatomy, *texts: Words) -> list[str]:
    """The base's tokens in order, and then the characters or bytes of `texts` that it lacks."""
    seen = set().union(*(symbols_in(words, byte_level=bpe.byte_level) for words in texts))
    return [*sorted(bpe.vocab, key=bpe.vocab.__getitem__), *sorted(seen.difference(bpe.vocab))]


def encode_words(bpe: Anatomy, words: Words, tokens: list[str], threads: int) -> Sequences:
    """The words after the base's merges, as positions in `tokens`."""
    if not len(words.counts):  # as a validation stream mostly is; an encoder is costly to build
        return Sequences(np.empty(0, np.int32), words.bounds, words.counts)
    ids = {token: index for index, token in enumerate(tokens)}
    vocabulary = _as_learned(bpe, tokens)
    if vocabulary is None:
        return _encode_with_tokenizers(words, bpe.merger(ids, bpe.merges), bpe.byte_level)
    starting = to_sequences(words, vocabulary.tokens, byte_level=bpe.byte_level)
    encoded = encode(starting, vocabulary, threads)
    positions = np.array([ids[token] for token in vocabulary.tokens], np.int32)
    return encoded._replace(symbols=positions[encoded.symbols])


def _as_learned(bpe: Anatomy, tokens: list[str]) -> Vocabulary | None:
    """Our encoder is several times faster, but needs one merge per token, parts first."""
    if bpe.model.get("ignore_merges") or not bpe.merges:
        return None
    vocabulary = Vocabulary([token for token in tokens if len(token) == 1])
    ids = vocabulary.ids()
    for left, right in bpe.merges:
        if left not in ids or right not in ids or left + right in ids:
            return None
        ids[left + right] = len(ids)
        vocabulary.add(Merge(ids[left], ids[right], 0, 0.0, "base"))
    return vocabulary


def _encode_with_tokenizers(words: Words, merger: Tokenizer, byte_level: bool) -> Sequences:
    content, as_text = words.content.tobytes(), spell if byte_level else bytes.decode
    spelled = (as_text(content[start:end]) for start, end in pairwise(words.bounds.data))
    symbols, lengths = array("i"), array("q")
    for ids in ids_of(merger, spelled):
        symbols.extend(ids)
        lengths.append(len(ids))
    bounds = bounds_of(np.asarray(lengths))
    return Sequences(np.asarray(symbols), bounds, words.counts, words.holders)
