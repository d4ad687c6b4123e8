"""The options that decide what is counted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.options import OPEN, Option, Options

# Each costs every distinct word eight bytes.
MAX_MIN_DOCUMENTS = 32

Damp = Annotated[
    bool,
    Option("Count a word that a document repeats n times as sqrt(n).", usual="on", recorded=True),
]
EvalData = Annotated[Any, Option("Other text to score on.", "[NAME=]INPUT", "sources")]
Weights = Annotated[
    Mapping[Any, float] | None,
    Option(
        "Multiply a named source's counts; when balancing, its importance.", "NAME=W", "by name"
    ),
]


@dataclass(frozen=True, kw_only=True)
class PrivacyOptions(Options):
    heading = "private text"

    min_documents: Annotated[
        int,
        Option(
            "Learn a token only if so many distinct documents hold it.",
            low=0,
            high=MAX_MIN_DOCUMENTS,
            usual="3",
            recorded=True,
        ),
    ] = OPEN
    skip_secrets: Annotated[
        bool, Option("Learn no part of a key or an e-mail address.", usual="on", recorded=True)
    ] = OPEN

    @property
    def holders(self) -> int:
        """How many documents of each word are worth knowing."""
        return self.min_documents if self.min_documents > 1 else 0


PRIVACY = PrivacyOptions(min_documents=3, skip_secrets=True)
NO_PRIVACY = PrivacyOptions(min_documents=0, skip_secrets=False)


@dataclass(frozen=True, kw_only=True)
class HeldOutOptions(Options):
    heading = "held-out figures"

    holdout: Annotated[
        float,
        Option("The share of the text to set aside and score on.", "FRACTION", low=0, below=1),
    ] = 0.0
    eval_data: EvalData = None


@dataclass(frozen=True, kw_only=True)
class CountingOptions(PrivacyOptions, HeldOutOptions, ReadOptions):
    heading = "counting and mixing"

    damp: Damp = OPEN
    weights: Weights = None
    share: Annotated[
        Mapping[Any, float] | None,
        Option("A named source's part of the mixture.", "NAME=FRACTION", "by name"),
    ] = None
    balance: Annotated[
        bool, Option("Find weights at which every source pays the same share of extra tokens.")
    ] = False
    parity: Annotated[
        Mapping[str, Any] | None,
        Option(
            "Find weights at which these translations take the same number of tokens.",
            "LANG=INPUT",
            "named sources",
        ),
    ] = None
    sample_by_weight: Annotated[
        bool, Option("Draw more of the sample from a heavier source.", usual="on", recorded=True)
    ] = OPEN
