from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from hf_compress_bpe.cli.arguments import as_data_sets
from hf_compress_bpe.cli.flag import Flag, Repeated, print_result, switch, takes
from hf_compress_bpe.cli.train_flags import READING, of_train

# 1 and 2 mean that the audit could not run.
_FAILED = 3
_TOKENIZER_HELP = "A folder, a tokenizer.json, a Hub name (NAME@REVISION) or tiktoken:NAME."


@takes(
    data=Flag(
        Repeated,
        "[NAME=]INPUT",
        "Text that the model will train on. Repeatable.",
        lambda inputs: as_data_sets(inputs) or None,
    ),
    html=Flag(Path, "FILE", "Write the report as one page."),
    overwrite=switch("Let --html replace a file that is not an earlier report."),
    strict=switch(f"Exit with status {_FAILED} if a finding is serious."),
    **of_train(READING, "threads show_progress"),
)
def command(
    tokenizer: Annotated[str, Argument(metavar="TOKENIZER", help=_TOKENIZER_HELP)],
    as_json: bool,
    **keywords: Any,
) -> None:
    """Find what is wrong with a tokenizer."""
    from hf_compress_bpe.auditing.audit import audit

    is_strict = keywords.pop("strict")
    result = audit(tokenizer, **keywords)
    print_result(result.summary(), result, as_json=as_json)
    if is_strict and not result.passed:
        raise Exit(_FAILED)
