"""The `auto` split: GPT-4's, which every llama.cpp runs, unless it would cut words at marks."""

from collections.abc import Sequence

import numpy as np

from hf_compress_bpe.counting.counted import SourceTally
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.scores.health.usage import NOTABLE_SHARE_OF_MARKS, share_of_marks
from hf_compress_bpe.tokenizer.splits import Split, unspell


def is_written_with_marks(source: SourceTally) -> bool:
    return share_of_marks("".join(texts_of(source.sample.blocks()))) >= NOTABLE_SHARE_OF_MARKS


def cut_by(split: Split, tokens: Sequence[str]) -> set[str]:
    """Those that the split would divide, if they were learned with marks kept in words."""
    texts = {token: unspell(token).decode(errors="ignore") for token in tokens}
    wide = {token: text.encode() for token, text in texts.items() if not text.isascii()}
    ends = np.cumsum([0, *map(len, wide.values())])
    cutting, keeping = (
        np.diff(np.searchsorted(ScannerSplitter(each).pieces([*wide.values()]).bounds, ends))
        for each in (split, split._replace(name="gpt4-joiners"))
    )
    return {token for token, is_cut in zip(wide, cutting > keeping, strict=True) if is_cut}
