"""Words as ids: of their starting symbols, which are bytes or characters, or of tokens."""

import sys
from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.counting.sample import WeightedBlock
from hf_compress_bpe.counting.selection import keep_commonest
from hf_compress_bpe.counting.splitters import ScannerSplitter, Splitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.tokenizer.bytelevel import spell
from hf_compress_bpe.training.intake.gather import Corpus
from hf_compress_bpe.training.intake.tally import word_counter
from hf_compress_bpe.training.settings import TrainSettings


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
        return Sequences(id_of_byte[words.content], words.bounds, words.counts)
    id_of_code = np.zeros(sys.maxunicode + 1, np.int32)
    id_of_code[list(map(ord, ids))] = list(ids.values())
    codes = np.frombuffer(words.content.tobytes().decode().encode("utf-32-le"), np.uint32)
    char_starts = np.flatnonzero(words.content & 0xC0 != 0x80)
    return Sequences(id_of_code[codes], np.searchsorted(char_starts, words.bounds), words.counts)


def encoded(words: Words, vocabulary: Vocabulary, resources: Resources) -> Sequences:
    """For a byte-level vocabulary."""
    sequences = to_sequences(words, vocabulary.tokens, byte_level=True)
    return encode(sequences, vocabulary, resources.threads)


def token_uses(sequences: Sequences, vocab_size: int) -> np.ndarray:
    weights = np.repeat(sequences.counts, np.diff(sequences.bounds))
    return np.bincount(sequences.symbols, weights, vocab_size)


def counted(
    blocks: Sequence[WeightedBlock], splitter: Splitter, resources: Resources, *, damp: bool
) -> Words:
    with word_counter(splitter, resources, damp=damp) as counter:
        counter.add_weighted_blocks(blocks)
        return Words.joined(list(counter.totals()))


def loose_words(corpus: Corpus, settings: TrainSettings) -> Words:
    splitter = ScannerSplitter(settings.splitting.loose_split)
    return counted(corpus.sample, splitter, settings.resources, damp=bool(settings.damp))


def loose_sample(corpus: Corpus, vocabulary: Vocabulary, settings: TrainSettings) -> Sequences:
    """The sample under the loose split, less its rarest pieces if it does not fit in memory."""
    words, resources = loose_words(corpus, settings), settings.resources
    sequences = encoded(words, vocabulary, resources)
    fitting = resources.max_symbols / max(len(sequences.symbols) + len(words.counts), 1)
    if fitting >= 1:
        return sequences
    del sequences
    kept = keep_commonest([words], int(fitting * (len(words.content) + len(words.counts))))
    return encoded(kept.words, vocabulary, resources)
