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
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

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
    from hf_compress_bpe.training.intake.tally import Tally

    read = Tally.read

    def timed(*arguments, **keywords) -> None:
        clocks = time.perf_counter, time.process_time, time.thread_time
        starts = [clock() for clock in clocks]
        read(*arguments, **keywords)
        print("clocks", *(clock() - start for clock, start in zip(clocks, starts, strict=True)))

    Tally.read = timed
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


def control(data: Path, rounds: int, folder: Path) -> str:
    """Two processes share nothing, so they show what a second core of this machine is worth."""
    turns = []
    for _ in range(rounds):
        one, two = (timing(data, threads, folder).counting for threads in (1, 2))
        with ThreadPoolExecutor(2) as pool:
            runs = pool.map(lambda core: timing(data, 1, folder, first_core=core), (0, 1))
            turns.append((one, two, mean(run.counting for run in runs) / 2))
    one, two, apart = map(median, zip(*turns, strict=True))
    return f"Two threads: {one / two:.2f} times as fast. Two separate processes: {one / apart:.2f}."


def row(data: Path, arguments: argparse.Namespace, folder: Path) -> list[str]:
    timing(data, max(arguments.threads), folder)  # Fills the compile cache and the page cache.
    rounds = range(arguments.rounds)
    turns = [[timing(data, threads, folder) for threads in arguments.threads] for _ in rounds]
    one, *more = (
        Timing(*map(median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)
    )
    cells = [f"{one.counting:.1f} ({one.process:.1f})"]
    cells += [f"{one.counting / it.counting:.2f} ({one.process / it.process:.2f})" for it in more]
    if arguments.py_spy:
        cells.append(f"{median(serial_share(data, arguments.py_spy, folder) for _ in rounds):.1%}")
    return cells


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="report the median of this many")
    parser.add_argument("--py-spy", metavar="PROGRAM")
    arguments = parser.parse_args()
    first, *more = arguments.threads
    header = ["Stored as", f"Seconds with {first}", *(f"Speed-up with {each}" for each in more)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        forms = write_forms(arguments.file or joined_file(arguments.corpora, folder), folder)
        rows = ([form, *row(data, arguments, folder)] for form, data in forms.items())
        print_table(header + ["Serial"] * bool(arguments.py_spy), rows)
        print(f"\n{control(forms['One text file'], arguments.rounds, folder)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["count"]:
        run_child()
    else:
        main()
