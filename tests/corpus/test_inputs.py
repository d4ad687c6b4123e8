"""What may be passed as a corpus: paths, folders, globs and Python objects."""

import re
import sys
from pathlib import Path

import datasets
import numpy
import pandas
import pyarrow
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.corpus.inputs import as_inputs
from hf_compress_bpe.corpus.log import ReadStats
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from tests.support.reading import (  # noqa: F401
    after_reading,
    jsonl,
    read,
    refused,
    with_warnings,
    write_fixture,
)

LONG = "Words about the data.\n" * 50


def left_out(data):
    return after_reading(data).log.passed_over


def test_a_tree_of_source_code(write):
    code = {"src/Makefile": "all:", "src/b.c": "int b;\n" * 9, "src/package.json": '{"e": 1}'}
    code |= {"src/test/c.py": "c", "src/test/test.txt": "t", "src/z.txt": "z"}
    write({**code, "src/.git/config": "x", "src/__pycache__/a.pyc": "\0\0", "src/train.py": ""})
    assert read("src") == list(code.values())
    source = after_reading("src")
    assert (source.size_hint, source.stats) == (78, ReadStats(6, 78, empty_rows=1))
    assert source.log.passed_over == {"hidden files and folders": 2}
    write({"src/rows.csv": "id,text\n1,a\n"})
    refused("src", "rows.csv looks like rows")


