"""What the same content costs in each language."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hf_compress_bpe.errors import UsageError, as_list, require_choice
from hf_compress_bpe.scores.inputs import checked_rows
from hf_compress_bpe.scores.stats import Row, ratio


def language_columns(data: Any, language: Any) -> dict[str, list]:
    """Each accepted layout of aligned texts, as the columns `data` and `language`."""
    if isinstance(data, Mapping):
        pairs = [(name, row) for name, rows in data.items() for row in _rows_of(name, rows)]
    elif language is not None:
        rows, names = checked_rows(data), as_list(language)
        names = names * len(rows) if isinstance(language, str) else names
        if len(names) != len(rows):
            raise UsageError(f"data has {len(rows)} rows, but language has {len(names)}.")
        pairs = list(zip(names, rows, strict=True))
    elif not (rows := as_list(data)) or all(isinstance(row, Mapping) for row in rows):
        pairs = [pair for row in rows for pair in row.items()]
    else:
        raise UsageError("Pass data={language: texts}, or each row's language as language=[...].")
    for number, (name, _) in enumerate(pairs):
        if not isinstance(name, str):
            raise UsageError(f"The language of row {number} must be a string; got {name!r}.")
    return {"data": [row for _, row in pairs], "language": [name for name, _ in pairs]}


def _rows_of(language: str, rows: Any) -> list:
    try:
        return checked_rows(rows)
    except UsageError as error:
        raise UsageError(f"In {language}: {error}") from None


def checked_reference(languages: Collection[str], reference: str | None) -> str:
    """English if it is there, or else the first language, unless one is named."""
    if len(languages) < 2:
        raise UsageError(f"Parity needs at least two languages; got {list(languages)}.")
    if reference is None:
        return "en" if "en" in languages else next(iter(languages))
    require_choice("reference_language", reference, languages)
    return reference


def check_aligned(documents: Mapping[str, int]) -> None:
    if len(set(documents.values())) > 1:
        raise UsageError(
            f"The languages are not aligned: their numbers of texts are {dict(documents)}. "
            "Give each the same texts, translated."
        )


def add_parity(rows: Mapping[str, Row], reference: str) -> None:
    """Add its cost against `reference` to each of one tokenizer's rows, which are by language."""
    check_aligned({language: row["documents"] for language, row in rows.items()})
    inequality = gini([row["tokens"] for row in rows.values()])
    for row in rows.values():
        row["reference_language"] = reference
        row["language_parity"] = ratio(row["tokens"], rows[reference]["tokens"])
        row["parity_gini"] = inequality


def gini(costs: Sequence[float]) -> float | None:
    """The mean absolute difference over all pairs, divided by twice the mean."""
    differences = float(np.abs(np.subtract.outer(costs, costs)).sum())
    return ratio(differences, 2 * len(costs) * sum(costs))
