from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from hf_compress_bpe import studies
from hf_compress_bpe.cli import options as shared
from hf_compress_bpe.cli import training_options as training
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY

command = Typer(
    help="Sweep over training sizes, vocabulary sizes or pretrained tokenizers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Overwrite = Annotated[bool, Option("--overwrite", help="Start again instead of continuing.")]
VocabSizes = Annotated[str, Option(metavar="N,...", help="The vocabulary sizes to train.")]
EvalData = Annotated[
    list[str] | None,
    Option(metavar="INPUT", help="In-domain text to score on. [default: held out of INPUT]"),
]
EvalBytes = Annotated[int, Option(metavar="N", help="How much of each domain to score on.")]


@command.command()
def scale(
    inputs: shared.Inputs,
    output: shared.Output,
    characters: Annotated[
        str, Option(metavar="N,...", help="The amounts of text to train on.")
    ] = "1e3,1e4,1e5,1e6,1e7,1e8",
    vocab_sizes: VocabSizes = "16000,64000",
    families: Annotated[
        str, Option(metavar="NAME[=N],...", help="What to train, each on at most N characters.")
    ] = "ours,bpe,unigram,wordpiece,wordlevel",
    eval_data: EvalData = None,
    domains: Annotated[
        list[str] | None,
        Option("--domain", metavar="[NAME=]INPUT", help="Out-of-domain text. Repeatable."),
    ] = None,
    eval_bytes: EvalBytes = 1_000_000,
    text_column: shared.TextColumn = None,
    documents: shared.Documents = "file",
    on_error: shared.OnError = "stop",
    overwrite: Overwrite = False,
    threads: shared.Threads = None,
    max_memory: shared.MaxMemory = DEFAULT_MAX_MEMORY,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Find where more training text stops paying, for five families of tokenizer."""
    keywords = shared.keywords_of(locals())
    limits = (family.strip().partition("=") for family in families.split(","))
    keywords.update(
        characters=_numbers("--characters", characters),
        vocab_sizes=_numbers("--vocab-sizes", vocab_sizes),
        families={
            name: _numbers("--families", most)[0] if most else None for name, _, most in limits
        },
        eval_data=shared.optional_inputs(eval_data),
        domains=_named_data(domains),
    )
    _print(studies.scale(shared.optional_inputs(inputs), **keywords), output, as_json)


@command.command()
def size(
    inputs: shared.Inputs,
    output: shared.Output,
    vocab_sizes: VocabSizes = "1024,2048,4096,8192,16384,32768,65536,131072",
    superwords: Annotated[
        str | None,
        Option(metavar="FRACTION,...", help="The shares. [default: 0,0.1; 0 if you name a split]"),
    ] = None,
    model_width: Annotated[int, Option(metavar="N", help="The model's hidden size.")] = 768,
    model_layers: Annotated[int, Option(metavar="N", help="The model's depth.")] = 12,
    target_bytes_per_token: Annotated[
        float | None, Option(metavar="X", help="Recommend the smallest size that reaches this.")
    ] = None,
    holdout: Annotated[
        float | None, Option(metavar="FRACTION", help="The share to score on. [default: 0.1]")
    ] = None,
    eval_data: EvalData = None,
    objective: Annotated[
        str, Option(metavar="code-length|frequency", help="What chooses the merges.")
    ] = "code-length",
    token_cost: training.TokenCost = 4.0,
    split: training.Split = None,
    split_regex: training.SplitRegex = None,
    digits: training.Digits = None,
    superword_span: Annotated[
        str, Option(metavar="line|words", help="What a superword may span.")
    ] = "line",
    max_token_bytes: training.MaxTokenBytes = 256,
    special_tokens: training.SpecialTokens = None,
    weights: Annotated[
        list[str] | None,
        Option("--weight", metavar="NAME=W", help="Weigh the source given as NAME=INPUT."),
    ] = None,
    text_column: shared.TextColumn = None,
    documents: shared.Documents = "file",
    on_error: shared.OnError = "stop",
    overwrite: Overwrite = False,
    threads: shared.Threads = None,
    max_memory: shared.MaxMemory = DEFAULT_MAX_MEMORY,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Choose a vocabulary size, from one pass over the text."""
    keywords = shared.keywords_of(locals())
    named_weights = (weight.rpartition("=") for weight in weights or ())
    keywords.update(
        vocab_sizes=_numbers("--vocab-sizes", vocab_sizes),
        superwords=None if superwords is None else _numbers("--superwords", superwords),
        eval_data=shared.optional_inputs(eval_data),
        special_tokens=special_tokens or (),
        weights={name: _numbers("--weight", weight)[0] for name, _, weight in named_weights},
    )
    _print(studies.size(shared.sources_of(inputs), **keywords), output, as_json)


@command.command()
def pretrained(
    output: shared.Output,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="[[LABEL=]TOKENIZER]...", help="More tokenizers, as for measure."),
    ] = None,
    data: Annotated[
        list[str] | None, Option(metavar="[NAME=]INPUT", help="A domain. Repeatable.")
    ] = None,
    languages: Annotated[
        list[str] | None,
        Option("--language", metavar="NAME=INPUT", help="The same texts in one language. Repeat."),
    ] = None,
    reference_language: Annotated[
        str | None, Option(metavar="NAME", help="[default: en, or else the first]")
    ] = None,
    records: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table to write as JSON and CSV. [default: a made-up one]"),
    ] = None,
    standard: Annotated[
        bool, Option(help="Include gpt2, p50k, cl100k, o200k and XLM-R, which are downloaded.")
    ] = True,
    eval_bytes: EvalBytes = 1_000_000,
    text_column: shared.TextColumn = None,
    documents: shared.Documents = "file",
    on_error: shared.OnError = "stop",
    overwrite: Overwrite = False,
    threads: shared.Threads = None,
    quiet: shared.Quiet = False,
    as_json: shared.AsJson = False,
) -> None:
    """Compare existing tokenizers across domains, languages and formats."""
    keywords = shared.keywords_of(locals())
    keywords.update(data=_named_data(data), languages=_named_data(languages))
    tokenizers = {}
    for name, specs in shared.name_each(inputs).items():
        if len(specs) > 1:
            raise UsageError(f"Two tokenizers are called {name}; write LABEL=TOKENIZER for one.")
        tokenizers[name] = specs[0]
    _print(studies.pretrained(tokenizers, **keywords), output, as_json)


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise UsageError(f"{option} takes numbers, such as 16000 or 1e6; got {text!r}.") from None


def _named_data(items: list[str] | None) -> dict[str, Any]:
    return {name: shared.optional_inputs(paths) for name, paths in shared.name_each(items).items()}


def _print(result: Any, output: Path, as_json: bool) -> None:
    from hf_compress_bpe.studies.journal import CSV_FILE, PAGE_FILE
    from hf_compress_bpe.studies.result import FORMAT_VERSION

    text = f"{result.summary()}\n\nWrote {output / CSV_FILE} and {output / PAGE_FILE}"
    document = {"format_version": FORMAT_VERSION, **result.findings, "results": result.rows}
    shared.print_result(text, document, as_json=as_json)
