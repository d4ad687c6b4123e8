"""How often the places at which prompts usually stop lie inside a token."""

import re
from collections.abc import Sequence

from tokenizers import Tokenizer

_ENDS = {"colon": re.compile(r":(?= )"), "sentence": re.compile(r"[.?!](?= )")}


def ends_inside_tokens(tokenizer: Tokenizer, texts: Sequence[str]) -> dict[str, float | None]:
    """The share for each kind of place, or None if the texts have none."""
    encodings = tokenizer.encode_batch(list(texts), add_special_tokens=False)
    token_ends = [{end for _, end in encoding.offsets} for encoding in encodings]
    shares: dict[str, float | None] = {}
    for kind, pattern in _ENDS.items():
        inside = [
            place.end() not in ends
            for text, ends in zip(texts, token_ends, strict=True)
            for place in pattern.finditer(text)
        ]
        shares[kind] = sum(inside) / len(inside) if inside else None
    return shares
