"""A study's folder: the points finished so far, and the files written at the end."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

from hf_compress_bpe import __version__
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.progress import say
from hf_compress_bpe.report.tables import to_csv
from hf_compress_bpe.studies.result import FORMAT_VERSION, Row, StudyResult
from hf_compress_bpe.tokenizer.saving import atomic_file, check_output_file

JOURNAL_FILE = "points.jsonl"
CSV_FILE = "results.csv"
PAGE_FILE = "report.html"


def digest(chunks: Iterable[bytes]) -> str:
    total = xxh3_128()
    for chunk in chunks:
        total.update(xxh3_128_digest(chunk))
    return total.hexdigest()


def key_of(*causes: Any) -> str:
    """Name a point by all that decides it, so that other text or settings never reuse it."""
    return digest([json.dumps([__version__, *causes], sort_keys=True, default=str).encode()])


class Journal:
    """Finished points by key. Without a folder, they last only as long as the run."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._points: dict[str, Row] = {}
        if folder:
            for line in (folder / JOURNAL_FILE).read_bytes().splitlines()[1:]:
                with suppress(ValueError, KeyError, TypeError):  # torn by a kill; measured again
                    entry = json.loads(line)
                    self._points[entry["key"]] = dict(entry["scores"])

    def __len__(self) -> int:
        return len(self._points)

    def __contains__(self, key: str) -> bool:
        return key in self._points

    def __getitem__(self, key: str) -> Row:
        return self._points[key]

    def __setitem__(self, key: str, scores: Row) -> None:
        if self._folder:
            with (self._folder / JOURNAL_FILE).open("a", encoding="utf-8") as file:
                # The newline comes first, to end whatever a kill left of the line before.
                file.write("\n" + json.dumps({"key": key, "scores": scores}))
        self._points[key] = scores

    def publish(self, result: StudyResult) -> StudyResult:
        if self._folder:
            _write(self._folder / CSV_FILE, to_csv(result.rows))
            _write(self._folder / PAGE_FILE, result.html())
        return result


@contextmanager
def journal_in(
    output: str | PathLike[str] | None, study: str, *, overwrite: bool
) -> Iterator[Journal]:
    if output is None:
        yield Journal()
        return
    from filelock import FileLock, Timeout

    folder = Path(output).expanduser()
    for name in (JOURNAL_FILE, CSV_FILE, PAGE_FILE):
        check_output_file(folder / name, overwrite=True)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f".{JOURNAL_FILE}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(f"Another study is running in {folder}. Choose another path.") from None
    journal = None
    try:
        _claim(folder, study, overwrite)
        journal = Journal(folder)
        yield journal
    except KeyboardInterrupt:
        if journal:
            say(f"Stopped. To continue, repeat the command{' without --overwrite' * overwrite}.")
        raise
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
        if is_new and journal is not None and not len(journal):
            with suppress(OSError):
                (folder / JOURNAL_FILE).unlink()
                folder.rmdir()


def _claim(folder: Path, study: str, overwrite: bool) -> None:
    path = folder / JOURNAL_FILE
    header = json.dumps({"format_version": FORMAT_VERSION, "study": study})
    if not overwrite:
        if path.exists() and path.read_bytes().splitlines()[:1] == [header.encode()]:
            return
        for name in (CSV_FILE, PAGE_FILE, JOURNAL_FILE):
            if (folder / name).exists():
                raise UsageError(
                    f"{folder / name} is not from this kind of study, or is in another format. "
                    "Choose another path, or pass --overwrite (overwrite=True) to replace it."
                )
    _write(path, header)


def _write(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
