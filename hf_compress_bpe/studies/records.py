"""One table of records, written as pretty JSON, compact JSON and CSV."""

import csv
import io
import json
import os
import random
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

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
    except (OSError, ValueError, TypeError, RecursionError, csv.Error) as error:
        raise UsageError(
            f"Cannot read a table from {name}: {error}. Pass a UTF-8 file that ends in "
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
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError("its name does not say what format it is")
    if suffix == ".parquet":
        from pyarrow.parquet import ParquetFile

        with ParquetFile(path) as table:
            for batch in table.iter_batches(MAX_RECORDS):
                yield from batch.to_pylist()
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        if suffix == ".json":
            yield from json.load(file)
        elif suffix == ".jsonl":
            yield from map(json.loads, filter(str.strip, file))
        else:
            yield from _delimited(file, "," if suffix == ".csv" else "\t")


def _delimited(lines: Iterable[str], delimiter: str) -> Iterator[dict[str, Any]]:
    reader = csv.DictReader(lines, delimiter=delimiter, restval="")
    for row in reader:
        if None in row:
            raise ValueError(f"line {reader.line_num} has more cells than the header")
        yield {field: _typed(cell) for field, cell in row.items()}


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
