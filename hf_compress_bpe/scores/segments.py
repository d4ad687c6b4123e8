"""A tokenized text as pieces that a person can read."""

import unicodedata
from typing import NamedTuple

from hf_compress_bpe.display import printable
from hf_compress_bpe.tokenizer.encoders import Encoder


class Segment(NamedTuple):
    text: str
    ids: list[int]  # several where tokens divide a character


def segment(encoder: Encoder, ids: list[int]) -> list[Segment]:
    groups: list[tuple[bytearray, list[int]]] = []
    for token_id in ids:
        data = encoder.token_bytes(token_id) or b""
        if not (groups and data and data[0] & 0xC0 == 0x80):  # unless it continues a character
            groups.append((bytearray(), []))
        groups[-1][0].extend(data)
        groups[-1][1].append(token_id)
    return [Segment(data.decode(errors="backslashreplace"), ids) for data, ids in groups]


def vocabulary(encoder: Encoder) -> list[Segment]:
    r"""Every token. Bytes that are not whole characters appear as `\xd0`."""
    tokens = enumerate(map(encoder.token_bytes, range(encoder.vocab_size)))
    return [
        Segment(data.decode(errors="backslashreplace"), [token_id])
        for token_id, data in tokens
        if data is not None
    ]


def visible(text: str) -> str:
    """Controls are escaped, and a leading combining mark gets a dotted circle to sit on."""
    if len(text) == 1 and unicodedata.category(text) == "Cf":  # alone, it would show as nothing
        return text.encode("unicode_escape").decode()
    carrier = "◌" if text and unicodedata.category(text[0]).startswith("M") else ""
    return carrier + printable(text)
