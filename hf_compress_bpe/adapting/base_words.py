"""A corpus's words as an existing tokenizer encodes them."""

from array import array
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.encoder import apply_merges, listed_merges
from hf_compress_bpe.merging.sequences import Sequences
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
    if bpe.model.get("ignore_merges"):  # Our encoder, which is faster, applies merges alone.
        return _encode_with_tokenizers(words, bpe.merger(ids, bpe.merges), bpe.byte_level)
    rows = [(ids[left], ids[right], ids[left + right]) for left, right in bpe.merges]
    edges = [(ord(token[0]) % 256, ord(token[-1]) % 256) if token else (0, 0) for token in tokens]
    merges = listed_merges(np.array(rows, np.int32).reshape(-1, 3), np.array(edges, np.uint8))
    return apply_merges(to_sequences(words, tokens, byte_level=bpe.byte_level), merges, threads)


def _encode_with_tokenizers(words: Words, merger: Tokenizer, byte_level: bool) -> Sequences:
    content, as_text = words.content.tobytes(), spell if byte_level else bytes.decode
    spelled = (as_text(content[start:end]) for start, end in pairwise(words.bounds.data))
    symbols, lengths = array("i"), array("q")
    for ids in ids_of(merger, spelled):
        symbols.extend(ids)
        lengths.append(len(ids))
    bounds = bounds_of(np.asarray(lengths))
    return Sequences(np.asarray(symbols), bounds, words.counts, words.holders)
