"""The options of `train` and `count`. Those that are `OPEN` take their value from the preset."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated, Any, Literal

from hf_compress_bpe.corpus.options import Data, NamedData, ReadOptions
from hf_compress_bpe.counting.options import CountingOptions, Damp, PrivacyOptions
from hf_compress_bpe.hub.options import OverwriteOnHub, PublishOptions
from hf_compress_bpe.options import OPEN, Option, Options, Output, Overwrite
from hf_compress_bpe.scores.options import COMPRESSOR_LEVELS
from hf_compress_bpe.tokenizer.special_tokens import END_TOKEN, PAD_TOKEN
from hf_compress_bpe.tokenizer.splits import Digits, SuperwordSpan, WordSplit

PresetName = Literal["standard", "unigram", "compact", "classic"]
ObjectiveName = Literal["code-length", "frequency", "gzip", "zstd"]
# A compressor of the user's: from bytes to their compressed size.
SizeFunction = Callable[[bytes], int]
# From a word to its parts, if it knows them.
Segmenter = Callable[[str], Sequence[str] | None]

MAX_VOCAB_SIZE = 10_000_000

Preset = Annotated[
    PresetName | None,
    Option(
        "unigram is for a better model but runs in fewer libraries, compact gives the fewest "
        "tokens, and classic is BpeTrainer's algorithm. A preset sets the options that you leave "
        "out; the defaults shown are standard's.",
        usual="standard, or classic if you name an objective",
        recorded=True,
    ),
]
VocabSize = Annotated[
    int, Option("All tokens, the bytes and the special ones too.", low=1, high=MAX_VOCAB_SIZE)
]
TokenCost = Annotated[
    float,
    Option(
        "What code-length charges for each token.",
        "BITS",
        low=0,
        below=1e6,
        usual="3.5 under standard, or 4",
        recorded=True,
    ),
]
MaxTokenBytes = Annotated[
    int | None,
    Option(
        "The longest token allowed. In Python, None lifts the limit.",
        low=2,
        usual="256",
        recorded=True,
    ),
]
ValidationData = Annotated[
    Any, Option("Text for a compressor to try merges on.", "INPUT", "inputs", usual="held out")
]
Span = Annotated[
    SuperwordSpan,
    Option("What a superword may span.", usual="sentence, with superwords", recorded=True),
]
SpecialTokens = Annotated[
    Sequence[str], Option("A token that gets one of the first ids.", "T", "texts")
]
AddedTokens = Annotated[
    Sequence[str], Option("Like a special token, but decoding never skips it.", "T", "texts")
]
EosToken = Annotated[str | None, Option("The end token; '' for none.", "T", usual=END_TOKEN)]


@dataclass(frozen=True, kw_only=True)
class MergeOptions(Options):
    heading = "choosing merges"

    objective: Annotated[
        ObjectiveName | SizeFunction,
        Option("What chooses the merges.", usual="code-length", recorded=True),
    ] = OPEN
    token_cost: TokenCost = OPEN
    min_frequency: Annotated[
        int, Option("Merge no pair that is rarer than this.", low=0, high=1 << 40, recorded=True)
    ] = 0
    candidates: Annotated[
        int,
        Option("How many pairs a compressor tries in a round.", low=1, high=10_000, recorded=True),
    ] = 50
    exact: Annotated[
        bool, Option("Let the compressor choose every merge, one a round. Slow.", recorded=True)
    ] = False
    level: Annotated[
        int | None,
        Option(
            "The compression level.",
            usual="gzip {gzip}, zstd {zstd}".format(**COMPRESSOR_LEVELS),
            recorded=True,
        ),
    ] = None
    validation_bytes: Annotated[
        int, Option("How much text a compressor tries.", low=1, high=16_000_000, recorded=True)
    ] = 250_000


@dataclass(frozen=True, kw_only=True)
class PruneOptions(Options):
    heading = "keeping tokens"

    prune: Annotated[
        float,
        Option(
            "Learn this share more tokens, then remove those that are worth the least.",
            "FRACTION",
            low=0,
            below=10,
            usual="0.5",
            recorded=True,
        ),
    ] = OPEN
    whole_characters: Annotated[
        bool, Option("Join a part of a character only to its rest.", usual="on", recorded=True)
    ] = OPEN


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    heading = "words"

    split: Annotated[
        WordSplit | None,
        Option(
            "What a word is. auto is GPT-4's split, with any combining marks kept in their words.",
            usual="auto",
            recorded=True,
        ),
    ] = None
    split_regex: Annotated[
        str | None, Option("A split of your own, which matches each word.", "R", recorded=True)
    ] = None
    digits: Annotated[
        Digits | None, Option("Digits singly, or in threes from that side.", recorded=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class SpecialTokenOptions(Options):
    heading = "special tokens and chat"

    special_tokens: SpecialTokens = ()
    added_tokens: AddedTokens = ()
    eos_token: EosToken = OPEN
    bos_token: Annotated[str | None, Option("The start token.", "T", usual="the end token")] = None
    pad_token: Annotated[str | None, Option("The padding token.", "T", usual=PAD_TOKEN)] = None
    chat: Annotated[
        Literal["chatml"] | None,
        Option("Add this format's tokens, template and end token.", recorded=True),
    ] = None
    chat_template: Annotated[
        str | None, Option("A Jinja template to save; in Python, its text.", "FILE", "file text")
    ] = None
    masked_lm: Annotated[
        bool, Option("For an encoder: add [CLS], [SEP], [MASK] and [PAD].", recorded=True)
    ] = False
    fim: Annotated[bool, Option("Add the tokens for filling in the middle.", recorded=True)] = False
    reserved_tokens: Annotated[
        int, Option("Add so many spare special tokens.", low=0, high=100_000, recorded=True)
    ] = 0
    add_bos: Annotated[bool, Option("Put the start token before each text.", recorded=True)] = False
    model_max_length: Annotated[
        int | None, Option("The model's context length.", low=1, recorded=True)
    ] = None


@dataclass(frozen=True)
class TrainOptions(
    MergeOptions, PruneOptions, SplitOptions, SpecialTokenOptions, PublishOptions, CountingOptions
):
    heading = "the vocabulary"
    common = (
        *("output", "vocab_size", "preset", "holdout", "special_tokens", "chat", "text_column"),
        *("weights", "balance", "push_to_hub", "overwrite", "threads"),
    )

    data: NamedData
    vocab_size: VocabSize = 32768
    _: KW_ONLY
    output: Output = None
    overwrite: OverwriteOnHub = False
    preset: Preset = None
    model_type: Annotated[
        Literal["bpe", "unigram"],
        Option(
            "How a word is encoded: by merges in their order, or in its cheapest way.",
            usual="bpe",
            recorded=True,
        ),
    ] = OPEN
    like: Annotated[
        Any, Option("Keep this one's pipeline, special tokens and chat template.", "TOKENIZER")
    ] = None
    superwords: Annotated[
        float | Literal["auto"],
        Option(
            "The share of the tokens that may span words.",
            "FRACTION",
            low=0,
            below=1,
            usual="0",
            recorded=True,
        ),
    ] = OPEN
    superword_span: Span = OPEN
    skip_repeats: Annotated[
        bool,
        Option(
            "For superwords, count a repeated sentence once.",
            usual="on, with superwords",
            recorded=True,
        ),
    ] = OPEN
    morphemes: Annotated[
        str | PathLike[str] | Segmenter | None,
        Option("Words and their parts. No merge is learned across two parts.", "FILE", "path"),
    ] = None
    max_token_bytes: MaxTokenBytes = OPEN
    id_order: Annotated[
        Literal["merge", "frequency"],
        Option("frequency gives common tokens small ids, but rules out tiktoken.", recorded=True),
    ] = "merge"
    validation_data: ValidationData = None
    resume: Annotated[bool, Option("Continue a compressor's run from its checkpoint.")] = False


@dataclass(frozen=True, kw_only=True)
class ShardOptions(SplitOptions, PrivacyOptions, ReadOptions):
    """How a shard is counted. `train` must be given the same special tokens."""

    preset: Preset = None
    special_tokens: SpecialTokens = ()
    added_tokens: AddedTokens = ()
    eos_token: EosToken = OPEN
    damp: Damp = OPEN


@dataclass(frozen=True)
class CountOptions(ShardOptions):
    data: Data
    output: Annotated[str | PathLike[str], Option("The file to write.", "SHARD.parquet", "path")]
    _: KW_ONLY
    overwrite: Overwrite = False
