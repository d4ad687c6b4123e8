"""The options of `trial`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from hf_compress_bpe.adapting.options import Device
from hf_compress_bpe.comparing.options import Tokenizers
from hf_compress_bpe.options import Option
from hf_compress_bpe.studies.options import StudyOptions
from hf_compress_bpe.trials.sizes import LEAST_STEPS, SIZES


@dataclass(frozen=True)
class TrialOptions(StudyOptions):
    heading = "the models"
    common = ("data", "minutes", "device", "output", "share_spelling", "eval_data", "text_column")

    tokenizers: Tokenizers
    data: Annotated[Any, Option("A source of text to train on.", "[NAME=]INPUT", "data sets")]
    _: KW_ONLY
    minutes: Annotated[
        float, Option("How long to train, for all the models together.", "M", low=0, below=1e6)
    ] = 30
    device: Device = None
    share_spelling: Annotated[bool, Option("Train every model with shared spelling.")] = False
    share_spelling_for: Annotated[
        Sequence[str], Option("Share spelling with this tokenizer only.", "LABEL", "texts")
    ] = ()
    eval_data: Annotated[
        Any, Option("Other text to score on.", "[NAME=]INPUT", "data sets", usual="held out")
    ] = None
    seeds: Annotated[int, Option("How many models each tokenizer gets.", low=1, high=100)] = 3
    width: Annotated[
        int | None,
        Option(f"The model: {', '.join(map(str, SIZES))}.", usual="the largest that fits"),
    ] = None
    steps: Annotated[
        int | None,
        Option(
            f"The first tokenizer's steps, at least {LEAST_STEPS}, whatever the minutes.",
            low=LEAST_STEPS,
            usual="as many as fit",
        ),
    ] = None
    threads: Annotated[int | None, Option("Threads to use.", low=1, usual="all cores")] = None
