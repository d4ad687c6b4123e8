"""A corpus's words as an existing tokenizer encodes them."""

import itertools
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Merge, Sequences, Vocabulary
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.splits import spell
from hf_compress_bpe.training.symbols import symbols_in, to_sequences

# An Encoding takes about a kilobyte, however short its word.
_BYTES_PER_BATCH = 200_000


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
    symbols, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
    for batch in _spelled_batches(words, byte_level):
        ids = [encoding.ids for encoding in merger.encode_batch_fast(batch)]
        symbols.append(np.fromiter(itertools.chain.from_iterable(ids), np.int32))
        lengths.append(np.fromiter(map(len, ids), np.int64))
    bounds = bounds_of(np.concatenate(lengths))
    return Sequences(np.concatenate(symbols), bounds, words.counts, words.holders)


def _spelled_batches(words: Words, byte_level: bool) -> Iterator[list[str]]:
    starts = np.searchsorted(words.bounds, range(0, words.bounds[-1], _BYTES_PER_BATCH))
    for first, stop in itertools.pairwise(np.unique([*starts, len(words.counts)])):
        bounds = words.bounds[first : stop + 1]
        content = words.data[bounds[0] : bounds[-1]].tobytes()
        spans = itertools.pairwise((bounds - bounds[0]).tolist())
        if byte_level:
            spelled = spell(content)
            yield [spelled[start:end] for start, end in spans]
        else:
            yield [content[start:end].decode() for start, end in spans]
