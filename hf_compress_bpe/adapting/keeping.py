"""Which tokens a smaller vocabulary keeps, given how often a corpus uses each."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping

from fontTools.unicodedata import script

from hf_compress_bpe.tokenizer.anatomy import FALLBACK_TOKENS, Anatomy, SpelledMerge
from hf_compress_bpe.training.blueprint import require_room

# Punctuation, digits, symbols and accents, which go with any script.
_SHARED_SCRIPTS = {"Zyyy", "Zinh"}
# Under a given size, a few stray letters must not fill the vocabulary with their whole script.
_LEAST_SHARE_OF_LETTERS = 0.001


def kept_tokens(
    base: Anatomy, uses: Counter[str], size: int | None, needed: Collection[str] = ()
) -> set[str]:
    """The `size` best with those `needed`, or without a size, all that the corpus uses.

    A text whose tokens are all kept is divided as before, since no other way to divide it is new.
    """
    if base.kind == "BPE":
        required, worth = _required_by_bpe(base), _savings(base, uses)
    else:
        required = base.structural | _letters(base, uses, _LEAST_SHARE_OF_LETTERS if size else 0)
        # Both kinds number their tokens from the commonest.
        in_order = sorted(base.vocab, key=lambda token: (-uses[token], base.vocab[token]))
        worth = {token: uses[token] for token in in_order}
    required |= set(needed)
    if size is None:
        return required | {token for token, amount in worth.items() if amount > 0}
    require_room(size, len(required))
    optional = (token for token in worth if token not in required)
    return required.union(itertools.islice(optional, size - len(required)))


def _letters(base: Anatomy, uses: Mapping[str, float], least_share: float) -> set[str]:
    """What keeps other text in the corpus's scripts from becoming the unknown token."""
    prefix = base.model.get("continuing_subword_prefix", "")
    bare = {token: token.removeprefix(prefix) or token for token in base.vocab}
    if base.byte_level:
        return {token for token, text in bare.items() if len(text) == 1}
    letters = Counter[str]()
    for token, text in bare.items():
        for name in map(script, text) if uses[token] and base.is_ordinary(token) else ():
            letters[name] += uses[token]  # type: ignore[assignment]
    used = {name for name, count in letters.items() if count > least_share * letters.total()}

    def has_a_letter_of_its_own(token: str, text: str) -> bool:
        pieces = [token[: len(token) - len(text) + 1], *(prefix + char for char in text[1:])]
        return len(text) == 1 or not all(piece in base.vocab for piece in pieces)

    return {
        token
        for token, text in bare.items()
        if has_a_letter_of_its_own(token, text) and set(map(script, text)) <= used | _SHARED_SCRIPTS
    }


def _required_by_bpe(bpe: Anatomy) -> set[str]:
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


def _savings(bpe: Anatomy, uses: Mapping[str, float]) -> dict[str, float]:
    """What each token of a BPE saves, the most first.

    A merge saves one token each time it fires, whether its result stays or is merged further.
    So no token is worth less than one built from it, and the best tokens include their ancestors.
    Ties, and the places that the corpus leaves free, go to the lowest ids.
    """
    parts = _derivations(bpe)
    longest_first = sorted(parts, key=len, reverse=True)
    saving = {token: uses[token] for token in bpe.vocab}
    for token in longest_first:
        for part in parts[token]:
            saving[part] += saving[token]
    if not bpe.byte_level:
        for token in [token for token in saving if len(token) == 1]:
            saving[token] *= max(1, len(token.encode()) - 1)  # it would fall back to its bytes
    last_id = dict(bpe.vocab)
    for token in reversed(longest_first):
        last_id[token] = max(last_id[piece] for piece in (token, *parts[token]))
    in_order = sorted(
        bpe.vocab, key=lambda token: (-saving[token], last_id[token], len(token), bpe.vocab[token])
    )
    return {token: saving[token] for token in in_order}
