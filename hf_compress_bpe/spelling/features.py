"""The parts of its spelling that a token has in common with others."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import regex

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.tokenizer.encoders import Encoder

# In characters. The shortest matter most in scripts without spaces.
PREFIXES, SUFFIXES = (1, 2, 3, 4, 5, 6, 8), (1, 2, 3, 4)
# What leads a word, or else one space before other characters.
_LEAD = regex.compile(r"[\s\p{P}\p{S}]*+(?=.)| (?=.)|", regex.DOTALL)


class Features(NamedTuple):
    """Row `i` of an embedding has the features `ids[bounds[i]:bounds[i + 1]]`."""

    ids: np.ndarray
    bounds: np.ndarray


def spelling_of(token: bytes) -> list[Hashable]:
    """
    >>> spelling_of(b"(The")[:4]
    [('lead', '(', True, False), ('word', 'the'), ('prefix', 't'), ('prefix', 'th')]
    """
    text = token.decode(errors="surrogateescape")
    lead = _LEAD.match(text)[0]  # type: ignore[index]
    rest = text[len(lead) :]
    word = rest.lower()
    return [
        ("lead", lead, rest[:1].isupper(), rest[1:].isupper()),
        ("word", word),
        *(("prefix", word[:size]) for size in PREFIXES if size <= len(word)),
        *(("suffix", word[-size:]) for size in SUFFIXES if size <= len(word)),
    ]


def features_of(encoder: Encoder, rows: int) -> Features:
    """Special tokens have none, and a feature of only one token is dropped."""
    unspelled = {*encoder.added_ids, encoder.unknown_id, *range(encoder.vocab_size, rows)}
    tokens = (None if row in unspelled else encoder.token_bytes(row) for row in range(rows))
    spellings = [spelling_of(token) if token else [] for token in tokens]
    holders = Counter(feature for spelling in spellings for feature in spelling)
    ids = {each: at for at, each in enumerate(each for each in holders if holders[each] > 1)}
    shared = [[ids[each] for each in spelling if each in ids] for spelling in spellings]
    flat = np.array([each for own in shared for each in own], np.int64)
    return Features(flat, bounds_of(np.array(list(map(len, shared)))))
