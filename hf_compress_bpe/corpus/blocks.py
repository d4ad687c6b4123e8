"""Dividing documents into blocks, at points that depend only on the document."""

import re
from collections.abc import Callable, Iterable, Iterator

# Valid UTF-8, and whether it ends its document.
Part = tuple[bytes, bool]

MIN_BLOCK_BYTES = 15_000
MAX_BLOCK_BYTES = 24_000
# How far a `FindCut` may look outside its range.
CONTEXT_BYTES = 256

# Given a text and a range in it, the offset to cut at.
FindCut = Callable[[bytes, int, int], int]

# Each match ends at a likely place to cut, best kind first. The last kind is any character.
CUT_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (rb"\n(?=\S)", rb"\S(?= \S)", rb"\S(?=\s)", rb"(?s).(?=[^\x80-\xbf])")
)


def cut_at_line_or_word(text: bytes, start: int, stop: int) -> int:
    matches = (pattern.search(text, start, stop) for pattern in CUT_PATTERNS)
    return next(match.end() for match in matches if match)


def cut_blocks(
    parts: Iterable[Part],
    find_cut: FindCut = cut_at_line_or_word,
    sizes: tuple[int, int] = (MIN_BLOCK_BYTES, MAX_BLOCK_BYTES),
) -> Iterator[Part]:
    """Regroup parts into blocks. How a document was divided into parts makes no difference."""
    rest, (least, most) = b"", sizes
    for part, ends_document in parts:
        text = rest + part
        start = 0
        while len(text) - start > most + CONTEXT_BYTES:
            cut = find_cut(text, start + least, start + most)
            yield text[start:cut], False
            start = cut
        rest = text[start:]
        if ends_document and rest:
            yield rest, True
            rest = b""


def joined_up_to(start: bytes, parts: Iterator[Part], limit: int) -> Part:
    """Read on until the document ends or passes the limit."""
    joined = bytearray(start)
    for data, ends_document in parts:
        joined += data
        if ends_document or len(joined) > limit:
            return bytes(joined), ends_document
    return bytes(joined), True


def rest_of_document(part: Part, parts: Iterator[Part]) -> Iterator[Part]:
    yield part
    while not part[1]:
        part = next(parts)
        yield part
