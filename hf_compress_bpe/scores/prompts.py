"""How often a prompt that stops after a word is tokenized differently from the text it begins."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.scores.stats import ratio
from hf_compress_bpe.tokenizer.encoders import Encoder

MAX_CUTS = 1000
CHARACTERS_BEFORE, CHARACTERS_AFTER = 256, 256
SEED = 0
PROMPT_SETTINGS = {"prompt_cuts": f"{MAX_CUTS},seed={SEED}"}
_WORD = re.compile(r"\S+")


class PromptCuts:
    """A uniform sample of the word ends in a stream of texts, the same for every tokenizer."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(SEED)
        self._cuts: list[tuple[float, str, str]] = []  # those that drew the lowest numbers

    def add(self, texts: Sequence[str]) -> None:
        gaps = np.array([max(len(text.split()) - 1, 0) for text in texts])
        draws = self._random.random(gaps.sum())
        limit = self._cuts[-1][0] if len(self._cuts) == MAX_CUTS else 1.0
        chosen = np.flatnonzero(draws < limit)
        chosen = np.sort(chosen[draws[chosen].argsort()[:MAX_CUTS]])
        firsts = np.cumsum(gaps) - gaps
        scanned, word_ends = -1, []
        for gap, row in zip(chosen, np.searchsorted(firsts, chosen, "right") - 1, strict=True):
            text = texts[row]
            if row != scanned:
                scanned, word_ends = row, [word.end() for word in _WORD.finditer(text)]
            end = word_ends[gap - firsts[row]]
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
