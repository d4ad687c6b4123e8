"""What is compared, and at which sizes. These were fixed before any score was seen."""

from dataclasses import dataclass

from benchmarks.harness import ENGLISH

FORMAT_VERSION = 2
END_OF_TEXT = "<|endoftext|>"
BASELINE = "classic"
TOKENIZERS = {
    BASELINE: {"preset": "classic", "split": "gpt4"},
    "standard": {"preset": "standard"},
    "compact": {"preset": "compact"},
}


@dataclass(frozen=True)
class Size:
    corpora: tuple[str, ...]
    vocab_size: int
    layers: int
    width: int
    context: int
    batch: int
    # On a GPU, nearly one pass over the text for the tokenizer with the longest tokens.
    steps: int
    seeds: int


SIZES = {
    "small": Size(("web",), 8192, 3, 128, 128, 32, steps=600, seeds=3),
    "english": Size(ENGLISH, 32768, 6, 512, 512, 64, steps=960, seeds=5),
    "english-large": Size(ENGLISH, 32768, 12, 768, 512, 64, steps=960, seeds=3),
    "code": Size(("code",), 32768, 6, 512, 512, 32, steps=400, seeds=5),
}
