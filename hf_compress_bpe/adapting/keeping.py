"""Which tokens a smaller vocabulary should keep."""

import itertools
from collections import Counter
from collections.abc import Mapping

from hf_compress_bpe.tokenizer.anatomy import FALLBACK_TOKENS, Anatomy, SpelledMerge


def required_tokens(bpe: Anatomy) -> set[str]:
    """What must stay for every text to survive a round trip and every template to work."""
    characters = {token for token in bpe.vocab if len(token) == 1}
    if bpe.byte_fallback and all(token in bpe.vocab for token in FALLBACK_TOKENS):
        # Spelled in bytes, the space marker would decode as itself and not as a space.
        characters &= {bpe.space}
    return bpe.structural | characters


def _derivations(bpe: Anatomy) -> dict[str, tuple[str, ...]]:
    """The pieces that each ordinary token of several characters is last merged from.

    Tokenizers converted from SentencePiece or tiktoken list every way to make a token, but only
    one ever fires. A token that no merge builds gets the pieces at which merging stops.
    """
    ways = Counter(left + right for left, right in bpe.merges)
    parts: dict[str, tuple[str, ...]] = {a + b: (a, b) for a, b in bpe.merges if ways[a + b] == 1}
    ranks = {merge: rank for rank, merge in enumerate(bpe.merges)}
    for token in bpe.vocab:
        if len(token) > 1 and token not in parts and bpe.is_ordinary(token):
            pieces = _merge_until_two(token, ranks)
            parts[token] = tuple(piece for piece in pieces if piece in bpe.vocab)
    return parts


def _merge_until_two(token: str, ranks: Mapping[SpelledMerge, int]) -> list[str]:
    pieces = list(token)
    while len(pieces) > 2:
        pairs = enumerate(itertools.pairwise(pieces))
        best = min(((ranks[pair], at) for at, pair in pairs if pair in ranks), default=None)
        if best is None:
            break
        at = best[1]
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return pieces


def best_tokens(bpe: Anatomy, uses: Mapping[str, float], size: int) -> set[str]:
    """The `size` tokens that save the most, given how often the corpus `uses` each.

    A merge saves one token each time it fires, whether its result stays or is merged further.
    So no token is worth less than one built from it, and the best tokens include their ancestors.
    Ties, and the places that the corpus leaves free, go to the lowest ids.
    """
    parts = _derivations(bpe)
    longest_first = sorted(parts, key=len, reverse=True)
    saving = dict(uses)
    for token in longest_first:
        for part in parts[token]:
            saving[part] += saving[token]
    if not bpe.byte_level:
        for token in [token for token in saving if len(token) == 1]:
            saving[token] *= max(1, len(token.encode()) - 1)  # it would fall back to its bytes
    last_id = dict(bpe.vocab)
    for token in reversed(longest_first):
        last_id[token] = max(last_id[piece] for piece in (token, *parts[token]))
    required = required_tokens(bpe)
    optional = sorted(
        bpe.vocab.keys() - required,
        key=lambda token: (-saving[token], last_id[token], len(token), bpe.vocab[token]),
    )
    return required.union(optional[: size - len(required)])
