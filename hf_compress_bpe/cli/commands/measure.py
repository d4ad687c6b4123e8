from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from hf_compress_bpe.cli.arguments import as_data, as_data_sets, as_tokenizers
from hf_compress_bpe.cli.flag import Flag, Repeated, print_result, switch, takes
from hf_compress_bpe.cli.train_flags import READING, of_train
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.scores.settings import FurtherMetric, MetricSettings

_TOKENIZERS_HELP = (
    "Folders, tokenizer.json files, Hub names (NAME@REVISION) or tiktoken:NAME, "
    "each optionally as LABEL=TOKENIZER. The first is the baseline."
)
_METRICS_HELP = (
    "basic (bytes per token, H1 and utilization, always measured), "
    f"{', '.join(get_args(FurtherMetric))}. [default: all]"
)


def _orders(text: str) -> list[int | str]:
    return [int(order) if order.strip().isdecimal() else order for order in text.split(",")]


@takes(
    metrics=Flag(
        Repeated, "NAME,...", _METRICS_HELP, lambda m: ",".join(m).split(",") if m else None
    ),
    alpha=Flag(MetricSettings.alpha, "A", "The Rényi order."),
    orders=Flag(",".join(map(str, MetricSettings.orders)), "K,...", "The k of each Hk.", _orders),
    fit_data=Flag(Repeated, "INPUT", "Other text to fit the held-out models on.", as_data),
    reference_language=Flag(str, "NAME", "Take the data sets as translations of this one."),
    csv=Flag(Path, "FILE", "Write every figure as CSV; - for stdout."),
    html=Flag(Path, "FILE", "Write one page with plots and segmentations."),
    overwrite=switch("Let --csv and --html replace a file that is not an earlier report."),
    **of_train(READING, "threads max_memory show_progress"),
)
def command(
    tokenizers: Annotated[list[str], Argument(metavar="TOKENIZER...", help=_TOKENIZERS_HELP)],
    data: Annotated[list[str], Option(metavar="[NAME=]INPUT", help="A data set. Repeatable.")],
    as_json: bool,
    **keywords: Any,
) -> None:
    """Compare tokenizers on data sets."""
    from hf_compress_bpe.comparing.measure import run_measurement
    from hf_compress_bpe.comparing.page import comparison_page
    from hf_compress_bpe.comparing.summary import comparison_text
    from hf_compress_bpe.report.tables import to_csv
    from hf_compress_bpe.scores.stats import FORMAT_VERSION
    from hf_compress_bpe.tokenizer.saving import write_text

    csv, html, corpora = keywords.pop("csv"), keywords.pop("html"), as_data_sets(data)
    csv_to_stdout = str(csv) == "-"
    if csv_to_stdout and as_json:
        raise UsageError("--json and --csv - both need stdout; give --csv a file.")
    named = as_tokenizers(tokenizers)
    outputs = [path for path in (html, None if csv_to_stdout else csv) if path]
    keywords |= {"tokenizers": named, "data": corpora}
    result = run_measurement(keywords, outputs, overwrite=keywords["overwrite"])
    text = to_csv(result.rows).removesuffix("\n") if csv_to_stdout else comparison_text(result.rows)
    print_result(text, {"format_version": FORMAT_VERSION, "results": result.rows}, as_json=as_json)
    if csv and not csv_to_stdout:
        write_text(csv, to_csv(result.rows))
    if html:
        write_text(html, comparison_page(result))
