"""Merging and pruning a few words, so that a first run finds their kernels compiled."""

import gc
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.jit.cache import compiling_ahead
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.sequences import Rules, Vocabulary
from hf_compress_bpe.tokenizer.splits import ALPHABET
from hf_compress_bpe.training.pruning import pruned
from hf_compress_bpe.training.symbols import to_sequences

# The second process takes about 200 MB, which a smaller budget may not have to spare.
_LEAST_MEMORY = 1_500_000_000


def rehearsing(resources: Resources) -> AbstractContextManager[None]:
    """Around a run that counts first, and so compiles the kernels for that in the meantime."""
    if resources.threads < 2 or resources.max_memory < _LEAST_MEMORY:
        return nullcontext()
    return compiling_ahead(__name__, "hf_compress_bpe.merging.")


def rehearse() -> None:
    words = Words.listed([b"%d" % (7**power) for power in range(60)])
    words = words._replace(holders=np.ones((len(words.counts), 1), np.uint64))
    vocabulary = Vocabulary(list(ALPHABET))
    sequences = to_sequences(words, vocabulary.tokens, byte_level=True)
    Engine(sequences, vocabulary, Rules(), 900).merge_best(None, lambda _: None)
    options = {"byte_level": True, "whole_words": False}
    pruned(vocabulary, 300, words, unit=1, threads=1, advance=lambda _: None, **options)


if __name__ == "__main__":
    gc.disable()  # The compiler makes very many objects, and this process is soon over.
    rehearse()
