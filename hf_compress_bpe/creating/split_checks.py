"""Warnings that a split suits the text badly."""

import re
import warnings
from collections.abc import Iterable

import numpy as np
from tokenizers import Regex, pre_tokenizers

from hf_compress_bpe.counting.char_classes import MARK, char_classes
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.errors import TokenizerWarning, option
from hf_compress_bpe.training.intake.counted import SourceTally
from hf_compress_bpe.training.intake.gather import Corpus

# Stray accents stay well below this.
_NOTABLE_SHARE_OF_MARKS = 0.002
_EMOJI_MARKS = dict.fromkeys([0x20E3, 0xFE0E, 0xFE0F])


def warn_of_unmatched_text(pattern: str, corpus: Corpus) -> None:
    remove_matches = pre_tokenizers.Split(Regex(pattern), behavior="removed")
    for text in (t for source in corpus.sources for t in texts_of(source.sample.blocks())):
        if gaps := remove_matches.pre_tokenize_str(text):
            warnings.warn(
                f"{option('split_regex')} does not match all of the text, such as "
                f"{gaps[0][0][:20]!r}. Here such stretches become pieces of their own, but "
                "tiktoken would drop them. "
                r"End the pattern with |[\s\S] to match everything.",
                TokenizerWarning,
                stacklevel=3,
            )
            return


def warn_of_joined_words(tokens: Iterable[bytes]) -> None:
    if joined := [token for token in tokens if re.search(rb"[!-~] ", token)]:
        warnings.warn(
            f"This split does not divide text into words, so {len(joined):,} of the tokens reach "
            f"past a word's end, such as {joined[0].decode(errors='replace')!r}. A prompt can then "
            "end inside a token, although the preset is meant to prevent that. Use its own split.",
            TokenizerWarning,
            stacklevel=3,
        )


def warn_of_cut_marks(corpus: Corpus) -> None:
    shares = {source.name or "the text": _share_of_marks(source) for source in corpus.sources}
    worst_first = sorted(shares, key=lambda name: (-shares[name], name))
    if names := [name for name in worst_first if shares[name] >= _NOTABLE_SHARE_OF_MARKS]:
        others = ", ".join(f"{shares[name]:.1%} of {name}" for name in names[1:])
        warnings.warn(
            f"{shares[names[0]]:.1%} of the characters of {names[0]}{others and f' ({others})'} "
            "are combining marks, as in Hindi or Thai, and the preset's split cuts words at each. "
            f"{option('split', 'gpt4-marks')} gives such text far fewer tokens, but llama.cpp "
            f"cannot run it. {option('preset', 'compact')} keeps such words whole and runs "
            "in llama.cpp.",
            TokenizerWarning,
            stacklevel=3,
        )


def _share_of_marks(source: SourceTally) -> float:
    text = "".join(texts_of(source.sample.blocks())).translate(_EMOJI_MARKS)
    classes = char_classes()[np.frombuffer(text.encode("utf-32-le"), np.uint32)]
    return int(np.count_nonzero(classes == MARK)) / max(len(text), 1)
