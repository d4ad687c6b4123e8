"""The studies' defaults. The command line reads them, so nothing slow is imported."""

from typing import Literal, get_args

FamilyName = Literal["ours", "bpe", "unigram", "wordpiece", "wordlevel"]
FAMILIES: tuple[FamilyName, ...] = get_args(FamilyName)

EVAL_BYTES = 1_000_000
SCALE_CHARACTERS = tuple(10**power for power in range(3, 9))
SCALE_VOCAB_SIZES = (16_000, 64_000)
SIZE_VOCAB_SIZES = tuple(1 << bits for bits in range(10, 18))
SIZE_HOLDOUT = 0.1
MODEL_WIDTH = 768
MODEL_LAYERS = 12
