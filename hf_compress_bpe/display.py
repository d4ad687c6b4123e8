"""Text and sizes as a person should see them."""

import textwrap
import unicodedata

LINE_WIDTH = 100
_BIDI_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def printable(text: str, *, keep: str = "") -> str:
    r"""Escape whatever a terminal would obey instead of show: `"a\x1b"` gives `a\x1b`."""
    return "".join(
        char.encode("unicode_escape").decode() if _is_unsafe(char) and char not in keep else char
        for char in text
    )


def _is_unsafe(char: str) -> bool:
    return char in _BIDI_CONTROLS or unicodedata.category(char) in _UNSAFE_CATEGORIES


def visible(text: str) -> str:
    """Controls are escaped, and a leading combining mark gets a dotted circle to sit on."""
    if len(text) == 1 and unicodedata.category(text) == "Cf":  # alone, it would show as nothing
        return text.encode("unicode_escape").decode()
    carrier = "◌" if text and unicodedata.category(text[0]).startswith("M") else ""
    return carrier + printable(text)


def wrapped(text: str, indent: str = "") -> str:
    """A paragraph for a terminal. Its lines after the first are indented."""
    return textwrap.fill(
        printable(text),
        LINE_WIDTH,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def human_bytes(size: float) -> str:
    """`1_500_000` gives `1.5 MB`."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"
