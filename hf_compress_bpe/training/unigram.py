"""From the tokens that merging found to a Unigram model: which of them stay, and at what price."""

import numpy as np

from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.merging.state import NONE
from hf_compress_bpe.merging.unigram import NEVER, PARTS_OF_A_BIT, cheapest_spellings, undercut
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.symbols import as_bytes, as_words, token_uses, trie_of

# Prices settle for so many rounds before the first token goes, and after the last.
SETTLING_ROUNDS = 2
# Each of these rounds drops half of the excess, and the last drops all of it.
DROPPING_ROUNDS = 6
# A token was chosen for the uses that it has in this text, so it will have fewer in another.
DISCOUNT = 1


def priced(
    vocabulary: Vocabulary,
    size: int,
    words: Words,
    *,
    token_cost: float,
    unit: int,
    threads: int,
    advance: Advance,
) -> Draft:
    """A token's price is its code length plus `token_cost`. Its worth is what its uses save."""
    tokens, first = vocabulary.tokens, vocabulary.first_merged_id
    lengths, trie = np.array(list(map(len, tokens))), trie_of(vocabulary)
    is_byte = lengths == 1
    merged = first + np.argsort(lengths[first:], kind="stable")
    spellings = as_words([tokens[index] for index in merged], byte_level=True)
    # At one price for all, the first spellings are those with the fewest tokens.
    prices = np.full(len(tokens), PARTS_OF_A_BIT, np.int64)
    settling, dropping = [0.0] * SETTLING_ROUNDS, [0.5] * (DROPPING_ROUNDS - 1)
    for share in (*settling, *dropping, 1.0, *settling):
        uses = token_uses(cheapest_spellings(as_bytes(words), trie, prices, threads), len(tokens))
        # A token that is not used is priced as if it had half a use.
        bits = np.log2(max(uses.sum(), unit) / np.maximum(uses, unit / 2)) + token_cost
        is_usable = is_byte | np.isin(np.arange(len(tokens)), merged)
        prices = np.where(is_usable, np.rint(bits * PARTS_OF_A_BIT), NEVER).astype(np.int64)
        expected = np.maximum(uses[merged] - DISCOUNT * unit, 0)
        worth = expected * undercut(spellings.content, merged, trie, prices)
        dropped = int(share * (first + len(merged) - size))
        # Of two that are worth the same, the one that was merged later goes.
        order = np.lexsort((-merged, worth))
        prices[merged[order[:dropped]]] = NEVER
        stay = np.sort(order[dropped:])
        merged, spellings = merged[stay], spellings.take(stay)
        advance(dropped)
    kept = np.append(np.arange(first), np.sort(merged))
    # They are kept for the trace, which says when and why each token was learned.
    merges = [vocabulary.merges[at - first]._replace(left=NONE, right=NONE) for at in kept[first:]]
    smaller = Vocabulary([tokens[index] for index in kept], merges, prices=prices[kept])
    return Draft(smaller, uses[kept].astype(np.int64))
