"""What was read as what. It is published with the record, so it holds no path."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from hf_compress_bpe.display import human_bytes

_FILE_FORMATS = {
    "text": "text",
    "source code": "text, being JSON or CSV among source code or prose",
    "jsonl": "JSON Lines",
    "json": "JSON",
    "csv": "CSV",
    "tsv": "TSV",
    "parquet": "Parquet",
    "shard": "word counts",
}
_MOST_LINES = 12
HIDDEN = "hidden files and folders"


class ReadAs(TypedDict):
    # The source's name, or for text that is not trained on, the option that gave it.
    source: NotRequired[str | None]
    # A file's format, or `data set`, `table`, `iterable` or `word counts`.
    format: str
    column: str | None
    split: str | None
    # Python objects count as 0, so that dividing them among shards changes nothing.
    files: int
    bytes: int


@dataclass
class Account:
    read: dict[tuple[str, str | None, str | None], ReadAs] = field(default_factory=dict)
    # How many of each kind of thing were left out, although nothing is wrong with them.
    passed_over: Counter[str] = field(default_factory=Counter)
    hub_sources: set[str] = field(default_factory=set)

    def add(
        self, format: str, size: int, column: str | None = None, split: str | None = None
    ) -> None:
        entry = self._entry(format, column, split)
        entry["files"] += format in _FILE_FORMATS
        entry["bytes"] += size

    def add_record(self, record: Mapping[str, Any]) -> None:
        """What an earlier run read, as `account_record` gave it."""
        for earlier in record["read_as"]:
            entry = self._entry(earlier["format"], earlier["column"], earlier["split"])
            entry["files"] += earlier["files"]
            entry["bytes"] += earlier["bytes"]
        self.passed_over.update(record["passed_over"])
        self.hub_sources.update(record.get("hub_sources", ()))

    def _entry(self, format: str, column: str | None, split: str | None) -> ReadAs:
        new = ReadAs(format=format, column=column, split=split, files=0, bytes=0)
        return self.read.setdefault((format, column, split), new)


def account_record(*named: tuple[str | None, Account]) -> dict[str, Any]:
    passed_over = sum((account.passed_over for _, account in named), Counter[str]())
    read = [
        {"source": name, **entry}
        for name, account in named
        for _, entry in sorted(account.read.items(), key=lambda item: str(item[0]))
    ]
    record = {"read_as": read, "passed_over": dict(sorted(passed_over.items()))}
    on_hub = sorted({source for _, account in named for source in account.hub_sources})
    return {**record, "hub_sources": on_hub} if on_hub else record


def account_lines(record: Mapping[str, Any]) -> Iterator[str]:
    entries = sorted(record.get("read_as", ()), key=lambda entry: -entry["bytes"])
    for entry in entries[:_MOST_LINES]:
        source = f"{entry['source']}: " if entry["source"] else ""
        where = "".join(f", {key} {entry[key]!r}" for key in ("split", "column") if entry[key])
        yield f"  {source}{_counted(entry)}{where}: {human_bytes(entry['bytes'])}"
    if rest := entries[_MOST_LINES:]:
        yield f"  and more: {human_bytes(sum(entry['bytes'] for entry in rest))}"
    for what, count in record.get("passed_over", {}).items():
        yield f"Left out, {what}: {count:,}."


def _counted(entry: ReadAs) -> str:
    count, label = entry["files"], _FILE_FORMATS.get(entry["format"])
    return f"{count:,} file{'' if count == 1 else 's'} as {label}" if label else entry["format"]
