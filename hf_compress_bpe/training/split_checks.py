"""Whether the run's split suits the text: does it cut words at marks, join them, or skip text?"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from tokenizers import Regex, pre_tokenizers

from hf_compress_bpe.counting.counted import SourceFacts
from hf_compress_bpe.counting.gather import Corpus
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.counting.splitters import ScannerSplitter, Splitter
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.scores.health.usage import NOTABLE_SHARE_OF_MARKS, share_of_marks
from hf_compress_bpe.tokenizer.splits import Split, spell, unspell

_BEYOND_ASCII = re.compile(f"[{spell(bytes(range(128, 256)))}]")


def is_written_with_marks(source: SourceFacts) -> bool:
    return share_of_marks("".join(texts_of(source.sample.blocks()))) >= NOTABLE_SHARE_OF_MARKS


def cut_by(split: Split, tokens: Sequence[str]) -> set[str]:
    """Those that the split would divide, if they were learned with marks kept in words."""
    texts = {t: unspell(t).decode(errors="ignore") for t in filter(_BEYOND_ASCII.search, tokens)}
    wide = {token: text.encode() for token, text in texts.items() if not text.isascii()}
    ends = np.cumsum([0, *map(len, wide.values())])
    cutting, keeping = (
        np.diff(np.searchsorted(ScannerSplitter(each).pieces([*wide.values()]).bounds, ends))
        for each in (split, split._replace(name="gpt4-joiners"))
    )
    return {token for token, is_cut in zip(wide, cutting > keeping, strict=True) if is_cut}


def warn_of_unmatched_text(pattern: str, corpus: Corpus) -> None:
    remove_matches = pre_tokenizers.Split(Regex(pattern), behavior="removed")
    for text in (t for source in corpus.sources for t in texts_of(source.sample.blocks())):
        if gaps := remove_matches.pre_tokenize_str(text):
            warn(
                f"{option('split_regex')} does not match all of the text, such as "
                f"{gaps[0][0][:20]!r}. Here such stretches become pieces of their own, but "
                "tiktoken would drop them. "
                r"End the pattern with |[\s\S] to match everything."
            )
            return


def warn_of_joined_words(tokens: Iterable[bytes]) -> None:
    if joined := list(filter(re.compile(rb"[!-~] ").search, tokens)):
        warn(
            f"This split does not divide text into words, so {len(joined):,} of the tokens reach "
            f"past a word's end, such as {joined[0].decode(errors='replace')!r}. A prompt can then "
            "end inside a token. The default split prevents that."
        )


def cuts_marks(splitter: Splitter) -> bool:
    return len(splitter.pieces(["कि".encode()]).counts) > 1


def warn_of_cut_marks(corpus: Corpus, base: Splitter) -> None:
    if cuts_marks(base) and any(map(is_written_with_marks, corpus.sources)):
        warn(
            "The text has combining marks, as in Hindi or Thai, and the base's split cuts words "
            f"at each. Without {option('like')}, such text takes far fewer tokens."
        )


def refuse_cut_marks(corpus: Corpus) -> None:
    """For shards with GPT-4's split, which `standard` took unasked when they were of version 2."""
    for source in filter(is_written_with_marks, corpus.sources):
        raise UsageError(
            f"{source.name or 'The text'} has combining marks, as in Hindi or Thai, and the "
            "shards were counted with GPT-4's split, which cuts words at each. Count again with "
            f"the default split, or pass {option('split', 'gpt4')} and get far more tokens."
        )
