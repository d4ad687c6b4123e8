"""One table of records, written as pretty JSON, compact JSON and CSV."""

import csv
import io
import json
import os
import random
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.files import table_rows
from hf_compress_bpe.corpus.formats import format_of
from hf_compress_bpe.errors import UsageError

MAX_RECORDS = 2000
CSV = "CSV"
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")


def load_records(records: Any) -> list[dict[str, Any]]:
    """From a file, from an iterable of mappings or, for None, a made-up table of orders."""
    if records is None:
        return list(_orders(500))
    is_file = isinstance(records, str | os.PathLike)
    name = os.fspath(records) if is_file else "records"
    try:
        rows = list(islice(_read(Path(name).expanduser()) if is_file else records, MAX_RECORDS))
        if not rows or not all(isinstance(row, Mapping) and row for row in rows):
            raise ValueError("it must hold one or more records, each with named fields")
        table = [{str(field): value for field, value in row.items()} for row in rows]
        renderings(table)
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(
            f"Cannot read a table from {name}: {str(error).rstrip('.')}. Pass a file that ends in "
            f"{', '.join(_SUFFIXES)}, or a list of dicts."
        ) from error
    return table


def renderings(records: list[dict[str, Any]]) -> dict[str, bytes]:
    fields = list(dict.fromkeys(field for record in records for field in record))
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(fields)
    writer.writerows([_cell(record.get(field)) for field in fields] for record in records)
    return {
        "pretty JSON": json.dumps(records, indent=2, ensure_ascii=False, default=str).encode(),
        "compact JSON": _compact(records).encode(),
        CSV: out.getvalue().encode(),
    }


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)


def _cell(value: Any) -> Any:
    return _compact(value) if isinstance(value, bool | list | dict) else value


def _read(path: Path) -> Iterator[Any]:
    is_csv = format_of(str(path)) in ("csv", "tsv")
    for row in table_rows(path):
        yield {field: _typed(cell) for field, cell in row.items()} if is_csv else row


def _typed(cell: str) -> Any:
    """JSON would not quote `12` or `true`. `007` and `1.50` stay text, so that nothing changes."""
    try:
        value = json.loads(cell)
    except ValueError:
        return cell
    return value if isinstance(value, int | float) and json.dumps(value) == cell else cell


def _orders(count: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(0)
    cities = ["Lisbon", "Nairobi", "Osaka", "Toronto", "São Paulo", "Kraków", "Chennai", "Perth"]
    finishes = ["oak", "steel", "linen", "glass", "walnut", "copper"]
    goods = ["desk lamp", "bookshelf", "side table", "picture frame", "serving tray", "stool"]
    for index in range(count):
        yield {
            "order_id": 10_001 + index,
            "date": str(date(2024, 1, 1) + timedelta(days=rng.randrange(366))),
            "city": rng.choice(cities),
            "product": f"{rng.choice(finishes)} {rng.choice(goods)}",
            "quantity": rng.randint(1, 12),
            "unit_price": rng.randrange(500, 40_000) / 100,
            "shipped": rng.random() < 0.8,
        }
