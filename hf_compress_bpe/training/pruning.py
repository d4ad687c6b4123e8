"""From a vocabulary that is too large to the tokens that are worth the most."""

import numpy as np

from hf_compress_bpe.counting.words import NO_HOLDERS, Words
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.merging.encoder import apply_merges, indexed
from hf_compress_bpe.merging.pruning import Pruner
from hf_compress_bpe.merging.sequences import Merge, Sequences, Vocabulary
from hf_compress_bpe.merging.state import NONE
from hf_compress_bpe.merging.trials import LONGEST_STRETCH
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.stretches import spellings, stretches
from hf_compress_bpe.training.symbols import as_words, to_sequences, token_of_each

# The first merges do most of the work of encoding and would stay anyway, so they are not judged.
SETTLED_SHARE = 1 / 32
# Removing a token can strand others, so the last to go are tokens that no other is merged from.
_LAST_TOKENS = 32


def pruned(
    vocabulary: Vocabulary,
    size: int,
    words: Words,
    *,
    unit: int,
    byte_level: bool,
    whole_words: bool,
    threads: int,
    advance: Advance,
) -> Draft:
    """Without `whole_words`, each token that stays is one that its own text merges into."""
    tokens, first = vocabulary.tokens, vocabulary.first_merged_id
    settled = vocabulary.prefix(first + int((size - first) * SETTLED_SHARE))
    fixed, symbols, early = len(settled.tokens), tokens[:first], indexed(settled)

    def started(texts: Words) -> Sequences:
        return apply_merges(to_sequences(texts, symbols, byte_level=byte_level), early)

    release_free_memory()
    spelled = started(as_words(tokens[fixed:], byte_level=byte_level))
    spelled.counts[:] = 0
    if whole_words:
        # A word that is a token is judged whole, so its count moves to that token's spelling.
        whole = token_of_each(words, vocabulary, byte_level=byte_level) - fixed
        chosen = np.flatnonzero(whole >= 0)
        chosen = chosen[np.diff(spelled.bounds)[whole[chosen]] <= LONGEST_STRETCH]
        spelled.counts[whole[chosen]] = words.counts[chosen]
        words = words._replace(counts=words.counts.copy())
        words.counts[chosen] = 0
    parts = stretches(words._replace(holders=NO_HOLDERS), spelled, started, threads)
    pruner = Pruner(len(tokens), fixed, parts, spellings(spelled, fixed), unit)
    pruner.remove(len(tokens) - size - (0 if whole_words else _LAST_TOKENS), advance)
    kept, last_pairs = pruner.kept, pruner.last_pairs()
    if not whole_words:
        kept = _reachable(kept, last_pairs, pruner.worth, size)
    # The last entry takes NONE to itself.
    new_id = np.full(len(tokens) + 1, NONE)
    new_id[kept] = np.arange(len(kept))
    judged = [tokens[index] for index in kept[fixed:].tolist()]
    # Of the ways to spell a token, only the one that its own text takes can ever apply. With that
    # merge alone, `tokenizers` follows tiktoken's rule exactly.
    pairs = new_id[last_pairs[kept[fixed:] - fixed]]
    learned = map(vocabulary.merges.__getitem__, (kept[fixed:] - first).tolist())
    merges = [
        Merge._make((*pair, *old[2:])) for pair, old in zip(pairs.tolist(), learned, strict=True)
    ]
    smaller = Vocabulary(settled.tokens + judged, settled.merges + merges, whole_words)
    return Draft(smaller, pruner.uses[kept])


def _reachable(kept: np.ndarray, pairs: np.ndarray, worth: np.ndarray, size: int) -> np.ndarray:
    """`pairs` has what each of the judged tokens, which come last, merges from."""
    fixed = len(worth) - len(pairs)
    judged = kept[fixed:][pairs[kept[fixed:] - fixed, 0] != NONE]
    while fixed + len(judged) > size:
        leaves = judged[~np.isin(judged, pairs[judged - fixed])][::-1]
        judged = judged[judged != leaves[worth[leaves].argmin()]]
    return np.concatenate([kept[:fixed], judged])
