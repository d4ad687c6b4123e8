"""The compile cache never runs damaged or old code, and a first run fills it from two sides."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hf_compress_bpe as hcb

pytestmark = pytest.mark.slow

HASHING = """
from hf_compress_bpe.counting.words import Words, _hash_words
print(Words.of({b"a": 1}).hashes()[0], len(_hash_words.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    """On a copy of the package."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hcb.__file__).parent, tmp_path / "hf_compress_bpe", ignore=ignored)

    def run(script, **variables):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), **variables}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).split()

    return run


@pytest.mark.parametrize("damage", [lambda b: b[:40], lambda b: b[:900] + bytes(4096) + b[4996:]])
def test_a_damaged_file_is_replaced(damage, run, tmp_path):
    value, _ = run(HASHING)
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(HASHING), run(HASHING)] == [[value, "0"], [value, "1"]]


def test_an_old_kernel_is_not_run_after_a_failed_write(run, tmp_path):
    old, _ = run(HASHING)
    source = tmp_path / "hf_compress_bpe/counting/words.py"
    source.write_text(source.read_text().replace("0x9E3779B97F4A7C15", "0x9E3779B97F4A7C17"))
    new, _ = run(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000,) * 2)" + HASHING,
        PYTHONDONTWRITEBYTECODE="1",
    )
    assert new != old and run(HASHING) == [new, "0"]


def test_two_kinds_of_processor_share_a_folder(run):
    hits = [run(HASHING, **cpu)[1] for cpu in [{}, {"NUMBA_CPU_NAME": "generic"}] * 2]
    assert hits == ["0", "0", "1", "1"]


def test_a_first_run_leaves_merging_and_pruning_to_another_process(run):
    script = """
import hf_compress_bpe as hcb
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    hcb.train([f"row {n} of {n * n}" for n in range(500)], 300, threads=2, show_progress=False)
print(*{each.data["dispatcher"].py_func.__module__ for _, each in compiled.buffer})
"""
    modules = run(script)
    assert "hf_compress_bpe.counting.scanner" in modules
    assert not [name for name in modules if ".merging." in name]
