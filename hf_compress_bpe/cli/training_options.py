"""Options of the commands that count words or choose merges."""

from typing import Annotated

from typer import Option

Objective = Annotated[
    str, Option(metavar="code-length|frequency|gzip|zstd", help="What chooses the merges.")
]
TokenCost = Annotated[
    float, Option(metavar="BITS", help="What code-length charges for each token in the text.")
]
Candidates = Annotated[
    int, Option(metavar="K", help="How many of the commonest pairs a compressor tries.")
]
Exact = Annotated[
    bool, Option("--exact", help="Let the compressor choose every merge, one a round. Slow.")
]
Level = Annotated[
    int | None, Option(metavar="N", help="The compression level. [default: gzip 6, zstd 3]")
]
ValidationData = Annotated[
    list[str] | None,
    Option(metavar="INPUT", help="The text to compress. [default: held out of the training text]"),
]
ValidationBytes = Annotated[int, Option(metavar="N", help="How much text to compress.")]
MaxTokenBytes = Annotated[int, Option(metavar="N", help="The longest token allowed.")]
MinFrequency = Annotated[int, Option(metavar="N", help="Merge no pair rarer than this.")]

Split = Annotated[
    str | None,
    Option(metavar="gpt4-marks|gpt4|gpt2|none", help="What a word is. [default: gpt4-marks]"),
]
SplitRegex = Annotated[str | None, Option(metavar="R", help="A split of your own.")]
Digits = Annotated[
    str | None,
    Option(metavar="single|left|right", help="Digits singly, or in threes from that side."),
]
SpecialTokens = Annotated[
    list[str] | None, Option("--special-token", metavar="T", help="A special token. Repeatable.")
]
EosToken = Annotated[str, Option(metavar="T", help="The end token; '' for none.")]
Damp = Annotated[
    bool, Option("--damp", help="Count a word that a document repeats n times as sqrt(n).")
]
Resume = Annotated[bool, Option("--resume", help="Continue from the checkpoint in the output.")]
