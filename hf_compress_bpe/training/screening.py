"""Tokens that are learned and then left out, because of what they spell."""

from collections.abc import Callable, Sequence
from unicodedata import category

from hf_compress_bpe.scores.health.shapes import looks_secret
from hf_compress_bpe.tokenizer.special_tokens import CONTROL_SPELLINGS
from hf_compress_bpe.training.settings import Settings

_CONTROLS = frozenset(map(str.encode, CONTROL_SPELLINGS))


class Screen:
    def __init__(self, settings: Settings, text_of: Callable[[str], bytes]) -> None:
        self._text_of = text_of
        keeps_sentences = settings.keeps_sentences
        applying = {
            _is_wide_number: keeps_sentences,
            # llama.cpp would end generation at a token such as `</s>`.
            _CONTROLS.__contains__: keeps_sentences or settings.preset != "classic",
            # Counting leaves out all but a few, and a push would refuse those.
            looks_secret: settings.skip_secrets,
        }
        self._tests = [test for test, applies in applying.items() if applies]

    @property
    def is_idle(self) -> bool:
        return not self._tests

    def unwanted(self, tokens: Sequence[str]) -> set[str]:
        texts = {self._text_of(token): token for token in tokens}
        return {texts[text] for test in self._tests for text in filter(test, texts)}


def _is_wide_number(text: bytes) -> bool:
    """llama.cpp groups only ASCII digits, so it would cut a number like this elsewhere."""
    if text.isascii():
        return False
    characters = text.decode(errors="ignore")
    return len(characters) > 1 and all(category(each)[0] == "N" for each in characters)
