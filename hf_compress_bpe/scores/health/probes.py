"""Faults that show when made-up texts are encoded: in reach, in round trips and in numbers."""

import copy
import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache
from itertools import accumulate, product
from typing import Any

from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.health.shapes import is_whole
from hf_compress_bpe.tokenizer.encoders import Encoder, FastEncoder

# A split looks only at the kinds of the characters nearby. The rare letters start a word without
# joining what follows, for pieces that only continue one.
_BEFORE = ("", "\n", "1", "(", " ", "a", "q", "X", "ж", "ω", "ק", "ø", "川", "€", "12", "'")
_AFTER = ("", " a", "\n", "1", "q", ")", "12")
_SPACINGS = ("a  a", " a", "a ", "a\n\na", "a\r\na", "a . a", "e\u0301")
# The bytes that UTF-8 can hold.
_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]
_SHOWN_NUMBERS = (" 1000", " 10000", " 2019", " 2031", " 1234567")
_NUMBER = re.compile(rb" ?\d{2,}")
# The cuts that each rule makes in a number of this length. A vocabulary may make more.
_RULES = {
    "single": lambda length: range(1, length),
    "left": lambda length: range(3, length, 3),
    "right": lambda length: range(length - 3, 0, -3),
}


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


@cache
def _characters() -> list[str]:
    """Latin, Greek and Cyrillic, a sample of all other scripts, and each lead byte of UTF-8."""
    sample = [*range(0x500), *range(0x500, 0x20000, 61)]
    assigned = [code for code in sample if unicodedata.category(chr(code)) not in ("Cn", "Cs")]
    leads = [*range(0x500, 0x800, 0x40), *range(0x40000, 0x110000, 0x40000)]
    return [chr(code) for code in sorted({*assigned, *leads}) if code != 0xFFFD]


def losses(inventory: Inventory, examples: int) -> dict[str, dict[str, Any]]:
    encoder, characters = inventory.encoder, _characters()

    def round_trips(texts: Sequence[str]) -> list[tuple[str, str, bool]]:
        rows = inventory.tried(texts)
        unknown = [not row or encoder.unknown_id in row for row in rows]
        return list(zip(texts, encoder.decode(rows), unknown, strict=True))

    # Between letters, since pipelines trim the ends of a text.
    [(_, bare, lacks_letter)] = round_trips(["aa"])
    letter, bare = ("", "") if lacks_letter or not bare else ("a", bare)
    trips = round_trips([letter + char + letter for char in characters])
    lost, changed = [], []
    for char, (text, back, unknown) in zip(characters, trips, strict=True):
        if unknown or back == bare or "\ufffd" in back:
            lost.append(char)
        elif back != text:
            changed.append((text, back))
    if letter:
        spacings = [trip for trip in round_trips(_SPACINGS) if set(lost).isdisjoint(trip[0])]
        changed = [(text, back) for text, back, _ in spacings if back != text] + changed
    present = set(inventory.texts.values())
    lacking = [byte for byte in _BYTES if encoder.merges_bytes and bytes([byte]) not in present]
    return {
        "lost_characters": {
            "count": len(lost),
            "tried": len(characters),
            "examples": lost[:examples],
            "bytes": [f"0x{byte:02X}" for byte in lacking],
        },
        "changed_text": {
            "count": len(changed),
            "tried": len(characters) + len(_SPACINGS),
            "examples": list(map(list, changed[:examples])),
        },
    }


def digit_grouping(inventory: Inventory) -> dict[str, Any] | None:
    """`rule` is one of the three, or `irregular`. None for a vocabulary without digits."""
    found = (_NUMBER.search(inventory.texts[index]) for index in inventory.learned)
    # Each number that is a token, at every distance from the ends of a longer one.
    pads = [("", ""), ("7", ""), ("", "7"), ("77", ""), ("", "77")]
    own = {match[0].decode() for match in found if match}
    padded = (left + number + right for number, (left, right) in product(sorted(own), pads))
    numbers = [*_SHOWN_NUMBERS, *(n for n in padded if " " not in n[1:])]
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
    examples = [list(map(bytes.decode, each)) for each in pieces[: len(_SHOWN_NUMBERS)] if each]
    return {"rule": next(kept, "irregular"), "examples": examples} if cuts else None
