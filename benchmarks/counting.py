"""How counting speeds up with threads, for one text stored in several ways. Linux only.

The text is English, or any file given with --file. A run with N threads is kept to N cores.
With --py-spy, it also finds the share of the work that threads cannot divide.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from benchmarks.harness import argument_parser, joined_file, print_table, run_process

FILES = 16
DOCUMENT_BYTES, SHORT_ROW_BYTES = 4000, 100
ROW_GROUP_DOCUMENTS = 10_000
SAMPLES_PER_SECOND = 100


def rows_of(text: Path, size: int) -> Iterator[str]:
    """Each row ends at the first blank or line end after `size` characters."""
    pattern = re.compile(rf"(?s).{{1,{size}}}[^ \n]*[ \n]?")
    with text.open(encoding="utf-8", newline="") as file:
        while lines := file.readlines(1 << 22):
            yield from pattern.findall("".join(lines))


def write_forms(text: Path, folder: Path) -> dict[str, Path]:
    import pyarrow.parquet
    import zstandard

    packed, parquet, short = folder / "packed", folder / "text.parquet", folder / "short.jsonl"
    packed.mkdir()
    files = [zstandard.open(packed / f"{number:02}.jsonl.zst", "w") for number in range(FILES)]
    for number, row in enumerate(rows_of(text, DOCUMENT_BYTES)):
        files[number % FILES].write(json.dumps({"id": number, "text": row}) + "\n")
    for file in files:
        file.close()
    schema, documents = pyarrow.schema({"text": pyarrow.string()}), rows_of(text, DOCUMENT_BYTES)
    with pyarrow.parquet.ParquetWriter(parquet, schema) as writer:
        while group := list(islice(documents, ROW_GROUP_DOCUMENTS)):
            writer.write_table(pyarrow.table({"text": group}, schema))
    with short.open("w") as file:
        file.writelines(json.dumps({"text": row}) + "\n" for row in rows_of(text, SHORT_ROW_BYTES))
    return {
        "One text file": text,
        f"{FILES} `.jsonl.zst` files": packed,
        "One Parquet file": parquet,
        "Short JSON rows": short,
    }


def run_child() -> None:
    """The command line, which also says how long counting took."""
    from hf_compress_bpe.cli.main import main
    from hf_compress_bpe.counting.counting_pass import CountingPass

    read = CountingPass.read

    def timed(*arguments, **keywords) -> None:
        clocks = time.perf_counter, time.process_time, time.thread_time
        starts = [clock() for clock in clocks]
        read(*arguments, **keywords)
        print("clocks", *(clock() - start for clock, start in zip(clocks, starts, strict=True)))

    CountingPass.read = timed
    main()


class Timing(NamedTuple):
    process: float
    counting: float
    all_threads: float
    main_thread: float


def timing(
    data: Path, threads: int, folder: Path, wrapper: Sequence[object] = (), first_core: int = 0
) -> Timing:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[first_core:][:threads]))
    child = [sys.executable, "-m", "benchmarks.counting", "count", data, "--preset", "standard"]
    child += ["--threads", threads, "--output", folder / f"{first_core}.parquet", "--overwrite"]
    run = run_process(["taskset", "-c", cores, *wrapper, *child])
    if "clocks" not in run.output:
        raise SystemExit(run.output)
    return Timing(run.seconds, *map(float, re.search("clocks (.*)", run.output)[1].split()))


def serial_share(data: Path, py_spy: str, folder: Path) -> float:
    """All the main thread's time, and the time for which any other holds the GIL."""
    options = ["--gil", "--nonblocking", "--format", "raw", "--rate", SAMPLES_PER_SECOND]
    run = timing(data, 2, folder, [py_spy, "record", *options, "--output", folder / "spy", "--"])
    stacks = (folder / "spy").read_text().splitlines()
    samples = sum(int(line.split()[-1]) for line in stacks if line.startswith("_bootstrap"))
    return (run.main_thread + samples / SAMPLES_PER_SECOND) / run.all_threads


def speed_ups(data: Path, threads: Sequence[int], folder: Path) -> list[tuple[float, float]]:
    """One round, for the counting and the whole process: the first's seconds, and then ratios.

    Last come two processes at once. They share nothing, so they show what a second core is worth.
    """
    one, *more = (timing(data, each, folder) for each in threads)
    with ThreadPoolExecutor(2) as pool:
        apart = list(pool.map(lambda core: timing(data, 1, folder, first_core=core), (0, 1)))
    more.append(Timing(*(mean(seconds) / 2 for seconds in zip(*apart, strict=True))))
    ratios = [(one.counting / it.counting, one.process / it.process) for it in more]
    return [(one.counting, one.process), *ratios]


def cells_of(figures: Iterable[tuple[float, float]]) -> list[str]:
    return [f"{counting:.2f} ({process:.2f})" for counting, process in figures]


def row(data: Path, arguments: argparse.Namespace, folder: Path) -> list[str]:
    threads, turns = [1, *arguments.threads], []
    timing(data, max(threads), folder)  # Fills the compile cache and the page cache.
    for _ in range(arguments.rounds):
        turns.append(speed_ups(data, threads, folder))
        print(f"{data.name}:", *cells_of(turns[-1]), file=sys.stderr, flush=True)
    cells = cells_of(np.median(turns, axis=0))
    if arguments.py_spy:
        cells.append(f"{median(serial_share(data, arguments.py_spy, folder) for _ in turns):.1%}")
    return cells


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[2], help="to compare with one")
    parser.add_argument("--rounds", type=int, default=3, help="report the median of this many")
    parser.add_argument("--py-spy", metavar="PROGRAM")
    arguments = parser.parse_args()
    header = ["Stored as", "Seconds", *(f"{each} threads" for each in arguments.threads)]
    header += ["2 processes", *["Serial"] * bool(arguments.py_spy)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        forms = write_forms(arguments.file or joined_file(arguments.corpora, folder), folder)
        rows = ([form, *row(data, arguments, folder)] for form, data in forms.items())
        print_table(header, rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["count"]:
        run_child()
    else:
        main()
