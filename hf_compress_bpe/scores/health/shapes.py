"""Faults that show in a token's own bytes."""

import re
from collections.abc import Callable
from itertools import pairwise

from hf_compress_bpe.scores.health.inventory import Inventory, Tokens

LONG_ABOVE_CHARACTERS, LONG_ABOVE_BYTES = 32, 60
_PART_OF_ONE_CHARACTER = re.compile(rb"[\xc0-\xff]?[\x80-\xbf]*")
_SENTENCE_END = re.compile(rb"[.?!:] ")
_EMAIL = re.compile(
    rb"\w[\w.+-]*\w(?<!\bgit)@(?!example\.|\dx\.)[a-zA-Z\d-]+(\.[a-zA-Z\d-]+)*\.[a-zA-Z]{2,}"
)
_KEY_WITH_PREFIX = re.compile(
    rb"\b(sk[-_]|hf_|gh[opsu]_|xox[abp]-|AKIA|AIza)[\w-]*[A-Z\d][\w-]{11,}"
)
_KEY_CHARACTERS = re.compile(rb"[A-Za-z\d]{16,}")
_HEXADECIMAL = re.compile(rb"[a-f\d]{20,}|[A-F\d]{20,}")
_MIN_KEY_VARIETY, _SHORTEST_KEY = 10, 15
_MIN_QUOTE_WORDS, _MIN_QUOTE_HAN = 5, 11


def is_whole(token: bytes) -> bool:
    return len(token.decode(errors="ignore").encode()) == len(token)


def _joins_broken_characters(token: bytes) -> bool:
    return not (is_whole(token) or _PART_OF_ONE_CHARACTER.fullmatch(token))


def _is_long(token: bytes) -> bool:
    characters = len(token.decode(errors="ignore"))
    return characters > LONG_ABOVE_CHARACTERS or len(token) > LONG_ABOVE_BYTES


def _looks_like_key(token: bytes) -> bool:
    runs = _KEY_CHARACTERS.findall(token)
    return bool(_KEY_WITH_PREFIX.search(token)) or any(map(_looks_random, runs))


def looks_secret(token: bytes) -> bool:
    """Like a key or an e-mail address."""
    is_address = b"@" in token and _EMAIL.search(token)
    return bool(is_address) or (len(token) >= _SHORTEST_KEY and _looks_like_key(token))


def _looks_random(run: bytes) -> bool:
    counts_up = sum(after == before + 1 for before, after in pairwise(run))
    if len(set(run)) < _MIN_KEY_VARIETY or counts_up > len(run) / 3:
        return False
    # In a name such as getElementsByTagName, most letters lie in lower-case runs that hold a vowel.
    syllables = [each for each in re.findall(rb"[a-z]{3,}", run) if re.search(rb"[aeiou]", each)]
    changes = len(re.findall(rb"[a-z]+|[A-Z]+|\d+", run)) - 1
    is_mixed = changes > 0.3 * len(run) and sum(map(len, syllables)) < 0.4 * len(run)
    return is_mixed or bool(_HEXADECIMAL.fullmatch(run))


def _quotes_a_sentence(token: bytes) -> bool:
    if len(token) <= LONG_ABOVE_CHARACTERS:
        return False
    text = token.decode(errors="ignore")
    words = {word for word in text.split() if any(map(str.isalpha, word))}
    han = set(re.findall("[\u3400-\u9fff]", text))
    is_wordy = len(text) > LONG_ABOVE_CHARACTERS and len(words) >= _MIN_QUOTE_WORDS
    return is_wordy or len(han) >= _MIN_QUOTE_HAN


Test = Callable[[bytes], object]
_OF_LEARNED_TOKENS: dict[str, Test] = {
    "broken_character_tokens": _joins_broken_characters,
    "long_tokens": _is_long,
    "sentence_end_tokens": _SENTENCE_END.search,
}
PRIVATE_KINDS = {
    "email_tokens": "e-mail addresses",
    "key_tokens": "keys or hashes",
    "quoted_sentence_tokens": "quoted sentences",
}
_PRIVATE: dict[str, Test] = {
    "email_tokens": _EMAIL.search,
    "key_tokens": _looks_like_key,
    "quoted_sentence_tokens": _quotes_a_sentence,
}


def misshapen_tokens(inventory: Inventory) -> dict[str, Tokens]:
    found = _found(inventory, inventory.learned, _OF_LEARNED_TOKENS)
    # The earliest are the commonest, and so do the harm.
    found["sentence_end_tokens"].ids.sort()
    return found


def private_tokens(inventory: Inventory) -> dict[str, Tokens]:
    """Added tokens are published too."""
    return _found(inventory, list(inventory.texts), _PRIVATE)


def _found(inventory: Inventory, ids: list[int], tests: dict[str, Test]) -> dict[str, Tokens]:
    return {
        name: inventory.tokens(index for index in ids if test(inventory.texts[index]))
        for name, test in tests.items()
    }
