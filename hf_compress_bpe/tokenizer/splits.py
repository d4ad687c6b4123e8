"""The built-in splits, and the byte-level alphabet in which they spell their words."""

import codecs
from typing import TYPE_CHECKING, Literal, NamedTuple

from hf_compress_bpe.errors import UsageError, option

# The command line reads the names, so `tokenizers` is imported only where it is used.
if TYPE_CHECKING:
    from tokenizers.pre_tokenizers import PreTokenizer

WordSplit = Literal["auto", "gpt4-joiners", "gpt4-marks", "gpt4", "gpt2", "none"]
SuperwordSpan = Literal["line", "words", "sentence"]
Digits = Literal["single", "left", "right"]

# Looking ahead without a bound would take quadratic time on a long number.
MAX_DIGIT_GROUPS = 10
_WHOLE_GROUPS = rf"(?:\p{{N}}{{3}}){{0,{MAX_DIGIT_GROUPS}}}"
DIGIT_PATTERNS = {
    "single": r"\p{N}",
    "left": r"\p{N}{1,3}",
    "right": rf"\p{{N}}{{1,3}}(?={_WHOLE_GROUPS}(?!\p{{N}}))|\p{{N}}{{1,3}}",
}
_GPT2_DIGITS = r" ?\p{N}+"

_CONTRACTION = r"'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_MARKED_WORD = r"[\p{L}\p{M}]+"
# The zero-width joiners of Persian and the Indic scripts, as they are: engines escape them unalike.
JOINERS = "\u200c\u200d"
_JOINED_WORD = rf"[\p{{L}}\p{{M}}{JOINERS}]+"
_SYMBOLS_AND_SPACE = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_TEMPLATES = {
    "gpt4-joiners": rf"(?i:{_CONTRACTION})|{_LEAD}{_JOINED_WORD}|DIGITS|{_SYMBOLS_AND_SPACE}",
    "gpt4-marks": rf"(?i:{_CONTRACTION})|{_LEAD}{_MARKED_WORD}|DIGITS|{_SYMBOLS_AND_SPACE}",
    "gpt4": rf"(?i:{_CONTRACTION})|{_LEAD}\p{{L}}+|DIGITS|{_SYMBOLS_AND_SPACE}",
    "gpt2": rf"{_CONTRACTION}| ?\p{{L}}+|DIGITS| ?[^\s\p{{L}}\p{{N}}]+|\s+(?!\S)|\s+",
    "none": r"[\s\S]+",
    "line": r"DIGITS|[^\p{N}\r\n]+[\r\n]*|[\r\n]+",
    "words": rf"DIGITS|{_LEAD}{_MARKED_WORD}(?:[ ']{_MARKED_WORD})*|{_SYMBOLS_AND_SPACE}",
}

# In the alphabet, each byte is spelled as one visible character.
_SELF_SPELLED = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = [byte for byte in range(256) if byte not in _SELF_SPELLED]

CHAR_OF_BYTE = "".join(
    chr(0x100 + _SHIFTED.index(byte) if byte in _SHIFTED else byte) for byte in range(256)
)
# By code point, which is the order of ids in BpeTrainer's vocabularies.
ALPHABET = sorted(CHAR_OF_BYTE)

BYTE_OF_CHAR = {ord(char): byte for byte, char in enumerate(CHAR_OF_BYTE)}


class Split(NamedTuple):
    """A built-in split. With `digits` None, a number is one piece, as in GPT-2."""

    name: str
    digits: str | None

    @property
    def pattern(self) -> str:
        digits = DIGIT_PATTERNS[self.digits] if self.digits else _GPT2_DIGITS
        return _TEMPLATES[self.name].replace("DIGITS", digits)

    def pre_tokenizer(self) -> "PreTokenizer":
        from tokenizers import pre_tokenizers

        if self.name == "none":
            return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        if self == GPT2:
            return pre_tokenizers.ByteLevel(add_prefix_space=False)
        return regex_pre_tokenizer(self.pattern)


GPT2 = Split("gpt2", None)
NONE = Split("none", None)
BUILT_IN = (
    GPT2,
    NONE,
    *(Split(name, digits) for name in _TEMPLATES if name != "none" for digits in DIGIT_PATTERNS),
)


def regex_pre_tokenizer(pattern: str) -> "PreTokenizer":
    from tokenizers import Regex, pre_tokenizers

    try:
        regex = Regex(pattern)
    except Exception as error:
        message = f"{option('split_regex')} {pattern!r} is not a valid pattern: {error}"
        raise UsageError(message) from error
    return pre_tokenizers.Sequence(
        [pre_tokenizers.Split(regex, behavior="isolated"), NONE.pre_tokenizer()]
    )


def spell(data: bytes) -> str:
    """`b" a"` gives `"Ġa"`."""
    return codecs.charmap_decode(data, "strict", CHAR_OF_BYTE)[0]  # type: ignore[arg-type]


def unspell(token: str) -> bytes:
    """`"Ġa"` gives `b" a"`. Raises UnicodeEncodeError outside the alphabet."""
    return codecs.charmap_encode(token, "strict", BYTE_OF_CHAR)[0]
