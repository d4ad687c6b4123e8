"""Characters that a tokenizer drops, and text that it gives back changed."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from hf_compress_bpe.scores.health.inventory import Inventory

_SPACINGS = ("a  a", " a", "a ", "a\n\na", "a\r\na", "a . a", "e\u0301")
# The bytes that UTF-8 can hold.
_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]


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
