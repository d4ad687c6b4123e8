"""What encoding and decoding does to a text, and cutting it after a word to its tokens."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.stats import Accumulator, Row, TextBatch, TokenStats, ratio
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

MAX_CUTS = 1000
CHARACTERS_BEFORE, CHARACTERS_AFTER = 256, 256
SEED = 0
EXACT_CHARACTERS = 32_768  # the exact distance takes quadratic time
WINDOW = 4096
_ACCENTS_AND_BLANKS = re.compile(r"[\u0300-\u036f\s]+")
_UNKNOWN_MARK = "\ud800"  # a lone surrogate, which no text holds


class PromptCuts:
    """A uniform sample of the word ends in a stream of texts, the same for every tokenizer."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(SEED)
        self._cuts: list[tuple[float, str, str]] = []  # those that drew the lowest numbers

    def add(self, batch: TextBatch) -> None:
        texts, gaps = batch.texts, np.maximum(batch.words - 1, 0)
        draws = self._random.random(gaps.sum())
        limit = self._cuts[-1][0] if len(self._cuts) == MAX_CUTS else 1.0
        chosen = np.flatnonzero(draws < limit)
        chosen = np.sort(chosen[draws[chosen].argsort()[:MAX_CUTS]])
        firsts = np.cumsum(gaps) - gaps
        rows = (np.searchsorted(firsts, chosen, "right") - 1).tolist()
        scanned = passed = at = -1
        for gap, row in zip(chosen.tolist(), rows, strict=True):
            text = texts[row]
            if row != scanned:
                scanned, passed, at = row, firsts[row], 0
            # `at` moves to the start of the word after the gap.
            at, passed = len(text) - len(text[at:].split(None, gap + 1 - passed)[-1]), gap + 1
            end = len(text[:at].rstrip())
            start = max(0, end - CHARACTERS_BEFORE)
            self._cuts.append((draws[gap], text[start:end], text[start : end + CHARACTERS_AFTER]))
        self._cuts = sorted(self._cuts)[:MAX_CUTS]

    def scores(self, encoder: Encoder) -> dict[str, Any]:
        prompts = encoder.encode([prompt for _, prompt, _ in self._cuts])
        wholes = encoder.encode([whole for _, _, whole in self._cuts])
        differing = sum(
            prompt != whole[: len(prompt)] for prompt, whole in zip(prompts, wholes, strict=True)
        )
        return {"prompt_mismatch_rate": ratio(differing, len(prompts)), "prompt_cuts": len(prompts)}


@dataclass
class _Failures:
    characters: int = 0
    # Those of them that normalizing does not explain.
    lost: int = 0
    documents: int = 0
    in_this_document: bool = False


class RoundTrips(Accumulator):
    needs_text = True

    def __init__(self, settings: MetricSettings, threads: int | None = None) -> None:
        super().__init__(settings, threads)
        self._failures: dict[Encoder, _Failures] = defaultdict(_Failures)
        self._cuts = PromptCuts() if settings.cut_prompts else None

    def add_text(self, batch: TextBatch) -> None:
        if self._cuts:
            self._cuts.add(batch)

    def add_tokens(self, encoder: Encoder, batch: TextBatch, encoded: Encoded) -> None:
        failed, decoded = self._failures[encoder], encoder.decode_batch(encoded)
        for text, back, ends in zip(batch.texts, decoded, batch.ends, strict=True):
            if text != back:
                changed, lost = _edits(encoder, text, back)
                failed.characters += min(changed, len(text))
                failed.lost += min(lost, changed, len(text))
                failed.in_this_document = True
            if ends:
                failed.documents += failed.in_this_document
                failed.in_this_document = False

    def scores(self, stats: TokenStats) -> Row:
        encoder = stats.encoder
        assert encoder, "texts come with a tokenizer"
        failed = self._failures.pop(encoder)
        return {
            "reconstruction_error": ratio(failed.characters, stats.characters),
            "lost_share": ratio(failed.lost, stats.characters),
            "normalized_share": ratio(failed.characters - failed.lost, stats.characters),
            "lossless": not failed.documents,
            "failed_characters": failed.characters,
            "failed_documents": failed.documents,
            "unknown_token_rate": stats.unknown_token_rate(),
            **(self._cuts.scores(encoder) if self._cuts else {}),
        }

    def signed(self, stats: TokenStats) -> dict[str, object]:
        return {"prompt_cuts": f"{MAX_CUTS},seed={SEED}"} if self._cuts else {}


def _edits(encoder: Encoder, text: str, back: str) -> tuple[int, int]:
    """All of them, and those that are left once both texts are normalized."""
    # One character turned into `[UNK]` is one edit, not five.
    if encoder.unknown_id is not None and (unknown := encoder.token_bytes(encoder.unknown_id)):
        text, back = (each.replace(unknown.decode(), _UNKNOWN_MARK) for each in (text, back))
    return edit_distance(text, back), edit_distance(_normalized(text), _normalized(back))


def _normalized(text: str) -> str:
    """The same for every tokenizer, so that no normalizer can pass off dropping text as its job."""
    bare = _ACCENTS_AND_BLANKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def edit_distance(source: str, target: str) -> int:
    """Levenshtein's. Long texts are aligned a window at a time, which can only overstate it."""
    # Imported here, so that the other metrics load where rapidfuzz is not installed.
    from rapidfuzz.distance import Levenshtein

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
    from rapidfuzz.distance import Indel

    blocks: Any = Indel.editops(left, right).as_matching_blocks()
    middle = [block for block in blocks if block.a < WINDOW // 2 and block.a + block.size > 256]
    if not middle:
        return len(left) // 2, len(right) // 2
    longest = max(middle, key=lambda block: block.size)
    step = min(longest.size, WINDOW // 2)
    return longest.a + step, longest.b + step
