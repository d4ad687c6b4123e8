from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer

import hf_compress_bpe as hcb
from hf_compress_bpe.cli import arguments
from hf_compress_bpe.cli.arguments import Output, Paths, as_data, as_numbers
from hf_compress_bpe.cli.flag import Flag, HeadedCommand, Printed, Repeated, takes
from hf_compress_bpe.cli.train_flags import READING, TRAIN_FLAGS, of_train
from hf_compress_bpe.studies import defaults
from hf_compress_bpe.training.objectives import OBJECTIVES

command = Typer(
    help="Sweep over training sizes, vocabulary sizes or pretrained tokenizers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _numbers(flag: str, default: Iterable[int], help: str) -> Flag:
    return Flag(",".join(map(str, default)), "N,...", help, partial(as_numbers, flag))


def _data_sets(metavar: str, help: str) -> Flag:
    return Flag(Repeated, metavar, f"{help} Repeatable.", arguments.as_data_sets)


def _families(text: str) -> dict[str, Any]:
    limits = (family.strip().partition("=") for family in text.split(","))
    return {name: as_numbers("--families", most or None) for name, _, most in limits}


_FAMILIES = ",".join(defaults.FAMILIES)
_SHARED = {
    **of_train(READING, "threads show_progress"),
    "overwrite": replace(TRAIN_FLAGS["overwrite"], help="Start again instead of continuing."),
}
_EVAL_BYTES = Flag(defaults.EVAL_BYTES, "N", "How much of each domain to score on.")


@command.command(cls=HeadedCommand)
@takes(
    characters=_numbers("--characters", defaults.SCALE_CHARACTERS, "The amounts of text."),
    vocab_sizes=_numbers("--vocab-sizes", defaults.SCALE_VOCAB_SIZES, "The sizes to train."),
    families=Flag(_FAMILIES, "NAME[=N],...", "What to train, on at most N characters.", _families),
    eval_data=Flag(Repeated, "INPUT", "In-domain text. [default: held out of INPUT]", as_data),
    domains=_data_sets("[NAME=]INPUT", "Out-of-domain text."),
    eval_bytes=_EVAL_BYTES,
    **_SHARED | of_train("max_memory"),
)
def scale(inputs: Paths, output: Output, **keywords: Any) -> Printed:
    """Find where more training text stops paying, for five families of tokenizer."""
    return _printed(hcb.studies.scale(as_data(inputs), output=output, **keywords), output)


@command.command(cls=HeadedCommand)
@takes(
    vocab_sizes=_numbers("--vocab-sizes", defaults.SIZE_VOCAB_SIZES, "The sizes to train."),
    superwords=Flag(
        str,
        "FRACTION,...",
        "The shares. [default: the preset's]",
        partial(as_numbers, "--superwords"),
    ),
    model_width=Flag(defaults.MODEL_WIDTH, "N", "The model's hidden size."),
    model_layers=Flag(defaults.MODEL_LAYERS, "N", "The model's depth."),
    target_bytes_per_token=Flag(float, "X", "Recommend the smallest size that reaches this."),
    holdout=Flag(float, "FRACTION", f"The share to score on. [default: {defaults.SIZE_HOLDOUT}]"),
    eval_data=replace(TRAIN_FLAGS["eval_data"], help="Other text to score on."),
    objective=replace(
        TRAIN_FLAGS["objective"],
        metavar="|".join(name for name, each in OBJECTIVES.items() if not each.uses_stream),
    ),
    **of_train("preset token_cost split split_regex digits superword_span max_token_bytes"),
    **_SHARED | of_train("min_documents skip_secrets special_tokens weights max_memory"),
)
def size(inputs: Paths, output: Output, **keywords: Any) -> Printed:
    """Choose a vocabulary size, from one pass over the text."""
    return _printed(
        hcb.studies.size(arguments.as_sources(inputs), output=output, **keywords), output
    )


@command.command(cls=HeadedCommand)
@takes(
    data=_data_sets("[NAME=]INPUT", "A domain."),
    languages=_data_sets("NAME=INPUT", "The same texts in one language."),
    reference_language=Flag(str, "NAME", "[default: en, or else the first]"),
    records=Flag(Path, "FILE", "A table to write as JSON and CSV. [default: a made-up one]"),
    standard=Flag(
        True, None, "Download gpt2, p50k, cl100k, o200k and XLM-R.", name="--standard/--no-standard"
    ),
    eval_bytes=_EVAL_BYTES,
    **_SHARED,
)
def pretrained(
    output: Output,
    tokenizers: Annotated[
        list[str] | None,
        Argument(metavar="[[LABEL=]TOKENIZER]...", help="More tokenizers, as for measure."),
    ] = None,
    **keywords: Any,
) -> Printed:
    """Compare existing tokenizers across domains, languages and formats."""
    result = hcb.studies.pretrained(arguments.as_tokenizers(tokenizers), output=output, **keywords)
    return _printed(result, output)


def _printed(result: "hcb.StudyResult", output: Path) -> Printed:
    from hf_compress_bpe.studies.journal import CSV_FILE, PAGE_FILE
    from hf_compress_bpe.studies.result import FORMAT_VERSION

    text = f"{result.summary()}\n\nWrote {output / CSV_FILE} and {output / PAGE_FILE}"
    document = {"format_version": FORMAT_VERSION, **result.findings, "results": result.rows}
    return text, document
