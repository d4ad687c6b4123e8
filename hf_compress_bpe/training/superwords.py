"""The text that superwords are learned from, and the places that they may not cross."""

from functools import partial

import numpy as np

from hf_compress_bpe.counting.counter import keep_commonest
from hf_compress_bpe.counting.gather import Corpus
from hf_compress_bpe.counting.splitters import Buffers, ScannerSplitter, Splitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.symbols import counted, encoded

# Shorter repeats, such as `else:`, are how the language is written. Indentation does not count.
REPEAT_BYTES = 12

_END_MARKS, _LINE_ENDS = b":.?!", b"\r\n"
# Refusing these merges, rather than changing the split, keeps to a split that llama.cpp has. That
# one does not cut after a line's end, so no token may reach past one either.
_SENTENCE_BREAKS = frozenset(
    [(mark, ord(" ")) for mark in _END_MARKS]
    + [(end, byte) for end in _LINE_ENDS for byte in range(256) if byte not in _LINE_ENDS]
)


def never_joined(settings: Settings) -> frozenset[tuple[int, int]]:
    return _SENTENCE_BREAKS if settings.keeps_sentences else frozenset()


def loose_words(corpus: Corpus, settings: Settings, splitter: Splitter | None = None) -> Words:
    """The sample, in the pieces of `splitter` or of the settings' loose split."""
    holders = dict(zip((block for block, _ in corpus.sample), corpus.holders, strict=True))
    count = partial(
        counted,
        resources=settings.resources,
        damp=settings.damp,
        privacy=settings,
        holder_of=holders.__getitem__,
    )
    scanning = _SentenceSplitter if settings.skip_repeats else ScannerSplitter
    splitter = splitter or scanning(settings.loose_split)
    if not settings.skip_repeats:
        return corpus.rule.applied_to(count(corpus.sample, splitter))
    # Blocks that count alike are taken together, so that a repeat counts once at their weight.
    by_weight: dict[int, list[bytes]] = {}
    for (block, _), weight in zip(corpus.sample, corpus.single_weights, strict=True):
        by_weight.setdefault(weight, []).append(block)
    several = []
    for weight, blocks in by_weight.items():
        pieces = count([(block, 1) for block in blocks], splitter)
        several.append(pieces._replace(counts=_once_if_long(pieces) * weight))
    return corpus.rule.applied_to(several[0] if len(several) == 1 else Words.joined(several))


def loose_sample(
    corpus: Corpus, blueprint: Blueprint, vocabulary: Vocabulary, settings: Settings
) -> Sequences:
    """The sample under the loose split, less its rarest pieces if it does not fit in memory."""
    words, resources = blueprint.mergeable(loose_words(corpus, settings)), settings.resources
    sequences = encoded(words, vocabulary, resources)
    fitting = resources.max_symbols / max(len(sequences.symbols) + len(words.counts), 1)
    if fitting >= 1:
        return sequences
    del sequences
    kept = keep_commonest([words], int(fitting * (len(words.content) + len(words.counts))))
    return encoded(kept.words, vocabulary, resources)


class _SentenceSplitter(ScannerSplitter):
    """Boilerplate is often a sentence in a line that is otherwise new."""

    def scan(self, blocks: Words, secrets: np.ndarray, buffers: Buffers) -> Words:
        lines = super().scan(blocks, secrets, buffers)
        marks = np.flatnonzero(lines.content[1:] == ord(" "))
        return lines.divided(marks[np.isin(lines.content[marks], list(_END_MARKS))] + 1)


def _once_if_long(pieces: Words) -> np.ndarray:
    repeated = np.flatnonzero((pieces.counts > 1) & (pieces.lengths > REPEAT_BYTES))
    texts = pieces.take(repeated).to_dict()
    is_long = np.array([len(text.strip()) > REPEAT_BYTES for text in texts], np.bool_)
    counts = pieces.counts.copy()
    counts[repeated[is_long]] = 1
    return counts
