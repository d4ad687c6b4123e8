"""Extending a vocabulary that lacks some of the corpus's characters, or bytes.

Merges cannot build a character from fallback bytes, so it has to become a token outright. All
missing characters take part in merging on trial, and then compete with the merges for places.
"""

import re
from collections.abc import Mapping

from tokenizers import Regex, pre_tokenizers

from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.tokenizer.anatomy import Anatomy, SpelledMerge

# Llama's vocabulary has a few tokens that break its own rules.
_TOLERATED_SHARE_OF_CUT_TOKENS = 0.005


def share_places(
    bpe: Anatomy, learned: Vocabulary, characters: Mapping[str, float], places: int
) -> tuple[list[str], list[SpelledMerge]]:
    """The `characters` and the first merges that save the most tokens in `places` new tokens."""

    def saving(character: str) -> float:
        if bpe.byte_level or not bpe.byte_fallback:
            return float("inf")  # today it is dropped, or becomes the unknown token
        return characters[character] * (len(character.encode()) - 1)

    ranked = sorted(characters, key=lambda char: (-saving(char), -characters[char], char))
    rivals = [*((saving(char), 1) for char in ranked), *((m.count, 0) for m in learned.merges)]
    winners = sum(is_character for _, is_character in sorted(rivals, reverse=True)[:places])
    chosen = dict.fromkeys(ranked[:winners])
    merges: list[SpelledMerge] = []
    for merge in learned.spelled_merges():
        needed = {part: None for part in merge if part in characters and part not in chosen}
        if len(chosen) + len(needed) + len(merges) >= places:
            break
        chosen.update(needed)
        merges.append(merge)
    spare = [char for char in ranked if char not in chosen][: places - len(chosen) - len(merges)]
    return [*chosen, *spare], merges


def implied_split(bpe: Anatomy) -> pre_tokenizers.Split:
    """The finest of SentencePiece's training splits that this vocabulary keeps to.

    SentencePiece divides text at spaces, between letters and signs and perhaps between digits
    while it trains, but not when it encodes, so only the tokens show which it did.
    """
    space = f"(?:{re.escape(bpe.space)})"
    sign = rf"(?:(?!{space})[^\p{{L}}\p{{M}}\p{{N}}\n])"
    tokens = [token for token in bpe.vocab if len(token) > 1 and bpe.is_ordinary(token)]
    joins_digits = any(re.search(r"\d\d", token) for token in tokens)
    digits = rf"{space}*\p{{N}}+" if joins_digits else r"\p{N}"
    by_kind = _split(rf"{space}*[\p{{L}}\p{{M}}]+|{digits}|{space}*{sign}+|{space}+|\n+")
    sample = tokens[:: len(tokens) // 5000 + 1]
    cut = sum(len(by_kind.pre_tokenize_str(token)) > 1 for token in sample)
    if cut <= _TOLERATED_SHARE_OF_CUT_TOKENS * len(sample):
        return by_kind
    return _split(rf"{space}*(?:(?!{space})[^\n])+|{space}+|\n+")


def _split(pattern: str) -> pre_tokenizers.Split:
    return pre_tokenizers.Split(Regex(pattern), "isolated")
