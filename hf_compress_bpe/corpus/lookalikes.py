"""Whether what a reader gave is text at all, and not names of files or rows with their syntax."""

import os
import re
from collections.abc import Iterable, Sequence

from hf_compress_bpe.corpus.columns import is_wordy, plain
from hf_compress_bpe.corpus.formats import format_of_rows, starts_as_json
from hf_compress_bpe.corpus.reading import Current, Reading, excerpt, refusal
from hf_compress_bpe.errors import option

BYTES_INSPECTED = 1 << 16

_AS_WRITTEN = "If these strings are the text, pass rows that hold them in a column, and name that."
_NAME = re.compile(r"[!-~]*(?:\w[/\\]\w[!-~]*|\w\.[A-Za-z]\w{0,7})")


def check_start(starts: Sequence[bytes], name: str, wanted: str | None, reading: Reading) -> None:
    """`starts` are those of an input's first documents. A column that the user named is trusted."""
    column = reading.current.column
    if not starts or (column and wanted):
        return
    texts = [start.decode(errors="replace").strip() for start in starts]
    are_files = _mostly(map(_is_file, texts))
    are_names = are_files or _mostly(len(text) < 1000 and _NAME.fullmatch(text) for text in texts)
    are_json = _mostly(starts_as_json(start.rstrip()) for start in starts)
    is_iterable = reading.current.format == "iterable"  # such as an open file
    such = f"such as {excerpt(texts[0])}"
    if column:
        _refuse_lesser_column(column, sum(map(len, texts)), name, reading.current)
        is_text = plain(column.rpartition(".")[2]) == "text"
        if are_names or are_json or not (is_text or any(map(is_wordy, texts))):
            doubt = (
                f"The column {excerpt(column)} of {name} holds "
                f"{'JSON' if are_json else 'names or labels'}, {such}. To confirm or correct it, "
                f"name a column with {option('text_column')}. If the file only describes others, "
                "leave it out."
            )
            # A column of different words may be a word list.
            are_labels = 2 * len(set(texts)) <= len(texts)
            if are_files or (not is_text and (are_names or are_json or are_labels)):
                raise refusal(doubt)
            reading.warn_once("doubtful column", doubt)
    elif are_names:
        doubt = (
            f"The text of {name} is paths or addresses, {such}, and what they name is not read. "
            f"To read files, pass their paths themselves; in Python, as Path objects. {_AS_WRITTEN}"
        )
        if are_files:
            raise refusal(doubt)
        reading.warn_once("names", doubt)
    elif are_json or (is_iterable and format_of_rows("\n".join(texts).encode(), wanted)):
        raise refusal(
            f"The text of {name} looks like rows, {such}, whose syntax and other columns would be "
            "read as text. To read one column, pass the path of a .jsonl or .csv file of the rows, "
            f"or in Python, dicts. {_AS_WRITTEN}"
        )


def _refuse_lesser_column(column: str, read: int, name: str, current: Current) -> None:
    others = current.column_sizes.copy()
    own = sum(others.pop(key) for key in list(others) if f"{key}.".startswith(f"{column.strip()}."))
    if longer := [key for key, size in others.most_common() if size > max(own, read)]:
        raise refusal(
            f"At the start of {name}, the column {excerpt(column)} holds less text than "
            f"{', '.join(map(excerpt, longer[:5]))}. Choose one, as with "
            f"{option('text_column', longer[0])}."
        )


def _mostly(answers: Iterable[object]) -> bool:
    listed = list(map(bool, answers))
    return 2 * sum(listed) > len(listed)


def _is_file(text: str) -> bool:
    return len(text) < 1000 and os.path.isfile(text)  # noqa: PTH113
