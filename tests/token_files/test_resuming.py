"""An interrupted `encode` goes on to the same bytes, and never harms an earlier result."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.token_files import encode as running
from tests.stored.write_data import BASE, DATA, HELD_OUT, TOKEN_FILES
from tests.support.reading import jsonl
from tests.support.token_files import contents, encode

pytestmark = pytest.mark.filterwarnings("ignore:The text holds")
OPTIONS = {"format": "megatron", "holdout": 0.2, "shard_tokens": 4000}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(running, "BATCH_BYTES", 5000)
    monkeypatch.setattr(running, "SECONDS_BETWEEN_CHECKPOINTS", 0)


def watch_encoding(monkeypatch):
    encoded, ids_of = [], running.ids_of_sections

    def watched(batch, *others):
        encoded.extend(batch)
        return ids_of(batch, *others)

    monkeypatch.setattr(running, "ids_of_sections", watched)
    return encoded


def interrupt(narrow, texts, folder, **options):
    def failing():
        yield from texts
        raise KeyboardInterrupt

    # The reader gathers a megabyte before it hands any on.
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hf_compress_bpe.corpus.batches.BATCH_BYTES", 1)
        encode(narrow, failing(), folder, **OPTIONS | options)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("format", ["megatron", "datatrove"])
def test_a_kill_at_any_change_to_the_disk(narrow, documents, tmp_path, format, monkeypatch):
    """A copy of the folder before each change is what a kill there would leave."""
    options, texts = OPTIONS | {"format": format}, documents[:30]
    encode(narrow, texts, tmp_path / "whole", **options)
    encode(narrow, documents[30:90], tmp_path / "out", **options | {"shard_tokens": 900})
    old, new, copies = contents(tmp_path / "out"), contents(tmp_path / "whole"), []

    def after_a_copy(change):
        def changing(*arguments, **keywords):
            state = contents(tmp_path / "out")
            copies.extend([state] if state not in copies[-1:] else [])
            return change(*arguments, **keywords)

        return changing

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "truncate", "fsync"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        encode(narrow, texts, tmp_path / "out", overwrite=True, **options)
    assert contents(tmp_path / "out") == new

    started = [each for each in copies if ".hcb-encoding/checkpoint.json" in each]
    later = copies[copies.index(started[0]) :]
    assert len(later) > 20
    for number, files in enumerate(later[::2]):
        visible = {name: data for name, data in files.items() if not name.startswith(".")}
        assert visible.items() <= old.items() or visible.items() <= new.items()
        assert "manifest.json" not in visible or visible in (old, new)
        for name, data in files.items():
            (path := tmp_path / str(number) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        encode(narrow, texts, tmp_path / str(number), **options)
        assert contents(tmp_path / str(number)) == new


@pytest.mark.usefixtures("small_batches")
def test_finished_text_is_not_encoded_again(narrow, documents, tmp_path, monkeypatch):
    interrupt(narrow, documents[:120], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".hcb-encoding"]
    encoded = watch_encoding(monkeypatch)
    encode(narrow, documents, tmp_path, **OPTIONS)
    assert len(documents) - 120 <= len(encoded) < 60


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("is_finished", [False, True])
def test_other_text_or_settings_are_refused(narrow, wide, documents, tmp_path, is_finished):
    if is_finished:
        encode(narrow, documents, tmp_path, **OPTIONS)
    else:
        interrupt(narrow, documents, tmp_path)
    before = contents(tmp_path)
    moved = [documents[0] + documents[1][0], documents[1][1:], *documents[2:]]
    for tokenizer, texts, changes, cause in [
        (wide, documents, {}, "another tokenizer"),
        (narrow, documents, {"holdout": 0.1}, "holdout 0.2, and not 0.1"),
        (narrow, documents[:9], {}, "other text"),
        (narrow, moved, {}, "other text"),
        *[(narrow, [*documents, "more"], {}, "other text")] * is_finished,
    ]:
        with pytest.raises(hcb.UsageError, match=f"{cause}.* overwrite=True"):
            encode(tokenizer, texts, tmp_path, **OPTIONS | changes)
        assert contents(tmp_path) == before

    next(tmp_path.rglob("train-*0.bin" if is_finished else "train-0.0")).unlink()
    with pytest.raises(hcb.UsageError, match="(without|has lost) .*train-0.* overwrite=True"):
        encode(narrow, documents, tmp_path, **OPTIONS)
    encode(narrow, ["a"], tmp_path, overwrite=True)
    assert set(contents(tmp_path)) == {"train.bin", "manifest.json"}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("is_same", [True, False])
def test_overwriting_goes_on_if_it_can(narrow, documents, tmp_path, is_same, monkeypatch):
    texts = documents if is_same else documents[::-1]
    (rows := tmp_path / "rows.jsonl").write_text(jsonl(texts), "utf-8")
    encode(narrow, rows, tmp_path / "whole", **OPTIONS)
    interrupt(narrow, documents, tmp_path / "out")
    encoded = watch_encoding(monkeypatch)
    encode(narrow, rows, tmp_path / "out", overwrite=True, **OPTIONS)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert (len(encoded) < len(texts)) == is_same


def test_ctrl_c_does_not_wait_for_the_encoder(narrow, documents, tmp_path, monkeypatch):
    is_free, waits = threading.Event(), []

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "ids_of_sections", lambda *_: waits.append(is_free.wait(20)))
    monkeypatch.setattr(running._Run, "_write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        hcb.encode(narrow, documents, tmp_path / "out", show_progress=False)
    assert not waits
    is_free.set()


def test_ctrl_c_while_the_files_move_in(narrow, documents, tmp_path, monkeypatch):
    def replace(source, target, replace=os.replace):
        if Path(target).name == "train-00002.bin":
            raise KeyboardInterrupt
        replace(source, target)

    encode(narrow, documents, tmp_path / "whole", **OPTIONS)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        encode(narrow, documents, tmp_path / "out", **OPTIONS)
    encode(narrow, documents, tmp_path / "out", **OPTIONS)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.parametrize("name", ["train.bin", "manifest.json"])
def test_other_peoples_files(narrow, tmp_path, name):
    (tmp_path / name).write_text("[]")
    (notes := tmp_path / "notes.txt").write_text("Some text")
    with pytest.raises(hcb.UsageError, match=f"already holds {name}"):
        encode(narrow, notes, tmp_path)
    assert contents(tmp_path) == {name: b"[]", "notes.txt": b"Some text"}
    with pytest.raises(hcb.UsageError, match="would replace"):
        encode(narrow, tmp_path / name, tmp_path, overwrite=True)
    encode(narrow, notes, tmp_path, overwrite=True)
    assert notes.exists()


def test_stored_runs_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "inputs", tmp_path / "work"))
    stored = shutil.copytree(DATA / "token-files-1", Path("stored"))
    manifest = json.loads((stored / "finished/manifest.json").read_text())
    for run in ("finished", "unfinished"):
        found = encode(BASE, HELD_OUT, stored / run, **TOKEN_FILES)
        assert found["parts"] == manifest["parts"]
        found_files, expected = contents(stored / run), contents(DATA / "token-files-1/finished")
        assert found_files | {"manifest.json": b""} == expected | {"manifest.json": b""}


@pytest.mark.slow
def test_a_killed_process(narrow, documents, tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text(jsonl(documents) * 250, "utf-8")
    eager = "import hf_compress_bpe.token_files.encode as e; e.SECONDS_BETWEEN_CHECKPOINTS = 0; "
    program = [sys.executable, "-c", f"{eager}from hf_compress_bpe.cli.main import main; main()"]
    options = ["--format", "datatrove", "--holdout", "0.1", "--shard-tokens", "1e6"]
    command = [*program, "encode", narrow, rows, *options, "--output"]
    subprocess.run([*command, tmp_path / "whole", "--threads", "1"], check=True)
    with subprocess.Popen([*command, tmp_path / "out"]) as process:
        while process.poll() is None and not (tmp_path / "out/.hcb-encoding/train-2.0").exists():
            time.sleep(0.002)
        process.kill()
    assert (tmp_path / "out/.hcb-encoding/checkpoint.json").exists()
    subprocess.run([*command, tmp_path / "out", "--threads", "3"], check=True)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
