"""A corpus as an existing tokenizer sees it: its words, and their tokens."""

import itertools
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from hf_compress_bpe.adapting.alphabet import implied_split
from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.splitters import Splitter, splitter_for
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Merge, Sequences, Vocabulary
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.splits import spell
from hf_compress_bpe.training.symbols import symbols_in, to_sequences

# An Encoding takes about a kilobyte, however short its word.
_BYTES_PER_BATCH = 200_000


def splitter_of(bpe: Anatomy) -> Splitter:
    """The base's own split, and for SentencePiece's kind also the one that it was trained with."""
    if bpe.byte_level:
        return splitter_for(bpe.tokenizer)
    own = [bpe.tokenizer.pre_tokenizer] if bpe.tokenizer.pre_tokenizer else []
    pipeline = Tokenizer(models.BPE())
    pipeline.normalizer = bpe.tokenizer.normalizer
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([*own, implied_split(bpe)])
    return splitter_for(pipeline)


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


def cut_out(sequences: Sequences, ids: list[int]) -> Sequences:
    """Remove these ids, dividing their words so that nothing merges across the gap."""
    gaps = np.flatnonzero(np.isin(sequences.symbols, ids))
    if not len(gaps):
        return sequences
    starts = np.union1d(sequences.bounds[:-1], gaps)
    ends = np.append(starts, len(sequences.symbols))
    lengths = np.diff(ends - np.searchsorted(gaps, ends))
    left = lengths > 0
    words = np.searchsorted(sequences.bounds[:-1], starts[left], side="right") - 1
    symbols, _, counts, holders = sequences
    holders = holders[words] if holders.size else holders
    return Sequences(np.delete(symbols, gaps), bounds_of(lengths[left]), counts[words], holders)
