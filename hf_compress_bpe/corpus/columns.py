"""Which column holds the text."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from hf_compress_bpe.corpus.reading import Reading, Unusable, excerpt
from hf_compress_bpe.errors import option

USUAL_NAMES = ("content", "contents", "raw_content", "document", "body", "sentence")
ROWS_INSPECTED = 20
_COLUMNS_LISTED = 30
_DEPTH_SEARCHED = 4


def plain(name: object) -> str:
    return str(name).strip().casefold()


def named_column(names: Collection[Any], wanted: str | None) -> Any:
    """The column that was asked for or, if none was, the one whose name says that it is text."""
    if (exact := "text" if wanted is None else wanted) in names:
        return exact
    matches = [name for name in names if plain(name) == plain(exact)]
    if not matches and wanted is None:
        matches = [name for name in names if plain(name) in USUAL_NAMES]
    return matches[0] if len(matches) == 1 else None


def choose_column(may_be_text: Mapping[Any, bool], wanted: str | None, where: str) -> Any:
    """`may_be_text` is false for each column of numbers, dates and the like."""
    if wanted and wanted not in may_be_text and wanted.partition(".")[0] in may_be_text:
        return wanted.partition(".")[0]  # the rest of the path is followed row by row
    column = named_column(may_be_text, wanted)
    if column is not None:
        return column
    candidates = [name for name in may_be_text if may_be_text[name]]
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    raise unknown_column(may_be_text, wanted, where)


def unknown_column(names: Collection[Any], wanted: str | None, where: str) -> Unusable:
    return Unusable(no_column(names, wanted, where), f"Name one with {option('text_column')}")


def no_column(names: Collection[Any], wanted: str | None, where: str) -> str:
    listed = ", ".join(excerpt(name) for name in list(names)[:_COLUMNS_LISTED]) or "none"
    more = ", ..." if len(names) > _COLUMNS_LISTED else ""
    if wanted is None:
        return f"Cannot tell which column of {where} holds the text. Its columns: {listed}{more}"
    return f"{where} has no column {wanted!r}. Its columns: {listed}{more}"


def is_wordy(value: object) -> bool:
    """Ids, labels, dates and URLs are ASCII without spaces, and text seldom is."""
    return isinstance(value, str) and (" " in value or "\n" in value or not value.isascii())


def weigh_columns(rows: Iterable[Mapping[Any, Any]], reading: Reading) -> None:
    """Note how much text the first rows hold in each column, by which a guess is judged."""
    if reading.options.text_column is None:
        for name, cell in (item for row in rows for item in row.items()):
            reading.current.column_sizes.update(text_sizes(cell, str(name).strip()))


def text_sizes(value: Any, column: str, depth: int = _DEPTH_SEARCHED) -> Counter[str]:
    """How many characters of text `value` holds under each dotted name."""
    if isinstance(value, str):
        is_text = is_wordy(value) or named_column([column.rpartition(".")[2]], None)
        return Counter({column: len(value)} if is_text else {})
    sizes: Counter[str] = Counter()
    if depth and isinstance(value, Mapping):
        for key, item in value.items():
            sizes.update(text_sizes(item, f"{column}.{key}", depth - 1))
    elif depth and isinstance(value, list):
        for item in value:
            sizes.update(text_sizes(item, column, depth - 1))
    return sizes
