from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_compress_bpe.cli import options
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY


def command(
    tokenizers: Annotated[
        list[str],
        Argument(
            metavar="TOKENIZER...",
            help="Folders, tokenizer.json files, Hub names (NAME@REVISION) or tiktoken:NAME, "
            "each optionally as LABEL=TOKENIZER. The first is the baseline.",
        ),
    ],
    data: Annotated[
        list[str], Option(metavar="[NAME=]INPUT", help="A data set. Repeat it for more.")
    ],
    metrics: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="basic (bytes per token, H1 and utilization, always measured), "
            "conditional_entropy, compression_ratio, reconstruction_error. [default: all]",
        ),
    ] = None,
    alpha: Annotated[float, Option(metavar="A", help="The Rényi order.")] = 2.0,
    orders: Annotated[str, Option(metavar="K,...", help="The k of each Hk.")] = "2,3,4,5",
    reference_language: Annotated[
        str | None,
        Option(metavar="NAME", help="Take the data sets as translations of this one."),
    ] = None,
    as_json: options.AsJson = False,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write every figure as CSV; - for stdout.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write one page with plots and segmentations.")
    ] = None,
    text_column: options.TextColumn = None,
    documents: options.Documents = "file",
    on_error: options.OnError = "stop",
    threads: options.Threads = None,
    max_memory: options.MaxMemory = DEFAULT_MAX_MEMORY,
    quiet: options.Quiet = False,
) -> None:
    """Compare tokenizers on data sets."""
    from hf_compress_bpe.corpus.source import ReadOptions, as_inputs
    from hf_compress_bpe.measures.measure import run_measurement, settings_of
    from hf_compress_bpe.measures.sample import FORMAT_VERSION
    from hf_compress_bpe.report.comparison import comparison_text
    from hf_compress_bpe.report.comparison_page import comparison_page
    from hf_compress_bpe.report.tables import to_csv

    csv_to_stdout = str(csv) == "-"
    if csv_to_stdout and as_json:
        raise UsageError("--json and --csv - both need stdout; give --csv a file.")
    corpora = options.name_each(data)
    _check_outputs([html, None if csv_to_stdout else csv], sum(corpora.values(), []))
    result = run_measurement(
        _named_tokenizers(tokenizers),
        {name: as_inputs(paths) for name, paths in corpora.items()},
        settings_of(
            ",".join(metrics).split(",") if metrics else None,
            alpha,
            [int(order) if order.strip().isdecimal() else order for order in orders.split(",")],
            threads,
        ),
        ReadOptions(text_column=text_column, documents=documents, on_error=on_error),
        reference_language=reference_language,
        max_memory=max_memory,
        show_progress=not quiet,
    )
    text = to_csv(result.rows).removesuffix("\n") if csv_to_stdout else comparison_text(result.rows)
    document = {"format_version": FORMAT_VERSION, "results": result.rows}
    options.print_result(text, document, as_json=as_json)
    if csv and not csv_to_stdout:
        _write(csv, to_csv(result.rows))
    if html:
        _write(html, comparison_page(result))


def _write(path: Path, text: str) -> None:
    from hf_compress_bpe.tokenizer.saving import atomic_file

    with atomic_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _named_tokenizers(specs: list[str]) -> dict[str, str]:
    named = options.name_each(specs)
    for name, group in named.items():
        if len(group) > 1:
            raise UsageError(f"Two tokenizers are called {name}; write LABEL=TOKENIZER for one.")
    return {name: spec for name, [spec] in named.items()}


def _check_outputs(outputs: list[Path | None], inputs: list[str]) -> None:
    from hf_compress_bpe.tokenizer.saving import check_output_file

    taken = {Path(item).resolve() for item in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UsageError(f"{path} is also an input or another output; name another file.")
        check_output_file(path, overwrite=True)
        taken.add(path.resolve())
