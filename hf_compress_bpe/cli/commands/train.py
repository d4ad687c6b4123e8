from pathlib import Path
from typing import Annotated

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli import hub_options as hub
from hf_compress_bpe.cli import options as shared
from hf_compress_bpe.cli import training_options as training
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY


def command(
    inputs: shared.Inputs,
    output: shared.Output,
    vocab_size: Annotated[int, Option(metavar="N", help="All tokens, special ones too.")] = 32768,
    objective: training.Objective = "code-length",
    token_cost: training.TokenCost = 4.0,
    candidates: training.Candidates = 50,
    exact: training.Exact = False,
    level: training.Level = None,
    validation_data: training.ValidationData = None,
    validation_bytes: training.ValidationBytes = 250_000,
    split: training.Split = None,
    split_regex: training.SplitRegex = None,
    digits: training.Digits = None,
    superwords: Annotated[
        str,
        Option(
            metavar="auto|FRACTION",
            help="The share of tokens learned across words. auto is 0.1, or 0 if you name a split.",
        ),
    ] = "auto",
    superword_span: Annotated[
        str, Option(metavar="line|words", help="What a superword may span.")
    ] = "line",
    like: Annotated[
        str | None, Option(metavar="TOKENIZER", help="Keep this one's pipeline and special tokens.")
    ] = None,
    max_token_bytes: training.MaxTokenBytes = 256,
    min_frequency: training.MinFrequency = 0,
    id_order: Annotated[
        str,
        Option(
            metavar="merge|frequency",
            help="frequency makes stored ids compress better, but rules out tiktoken export.",
        ),
    ] = "merge",
    special_tokens: training.SpecialTokens = None,
    eos_token: training.EosToken = "<|endoftext|>",
    bos_token: Annotated[str | None, Option(metavar="T", help="[default: the end token]")] = None,
    pad_token: Annotated[str | None, Option(metavar="T", help="[default: the end token]")] = None,
    chat_template: Annotated[
        Path | None, Option(metavar="FILE", help="A Jinja chat template to save.")
    ] = None,
    weights: Annotated[
        list[str] | None,
        Option("--weight", metavar="NAME=W", help="Weigh the source given as NAME=INPUT."),
    ] = None,
    damp: training.Damp = False,
    holdout: Annotated[
        float, Option(metavar="FRACTION", help="Hold text out, and compare with classic BPE on it.")
    ] = 0.0,
    eval_data: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Compare with classic BPE on this text.")
    ] = None,
    text_column: shared.TextColumn = None,
    documents: shared.Documents = "file",
    on_error: shared.OnError = "stop",
    overwrite: shared.Overwrite = False,
    resume: training.Resume = False,
    push_to_hub: Annotated[str | None, Option(metavar="REPO", help="Upload the result.")] = None,
    private: hub.Private = False,
    revision: hub.Revision = None,
    create_pr: hub.CreatePr = False,
    token: hub.Token = None,
    threads: shared.Threads = None,
    max_memory: shared.MaxMemory = DEFAULT_MAX_MEMORY,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Train a tokenizer on text or count shards."""
    keywords = shared.keywords_of(locals())
    keywords.update(
        special_tokens=special_tokens or (),
        private=private or None,
        chat_template=_read_template(chat_template) if chat_template else None,
        weights=dict(map(_parse_weight, weights or ())),
        eval_data=shared.optional_inputs(eval_data),
        validation_data=shared.optional_inputs(validation_data),
    )
    result = hcb.train(shared.sources_of(inputs), **keywords)
    shared.print_result(f"{result.summary()}\nSaved to {output}", result.record, as_json=as_json)


def _parse_weight(item: str) -> tuple[str, float]:
    name, _, weight = item.rpartition("=")
    try:
        return name, float(weight)
    except ValueError:
        raise UsageError(f"--weight takes NAME=NUMBER, such as code=2; got {item!r}.") from None


def _read_template(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"--chat-template needs a UTF-8 file; cannot read it: {error}") from error
