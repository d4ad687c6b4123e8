"""Where a tokenizer cuts numbers."""

import re
from itertools import accumulate, product
from typing import Any

from hf_compress_bpe.scores.health.inventory import Inventory

_SHOWN = (" 1000", " 10000", " 2019", " 2031", " 1234567")
_NUMBER = re.compile(rb" ?\d{2,}")
# The cuts that each rule makes in a number of this length. A vocabulary may make more.
_RULES = {
    "single": lambda length: range(1, length),
    "left": lambda length: range(3, length, 3),
    "right": lambda length: range(length - 3, 0, -3),
}


def digit_grouping(inventory: Inventory) -> dict[str, Any] | None:
    """`rule` is one of the three, or `irregular`. None for a vocabulary without digits."""
    found = (_NUMBER.search(inventory.texts[index]) for index in inventory.learned)
    # Each number that is a token, at every distance from the ends of a longer one.
    pads = [("", ""), ("7", ""), ("", "7"), ("77", ""), ("", "77")]
    own = {match[0].decode() for match in found if match}
    padded = (left + number + right for number, (left, right) in product(sorted(own), pads))
    numbers = [*_SHOWN, *(n for n in padded if " " not in n[1:])]
    pieces = [
        [digits for index in row if (digits := re.sub(rb"\D", b"", inventory.texts[index]))]
        for row in inventory.tried(numbers)
    ]
    cuts = [list(accumulate(map(len, each))) for each in pieces if each]
    kept = (
        name
        for name, rule in _RULES.items()
        if all(set(rule(each[-1])).issubset(each) for each in cuts)
    )
    examples = [list(map(bytes.decode, each)) for each in pieces[: len(_SHOWN)] if each]
    return {"rule": next(kept, "irregular"), "examples": examples} if cuts else None
