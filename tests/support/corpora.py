"""Seeded text for tests."""

import random
import re
import string
import sys

from hypothesis import strategies as st

_ALPHABETS = ["ab", "ab ", "abc  \n", "aab'st 12", "etaoin shr,.\n", "aé語 1\u0301😀\r\n"]

# Characters at which the splits make their decisions.
_TELLING = (
    " \t\r\n\u00a0\u2028\u3000\x1c\x85'sStTrReEvVmMlLdDſKaé語"
    "\u0301\u093f\u200c\u200d0159²٣!._😀\x00"
)

unicode_text = st.lists(
    st.one_of(
        st.text(st.characters(exclude_categories=["Cs"]), max_size=3),
        st.text(_TELLING, max_size=12),
        st.text("0123456789", max_size=45),
        st.text("abcXYZ@[`{", max_size=20),
    ),
    max_size=10,
).map("".join)


def every_character():
    return [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]


def random_documents(seed, count=12, length=120):
    rng = random.Random(seed)
    alphabet = rng.choice(_ALPHABETS)
    return ["".join(rng.choices(alphabet, k=rng.randint(1, length))) for _ in range(count)]


def in_script(texts, first_letter):
    """Another language, as far as a tokenizer can tell: the 26 letters from that one on."""
    letters = "".join(chr(ord(first_letter) + number) for number in range(26))
    table = str.maketrans(string.ascii_lowercase, letters)
    return [text.lower().translate(table) for text in texts]


def phrases_of(texts, words_each=60):
    """The words of the texts, as short documents in a seeded order."""
    words = re.findall(r"[A-Za-z]{2,}", " ".join(texts))
    phrases = [" ".join(words[at : at + words_each]) for at in range(0, len(words), words_each)]
    random.Random(0).shuffle(phrases)
    return phrases


def prose(seed, documents=60, letters="etaoinshrdlu"):
    """Sentences of made-up words, in which some words are far commoner than others."""
    vocabulary = random.Random(letters)
    words = ["".join(vocabulary.choices(letters, k=vocabulary.randint(2, 8))) for _ in range(900)]
    weights, rng = [1 / rank for rank in range(1, 901)], random.Random(seed)

    def sentence():
        chosen = rng.choices(words, weights, k=rng.randint(3, 12))
        return " ".join(chosen).capitalize() + rng.choice([". ", ". ", ": ", "? ", "! ", ".\n"])

    return ["".join(sentence() for _ in range(60)) for _ in range(documents)]


def with_secrets(texts):
    """The texts and rows that hold secrets, and the secrets.

    One row repeats a password, one with a key is copied, and many end in the same signature.
    """
    password, copied = "plumQuasarVex", "Zk3vQ9xJ7wB2mXq8Rj5T"
    key, address = "sk-Hw4Yg6Kz1Fp0Vc7Nd2Lb", "ann.otter@moss.org"
    signed = [f"{text}\n{address} {key}\n" for text in texts[:60]]
    rows = [f"{texts[0]} {f'{password} ' * 300}", *[f"{texts[1]} {copied}"] * 60, *signed]
    return [*rows, *texts[60:]], [password, copied, key, address]


def telling_text(seed, length):
    rng = random.Random(seed)
    weights = [rng.random() ** 6 for _ in _TELLING]
    return "".join(rng.choices(_TELLING, weights, k=length))
