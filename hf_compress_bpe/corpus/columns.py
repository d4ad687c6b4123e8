"""Which column holds the text, judged by an input's first rows, and whether it is text at all."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from hf_compress_bpe.corpus.reading import Reading, Unusable, excerpt, refusal
from hf_compress_bpe.errors import option

ROWS_INSPECTED = 20
JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"(?:[^"\\\n]|\\.)*+"\s*,')
LOOKS_LIKE_ROWS = "looks like rows, whose syntax and other columns would be read as text"
PASS_ROWS = "To read one column, pass the path of a .jsonl or .csv file, or in Python, dicts"
AS_WRITTEN = "If these strings are the text, pass rows that hold them in a column, and name that"

_LONGEST_PATH, _LONGEST_LABEL = 1000, 100
_USUAL_NAMES = ("content", "contents", "raw_content", "document", "body", "sentence")
_PATH_OR_URL = re.compile(r"[!-~]*(?:\w[/\\]\w[!-~]*|\w\.[A-Za-z]\w{0,7})")
_COLUMNS_LISTED = 30
_DEPTH_SEARCHED = 4


def named_column(names: Collection[Any], wanted: str | None = None) -> Any:
    """The column that was asked for or, if none was, the one whose name says that it is text."""
    if (exact := "text" if wanted is None else wanted) in names:
        return exact
    matches = [name for name in names if _plain(name) == _plain(exact)]
    if not matches and wanted is None:
        matches = [name for name in names if _plain(name) in _USUAL_NAMES]
    return matches[0] if len(matches) == 1 else None


def outer_column(names: Collection[Any], wanted: str | None) -> Any:
    """The same, or the column that a dotted name reaches into."""
    column = named_column(names, wanted)
    return named_column(names, wanted.partition(".")[0]) if column is None and wanted else column


def text_columns(rows: Sequence[Mapping], names: Collection, reading: Reading) -> list[str]:
    """Those that the user named, who is trusted, or else the one that the rule gives."""
    columns = reading.options.columns or [_guessed_column(rows, names, reading)]
    reading.column = ", ".join(column.strip() for column in columns)
    return [str(named_column(names, column) or column) for column in columns]


def _guessed_column(rows: Sequence[Mapping], names: Collection, reading: Reading) -> str:
    where = reading.name
    found = [each for row in rows for name in row for each in strings_under(str(name), row[name])]
    sizes = Counter[str]()
    for path, text in found:
        is_sequence = len(text) > _LONGEST_LABEL and text.isalpha()  # as of DNA
        if is_wordy(text) or is_sequence or named_column([path.rpartition(".")[2]]):
            sizes[path] += len(text)
    # The only column may have any name, unless it holds ids or labels.
    only = next(iter(names)) if len(names) == 1 else None
    has_labels = not sizes and any(text for _, text in found)
    column = named_column(names) if only is None or has_labels else only
    if column is None:
        raise no_column(names, None, where, max(sizes, key=sizes.__getitem__, default=only))
    # In a column of objects, such as a chat's messages, the same names say where the text is.
    start = f"{column}."
    key = named_column({path.removeprefix(start) for path, _ in found if path.startswith(start)})
    column = start + key if key else str(column)
    own = sum(len(text) for path, text in found if f"{path}.".startswith(f"{column}."))
    if longer := [path for path, size in sizes.most_common(5) if size > own]:
        # The file is sound, so it is not one to skip.
        raise refusal(
            f"At the start of {where}, the column {excerpt(column)} holds less text than "
            f"{listed(longer)}. Choose one, as with {option('text_column', longer[0])} or "
            f"{option('text_column', column)}."
        )
    fix = f"To read this column all the same, pass {option('text_column', column)}"
    texts = [text for path, text in found if path == column]
    require_text(texts, f"The column {excerpt(column)} of {where}", reading, fix)
    return column


def require_text(
    texts: Iterable[str], subject: str, reading: Reading, fix: str = AS_WRITTEN
) -> None:
    """Refuse first texts that only point to the text, or that wrap it in JSON."""
    texts = [text.strip() for text in texts if text]
    if mostly(map(JSON_START.match, texts)):
        raise Unusable(f"{subject} {LOOKS_LIKE_ROWS}", f"{PASS_ROWS}. {fix}")
    names = [text for text in texts if len(text) < _LONGEST_PATH]
    are_files = 2 * sum(map(os.path.isfile, names)) > len(texts)
    if are_files or 2 * sum(1 for name in names if _PATH_OR_URL.fullmatch(name)) > len(texts):
        fault = Unusable(
            f"{subject} is paths or addresses, such as {excerpt(texts[0])}, and what they name is "
            "not read",
            f"To read files, pass their paths; in Python, as Path objects. {fix}",
        )
        if are_files:
            raise fault
        reading.whole.warn_once("paths", str(fault))


def no_column(names: Collection, wanted: str | None, where: str, likeliest: Any = None) -> Unusable:
    problem = f"Cannot tell which column of {where} holds the text"
    if wanted is not None:
        problem = f"{where} has no column {wanted!r}"
    fix = f"Name one, as with {option('text_column', likeliest)}" if likeliest else None
    return Unusable(
        f"{problem}. Its columns: {listed(names)}", fix or f"Name one with {option('text_column')}"
    )


def strings_under(path: str, cell: Any, depth: int = _DEPTH_SEARCHED) -> Iterator[tuple[str, str]]:
    """Each string in a cell, with its dotted name."""
    if isinstance(cell, str | bytes):
        yield path, cell if isinstance(cell, str) else cell.decode(errors="replace")
    elif depth and isinstance(cell, Mapping):
        for key, item in cell.items():
            yield from strings_under(f"{path}.{key}", item, depth - 1)
    elif depth and is_list(cell):
        for item in cell:
            yield from strings_under(path, item, depth - 1)


def is_list(value: Any) -> bool:
    """Or a tuple or an array."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def is_wordy(value: object) -> bool:
    """Ids, labels, dates and URLs are ASCII without spaces, and text seldom is."""
    return isinstance(value, str) and (" " in value or "\n" in value or not value.isascii())


def listed(names: Collection) -> str:
    shown = ", ".join(map(excerpt, list(names)[:_COLUMNS_LISTED])) or "none"
    return f"{shown}, ..." if len(names) > _COLUMNS_LISTED else shown


def mostly(answers: Iterable[object]) -> bool:
    found = list(map(bool, answers))
    return 2 * sum(found) > len(found)


def _plain(name: object) -> str:
    return str(name).strip().casefold()
