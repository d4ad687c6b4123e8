"""A tokenizer's tokens, and lists of them for people to read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.encoders import Encoder

_TELLING_CHARACTERS = 12


class Inventory:
    def __init__(self, encoder: Encoder) -> None:
        spellings = enumerate(map(encoder.token_bytes, range(encoder.vocab_size)))
        self.encoder = encoder
        self.spellings = {index: data for index, data in spellings if data is not None}
        prefix, suffix = encoder.marks
        # Without marks such as WordPiece's ##.
        self.texts = {
            index: data.removeprefix(prefix).removesuffix(suffix) or data
            for index, data in self.spellings.items()
        }
        fixed = {*encoder.added_ids, encoder.unknown_id}
        # Neither added, nor of the alphabet.
        self.learned = [
            index
            for index, data in self.texts.items()
            if index not in fixed
            and len(data if encoder.merges_bytes else data.decode(errors="replace")) > 1
        ]

    def tried(self, texts: Sequence[str]) -> list[list[int]]:
        """No ids for a text that raises, as one does where a model lacks its unknown token."""
        try:
            return self.encoder.encode(texts)
        except UsageError:
            return [self.tried([text])[0] for text in texts] if texts[1:] else [[]]

    def shown(self, token_id: int) -> str:
        r"""Bytes that are not whole characters appear as `\xd0`."""
        return self.spellings[token_id].decode(errors="backslashreplace")

    def tokens(self, ids: Iterable[int]) -> "Tokens":
        """Those with the most to read come first: not runs of one character, nor near repeats."""
        texts = {index: self.texts[index].decode(errors="ignore") for index in ids}
        starts: Counter[str] = Counter()
        repeats = {}
        for index in sorted(texts, key=lambda index: -len(set(texts[index]))):
            starts[start := texts[index].lstrip()[:_TELLING_CHARACTERS]] += 1
            repeats[index] = starts[start]
        return Tokens(sorted(repeats, key=repeats.__getitem__), self)


class Tokens(NamedTuple):
    """What a check on tokens found."""

    ids: list[int]
    inventory: Inventory

    def to_json(self, examples: int) -> dict[str, Any]:
        shown = list(map(self.inventory.shown, self.ids[:examples]))
        return {"count": len(self.ids), "examples": shown}
