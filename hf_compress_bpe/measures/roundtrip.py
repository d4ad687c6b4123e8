"""What encoding and then decoding does to a text."""

from collections.abc import Sequence
from typing import Any

from rapidfuzz.distance import Indel, Levenshtein

from hf_compress_bpe.measures.encoders import Encoder
from hf_compress_bpe.measures.sample import EncodedBatch, Sample, TextBatch, ratio

EXACT_CHARACTERS = 32_768  # the exact distance takes quadratic time
WINDOW = 4096
_UNKNOWN_MARK = "\ud800"  # a lone surrogate, which no text holds


class RoundTrip:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._failed_characters = self._failed_documents = 0
        self._document_failed = False
        self._unknown = ""
        if encoder.unknown_id is not None:
            self._unknown = (encoder.token_bytes(encoder.unknown_id) or b"").decode()

    def add(self, batch: TextBatch, encoded: EncodedBatch) -> None:
        decoded = self._encoder.decode(encoded.rows)
        for text, back, ends in zip(batch.texts, decoded, batch.ends, strict=True):
            if text != back:
                edits = edit_distance(self._marked(text), self._marked(back))
                self._failed_characters += min(edits, len(text))
                self._document_failed = True
            if ends:
                self._failed_documents += self._document_failed
                self._document_failed = False

    def _marked(self, text: str) -> str:
        """So that one character turned into `[UNK]` is one edit, not five."""
        return text.replace(self._unknown, _UNKNOWN_MARK) if self._unknown else text

    def scores(self, sample: Sample) -> dict[str, Any]:
        unknown_id = self._encoder.unknown_id
        unknown = 0 if unknown_id is None else int(sample.counts[unknown_id])
        return {
            "reconstruction_error": ratio(self._failed_characters, sample.characters),
            "lossless": not self._failed_documents,
            "failed_characters": self._failed_characters,
            "failed_documents": self._failed_documents,
            "unknown_token_rate": ratio(unknown, sample.tokens),
        }


def edit_distance(source: str, target: str) -> int:
    """Levenshtein's. Long texts are aligned a window at a time, which can only overstate it."""
    total = at_source = at_target = 0
    while min(len(source) - at_source, len(target) - at_target) > EXACT_CHARACTERS:
        left = source[at_source : at_source + WINDOW]
        if target.startswith(left, at_target):
            at_source, at_target = at_source + WINDOW, at_target + WINDOW
            continue
        width = WINDOW * (len(target) - at_target) // (len(source) - at_source)
        right = target[at_target : at_target + width]
        cut_left, cut_right = _anchor(left, right)
        total += Levenshtein.distance(left[:cut_left], right[:cut_right], score_hint=32)
        at_source, at_target = at_source + cut_left, at_target + cut_right
    return total + Levenshtein.distance(source[at_source:], target[at_target:], score_hint=32)


def _anchor(left: str, right: str) -> tuple[int, int]:
    """A point where the two agree, away from the windows' ends, which need not line up."""
    blocks: Sequence[Any] = Indel.editops(left, right).as_matching_blocks()
    middle = [block for block in blocks if block.a < WINDOW // 2 and block.a + block.size > 256]
    if not middle:
        return len(left) // 2, len(right) // 2
    longest = max(middle, key=lambda block: block.size)
    step = min(longest.size, WINDOW // 2)
    return longest.a + step, longest.b + step
