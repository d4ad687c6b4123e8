"""Loosening a base's split, so that new tokens can hold combining marks or several words.

Each change only joins pieces of the base's own split, at places that no old merge crosses.
"""

import json
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.tokenizer.anatomy import Anatomy, steps
from hf_compress_bpe.tokenizer.splits import GPT2

_WORD, _MARKED_WORD = r"\p{L}+", r"[\p{L}\p{M}]+"


def cuts_phrases(splitter: Splitter) -> bool:
    return len(splitter.pieces([b"in the end"]).counts) > 2


def in_runs(pattern: str, space: str = " ") -> str:
    """A piece goes on over single spaces, but not past a sentence's end or into a number."""
    blank = rf"\s{space.strip()}"
    return rf"(?:{pattern})(?:(?<=[^{blank}:.?!])(?={space}[^{blank}\p{{N}}])(?:{pattern}))*"


def widened(bpe: Anatomy, *, marks: bool, phrases: bool) -> Anatomy | None:
    """Of a byte-level base. None if its split is of a kind that cannot be changed safely."""
    parts = list(steps(bpe.document["pre_tokenizer"]))
    if parts and parts[-1].get("use_regex"):
        # ByteLevel would put its space before each piece of an earlier step.
        if parts[-1]["add_prefix_space"]:
            return None
        parts[-1:] = [_split(GPT2.pattern), parts[-1] | {"use_regex": False}]
    by_words = [at for at, part in enumerate(parts) if r"\p{L" in _pattern_of(part)]
    if len(by_words) != 1 or (marks and _WORD not in _pattern_of(parts[by_words[0]])):
        return None
    pattern = _pattern_of(parts[by_words[0]])
    pattern = pattern.replace(_WORD, _MARKED_WORD) if marks else pattern
    parts[by_words[0]] = _split(in_runs(pattern) if phrases else pattern)
    document = json.loads(bpe.tokenizer.to_str())
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": parts}
    return Anatomy(Tokenizer.from_str(json.dumps(document)))


def _split(pattern: str) -> dict[str, Any]:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def _pattern_of(step: dict[str, Any]) -> str:
    """If its matches become pieces. Some files say so the other way round."""
    keeps_matches = (step.get("behavior"), step.get("invert")) in (
        ("Isolated", False),
        ("Removed", True),
    )
    return step["pattern"].get("Regex", "") if keeps_matches else ""
