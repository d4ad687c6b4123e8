"""What was read as what. It is published with the record, so it holds no path."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from hf_compress_bpe.display import human_bytes

HIDDEN = "hidden files and folders"
FAULTS = {
    "empty_rows": "Empty rows skipped",
    "skipped": "Bad rows or files skipped",
    "replaced": "Faults replaced",
}
_FILE_FORMATS = {
    "text": "text",
    "source code": "text, being JSON or CSV among source code",
    "notebook": "notebook cells",
    "jsonl": "JSON Lines",
    "json": "JSON",
    "csv": "CSV",
    "tsv": "TSV",
    "parquet": "Parquet",
    "arrow": "Arrow",
    "shard": "word counts",
}
_MOST_LINES = 12


@dataclass
class ReadStats:
    documents: int = 0
    bytes: int = 0
    empty_rows: int = 0
    skipped: int = 0  # rows, lines and files
    replaced: int = 0  # U+FFFD characters put in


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
class ReadLog:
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
        """What an earlier run read, as `log_record` gave it."""
        for earlier in record["read_as"]:
            entry = self._entry(earlier["format"], earlier["column"], earlier["split"])
            entry["files"] += earlier["files"]
            entry["bytes"] += earlier["bytes"]
        self.passed_over.update(record["passed_over"])
        self.hub_sources.update(record.get("hub_sources", ()))

    def _entry(self, format: str, column: str | None, split: str | None) -> ReadAs:
        new = ReadAs(format=format, column=column, split=split, files=0, bytes=0)
        return self.read.setdefault((format, column, split), new)


def log_record(*named: tuple[str | None, ReadLog]) -> dict[str, Any]:
    passed_over = sum((log.passed_over for _, log in named), Counter[str]())
    read = [
        {"source": name, **log.read[key]}
        for name, log in named
        for key in sorted(log.read, key=str)
    ]
    record = {"read_as": read, "passed_over": dict(sorted(passed_over.items()))}
    on_hub = sorted({source for _, log in named for source in log.hub_sources})
    return {**record, "hub_sources": on_hub} if on_hub else record


def log_lines(record: Mapping[str, Any]) -> Iterator[str]:
    entries = sorted(record.get("read_as", ()), key=lambda entry: -entry["bytes"])
    for entry in entries[:_MOST_LINES]:
        source = f"{entry['source']}: " if entry["source"] else ""
        count, label = entry["files"], _FILE_FORMATS.get(entry["format"])
        what = f"{count:,} file{'' if count == 1 else 's'} as {label}" if label else entry["format"]
        where = "".join(f", {key} {entry[key]!r}" for key in ("split", "column") if entry[key])
        yield f"  {source}{what}{where}: {human_bytes(entry['bytes'])}"
    if rest := entries[_MOST_LINES:]:
        yield f"  and more: {human_bytes(sum(entry['bytes'] for entry in rest))}"
    for what, count in record.get("passed_over", {}).items():
        yield f"Left out, {what}: {count:,}."
