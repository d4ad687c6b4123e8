"""Tokens that no text produces."""

import copy
from collections.abc import Collection
from itertools import product

from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.health.shapes import is_whole
from hf_compress_bpe.tokenizer.encoders import Encoder, FastEncoder

# A split looks only at the kinds of the characters nearby. The rare letters start a word without
# joining what follows, for pieces that only continue one.
_BEFORE = ("", "\n", "1", "(", " ", "a", "q", "X", "ж", "ω", "ק", "ø", "川", "€", "12", "'")
_AFTER = ("", " a", "\n", "1", "q", ")", "12")


def unreachable_tokens(inventory: Inventory, produced: Collection[int] = ()) -> Tokens:
    """`produced` are ids that some text is known to give."""
    encoder, texts = inventory.encoder, inventory.texts
    doubted = set(inventory.learned).difference(produced)
    broken = {index for index in doubted if not is_whole(texts[index])}
    doubted -= broken
    for after, before in product(_AFTER, _BEFORE):
        # Some pipelines put a space before the text, so a token's own is also left out.
        own = (texts[index].decode() for index in doubted)
        tried = {before + each + after for text in own for each in (text, text.removeprefix(" "))}
        doubted.difference_update(*inventory.tried(list(tried)))
    return inventory.tokens(sorted(doubted | _never_merged(encoder, broken)))


def _never_merged(encoder: Encoder, ids: set[int]) -> set[int]:
    """A part of a character is no text to try. But what BPE builds anywhere, it builds alone."""
    if not (ids and isinstance(encoder, FastEncoder) and encoder.is_plain_bpe):
        return set()
    model = encoder.tokenizer.model
    if model.ignore_merges:
        model = copy.deepcopy(model)
        model.ignore_merges = False
    return {index for index in ids if len(model.tokenize(model.id_to_token(index))) > 1}
