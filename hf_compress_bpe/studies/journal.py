"""A study's folder: the points finished so far, and the files written at the end."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.progress import say
from hf_compress_bpe.report.tables import to_csv
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.options import StudyOptions
from hf_compress_bpe.studies.result import FORMAT_VERSION, StudyResult
from hf_compress_bpe.tokenizer.saving import (
    check_output_file,
    how_to_replace,
    output_path,
    working_on,
    write_text,
)
from hf_compress_bpe.version import __version__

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


class Journal(dict[str, Row]):
    """Finished points by key. Without a folder, they last only as long as the run."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        for line in (folder / JOURNAL_FILE).read_bytes().splitlines()[1:] if folder else ():
            with suppress(ValueError, KeyError, TypeError):  # torn by a kill; measured again
                entry = json.loads(line)
                super().__setitem__(entry["key"], dict(entry["scores"]))

    def __setitem__(self, key: str, scores: Row) -> None:
        if self.folder:
            with (self.folder / JOURNAL_FILE).open("a", encoding="utf-8") as file:
                # The newline comes first, to end whatever a kill left of the line before.
                file.write("\n" + json.dumps({"key": key, "scores": scores}))
        super().__setitem__(key, scores)

    def publish(self, result: StudyResult) -> StudyResult:
        if self.folder:
            write_text(self.folder / CSV_FILE, to_csv(result.rows))
            write_text(self.folder / PAGE_FILE, result.html())
        return result


@contextmanager
def journal_in(options: StudyOptions, study: str, inputs: Collection[Source]) -> Iterator[Journal]:
    if options.output is None:
        yield Journal()
        return
    folder, overwrite = output_path(options.output), options.overwrite
    paths = [folder / name for name in (JOURNAL_FILE, CSV_FILE, PAGE_FILE)]
    refuse_inputs_among(paths, inputs)
    for path in paths:
        check_output_file(path, overwrite=True)
    is_new = not folder.exists()
    with working_on(folder / JOURNAL_FILE):
        _claim(folder, study, overwrite)
        journal = Journal(folder)
        try:
            yield journal
        except KeyboardInterrupt:
            if journal:
                without = f" without {option('overwrite', True)}" if overwrite else ""
                say(f"Stopped. To continue, repeat the command{without}.")
            raise
        finally:
            if is_new and not journal:
                (folder / JOURNAL_FILE).unlink(missing_ok=True)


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
                    + how_to_replace()
                )
    write_text(path, header)
