"""A report takes the place of no other kind of file."""

import shutil

import pytest

from tests.support.reference_metrics import letter_tokenizer


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("command", "flag"), [("measure", "--csv"), ("measure", "--html"), ("audit", "--html")]
)
def test_a_report_replaces_only_a_report(cli, tmp_path, command, flag):
    (model := tmp_path / "model").mkdir()
    letter_tokenizer().save(str(model / "tokenizer.json"))
    (corpus := tmp_path / "a.txt").write_text("ab cd")

    def report(path, *options):
        basic = ("--metrics", "basic") if command == "measure" else ()
        return cli(
            command, model / "tokenizer.json", "--data", corpus, flag, path, *basic, *options
        )

    other = shutil.copytree(model, tmp_path / "other")
    (other / "corpus.csv").write_text("tokenizer,data,notes\ngpt2,web,mine\n")
    (other / "notes.html").write_text('<!doctype html>\n<html lang="en">\n<head>\n<title>Mine')
    before = contents(other)
    for name in ("corpus.csv", "notes.html", "tokenizer.json"):
        refused = report(other / name)
        assert refused.code == 1 and "--overwrite" in refused.stderr
    assert contents(other) == before

    assert report(other / "notes.html", "--overwrite").code == 0
    assert (other / "notes.html").read_bytes() != before["notes.html"]
    assert report(other / "notes.html").code == 0
    (tmp_path / "empty").touch()
    assert report(tmp_path / "empty").code == 0
    assert report(corpus, "--overwrite").code == 1
