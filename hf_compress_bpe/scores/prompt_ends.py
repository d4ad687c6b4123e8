"""How often the places at which prompts usually stop lie inside a token.

A place is a pair of neighbouring characters of certain kinds. Those inside a token are found in
the text as the tokens spell it, so no tokenizer needs to give offsets.
"""

import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.tokenizer.encoders import Encoder

Shares = dict[str, float | None]

_UNSEEN, _EDGE, _NEWLINE, _SPACE, _BLANK, _LETTER, _UNSPACED, _OTHER, *_ = _KINDS = range(12)
_COLON, _STOP, _WIDE_COLON, _WIDE_STOP = _KINDS[-4:]
_BETWEEN_TEXTS = "\x1e"
_KIND_OF_MARK = {
    _BETWEEN_TEXTS: _EDGE,
    " ": _SPACE,
    ":": _COLON,
    "：": _WIDE_COLON,
    **dict.fromkeys("\r\n", _NEWLINE),
    **dict.fromkeys(".?!", _STOP),
    **dict.fromkeys("。？！។။", _WIDE_STOP),
}
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_WORD = (_LETTER, _UNSPACED)
# By group and name: how a report calls the place, and the kinds before and after it.
_PLACES: dict[str, dict[str, tuple[str, Sequence[int], Sequence[int]]]] = {
    "prompt_ends": {
        "word": ("after a word", _WORD, [_SPACE]),
        "colon": ("after a colon", [_COLON], [_SPACE]),
        "sentence": ("after a sentence", [_STOP], [_SPACE]),
        "line": ("before a newline", _KINDS[_LETTER:], [_NEWLINE]),
    },
    "prompt_ends_after_newline": {"line": ("after a newline", [_NEWLINE], _KINDS[_SPACE:])},
    "prompt_ends_without_spaces": {
        "character": ("without spaces: between letters", [_UNSPACED], [_UNSPACED]),
        "colon": ("without spaces: after a colon", [_WIDE_COLON], _WORD),
        "sentence": ("without spaces: after a sentence", [_WIDE_STOP], _WORD),
    },
}
PLACE_LABELS = {
    (group, kind): label for group in _PLACES for kind, (label, _, _) in _PLACES[group].items()
}
# With fewer places of a kind, its share says little.
MIN_PLACES = 20
# An unknown token does not spell what it stands for, so with more the shares cannot be told.
_MAX_UNKNOWN_RATE = 0.01
# Filled in as characters turn up.
_kinds = np.zeros(sys.maxunicode + 1, np.uint8)


class PromptEnds:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._gap = encoder, encoder.vocab_size
        self._spellings = np.full(self._gap + 1, None, object)
        self._spellings[self._gap] = _BETWEEN_TEXTS.encode()
        self._widths = np.ones(self._gap + 1, np.int64)
        self._places, self._inside = np.zeros((2, len(_KINDS) ** 2), np.int64)
        self._tokens = self._unknown = 0

    @property
    def unknown_token_rate(self) -> float:
        return self._unknown / max(self._tokens, 1)

    def add(self, texts: Sequence[str], lengths: Sequence[int], ids: np.ndarray) -> None:
        """`ids` are those of all the texts, which have these `lengths` in tokens."""
        self._tokens += len(ids)
        self._unknown += int(np.count_nonzero(ids == self._encoder.unknown_id))
        ids = np.insert(ids.astype(np.int64), np.cumsum(lengths, dtype=np.int64), self._gap)
        present = np.flatnonzero(np.bincount(ids))
        for new in present[~self._spellings[present].astype(bool)]:
            self._spellings[new] = self._encoder.token_bytes(int(new)) or b""
            self._widths[new] = len(self._spellings[new])
        spelled = b"".join(self._spellings[ids].tolist())
        spelled_text = spelled.decode(errors="surrogateescape")
        codes = _codes(spelled_text)
        pairs = _pairs(codes)
        is_inside = np.ones(len(spelled) + 1, bool)
        is_inside[np.cumsum(self._widths[ids])] = False
        is_inside = is_inside[1:-1] if spelled.isascii() else is_inside[_byte_ends(codes)[:-1]]
        self._inside += np.bincount(pairs[is_inside], minlength=len(self._inside))
        if (text := _BETWEEN_TEXTS.join([*texts, ""])) != spelled_text:
            pairs = _pairs(_codes(text))
        self._places += np.bincount(pairs, minlength=len(self._places))

    def scores(self, min_places: int = 1) -> dict[str, dict]:
        """A share is None where the text has too few such places, or it cannot be told."""
        places, inside = _by_place(self._places), _by_place(self._inside)
        can_tell = self.unknown_token_rate <= _MAX_UNKNOWN_RATE
        shares = {
            group: {
                kind: min(inside[group][kind] / n, 1.0) if can_tell and n >= min_places else None
                for kind, n in counts.items()
            }
            for group, counts in places.items()
        }
        return {**shares, "prompt_places": places}


def prompt_ends_of(
    encoder: Encoder, texts: Sequence[str], rows: Sequence[Any] | None = None
) -> dict[str, Shares]:
    """`rows` are the texts' ids, if they are at hand."""
    rows, ends = encoder.encode(texts) if rows is None else rows, PromptEnds(encoder)
    if rows:
        ends.add(texts, list(map(len, rows)), np.concatenate(rows))
    return {group: shares for group, shares in ends.scores(MIN_PLACES).items() if group in _PLACES}


def _by_place(pair_counts: np.ndarray) -> dict[str, dict[str, int]]:
    square = pair_counts.reshape(len(_KINDS), -1)
    return {
        group: {kind: int(square[np.ix_(*sides)].sum()) for kind, (_, *sides) in places.items()}
        for group, places in _PLACES.items()
    }


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _byte_ends(codes: np.ndarray) -> np.ndarray:
    widths = np.uint8(1) + (codes >= 0x80) + (codes >= 0x800) + (codes >= 0x10000)
    widths[codes >> 8 == 0xDC] = 1  # a byte that is no part of a character
    return np.cumsum(widths, dtype=np.int64)


def _pairs(codes: np.ndarray) -> np.ndarray:
    kinds = _kinds[codes]
    if unseen := np.unique(codes[kinds == _UNSEEN]).tolist():
        _kinds[unseen] = [_kind(chr(code)) for code in unseen]
        kinds = _kinds[codes]
    return kinds[:-1] * len(_KINDS) + kinds[1:]


def _kind(char: str) -> int:
    if char in _KIND_OF_MARK:
        return _KIND_OF_MARK[char]
    if char.isalpha() and _UNSPACED_SCRIPT.match(char):
        return _UNSPACED
    if char.isspace():
        return _BLANK
    return _LETTER if unicodedata.category(char)[0] in "LMN" else _OTHER
