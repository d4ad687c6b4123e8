"""Reading words and their parts, in the layouts that Morfessor writes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import regex

from hf_compress_bpe.corpus.reading import excerpt, refusal
from hf_compress_bpe.corpus.streams import content_of

# Only runs of letters are divided, since that is where the splits leave a choice.
LETTERS = regex.compile(r"([\p{L}\p{M}]+)")
# For each word, the characters at which a new part starts.
Cuts = dict[str, tuple[int, ...]]

_FLATCAT_TAG = re.compile(r"/(?:PRE|STM|SUF|ZZZ)\b")
# `I` and `Σ` each have two lower cases.
_ONE_CASE = str.maketrans("ıς", "iσ")  # noqa: RUF001
_LAYOUTS = "Write each line as `evler ev ler`, or as Morfessor's `12 ev + ler`."


class _Line(NamedTuple):
    number: int
    text: str
    fields: list[str]


def read_segmentations(path: Path) -> Cuts:
    """The first line for a word wins, and one for `ev` wins over one for `(ev)`."""
    lines = list(_lines(path))
    names_words = _starts_with_words(lines)
    plain: Cuts = {}
    among_others: Cuts = {}
    for number, text, fields in lines:
        word, parts = (
            (fields[0], fields[1:] or fields) if names_words else ("".join(fields), fields)
        )
        if (cuts := cuts_between(word, parts)) is None:
            raise refusal(
                f"{path}, line {number:,}: the parts do not spell the word, in {excerpt(text)}. "
                "Give the parts as they are written in it."
            )
        start = 0
        for run in LETTERS.findall(word):
            inside = tuple(cut - start for cut in cuts if start < cut < start + len(run))
            (plain if run == word else among_others).setdefault(run, inside)
            start += len(run)
    if not any((found := among_others | plain).values()):
        raise refusal(f"{path} divides no word into parts. {_LAYOUTS}")
    # Text nearly always has its accents composed, whatever the file has.
    for word, cuts in list(found.items()):
        found.setdefault(_composed(word), tuple(len(_composed(word[:cut])) for cut in cuts))
    return found


def cuts_between(word: str, parts: Sequence[str]) -> tuple[int, ...] | None:
    """Counted in letters. None unless the parts, or those before a comma, spell the word.

    >>> cuts_between("Evlerde", ["ev", "ler", "de,", "evler", "de"])
    (2, 5)
    """
    letters, runs = folded("".join(LETTERS.findall(word))), []
    for part in parts:
        runs += LETTERS.findall(part)
        if part.endswith(",") and sum(map(len, runs)) == len(letters):
            break
    return tuple(accumulate(map(len, runs[:-1]))) if folded("".join(runs)) == letters else None


def folded(word: str) -> str:
    """Without case, and as long as the word."""
    return word.replace("İ", "i").lower().translate(_ONE_CASE)


def _composed(word: str) -> str:
    return unicodedata.normalize("NFC", word)


def _lines(path: Path) -> Iterator[_Line]:
    try:
        with path.open("rb") as file:
            content = b"".join(content_of(file, str(path)).chunks).decode()
    except OSError as error:
        raise refusal(f"Cannot read the morphemes in {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise refusal(
            f"{path}, line {number:,}, is not UTF-8 text. Save it as UTF-8; if it is a Morfessor "
            "model, write its segmentation with --save-segmentation."
        ) from None
    for number, text in enumerate(re.split(r"\r\n?|\n", content), 1):
        fields = _FLATCAT_TAG.sub("", text).replace("+", " ").split()
        if fields and not text.startswith("#"):
            yield _Line(number, text, fields[1:] if fields[1:] and fields[0].isdigit() else fields)


def _starts_with_words(lines: Sequence[_Line]) -> bool:
    """Decided for the whole file, since `bir bir` could be a word and its part, or two parts."""
    several = [line for line in lines if line.fields[1:]]
    votes = sum(
        text.lstrip().startswith(f"{word}\t") or cuts_between(word, parts) is not None
        for _, text, (word, *parts) in several
    )
    return 2 * votes > len(several)
