"""The options of `extend`, `shrink`, `adapt` and `trim`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from hf_compress_bpe.corpus.options import NamedData, ReadOptions
from hf_compress_bpe.counting.options import EvalData, HeldOutOptions, PrivacyOptions
from hf_compress_bpe.hub.options import OverwriteOnHub, PublishOptions
from hf_compress_bpe.options import OPEN, Option, Options, Output, Overwrite, TokenizerName
from hf_compress_bpe.training.options import (
    MAX_VOCAB_SIZE,
    MaxTokenBytes,
    MergeOptions,
    ObjectiveName,
    SizeFunction,
    ValidationData,
)

# The amount of text that `adapt` fits on by default, for each new token.
LEAST_FIT_TOKENS, MOST_FIT_TOKENS = 24, 400
# However few the new tokens are, their rows need some steps to move.
SHORTEST_USEFUL_FIT = 16_000
HOLDOUT = 0.05

NewTokens = Annotated[int, Option("How many tokens to add, at most.", low=1, high=MAX_VOCAB_SIZE)]
SmallerSize = Annotated[
    int | None,
    Option("How many tokens to keep.", low=1, high=MAX_VOCAB_SIZE, usual="all that the text uses"),
]
ModelsTokenizer = Annotated[
    Any, Option("The model's tokenizer, if it is kept elsewhere.", "TOKENIZER")
]
Device = Annotated[Any, Option("Such as cpu or cuda:1.", "D", usual="a GPU if there is one")]


@dataclass(frozen=True, kw_only=True)
class NewTokenOptions(Options):
    heading = "the new tokens"

    phrases: Annotated[
        bool,
        Option("Let them span words. It saves more, needs more training, and rules out llama.cpp."),
    ] = False
    keep_ascii: Annotated[bool, Option("Leave ASCII text encoded exactly as before.")] = False
    keep_split: Annotated[
        bool, Option("Keep the base's split even where it cuts words at combining marks.")
    ] = False


@dataclass(frozen=True)
class ExtendOptions(NewTokenOptions, MergeOptions, PrivacyOptions, HeldOutOptions, ReadOptions):
    common = (
        *("new_tokens", "output", "phrases", "keep_ascii", "holdout", "text_column", "overwrite"),
    )

    tokenizer: TokenizerName
    data: NamedData
    new_tokens: NewTokens
    _: KW_ONLY
    output: Output = None
    overwrite: Overwrite = False
    objective: Annotated[
        ObjectiveName | SizeFunction,
        Option("What chooses the merges.", usual="frequency, which saves the most tokens"),
    ] = OPEN
    max_token_bytes: MaxTokenBytes = OPEN
    validation_data: ValidationData = None


@dataclass(frozen=True)
class ShrinkOptions(HeldOutOptions, ReadOptions):
    tokenizer: TokenizerName
    data: NamedData
    vocab_size: SmallerSize = None
    _: KW_ONLY
    output: Output = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class TrimOptions(PublishOptions, ReadOptions):
    common = ("output", "vocab_size", "text_column", "push_to_hub", "overwrite")

    model: Annotated[Any, Option("A model's folder or Hub name.", "MODEL", positional=True)]
    data: NamedData
    vocab_size: SmallerSize = None
    _: KW_ONLY
    output: Output = None
    overwrite: OverwriteOnHub = False
    tokenizer: ModelsTokenizer = None
    holdout: Annotated[
        float | None,
        Option(
            "The share to score on. Its tokens are kept too.",
            "FRACTION",
            low=0,
            below=1,
            usual=str(HOLDOUT),
        ),
    ] = None
    eval_data: EvalData = None


@dataclass(frozen=True)
class AdaptOptions(NewTokenOptions, PrivacyOptions, PublishOptions, ReadOptions):
    common = (
        *("new_tokens", "output", "phrases", "fit_tokens", "keep_data", "device"),
        *("text_column", "push_to_hub", "overwrite"),
    )

    model: Annotated[
        Any, Option("A causal language model's folder or Hub name.", "MODEL", positional=True)
    ]
    data: NamedData
    new_tokens: NewTokens
    _: KW_ONLY
    output: Output = None
    overwrite: OverwriteOnHub = False
    fit_tokens: Annotated[
        int | None,
        Option(
            "How much text to fit on. More takes longer, and gives a better model.",
            low=1,
            usual=f"{LEAST_FIT_TOKENS} to {MOST_FIT_TOKENS} a new token, as the model needs",
        ),
    ] = None
    keep_data: Annotated[
        Any,
        Option(
            "General text to stay good at. Named sources get equal shares.",
            "[NAME=]INPUT",
            "sources",
            usual="the model writes some",
        ),
    ] = None
    tokenizer: ModelsTokenizer = None
    device: Device = None
    holdout: Annotated[
        float | None,
        Option("The share to score on.", "FRACTION", low=0.001, below=1, usual=str(HOLDOUT)),
    ] = None
    eval_data: EvalData = None
    max_memory: Annotated[
        Any, Option("Refuse a model that needs more.", "SIZE", usual="what is free")
    ] = None
