"""Names of files, and rows with their syntax, are not taken for text."""

import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy
import pandas
import pytest

from hf_compress_bpe.corpus.inputs import as_inputs
from hf_compress_bpe.errors import UsageError
from tests.support.reading import advised_glob, jsonl, read, refused, write_fixture  # noqa: F401

TEXTS = [f"Stone {number} lay in the river." for number in range(30)]


@pytest.mark.parametrize("wrap", [iter, numpy.array, pandas.Series, lambda paths: [paths]])
@pytest.mark.parametrize("name", ["books/{}.txt", "my book {}"])
def test_paths_that_arrive_as_texts(write, wrap, name):
    files = {name.format(number): text for number, text in enumerate(TEXTS)}
    write(files)
    refused(wrap(list(files)), "is paths or addresses.*Path objects")
    refused([{"text": name} for name in files], "holds names.*text_column")
    assert read([{"name": name} for name in files], text_column="name") == list(files)
    assert read(list(map(Path, files))) == TEXTS


def test_words_are_not_names():
    words = ["and/or", "river", "e.g.", "stone", "3.5", "moss"]
    assert read(iter(words)) == words


def test_addresses_and_a_text_column_of_json_may_be_what_is_wanted():
    addresses = [f"https://moss.org/{number}" for number in range(30)]
    assert read(iter(addresses), "is paths or addresses") == addresses
    rows = jsonl(TEXTS).splitlines()
    assert read([{"text": row} for row in rows], "holds JSON") == rows


def test_paths_on_standard_input(monkeypatch, write):
    write({"books/a.txt": "a", "books/b.txt": "b"})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"books/a.txt\nbooks/b.txt\n")))
    refused(as_inputs(["-"]), "standard input is paths")


@pytest.mark.parametrize("options", [{}, {"text_column": "text"}])
@pytest.mark.parametrize("rows", [jsonl(TEXTS), "id;text\n" + "1;a stone\n" * 30])
def test_an_open_file_of_rows(rows, options):
    refused(io.StringIO(rows), "looks like rows.*in a column", **options)
    assert "".join(read(({"row": row} for row in io.StringIO(rows)), text_column="row")) == rows


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.csv", "document,passage\n" + "file_1.pdf,Some real text\n" * 3, "document"),
        ("a.jsonl", '{"content": "text/html", "html": "Some real text"}\n' * 3, "content"),
        ("a.jsonl", '{"id": 1, "label": "sport"}\n' * 3, "label"),
        ("a.jsonl", jsonl([json.dumps([{"role": "user"}])] * 3, "body"), "body"),
    ],
)
def test_a_guessed_column_that_holds_no_text(write, name, content, column):
    write({name: content})
    refused(name, f"column '{column}' .*text_column")
    assert len(read(name, text_column=column)) == 3


def test_a_column_of_words_may_be_a_word_list(write):
    write({"a.csv": "word\nriver\nstone\nmoss\n"})
    assert read("a.csv", "names or labels") == ["river", "stone", "moss"]


def test_a_table_in_chunks(write):
    pandas.DataFrame({"id": range(30), "text": TEXTS}).to_csv("a.csv")
    assert read(pandas.read_csv("a.csv", chunksize=7)) == TEXTS


@pytest.mark.parametrize(("name", "start"), [("xab", 'e."}\n'), ("a.txt", "# An export\n")])
def test_json_lines_after_another_line(write, name, start):
    write({name: start + jsonl(TEXTS)})
    refused(name, "looks like rows")
    assert read(name, text_column="text", on_error="skip") == TEXTS


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.txt", "Images, text, and sound"), ("a.md", "id | text\n--|--"), ("a.json.md", "Notes")],
)
def test_prose_that_starts_like_a_header_stays_prose(write, name, start):
    essay = "\n".join([start, *TEXTS])
    write({f"d/{name}": essay, "d/b.jsonl": jsonl(TEXTS)})
    assert read([f"d/{name}", "d/b.jsonl"], text_column="text") == [essay, *TEXTS]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.01", "a.tar.ab"])
def test_a_tar_archive_without_a_signature(write, name):
    write({"a.txt": "\n".join(TEXTS * 200)})
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add("a.txt")
    write({name: packed.getvalue()[2048:]})
    with pytest.raises(UsageError, match="a tar archive"):
        read(name)


def test_advice_names_a_glob_only_if_it_works(write):
    write({"a/notes.md": "x", "a/1.jsonl": jsonl(TEXTS), "a/2.csv": "text\none more"})
    assert read(advised_glob("a").split("' '")) == ["one more", *TEXTS]
    write({"b/rows": jsonl(TEXTS), "b/notes.md": "b"})
    assert read("b", "name those files alone") == ["b", *TEXTS]


def test_splits_with_any_suffix_but_not_scripts(write):
    write({f"d/wiki.{split}.raw": f"{split} text\n" * 30_000 for split in ("train", "test")})
    assert read("d") == ["train text\n" * 30_000]
    write({"src/train.py": "a" * 9, "src/test.py": "b", "src/test/a.txt": "c", "src/z.txt": "d"})
    assert read("src") == ["b", "c", "a" * 9, "d"]


def test_an_earlier_output_in_the_input(cli, write):
    write({"books/a.txt": " ".join(TEXTS)})
    train = ["train", "books", "--vocab-size", 260, "--output"]
    assert cli(*train, "books/tokenizer").code == 0
    outcome = cli(*train, "o")
    assert outcome.code == 1 and "books/tokenizer holds a saved tokenizer" in outcome.stderr
    assert cli("train", "books/*.txt", *train[2:], "o").code == 0


def test_a_file_on_standard_input_is_not_replaced(write):
    write({"a.parquet": " ".join(TEXTS)})
    command = [sys.executable, "-m", "hf_compress_bpe", "count", "-", "--output", "a.parquet"]
    with Path("a.parquet").open() as stdin:
        done = subprocess.run([*command, "--overwrite"], stdin=stdin, capture_output=True)
    assert b"also text to count" in done.stderr
    assert Path("a.parquet").read_text() == " ".join(TEXTS)
