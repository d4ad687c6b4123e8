"""Warnings that a split suits the text badly."""

import warnings

import numpy as np
from tokenizers import Regex, pre_tokenizers

from hf_compress_bpe.counting.char_classes import MARK, char_classes
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.errors import TokenizerWarning, option
from hf_compress_bpe.training.intake.gather import Corpus

# Emoji and stray accents stay well below this.
_NOTABLE_SHARE_OF_MARKS = 0.002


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


def warn_of_cut_marks(corpus: Corpus) -> None:
    for source in corpus.sources:
        text = "".join(texts_of(source.sample.blocks()))
        classes = char_classes()[np.frombuffer(text.encode("utf-32-le"), np.uint32)]
        share = np.count_nonzero(classes == MARK) / max(len(text), 1)
        if share >= _NOTABLE_SHARE_OF_MARKS:
            warnings.warn(
                f"{share:.1%} of the characters of {source.name or 'the text'} are combining "
                "marks, as in Hindi or Thai, and the preset's split cuts words at each. "
                f"{option('split', 'gpt4-marks')} gives such text far fewer tokens, but llama.cpp "
                f"cannot run it. {option('preset', 'compact')} keeps the marks, and it can.",
                TokenizerWarning,
                stacklevel=3,
            )
            return
