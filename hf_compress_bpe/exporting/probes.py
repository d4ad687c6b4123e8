"""What every export checks: the pipeline, and texts on which to compare the two libraries."""

import itertools
import random
from collections.abc import Iterable, Iterator

from tokenizers import Tokenizer

from hf_compress_bpe.tokenizer.anatomy import Anatomy, steps
from hf_compress_bpe.tokenizer.encoders import FastEncoder
from hf_compress_bpe.tokenizer.splits import JOINERS
from hf_compress_bpe.tokenizer.verify import PROBES

# Splits disagree on whether these belong to a word, and few vocabularies have tokens that show it.
_IN_SOME_WORDS = "\u0301" + JOINERS
_CHARACTER_KINDS = "aZ7 \n\r\t.'_é川٣\u00a0😀\x00" + _IN_SOME_WORDS
# The starts of characters in several scripts, and of combining marks.
_LEADS = (
    b"\xc3",
    b"\xcc",
    b"\xd9",
    b"\xe0\xa4",
    b"\xe0\xb8",
    b"\xe2\x80",
    b"\xe4",
    b"\xf0\x9f\x98",
)


NO_UNIGRAM = "it is a byte-level Unigram model, and that library can only merge bytes"


class Obstacle(Exception):
    """Why another library would give other ids."""


def is_byte_level_unigram(tokenizer: Tokenizer) -> bool:
    """llama.cpp has a Unigram model, but only for SentencePiece's pieces and spaces."""
    encoder = FastEncoder(tokenizer, "", "")
    return encoder.is_unigram and encoder.merges_bytes


def require_plain_pipeline(bpe: Anatomy, library: str) -> None:
    """Raises Obstacle for what neither tiktoken nor llama.cpp can do."""
    if not bpe.byte_level:
        raise Obstacle("it merges characters, and this export is for tokenizers that merge bytes")
    # GGUF's `tokenizer.ggml.normalizer.nfc` is no way out: llama.cpp acts on it only for Unigram.
    for step in steps(bpe.document["normalizer"]):
        raise Obstacle(f"it has a normalizer ({step['type']}), and {library} applies none to BPE")
    if bpe.model.get("dropout"):
        raise Obstacle(f"it uses dropout, and {library} does not")
    for token in bpe.document["added_tokens"]:
        for flag in ("lstrip", "rstrip", "single_word"):
            if token[flag]:
                raise Obstacle(f"{token['content']!r} sets {flag}, which {library} cannot be told")


def probe_texts(tokens: Iterable[bytes]) -> list[str]:
    """Every short mix of character kinds, and runs of the tokenizer's own tokens."""
    mixes = ["".join(mix) for mix in itertools.product(_CHARACTER_KINDS, repeat=3)]
    shuffled = list(tokens)
    random.Random(0).shuffle(shuffled)
    runs = [
        between.encode().join(shuffled[at : at + 8])
        for between in ("", *_IN_SOME_WORDS)
        for at in range(0, len(shuffled), 8)
    ]
    return [*PROBES, *mixes, *(run.decode(errors="ignore") for run in runs)]


def texts_beside(tokens: Iterable[bytes]) -> Iterator[str]:
    """Each token before and after each kind of character."""
    for token, kind in itertools.product(tokens, _CHARACTER_KINDS):
        text = token.decode(errors="ignore")
        yield from (text + kind, kind + text)


def texts_holding(tokens: Iterable[bytes]) -> Iterator[str]:
    """Each token as text. One that starts or ends inside a character is completed in many ways."""
    for token in tokens:
        starts = _LEADS if token and token[0] & 0xC0 == 0x80 else [b""]
        for text in (start + token for start in starts):
            ends = [b""]
            if text.decode(errors="replace").endswith("\ufffd"):
                ends = [bytes([byte, 0x81, 0x81]) for byte in range(0x80, 0xC0)]
            yield from ((text + end).decode(errors="ignore") for end in ends)
