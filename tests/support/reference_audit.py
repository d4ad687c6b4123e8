"""The slow, obvious version of the audit's counts, from the offsets that `tokenizers` gives."""

import unicodedata
from collections import Counter, defaultdict


def is_in_word(char):
    return unicodedata.category(char)[0] in "LMN"


def is_unspaced(char):
    scripts = ("CJK", "HIRAGANA", "KATAKANA", "THAI")
    return char.isalpha() and unicodedata.name(char).startswith(scripts)


PLACES = {
    "prompt_ends": {
        "word": lambda a, b: is_in_word(a) and b == " ",
        "colon": lambda a, b: a + b == ": ",
        "sentence": lambda a, b: a in ".?!" and b == " ",
        "line": lambda a, b: not a.isspace() and b in "\r\n",
    },
    "prompt_ends_after_newline": {"line": lambda a, b: a in "\r\n" and b not in "\r\n"},
    "prompt_ends_without_spaces": {
        "character": lambda a, b: is_unspaced(a) and is_unspaced(b),
        "colon": lambda a, b: a == "：" and is_in_word(b),
        "sentence": lambda a, b: a in "。？！" and is_in_word(b),
    },
}


def prompt_ends(tokenizer, texts):
    outcomes = defaultdict(list)
    for text in texts:
        offsets = tokenizer.encode(text, add_special_tokens=False).offsets
        inside = {at for start, end in offsets for at in range(start + 1, end)}
        for at in range(1, len(text)):
            for group, kinds in PLACES.items():
                for kind, is_place in kinds.items():
                    if is_place(text[at - 1], text[at]):
                        outcomes[group, kind].append(at in inside)
    return {
        group: {
            kind: sum(found) / len(found) if (found := outcomes[group, kind]) else None
            for kind in kinds
        }
        for group, kinds in PLACES.items()
    }


def usage(tokenizer, texts):
    """Ids by check. An added token or a single symbol is never among them."""
    uses, documents = Counter(), defaultdict(set)
    for number, text in enumerate(texts):
        for token_id in tokenizer.encode(text, add_special_tokens=False).ids:
            uses[token_id] += 1
            documents[token_id].add(number)
    added = tokenizer.get_added_tokens_decoder()
    learned = [i for token, i in tokenizer.get_vocab().items() if len(token) > 1 and i not in added]
    return {
        "unused_tokens": {i for i in learned if uses[i] == 0},
        "barely_used_tokens": {i for i in learned if uses[i] < 5},
        "one_document_tokens": {i for i in learned if uses[i] >= 5 and len(documents[i]) == 1},
    }
