"""Closed, full and narrow standard streams, which must never cost a result."""

import errno
import io
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models

import hf_compress_bpe as hcb
from hf_compress_bpe import studies

COMMAND = [sys.executable, "-m", "hf_compress_bpe"]
TEXTS = [f"moss on {number} stones, and most of the mosses\n" for number in range(50)]
# Too little text for this size, so there is a warning as well as progress.
TRAIN = ["train", "text.txt", "--vocab-size", "5000", "--output", "out"]

needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A buffered stream fails again when Python exits.
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("text.txt").write_text("".join(TEXTS))
    Path("other.txt").write_text("more moss")
    hcb.train(TEXTS, 270, output="base", show_progress=False)


def run_redirected(redirection, *arguments):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    return subprocess.run([*shell, *COMMAND, *arguments], capture_output=True, text=True)


@needs_dev_full
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
@pytest.mark.slow
def test_the_command_saves_and_prints_without_stderr(redirection):
    done = run_redirected(redirection, *TRAIN, "--json")
    assert done.returncode == 0
    saved = Tokenizer.from_file("out/tokenizer.json")
    assert json.loads(done.stdout)["vocab_size"] == saved.get_vocab_size()


@needs_dev_full
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_mistake_keeps_its_exit_code_and_stays_off_stdout(redirection):
    done = run_redirected(redirection, "train", "--no-such-flag")
    assert (done.returncode, done.stdout) == (2, "")


@needs_dev_full
@pytest.mark.parametrize(("redirection", "code"), [("<&- >&- 2>&-", 0), (">/dev/full", 1)])
@pytest.mark.slow
def test_the_command_saves_without_stdout(redirection, code):
    done = run_redirected(redirection, *TRAIN)
    assert done.returncode == code
    assert Path("out/tokenizer.json").exists()
    assert not code or done.stderr.splitlines()[-1].startswith("Error: Cannot write to stdout")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
@pytest.mark.slow
def test_a_reader_that_has_left_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *TRAIN], stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == 0
    assert Path("out/tokenizer.json").exists()


class FullTerminal(io.StringIO):
    def isatty(self):
        return True

    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")


def closed_stream():
    stream = io.StringIO()
    stream.close()
    return stream


def train_in_place():
    tokenizer = Tokenizer(models.BPE())
    hcb.CompressionBpeTrainer(candidates=7).train_from_iterator(tokenizer, TEXTS)
    tokenizer.save("out")


CALLS = {
    "train": lambda: hcb.train(TEXTS, 5000, output="out", private=True),
    "count": lambda: hcb.count(TEXTS, "out.parquet"),
    "extend": lambda: hcb.extend("base", TEXTS, 5000, output="out"),
    "shrink": lambda: hcb.shrink("base", TEXTS, 260, output="out"),
    "size": lambda: studies.size(TEXTS, vocab_sizes=[260], eval_data=["more moss"], output="out"),
    "trainer": train_in_place,
}


@pytest.mark.filterwarnings("always::hf_compress_bpe.TokenizerWarning")
@pytest.mark.parametrize("stream", [lambda: None, closed_stream, FullTerminal])
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.slow
def test_a_function_saves_without_stderr(call, stream, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", broken := stream())
        # pytest collects warnings, where Python would write them.
        patch.setattr(warnings, "_showwarnmsg_impl", lambda it: sys.stderr.write(str(it.message)))
        CALLS[call]()
        assert sys.stderr is broken
    assert list(Path().glob("out*"))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("encoding", "arguments", "expected"),
    [
        ("cp1252", ["show", "base", "é川"], "|é|\\u5ddd|\n"),
        ("utf-8", ["show", "base", "é川"], "│é│川│\n"),
        ("cp1252", "study size text.txt --eval-data other.txt --vocab-sizes 260 --output o", "<"),
        ("ascii", "train text.txt --vocab-size 260 --output 川", "Saved to \\u5ddd"),
        ("cp1251", "measure --help", "R\\xe9nyi"),
    ],
)
@pytest.mark.slow
def test_stdout_need_not_have_every_character(encoding, arguments, expected):
    done = subprocess.run(
        [*COMMAND, *(arguments.split() if isinstance(arguments, str) else arguments)],
        env={**os.environ, "PYTHONIOENCODING": encoding},
        capture_output=True,
        encoding=encoding,
    )
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize("redirection", ["<&-", "0>/dev/null"])
def test_show_names_a_stdin_that_cannot_be_read(redirection):
    done = run_redirected(redirection, "show", "base", "-")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: - stands for stdin, which is closed")
