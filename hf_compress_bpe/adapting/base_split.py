"""The split that a base was trained with, which its pipeline does not always show.

SentencePiece's kind has no split at all. A byte-level base may have lost its digit split, since
transformers 5 puts GPT-2's in its place, also in the files that it saves. A model that has only
ever read single digits cannot read a new token for ` 2019`. Letters are not judged in this way:
that a vocabulary never joins some shows only what its text lacked.
"""

import re
from collections import defaultdict
from unicodedata import category

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from hf_compress_bpe.counting.splitters import Splitter, pre_tokenizer_steps, splitter_for
from hf_compress_bpe.errors import warn
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.splits import spell

# Llama's vocabulary has a few tokens that break its own rules.
_TOLERATED_SHARE_OF_CUT_TOKENS = 0.005
# GPT-2 joins a space to a digit within 100 merges, but a small vocabulary may never have met one.
_CONCLUSIVE_MERGES, _CONCLUSIVE_MERGES_IF_REBUILT = 20_000, 1_000
# No split in use has larger groups of digits.
_LARGEST_GROUP = 3
_SPACE = spell(b" ")
_END_OF_NUMERALS = 0x20000


def further_split(bpe: Anatomy) -> str | None:
    """The pattern that new tokens keep to, beyond the base's pipeline. It is not saved."""
    if not bpe.byte_level:
        return _implied_pattern(bpe)
    if number := _lost_number_pattern(bpe):
        warn(
            "The base's tokens keep digits apart where its split does not, so it has probably lost "
            "a digit split, as happens in transformers 5. New tokens keep them apart too. To get "
            "that split back, pass the original model's Hub name or files.",
            depth=2,
        )
    return number


def splitter_with(bpe: Anatomy, pattern: str | None) -> Splitter:
    """The words within which new tokens are learned: the base's pipeline, and a further split."""
    if pattern is None:
        return splitter_for(bpe.tokenizer)
    own = [bpe.tokenizer.pre_tokenizer] if bpe.tokenizer.pre_tokenizer else []
    pipeline = Tokenizer(models.BPE())
    pipeline.normalizer = bpe.tokenizer.normalizer
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([*own, _split(pattern)])
    return splitter_for(pipeline)


def _implied_pattern(bpe: Anatomy) -> str:
    """The finest of SentencePiece's training splits that this vocabulary keeps to.

    SentencePiece divides text at spaces, between letters and signs and perhaps between digits
    while it trains, but not when it encodes, so only the tokens show which it did.
    """
    space = f"(?:{re.escape(bpe.space)})"
    sign = rf"(?:(?!{space})[^\p{{L}}\p{{M}}\p{{N}}\n])"
    tokens = [token for token in bpe.vocab if len(token) > 1 and bpe.is_ordinary(token)]
    joins_digits = any(re.search(r"\d\d", token) for token in tokens)
    digits = rf"{space}*\p{{N}}+" if joins_digits else r"\p{N}"
    by_kind = rf"{space}*[\p{{L}}\p{{M}}]+|{digits}|{space}*{sign}+|{space}+|\n+"
    split, sample = _split(by_kind), tokens[:: len(tokens) // 5000 + 1]
    cut = sum(len(split.pre_tokenize_str(token)) > 1 for token in sample)
    if cut <= _TOLERATED_SHARE_OF_CUT_TOKENS * len(sample):
        return by_kind
    return rf"{space}*(?:(?!{space})[^\n])+|{space}+|\n+"


def _split(pattern: str) -> pre_tokenizers.Split:
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def _lost_number_pattern(bpe: Anatomy) -> str | None:
    """The largest piece of a number that the tokens allow, if the split allows more."""
    split = pre_tokenizer_steps(bpe.tokenizer.pre_tokenizer)
    if [(step["type"], step.get("use_regex")) for step in split] != [("ByteLevel", True)]:
        return None
    # The classes of transformers write an empty prefix, where `tokenizers` writes none.
    rebuilt = bpe.model.get("continuing_subword_prefix") == ""
    if len(bpe.merges) < (_CONCLUSIVE_MERGES_IF_REBUILT if rebuilt else _CONCLUSIVE_MERGES):
        return None
    made = "\n".join(left + right for left, right in bpe.merges)
    longest = max(map(len, re.findall("[0-9]+", made)), default=1)
    if re.search(f"{_SPACE}[0-9]", made):
        single = longest == 1 and len(bpe.merges) >= _CONCLUSIVE_MERGES
        return f"{_SPACE}?{_spelled_digit()}" if single else None
    return _spelled_digit() + (f"{{1,{longest}}}" if longest <= _LARGEST_GROUP else "+")


def _spelled_digit() -> str:
    r"""`\p{N}`, for text that ByteLevel has already spelled."""
    last_bytes = defaultdict(list)
    for character in map(chr, range(_END_OF_NUMERALS)):
        if category(character).startswith("N"):
            spelled = spell(character.encode())
            last_bytes[spelled[:-1]].append(spelled[-1])
    return "(?:" + "|".join(f"{lead}[{''.join(ends)}]" for lead, ends in last_bytes.items()) + ")"
