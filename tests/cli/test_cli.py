"""The `train` command, and how it behaves as a process."""

import errno
import json
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe import progress
from hf_compress_bpe.cli import reference

COMMAND = [sys.executable, "-m", "hf_compress_bpe"]
ROOT = Path(__file__).parents[2]


@pytest.fixture
def text_file(tmp_path, real_text, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("".join(real_text[:8]), encoding="utf-8")
    return "text.txt"


def test_json_is_one_document_and_progress_goes_to_stderr(cli, text_file):
    Path("chat.jinja").write_text("{{ messages[0].content }}")
    Path("more.jsonl").write_text('{"text": "some more text"}\n')
    outcome = cli(
        *("train", f"code={text_file}", "more=more.jsonl", "--weight", "more=2.5", "--json"),
        *("--vocab-size", 500, "--output", "out", "--special-token", "<s>", "--bos-token", "<s>"),
        *("--chat-template", "chat.jinja", "--eval-data", "more.jsonl"),
    )
    record = json.loads(outcome.stdout)
    assert [(s["name"], s["weight"]) for s in record["corpus"]["sources"]] == [
        ("code", 1),
        ("more", 2.5),
    ]
    assert record["held_out"]["bytes"] == 14
    assert "Counting" in outcome.stderr
    assert "\r" not in outcome.stderr
    config = json.loads(Path("out/tokenizer_config.json").read_text())
    assert (config["bos_token"], config["chat_template"]) == ("<s>", "{{ messages[0].content }}")


def test_train_help_opens_with_a_dozen_options(cli):
    sections = dict(
        re.findall(r"(?ms)^(\w[^\n]*):\n(.*?)(?=^\w|\Z)", cli("train", "--help").stdout)
    )
    arguments, common, *advanced = sections
    assert (arguments, common) == ("Arguments", "Options")
    assert all(heading.startswith("Advanced") for heading in advanced)
    flags = set(re.findall(r"(?m)^  (--[\w-]+)", sections[common])) - {"--json", "--help"}
    assert len(flags) == 12 and flags >= {"--output", "--vocab-size", "--preset"}
    assert "--token-cost" in sections["Advanced: choosing merges"]


def test_the_reference_page_is_current():
    assert (ROOT / "docs/options.md").read_text(encoding="utf-8") == reference.page()


def test_measure_prints_its_result_even_if_a_file_cannot_be_written(cli, text_file, monkeypatch):
    def full_disk(file):
        raise OSError(errno.ENOSPC, "No space left on device")

    hcb.train(text_file, 300, output="out", show_progress=False)
    monkeypatch.setattr(os, "fsync", full_disk)
    outcome = cli("measure", "out", "--data", text_file, "--json", "--csv", "rows.csv")
    assert (outcome.code, "No space left" in outcome.stderr) == (1, True)
    assert json.loads(outcome.stdout)["results"][0]["tokens"] > 0


def test_a_source_cannot_have_two_shares(cli, text_file):
    shares = ["--share", "a=0.2", "--share", "a=0.4"]
    outcome = cli("train", f"a={text_file}", "--output", "out", *shares)
    assert (outcome.code, "--share names a twice" in outcome.stderr) == (1, True)


@pytest.mark.parametrize(
    ("keywords", "in_python", "flags", "on_the_command_line"),
    [
        ({"token_cost": -1}, "token_cost must", "--token-cost -1", "--token-cost must"),
        ({"exact": True}, "objective='gzip'", "--exact", "--objective gzip"),
        ({"data": "bad.txt"}, "on_error='skip'", "bad.txt", "--on-error skip"),
    ],
)
def test_messages_name_options_as_their_reader_writes_them(
    cli, text_file, keywords, in_python, flags, on_the_command_line
):
    Path("bad.txt").write_bytes(b"caf\xe9 token_cost")
    stderr = cli("train", text_file, "--output", "out", *flags.split()).stderr
    assert on_the_command_line in stderr and in_python not in stderr
    with pytest.raises(hcb.UsageError, match=in_python) as raised:
        hcb.train(**{"data": text_file, **keywords})
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt", "--output", "out"], "missing.txt"),
        (["text.txt", "--output", "text.txt/out"], "is a file"),
        (["text.txt", "--output", "out", "--vocab-size", "100"], "at least 258"),
        (["text.txt", "--output", "out", "--weight", "heavy"], "NAME=NUMBER"),
        (["text.txt", "--output", "out", "--chat-template", "{{ x }}"], "needs a UTF-8 file"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(cli, text_file, arguments, message):
    outcome = cli("train", *arguments)
    assert (outcome.code, outcome.stdout) == (1, "")
    (line,) = outcome.stderr.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_terminals_get_a_bar_and_logs_get_lines_with_an_eta(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOG_LINES", 0)
    for is_terminal, expected in ((True, "50%|"), (False, "Merging: 2 of 4 merges, ETA")):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with progress.progress("Merging", 4, " merges") as advance:
            advance(2)
        assert expected in capsys.readouterr().err


@pytest.mark.parametrize("command", [[], ["train"]])
def test_help_imports_nothing_slow(command):
    arguments = [sys.executable, "-X", "importtime", *COMMAND[1:], *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "train" in done.stdout
    assert "click" in imported
    assert not imported & {"numba", "numpy", "tokenizers", "transformers", "huggingface_hub"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.slow
def test_ctrl_c_while_counting_leaves_nothing(tmp_path):
    process = subprocess.Popen(
        [*COMMAND, "train", "-", "--output", tmp_path / "out"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # More than a pipe holds, so the run is under way when this returns.
    process.stdin.write(bytes(random.Random(0).choices(b"abc \n", k=3_000_000)))
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130
    assert b"Traceback" not in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_training_works_and_says_it_compiles_when_no_cache_can_be_written(text_file):
    # Only this locator is allowed, and its folder cannot be made: as in a read-only install.
    no_cache = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(Path(text_file, "cache").absolute()),
    }
    arguments = ["train", text_file, "--vocab-size", "300", "--split", "gpt2", "--output", "out"]
    done = subprocess.run(
        [*COMMAND, *arguments], env={**os.environ, **no_cache}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Compiling") == 1
    assert "Trained 300 tokens" in done.stdout


@pytest.mark.slow
def test_kernels_with_bounds_checks_on():
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.fuzz_kernels", "0"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "10 rounds agreed\n", done.stderr
