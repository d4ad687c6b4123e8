"""The options of the three studies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal, get_args

from hf_compress_bpe.comparing.options import ModelSize
from hf_compress_bpe.corpus.options import Data, NamedData, ReadOptions
from hf_compress_bpe.counting.options import EvalData, PrivacyOptions, Weights
from hf_compress_bpe.options import OPEN, Option, Output
from hf_compress_bpe.training.options import (
    MAX_VOCAB_SIZE,
    MaxTokenBytes,
    Preset,
    PresetName,
    Span,
    SpecialTokens,
    SplitOptions,
    TokenCost,
)

FamilyName = Literal["ours", "bpe", "unigram", "wordpiece", "wordlevel"]
FAMILIES: tuple[FamilyName, ...] = get_args(FamilyName)
SIZE_HOLDOUT = 0.1
# The bytes, and our end and padding tokens.
_MIN_VOCAB_SIZE = 258

# Counting n-grams takes up to 200 bytes a token, and the limit is far more than a curve needs.
EvalBytes = Annotated[int, Option("How much of each domain to score on.", low=1, high=100_000_000)]
VocabSizes = Annotated[
    Sequence[int],
    Option("The sizes to train.", "N,...", "numbers", low=_MIN_VOCAB_SIZE, high=MAX_VOCAB_SIZE),
]


@dataclass(frozen=True, kw_only=True)
class StudyOptions(ReadOptions):
    output: Output = None
    overwrite: Annotated[
        bool, Option("Start again instead of continuing what is in the output folder.")
    ] = False


@dataclass(frozen=True)
class SizeOptions(StudyOptions, ModelSize, SplitOptions, PrivacyOptions):
    common = (
        *("output", "vocab_sizes", "preset", "model_width", "model_layers"),
        *("target_bytes_per_token", "text_column", "overwrite"),
    )

    data: NamedData
    _: KW_ONLY
    vocab_sizes: VocabSizes = tuple(1 << bits for bits in range(10, 18))
    superwords: Annotated[
        float | Iterable[float] | None,
        Option("The shares of superwords to try.", "FRACTION,...", "numbers", usual="the preset's"),
    ] = None
    target_bytes_per_token: Annotated[
        float | None, Option("Recommend the smallest size that reaches this.", "X", low=1)
    ] = None
    holdout: Annotated[
        float | None,
        Option("The share to score on.", "FRACTION", low=0, below=1, usual=str(SIZE_HOLDOUT)),
    ] = None
    eval_data: EvalData = None
    preset: Preset = None
    # A compressor's choices depend on the final size, so its vocabularies are not prefixes.
    objective: Annotated[
        Literal["code-length", "frequency"], Option("What chooses the merges.", usual="code-length")
    ] = OPEN
    token_cost: TokenCost = OPEN
    superword_span: Span = OPEN
    max_token_bytes: MaxTokenBytes = OPEN
    special_tokens: SpecialTokens = ()
    weights: Weights = None


@dataclass(frozen=True)
class ScaleOptions(StudyOptions):
    data: Data
    _: KW_ONLY
    characters: Annotated[
        Sequence[int], Option("The amounts of text to train on.", "N,...", "numbers", low=1)
    ] = tuple(10**power for power in range(3, 9))
    vocab_sizes: VocabSizes = (16_000, 64_000)
    families: Annotated[
        Iterable[FamilyName] | Mapping[FamilyName, int | None],
        Option("What to train, each on at most N characters.", "NAME[=N],...", "limits"),
    ] = FAMILIES
    preset: Annotated[PresetName, Option("The preset of the family ours.")] = "standard"
    eval_data: Annotated[
        Any, Option("In-domain text to score on.", "INPUT", "inputs", usual="held out")
    ] = None
    domains: Annotated[
        Any, Option("Out-of-domain text to score on.", "[NAME=]INPUT", "data sets")
    ] = None
    eval_bytes: EvalBytes = 1_000_000


@dataclass(frozen=True)
class PretrainedOptions(StudyOptions):
    tokenizers: Annotated[
        Any,
        Option(
            "Your own, as for measure.", "[[LABEL=]TOKENIZER]...", "tokenizers", positional=True
        ),
    ] = ()
    _: KW_ONLY
    data: Annotated[Any, Option("A domain.", "[NAME=]INPUT", "data sets")] = None
    languages: Annotated[
        Mapping[str, Any] | None,
        Option("The same texts in one language.", "NAME=INPUT", "data sets"),
    ] = None
    reference_language: Annotated[
        str | None, Option("The language to compare with.", "NAME", usual="en, or else the first")
    ] = None
    records: Annotated[
        Any, Option("A table to write as JSON and as CSV.", "FILE", "path", usual="a made-up one")
    ] = None
    standard: Annotated[bool, Option("Download gpt2, p50k, cl100k, o200k and XLM-R.")] = True
    eval_bytes: EvalBytes = ScaleOptions.eval_bytes
