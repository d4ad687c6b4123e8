"""The class of every code point, as the regex engine in `tokenizers` sees it.

Python's own Unicode tables differ. Deriving the classes takes seconds, so they are stored;
`python -m hf_compress_bpe.counting.char_classes` writes them again.
"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from hf_compress_bpe.tokenizer.splits import JOINERS

# Bits, so that a set of classes is a mask.
LETTER, MARK, NUMBER, BLANK, NEWLINE, OTHER = 1, 2, 4, 8, 16, 32
WHITESPACE = BLANK | NEWLINE

_PATTERNS = {
    LETTER: r"\p{L}",
    MARK: r"\p{M}",
    NUMBER: r"\p{N}",
    BLANK: r"[^\S\r\n]",
    NEWLINE: r"[\r\n]",
}
_STORED = Path(__file__).with_suffix(".json")


@cache
def char_classes() -> np.ndarray:
    runs = json.loads(_STORED.read_text(encoding="ascii"))
    return np.repeat(np.array(runs["classes"], np.uint8), runs["lengths"])


@cache
def with_joiners_as_marks() -> np.ndarray:
    classes = char_classes().copy()
    classes[list(map(ord, JOINERS))] = MARK
    return classes


def derive_char_classes() -> np.ndarray:
    from tokenizers import Regex, normalizers

    every_char = "".join(map(chr, [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]))
    classes = np.full(sys.maxunicode + 1, OTHER, np.uint8)
    for char_class, pattern in _PATTERNS.items():
        members = normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str(every_char)
        classes[list(map(ord, members))] = char_class
    return classes


def _store(classes: np.ndarray) -> None:
    starts = np.flatnonzero(np.diff(classes, prepend=0))
    lengths = np.diff(starts, append=len(classes))
    runs = {"classes": classes[starts].tolist(), "lengths": lengths.tolist()}
    _STORED.write_text(json.dumps(runs, separators=(",", ":")) + "\n", encoding="ascii")


if __name__ == "__main__":
    _store(derive_char_classes())
