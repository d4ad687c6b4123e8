"""Whether what a reader gave is text at all, and not names of files or rows with their syntax."""

import os
import re
from collections.abc import Sequence

from hf_compress_bpe.corpus.columns import is_wordy, plain
from hf_compress_bpe.corpus.formats import format_of_rows, starts_as_json
from hf_compress_bpe.corpus.reading import Reading, excerpt
from hf_compress_bpe.errors import option

DOCUMENTS_INSPECTED = 20
BYTES_INSPECTED = 1 << 16

_NAME = re.compile(r"[!-~]*(?:\w[/\\]\w[!-~]*|\w\.[A-Za-z]\w{0,7})")


def warn_of_lookalikes(
    starts: Sequence[bytes], name: str, wanted: str | None, reading: Reading
) -> None:
    """`starts` are those of an input's first documents. A column that the user named is trusted."""
    column = reading.current.column
    if not starts or (column and wanted):
        return
    texts = [start.decode(errors="replace").strip() for start in starts]
    are_names = 2 * sum(map(_is_name, texts)) > len(texts)
    are_json = 2 * sum(starts_as_json(start.rstrip()) for start in starts) > len(starts)
    such = f"such as {excerpt(texts[0])}"
    if column:
        is_sure = plain(column.rpartition(".")[2]) == "text" or any(map(is_wordy, texts))
        if are_names or are_json or not is_sure:
            kind = "JSON" if are_json else "names or labels"
            reading.warn_once(
                "doubtful column",
                f"The column {excerpt(column)} of {name} is read as the text, but holds {kind}, "
                f"{such}. To confirm or correct that, name a column with {option('text_column')}. "
                "If the file only describes others, leave it out.",
            )
    elif are_names:
        reading.warn_once(
            "names",
            f"The text of {name} is paths or addresses, {such}, and what they name is not read. "
            "To read files, pass their paths themselves; in Python, as a list of Path objects.",
        )
    elif are_json or format_of_rows("\n".join(texts).encode(), wanted):
        reading.warn_once(
            "rows as text",
            f"The text of {name} looks like rows, {such}, and is read with their syntax and all "
            "their columns. To read one column, pass the path of a .jsonl or .csv file of the "
            "rows, or in Python, dicts.",
        )


def _is_name(text: str) -> bool:
    return len(text) < 1000 and bool(_NAME.fullmatch(text) or os.path.isfile(text))  # noqa: PTH113
