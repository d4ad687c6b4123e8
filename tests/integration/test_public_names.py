"""The public names, as editors, type checkers and readers of docstrings meet them."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.datatrove import CountWords
from hf_compress_bpe.scores.options import MetricName
from hf_compress_bpe.scores.scoring import ACCUMULATORS

ROOT = Path(__file__).parents[2]
MODULES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts)
    for file in sorted(ROOT.glob("hf_compress_bpe/**/*.py"))
    if re.search(r"(?m)^ *>>> ", file.read_text("utf-8"))
]
CALLABLES = [
    *(each for name in hcb.__all__ if inspect.isfunction(each := getattr(hcb, name))),
    *(getattr(hcb.studies, name) for name in hcb.studies.__all__),
    hcb.CompressionBpeTrainer,
    hcb.TrainResult.save_pretrained,
    hcb.TrainResult.push_to_hub,
    CountWords,
]

SCRIPT = """\
import hf_compress_bpe as hcb
from hf_compress_bpe import studies

result: hcb.TrainResult = hcb.train("a.txt", objective="gzip", digits="right")
size: int = result.record["vocab_size"] + result.record["corpus"]["bytes"]
ids: dict[int, int] = hcb.shrink("gpt2", "a.txt", 300).id_map
study: hcb.StudyResult = studies.size("a.txt", objective="frequency")
hcb.train("a.txt", objective=lambda data: len(data))
hcb.trian("a.txt")  # attr-defined
hcb.train("a.txt", objective="gzp")  # arg-type
hcb.train("a.txt", vocab_sise=300)  # call-arg
hcb.measure("gpt2", "a.txt", on_error="ignore")  # arg-type
hcb.load_metric("entropy")  # arg-type
hcb.studies.scale("a.txt", families=["morfessor"])  # list-item
result.record["vocabulary"]  # typeddict-item
"""


@pytest.mark.slow
def test_mypy_flags_a_users_mistakes_and_nothing_else(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    # The project's settings only keep mypy from reading torch and the like, which takes minutes.
    command = ["mypy", "--config-file", ROOT / "pyproject.toml", "--no-error-summary", "script.py"]
    done = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    found = re.findall(r"(?m)^.*?:(\d+): error: .*\[([\w-]+)\]$", done.stdout)
    lines = enumerate(SCRIPT.splitlines(), 1)
    assert found == [(str(n), line.split("# ")[1]) for n, line in lines if "# " in line], (
        done.stdout
    )


@pytest.mark.parametrize("function", CALLABLES, ids=lambda function: function.__qualname__)
def test_each_option_is_described(function):
    arguments = inspect.getdoc(function).partition("Args:\n")[2]
    entries = re.findall(r"(?m)^    (\w[\w,\s]*):", arguments)
    described = {name for entry in entries for name in re.findall(r"\w+", entry)}
    assert described >= inspect.signature(function).parameters.keys() - {"self"}


@pytest.mark.parametrize("name", MODULES)
def test_doctests(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert (failed, bool(attempted)) == (0, True)


def test_the_literals_list_the_tables():
    assert set(get_args(MetricName)) == {*ACCUMULATORS, "language_parity"}
