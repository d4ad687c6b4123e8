import errno
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from hf_compress_bpe.tokenizer.saving import (
    atomic_file,
    check_output,
    check_output_file,
    finish_save,
    working_on,
    write_folder,
)

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, links and signals")

TEMPLATE = "additional_chat_templates/tool_use.jinja"
FLAT = {"tokenizer.json": b"old", "tokenizer_config.json": b"old", "vocab.json": b"old"}
OLD = {**FLAT, TEMPLATE: b"old"}
NEW = {"tokenizer.json": b"new", "tokenizer_config.json": b"new", "id_map.json": b"new"}
THEIRS = {"model.safetensors": b"weights", "README.md": b"notes"}
OLD_MODEL = {**OLD, "config.json": b"old", **{f"model-{n}-of-3.bin": b"old" for n in "123"}}
NEW_MODEL = {**NEW, "config.json": b"new", TEMPLATE: b"new"}
NEW_MODEL |= {f"model-{n}-of-3.bin": b"new" for n in "123"}
# What is there, what of that is not ours, and what is saved.
SAVES = {
    "new": ({}, {}, NEW),
    "tokenizer": (OLD, THEIRS, NEW),
    "model": (OLD_MODEL, {"notes.txt": b"notes"}, NEW_MODEL),
}
DISK_FULL = partial(OSError, errno.ENOSPC, "No space left")
STEPS = ("fsync", "mkdir", "rename", "replace", "rmdir", "unlink")


def fill(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def readable(folder):
    """What a program that opens the folder's files would find."""
    paths = [*folder.glob("[!.]*"), *folder.glob("[!.]*/*")]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def assert_holds_only(folder, files):
    assert readable(folder) == files
    assert {path.name for path in folder.iterdir()} == {name.split("/")[0] for name in files}
    assert not any(path.is_symlink() for path in folder.rglob("*"))


def run_python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_new_folder_has_its_files_and_ordinary_permissions(tmp_path):
    folder = tmp_path / "a" / "b"
    earlier = os.umask(0o027)
    try:
        write_folder(folder, NEW, overwrite=False)
    finally:
        os.umask(earlier)
    assert_holds_only(folder, NEW)
    assert list(folder.parent.iterdir()) == [folder]
    assert folder.stat().st_mode & 0o777 == 0o750
    assert (folder / "tokenizer.json").stat().st_mode & 0o777 == 0o640


def test_overwriting_drops_stale_files_and_keeps_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path / "out", OLD | THEIRS))
    write_folder(Path(), NEW, overwrite=True)
    assert_holds_only(Path(), NEW | THEIRS)


def test_a_linked_folder_stays_linked_and_a_linked_file_is_not_written_through(tmp_path):
    cache, real = fill(tmp_path / "cache", OLD), fill(tmp_path / "real", {})
    (real / "tokenizer.json").symlink_to("../cache/tokenizer.json")
    (tmp_path / "link").symlink_to(real)
    write_folder(tmp_path / "link", NEW, overwrite=True)
    assert_holds_only(real, NEW)
    assert_holds_only(cache, OLD)


def test_only_templates_leave_their_folder_and_never_through_a_link(tmp_path):
    notes = {"additional_chat_templates/notes.md": b"theirs"}
    write_folder(fill(tmp_path / "out", OLD | notes), NEW, overwrite=True)
    assert_holds_only(tmp_path / "out", NEW | notes)
    shared, linked = fill(tmp_path / "shared", OLD), fill(tmp_path / "linked", FLAT)
    (linked / TEMPLATE).parent.symlink_to((shared / TEMPLATE).parent)
    with pytest.raises(UsageError, match="Remove the link"):
        write_folder(linked, NEW, overwrite=True)
    assert_holds_only(shared, OLD)


def test_checks_accept_usable_paths_and_leave_nothing(tmp_path):
    check_output(tmp_path / "a" / "b", overwrite=False)
    check_output_file(tmp_path / "a" / "b.txt", overwrite=False)
    assert list(tmp_path.iterdir()) == []
    check_output(fill(tmp_path / "model", THEIRS), overwrite=False)
    check_output(fill(tmp_path / "old", OLD), overwrite=True)
    check_output_file(tmp_path / "old" / "vocab.json", overwrite=True)
    assert_holds_only(tmp_path / "old", OLD)


