"""Dividing documents into blocks, at points that depend only on the document."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from hf_compress_bpe.corpus.reading import Part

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


def cut_blocks(parts: Iterable[Part], find_cut: FindCut = cut_at_line_or_word) -> Iterator[Part]:
    """Regroup parts into blocks. How a document was divided into parts makes no difference."""
    rest = b""
    for part, ends_document in parts:
        text = rest + part
        start = 0
        while len(text) - start > MAX_BLOCK_BYTES + CONTEXT_BYTES:
            cut = find_cut(text, start + MIN_BLOCK_BYTES, start + MAX_BLOCK_BYTES)
            yield text[start:cut], False
            start = cut
        rest = text[start:]
        if ends_document and rest:
            yield rest, True
            rest = b""


def marker_pattern(markers: Sequence[str]) -> re.Pattern[bytes]:
    longest_first = sorted((marker.encode() for marker in markers), key=len, reverse=True)
    return re.compile(b"|".join(map(re.escape, longest_first)))


def split_at_markers(parts: Iterable[Part], markers: Sequence[str]) -> Iterator[Part]:
    """End the document at each marker, and leave the marker out. The longest marker wins."""
    if not markers:
        yield from parts
        return
    encoded, pattern = [marker.encode() for marker in markers], marker_pattern(markers)
    longest = max(map(len, encoded))
    # The rarest byte of a marker rules most text out at the speed of memchr.
    telltales = {min(marker, key=_commonness) for marker in encoded}
    rest = b""
    for part, ends_document in parts:
        text = rest + part
        # A marker that starts after this point may go on in the next part.
        settled = len(text) if ends_document else max(len(text) - longest, 0)
        start = 0
        if any(byte in text for byte in telltales):
            for match in pattern.finditer(text):
                if match.start() >= settled:
                    break
                yield text[start : match.start()], True
                start = match.end()
        settled = max(settled, start)
        yield text[start:settled], ends_document
        rest = text[settled:]


def _commonness(byte: int) -> tuple[bool, bool]:
    return chr(byte).isalnum(), byte != ord("|")
