"""The byte-level alphabet, in which each byte is spelled as one visible character."""

import codecs

_SELF_SPELLED = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = [byte for byte in range(256) if byte not in _SELF_SPELLED]

CHAR_OF_BYTE = "".join(
    chr(0x100 + _SHIFTED.index(byte) if byte in _SHIFTED else byte) for byte in range(256)
)
# By code point, which is the order of ids in BpeTrainer's vocabularies.
ALPHABET = sorted(CHAR_OF_BYTE)

BYTE_OF_CHAR = {ord(char): byte for byte, char in enumerate(CHAR_OF_BYTE)}


def spell(data: bytes) -> str:
    """`b" a"` gives `"Ġa"`."""
    return codecs.charmap_decode(data, "strict", CHAR_OF_BYTE)[0]  # type: ignore[arg-type]


def unspell(token: str) -> bytes:
    """`"Ġa"` gives `b" a"`. Raises UnicodeEncodeError outside the alphabet."""
    return codecs.charmap_encode(token, "strict", BYTE_OF_CHAR)[0]