@pytest.mark.parametrize(
    ("check", "path", "message"),
    [
        (check_output, "old", "already holds a tokenizer.*overwrite=True"),
        (check_output, "old/vocab.json", "is a file"),
        (check_output, "old/vocab.json/a/b", "vocab.json is a file"),
        (check_output, "odd", "tokenizer.json is a folder"),
        (check_output, "x" * 300, "too long"),
        (check_output, "missing/" + "x" * 300, "too long"),
        (check_output, "loop", "Cannot write"),
        (check_output_file, "old/vocab.json", "already exists.*overwrite=True"),
        (check_output_file, "old", "is a folder"),
        (check_output_file, "old/vocab.json/a", "is a file"),
        (check_output_file, "missing/" + "x" * 300, "too long"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_unusable_paths_are_refused(tmp_path, check, path, message):
    fill(tmp_path / "old", OLD)
    fill(tmp_path / "odd" / "tokenizer.json", {})
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(UsageError, match=message):
        check(tmp_path / path, overwrite=False)


@pytest.mark.slow
def test_an_unwritable_folder_is_refused(tmp_path):
    code = """
import os, sys
from pathlib import Path
from hf_compress_bpe.tokenizer.saving import UsageError, check_output
os.chdir(sys.argv[1])
if os.geteuid() == 0:  # Permissions do not bind root.
    os.setuid(65534)
try:
    check_output(Path("out"), overwrite=False)
except UsageError as error:
    print(error)
"""
    (tmp_path / "locked").mkdir(mode=0o555)
    assert "Cannot write to out: Permission denied" in run_python(code, tmp_path / "locked")


@pytest.mark.parametrize("check", [check_output, check_output_file])
def test_on_windows_a_denied_folder_is_tried_once(tmp_path, monkeypatch, check):
    # There `os.access` allows any folder, so `tempfile` takes a denial for a name that is in use.
    tried = []

    def deny(path, *_, **__):
        tried.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="Access is denied"):
        patch.setattr(io, "open", lambda path, *rest, opener=deny, **_: opener(path, 0))
        patch.setattr(tempfile, "_os", SimpleNamespace(**{**vars(os), "name": "nt", "open": deny}))
        check(tmp_path / "out", overwrite=False)
    assert len(tried) == 1


@pytest.mark.parametrize("denied", ["folder", "parent too"])
def test_a_result_is_kept_when_its_output_becomes_unusable(tmp_path, monkeypatch, denied):
    parent, spare = fill(tmp_path / "parent", {}), fill(tmp_path / "spare", {})
    monkeypatch.setattr(tempfile, "tempdir", str(spare))

    def texts():
        yield "zqzq zqzq zqzq"
        if denied == "folder":
            (parent / "out").write_text("mine")
        else:
            parent.rmdir()
            parent.write_text("mine")

    with pytest.raises(UsageError, match="Cannot write to") as raised:
        hcb.train(texts(), 260, preset="classic", output=parent / "out", show_progress=False)
    [kept] = parent.glob("out-*") if denied == "folder" else spare.iterdir()
    assert f"saved to {kept} instead" in str(raised.value)
    assert json.loads((kept / "training_record.json").read_text())["vocab_size"] == 260


def assert_recoverable(folder, old, theirs, new):
    """It never mixes two results, loads only if it is whole, and is whole after any command."""
    found = readable(folder)
    assert theirs.items() <= found.items()
    assert not {b"old", b"new"} <= set(found.values())
    if found not in (old | theirs, new | theirs):
        assert found["tokenizer.json"].startswith(b"A save was cut short")
    finish_save(folder)
    outcome = readable(folder)
    assert outcome in (old | theirs, new | theirs)
    write_folder(folder, new, overwrite=True)
    assert_holds_only(folder, new | theirs)
    return "new" if outcome == new | theirs else "old"


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize(
    ("error", "lasts"),
    [(DISK_FULL, False), (DISK_FULL, True), (KeyboardInterrupt, False)],
    ids=["once", "from then on", "Ctrl-C"],
)
def test_a_fault_at_any_step_loses_nothing(tmp_path, monkeypatch, save, error, lasts):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    (old, theirs, new), outcomes = SAVES[save], set()
    for failing_step in itertools.count():
        folder = tmp_path / str(failing_step) / "out"
        if theirs:
            fill(folder, old | theirs)
        steps = itertools.count()

        def failing(call, steps=steps, failing_step=failing_step):
            def step(*arguments, **options):
                number = next(steps)
                if number == failing_step or (lasts and number > failing_step):
                    raise error()
                return call(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in STEPS:
                patch.setattr(os, name, failing(getattr(os, name)))
            try:
                write_folder(folder, new, overwrite=True)
                allowed = [new | theirs]
            except (UsageError, KeyboardInterrupt):
                allowed = None if lasts else [old | theirs, new | theirs]
        assert allowed is None or readable(folder) in allowed
        outcomes.add(assert_recoverable(folder, old, theirs, new))
        if next(steps) <= failing_step:
            break
    assert outcomes == {"old", "new"}


KILL_AT_EACH_STEP = f"""
import itertools, os, signal, sys
from pathlib import Path
import filelock
from hf_compress_bpe.tokenizer.saving import write_folder

def deadly(call, steps, last):
    def step(*arguments, **options):
        if next(steps) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments, **options)
    return step

os.fsync = lambda descriptor: None  # Only a power cut would show the difference.
codes = []
while 0 not in codes:
    if os.fork() == 0:
        steps = itertools.count()
        for name in {STEPS}:
            setattr(os, name, deadly(getattr(os, name), steps, len(codes)))
        write_folder(Path(sys.argv[1], str(len(codes))), {SAVES}[sys.argv[2]][2], overwrite=True)
        os._exit(0)
    codes.append(os.waitstatus_to_exitcode(os.wait()[1]))
    assert codes[-1] in (0, -signal.SIGKILL)
print(len(codes))
"""


@pytest.mark.slow
@pytest.mark.parametrize("save", SAVES)
def test_a_kill_at_any_step_loses_nothing(tmp_path, monkeypatch, save):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    old, theirs, new = SAVES[save]
    for step in range(100 if old else 0):
        fill(tmp_path / str(step), old | theirs)
    steps = range(int(run_python(KILL_AT_EACH_STEP, tmp_path, save)))
    outcomes = {assert_recoverable(tmp_path / str(step), old, theirs, new) for step in steps}
    assert outcomes == {"old", "new"} and len(steps) < 100


@pytest.fixture
def cut_short(tmp_path, monkeypatch):
    """A folder whose save of 260 tokens over 259 stopped before the last step."""
    folder, replace = tmp_path / "out", os.replace
    old, new = (hcb.train(["zqzq zqzq"], size, preset="classic") for size in (259, 260))
    old.save_pretrained(folder)

    def fail_at_the_end(source, target):
        if Path(source).name == "tokenizer.json":
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="Input/output"):
        patch.setattr(os, "replace", fail_at_the_end)
        new.save_pretrained(folder, overwrite=True)
    return folder


def test_no_library_loads_a_save_that_was_cut_short_until_its_advice_is_taken(cut_short, cli):
    from transformers import AutoTokenizer

    with pytest.raises(Exception, match="line 1 column 1"):
        AutoTokenizer.from_pretrained(cut_short)
    assert "`hf-compress-bpe show FOLDER text`" in (cut_short / "tokenizer.json").read_text()
    assert cli("show", cut_short, "text").code == 0
    assert len(AutoTokenizer.from_pretrained(cut_short)) == 260
    assert not list(cut_short.glob(".*"))


def test_a_refused_run_finishes_the_save_too(cut_short):
    with pytest.raises(UsageError, match="already holds"):
        check_output(cut_short, overwrite=False)
    assert len(json.loads((cut_short / "tokenizer.json").read_text())["model"]["vocab"]) == 260


def test_what_was_saved_by_other_means_since_then_stays(cut_short):
    (cut_short / "tokenizer.json").write_text("theirs")
    before = readable(cut_short)
    with pytest.raises(UsageError, match="already holds"):
        write_folder(cut_short, NEW, overwrite=False)
    assert_holds_only(cut_short, before)


def test_a_save_outlives_a_failure_to_read_its_notice(cut_short, monkeypatch):
    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="Input/output"):
        patch.setattr(Path, "read_bytes", fail)
        write_folder(cut_short, NEW, overwrite=False)
    assert load_tokenizer(cut_short).tokenizer.get_vocab_size() == 260


def test_finishing_a_save_changes_nothing_through_a_link(cut_short, tmp_path):
    shared = fill(tmp_path / "shared", OLD)
    (cut_short / TEMPLATE).parent.symlink_to((shared / TEMPLATE).parent)
    with pytest.raises(UsageError, match="not a valid tokenizer.json"):
        load_tokenizer(cut_short)
    assert_holds_only(shared, OLD)


def test_a_file_is_claimed_by_one_run_and_leaves_nothing(tmp_path):
    path = tmp_path / "out" / "checkpoint.jsonl"
    with working_on(path), pytest.raises(UsageError, match="Another run"), working_on(path):
        pytest.fail("two runs hold it")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_write_that_the_system_cuts_short_leaves_the_earlier_result(tmp_path):
    code = """
import resource, sys
from pathlib import Path
from hf_compress_bpe.tokenizer.saving import UsageError, write_folder
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for name in ("old", "new"):
    try:
        write_folder(Path(sys.argv[1], name), {"tokenizer.json": bytes(5000)}, overwrite=True)
    except UsageError as error:
        print(error)
"""
    folder = fill(tmp_path / "old", OLD)
    assert run_python(code, tmp_path).count("File too large") == 2
    assert_holds_only(folder, OLD)
    assert list(tmp_path.iterdir()) == [folder]


RACE = """
import json, multiprocessing, sys
from pathlib import Path
from hf_compress_bpe.tokenizer.saving import UsageError, write_folder

def run(name):
    files = dict.fromkeys(["tokenizer.json", "tokenizer_config.json", "vocab.json"], name.encode())
    for round in range(10):
        barrier.wait(60)
        try:
            write_folder(Path(sys.argv[1], str(round)), files, overwrite=sys.argv[2] == "True")
        except UsageError as error:
            sys.stdout.write(json.dumps([round, name, str(error)]) + "\\n")
            sys.stdout.flush()

context = multiprocessing.get_context("fork")
barrier = context.Barrier(3)
runs = [context.Process(target=run, args=(name,)) for name in "abc"]
[process.start() for process in runs]
[process.join() for process in runs]
assert [process.exitcode for process in runs] == [0, 0, 0]
"""


@pytest.mark.slow
@pytest.mark.parametrize("overwrite", [False, True])
def test_runs_aimed_at_one_folder_never_mix(tmp_path, overwrite):
    for round in range(0, 10, 2):
        fill(tmp_path / str(round), {})
    refusals = [json.loads(line) for line in run_python(RACE, tmp_path, overwrite).splitlines()]
    assert len(refusals) == (0 if overwrite else 20)
    for round in range(10):
        folder = tmp_path / str(round)
        assert_holds_only(folder, dict.fromkeys(FLAT, (folder / "vocab.json").read_bytes()))
    for round, name, message in refusals:
        assert "already holds a tokenizer" in message
        assert (tmp_path / str(round) / "vocab.json").read_text() != name


def test_atomic_file_replaces_only_on_success(tmp_path):
    path = tmp_path / "new" / "report.html"
    with atomic_file(path) as temporary:
        temporary.write_bytes(b"first")
        assert temporary.suffix == ".html" and not path.exists()
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as temporary:
        temporary.write_bytes(b"half")
        raise KeyboardInterrupt
    assert_holds_only(path.parent, {"report.html": b"first"})
    with atomic_file(path) as temporary:
        temporary.write_bytes(b"second")
    assert_holds_only(path.parent, {"report.html": b"second"})
