"""What the benchmarks share: the corpora, whole-process timing, and Markdown tables.

`--corpora DIR` is a folder of NAME.train.jsonl.xz and NAME.test.jsonl.xz, with one {"text": ...} a
line. You can use your own texts. The published figures are for these, with their training and
held-out MB:

    web     44.0  3.0  Pages from DCLM (Li, Fang et al.) and C4 (Raffel et al.), from Common Crawl
    news    33.7  3.0  English Wikinews
    prose  100.0  3.0  English Wikipedia, and Project Gutenberg novels from LitBank (Bamman et al.)
    code    39.0  3.0  Python source of 28 open-source projects
    tr       8.4  1.0  Turkish web pages from TurCORE (TurkuNLP)
    zh      17.0  3.0  Chinese Wikipedia
    math     3.6  1.0  GSM8K (Cobbe et al. 2021)

parallel/LANG.jsonl.xz holds the 1,997 aligned news sentences of NTREX-128 (Federmann, Kocmi and Xin
2022, CC BY-SA 4.0) in one language: Arabic, Chinese, English, German, Hindi, Japanese, Russian,
Spanish, Thai or Turkish.
"""

import argparse
import json
import lzma
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

COMMAND = [sys.executable, "-m", "hf_compress_bpe"]
ENGLISH = ("web", "news", "prose")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--corpora",
        type=Path,
        required=True,
        help="a folder of NAME.train.jsonl.xz and NAME.test.jsonl.xz",
    )
    return parser


def read_corpus(corpora: Path, name: str, part: str, max_bytes: int | None = None) -> list[str]:
    """The documents of `NAME.PART.jsonl.xz`, stopping once `max_bytes` are read."""
    documents, size = [], 0
    with lzma.open(corpora / f"{name}.{part}.jsonl.xz", "rt", encoding="utf-8") as lines:
        for line in lines:
            documents.append(json.loads(line)["text"])
            size += len(documents[-1].encode())
            if max_bytes is not None and size >= max_bytes:
                break
    return documents


def read_parallel(corpora: Path, language: str) -> list[str]:
    with lzma.open(corpora / "parallel" / f"{language}.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def joined_file(corpora: Path, folder: Path, names: Sequence[str] = ENGLISH) -> Path:
    documents = (text for name in names for text in read_corpus(corpora, name, "train"))
    (path := folder / "text.txt").write_bytes("\n".join(documents).encode())
    return path


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    succeeded: bool
    output: str


def run_process(
    command: Sequence[object], env: dict[str, str] | None = None, timeout: int = 86_400
) -> Run:
    """Wall time and peak resident memory of one whole process."""
    # A child's peak starts at its parent's size, so a small process in between starts it.
    measured = subprocess.run(
        [sys.executable, __file__, str(timeout), *map(str, command)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        check=True,
    )
    return Run(*json.loads(measured.stdout))


def median_runs(
    commands: dict[str, list[object]], rounds: int, timeout: int = 86_400
) -> dict[str, Run]:
    # The commands take turns, so that a slow spell of the machine falls on all alike.
    turns = [
        {name: run_process(command, timeout=timeout) for name, command in commands.items()}
        for _ in range(rounds)
    ]
    return {name: sorted(turn[name] for turn in turns)[rounds // 2] for name in commands}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def _run_child(timeout: int, command: Sequence[str]) -> Run:
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log)
        signal.signal(signal.SIGALRM, lambda *_: os.kill(child.pid, signal.SIGKILL))
        signal.alarm(timeout)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read().decode(errors="replace")[-4000:]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, peak_bytes / 1e6, status == 0, output)


if __name__ == "__main__":
    print(json.dumps(_run_child(int(sys.argv[1]), sys.argv[2:])))