@pytest.mark.parametrize(
    "beside",
    [
        {"package.json": '{"name": "x", "version": "1.0"}'},
        {"metadata.jsonl": '{"title": "The first one", "year": 1999}\n' * 2},
        {"index.json": '[{"file": "d/1.txt"}, {"file": "d/2.txt"}]'},
        {"labels.csv": "file,label\n1.txt,0\n"},
        {"settings.json": '{\n// a comment\n"a": 1}'},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_table_without_text_is_refused_with_advice_that_works(write, beside):
    write({f"d/{name}": text for name, text in {"1.txt": LONG, "2.txt": "b", **beside}.items()})
    refused("d", f"{next(iter(beside))}.*on_error='skip'")
    assert read("d", "Such files are left out", on_error="skip") == [LONG, "b"]


def test_each_file_of_a_folder_is_read_by_its_extension(write):
    write({"d/a.jsonl": '{"text": "a"}', "d/b.csv": "text\nb", "d/c.txt": "c"})
    assert (read("d"), Source("d").size_hint) == (["a", "b", "c"], None)
    write({"d/make.py": "x"})
    texts, (warning,) = with_warnings(lambda: list(Source("d").texts()))
    assert texts == ["a", "b", "c", "x"] and "make.py is read as plain text" in warning
    assert read(re.search("such as '(.*)'", warning)[1]) == ["a"]


def test_binary_files_and_broken_links_are_named_or_skipped(write):
    write({"d/a.c": "a", "d/b.o": "\0\0\0\0"})
    Path("d/c.c").symlink_to("gone")
    Path("d/loop").symlink_to(".")
    refused("d", r"b\.o is a binary file.*on_error='skip'")
    assert read("d", on_error="skip") == ["a"]
    assert after_reading("d", on_error="skip").stats.skipped == 2


@pytest.mark.parametrize("name", ["README.md", "readme.txt", "LICENSE", "CITATION.cff"])
def test_a_readme_beside_rows_is_left_out_unless_it_is_named(write, name):
    write({f"d/{name}": LONG, "d/data/rows.jsonl": jsonl("r"), "d/citation.jsonl": jsonl("c")})
    assert read("d") == read("d/**", text_column="text") == ["c", "r"]
    assert left_out("d") == {"READMEs and licences beside rows": 1}
    assert read([f"d/{name}", "d/data"]) == [LONG, "r"]
    assert Source("d").reads(Path("d", name))


@pytest.mark.parametrize(
    ("train", "other"),
    [
        ("data/train-00000-of-00001.jsonl", "data/test-00000-of-00001.jsonl"),
        ("en/train/0.jsonl", "en/validation/0.jsonl"),
        ("Wiki_Train.jsonl", "Wiki_Dev.jsonl"),
        ("data.jsonl", "test.jsonl"),
        ("train.jsonl", "valid.json"),
    ],
)
def test_held_out_splits_are_left_out_unless_they_are_named(write, train, other):
    write({f"d[1]/{train}": jsonl("a"), f"d[1]/{other}": jsonl("b")})
    assert read("d[1]") == read("d*/**/*.json*") == ["a"]
    assert left_out("d[1]") == {"files of held-out splits": 1}
    assert read(["d[1]", f"d[1]/{other}"]) == ["a", "b"]


def test_what_is_a_held_out_split(write):
    write({"a/corpus.txt": "a", "a/corpus_test.txt": "b"})
    write({f"b/wiki.{split}.raw": f"{split} text\n" * 30_000 for split in ("train", "test")})
    write({"c/test.jsonl": jsonl("a"), "c/valid.jsonl": jsonl("b"), "c/LICENSE": "Free"})
    write({"test/contest.txt": "a", "test/dev/x.txt": "b", "test/the acid test.txt": "c"})
    assert (read("a"), read("b")) == (["a"], ["train text\n" * 30_000])
    assert (read("c"), read("test")) == (["a", "b"], ["a", "b", "c"])


def test_shards_of_a_held_out_split_are_left_out_and_listed(write):
    for split in ("train", "test"):
        hcb.count(iter([f"{split} words"]), f"d/{split}.parquet", show_progress=False)
    corpus = hcb.train("d", 258, show_progress=False).record["corpus"]
    assert (corpus["bytes"], corpus["passed_over"]) == (11, {"files of held-out splits": 1})


def test_saved_data_sets(write):
    rows = datasets.Dataset.from_dict({"id": ["x", "y"], "text": ["a", "b"]})
    rows.save_to_disk("all/one")
    datasets.DatasetDict(train=rows, test=rows.select([0])).save_to_disk("all/splits")
    for data in ("all/one", "all/one/*", sorted(Path("all/one").iterdir()), "all/splits"):
        assert read(data) == ["a", "b"]
    assert read("all", text_column="id") == ["x", "y"] * 2
    assert left_out("all/splits") == {"splits named 'test'": 1}
    Path("all/splits/dataset_dict.json").unlink()
    assert (read("all/splits"), read("all/splits/test")) == (["a", "b"], ["a"])
    arrow_file = next(Path("all/one").glob("*.arrow"))
    assert read(arrow_file) == ["a", "b"] and Source("all").reads(arrow_file)
    arrow_file.write_bytes(b"\xff" * 9)
    refused("all/one", "Cannot read the data set in all/one")


def test_a_repeated_file_is_read_once(write):
    write({"d/a.txt": LONG, "d/b.txt": "b", "d/copy.txt": LONG, "e/a.txt": LONG})
    for data in ("d", ["d", "d"], ["d", "e"], ["d/a.txt", "./d/a.txt", "d/b.txt"]):
        assert read(data) == [LONG, "b"]
    assert left_out("d") == {"files that repeat another": 1}
    with pytest.raises(UsageError, match="e/a.txt is the same as d/a.txt.*Give each input once"):
        hcb.count({"x": "d", "y": "e"}, "a.parquet", show_progress=False)


def test_an_earlier_output_in_the_input(write):
    write({"books/a.txt": "a", "books/tokenizer/training_record.json": "{}"})
    refused("books", "books/tokenizer holds a saved tokenizer")
    assert read("books/*.txt") == ["a"]


def test_a_file_on_standard_input_counts_as_read(monkeypatch, write):
    with Path(write({"a.txt": "a"})).open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert Source("-").reads(Path("a.txt"))


def test_globs(write):
    write({"d/a.txt": "a", "d/e/b.txt": "b", "d/e/c.md": "c", "x[1].txt": "x"})
    assert read("d/*.txt") == read(Path("d").glob("*.txt")) == ["a"]
    assert read("d/**/*.txt") == ["a", "b"]
    assert read("d/**") == read("d/*") == ["a", "b", "c"]
    assert read("x[1].txt") == ["x"]


def test_a_list_holds_paths_or_texts(write):
    write({"a.txt": "A", "b": "B"})
    assert read(["a.txt", "b"]) == read([Path("a.txt"), "b"]) == ["A", "B"]
    assert read(iter(["c.txt", "b"])) == ["c.txt", "b"]
    for texts in (["a cat", "b", "a dog"], ["/", "."], ["a.txt", "two\nlines"]):
        assert read(texts) == texts


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("some text", "no file or folder 'some text'.*put it in a list"),
        ("", "no file or folder"),
        ("long text\n" * 9000, "put it in a list"),
        ("owner/name", "hf://datasets/owner/name"),
        (["a.txt", "typo"], r"'typo'.*iter\(texts\)"),
        (["typo.jsonl.gz"], "typo.jsonl.gz"),
        (["dtaa/train"], "dtaa/train"),
        (as_inputs(["typo"]), "no file or folder 'typo'.$"),
        (Path("typo"), "no file or folder"),
        ("*.md", "No file matches"),
        ("hidden", "holds no files"),
        ("https://example.com/a.txt", "is a URL"),
        ("hf://datasets/name", "OWNER/NAME"),
        (b"a.txt", "type bytes"),
        (None, "type NoneType"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_fail_before_any_reading(write, data, message):
    write({"a.txt": "A", "hidden/.a": "a"})
    with pytest.raises(UsageError, match=message):
        Source(data)


def test_a_column_name_cannot_steer_the_terminal():
    with pytest.raises(UsageError) as raised:
        read([{"\x1b[2J": "a a", "b": "b"}])
    assert "\x1b" not in str(raised.value)


@pytest.mark.parametrize("option", [{"documents": "lines"}, {"on_error": "x"}, {"text_column": 1}])
def test_options_are_checked(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        ReadOptions(**option)


def one_dict_filled_again():
    row = {}
    for row["text"] in ("a a", "b b"):
        yield row


@pytest.mark.parametrize(
    "data",
    [
        ("a a", "b b"),
        [["a a"], ("b b", None)],
        [b"a a", b"b b"],
        [[{"text": "a a"}], [{"text": "b b"}]],
        [{"id": [1, 2], "text": ["a a", "b b"]}],
        {"text": ["a a", "b b"]},
        one_dict_filled_again(),
        numpy.array(["a a", "b b"]),
        pandas.Series(["a a", None, "b b"], dtype="string"),
        pandas.DataFrame(["a a", None, "b b"]),
        iter([pandas.DataFrame({"text": [text]}) for text in ("a a", "b b")]),
        pyarrow.array(["a a", None, "", "b b"]),
        pyarrow.array(["left out", "a a", "b b"]).dictionary_encode()[1:],
        pyarrow.table({"text": [b"a a", b"b b"], "image": [b"\x89PNG" * 9] * 2}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_objects(data):
    assert read(data) == ["a a", "b b"]


def test_empty_rows_are_counted_and_a_bad_one_is_named():
    rows = ["a b", None, float("nan"), "c\ud83d"]
    refused(rows, r"row 3 .*U\+D83D")
    source = Source(rows, ReadOptions(on_error="replace"))
    for _ in range(2):
        assert list(source.texts()) == ["a b", "c\ufffd"]
        assert source.stats == ReadStats(documents=2, bytes=7, empty_rows=2, replaced=1)


@pytest.mark.parametrize("data", [[], [""], [None], iter([]), pyarrow.table({"text": [""]})])
def test_an_empty_corpus_is_an_error(data):
    refused(data, "no text")


def test_data_sets():
    dataset = datasets.Dataset.from_dict({"id": ["x", "y", "z"], "text": ["a", None, "b"]})
    for data in (
        dataset,
        dataset["text"],
        dataset.with_format("numpy"),
        dataset.iter(2),
        dataset.select([2, 0]).sort("id"),
        dataset.to_iterable_dataset().map(lambda row: row),
        [dataset.select([0]), dataset.select([2])],
        datasets.DatasetDict(test=dataset.select([0]), train=dataset),
    ):
        assert read(data) == ["a", "b"]
    assert read(dataset.with_transform(lambda batch: {"text": batch["id"]})) == ["x", "y", "z"]
    refused(datasets.DatasetDict(a=dataset, b=dataset), "splits: a, b")
