"""What may be passed as a corpus: paths, folders, globs, Python objects and Hub addresses."""

from pathlib import Path

import numpy
import pandas
import pyarrow
import pytest

from hf_compress_bpe.corpus.inputs import as_inputs
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import ReadStats
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from tests.support.reading import write_fixture  # noqa: F401


def read(data, **options):
    return list(Source(data, ReadOptions(**options)).texts())


@pytest.fixture(scope="module")
def datasets():
    import datasets

    return datasets


def test_a_tree_of_source_code_is_all_text(write):
    code = {"src/Makefile": "all:", "src/b.c": "int b;\n" * 9, "src/c/d.json": '{"e": 1}'}
    write({**code, "src/.git/config": "x", "src/__pycache__/a.pyc": "\0\0", "src/empty.h": ""})
    source = Source("src")
    assert list(source.texts()) == list(code.values())
    assert source.files == [*map(Path, code), Path("src/empty.h")]
    assert source.size_hint == 75
    assert source.stats == ReadStats(documents=3, bytes=75, empty_rows=1)


def test_a_folder_of_data_is_read_by_extension(write):
    write({"d/a.jsonl": '{"text": "a"}', "d/b.csv": "text\nb", "d/c.txt": "c", "d/x.md": "x"})
    assert read("d") == ["a", "b", "c", "x"]
    assert Source("d").size_hint is None


def test_binary_files_and_broken_links_are_named_or_skipped(write):
    write({"d/a.c": "a", "d/b.o": "\0\0\0\0"})
    Path("d/c.c").symlink_to("gone")
    Path("d/loop").symlink_to(".")
    with pytest.raises(UsageError, match=r"b\.o is a binary file.*on_error='skip'"):
        read("d")
    source = Source("d", ReadOptions(on_error="skip"))
    assert (list(source.texts()), source.stats.skipped) == (["a"], 2)


def test_globs(write):
    write({"d/a.txt": "a", "d/e/b.txt": "b", "d/e/c.md": "c", "x[1].txt": "x", "y.parquet": ""})
    assert read("d/*.txt") == ["a"]
    assert read("d/**/*.txt") == ["a", "b"]
    assert read("d/**") == read("d/*") == ["a", "b", "c"]
    assert read("x[1].txt") == ["x"]
    assert read(Path("d").glob("*.txt")) == ["a"]
    assert Source("*").parquet_files == [Path("y.parquet")]


def test_a_list_holds_paths_or_texts(write):
    write({"a.txt": "A", "b": "B"})
    assert read(["a.txt", "b"]) == read([Path("a.txt"), "b"]) == ["A", "B"]
    assert read(iter(["c.txt", "b"])) == ["c.txt", "b"]
    for texts in (["a cat", "b", "a dog"], ["/", "."], ["a.txt", "two\nlines"], ["http://a.b/c"]):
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


def test_a_file_name_cannot_steer_the_terminal():
    with pytest.raises(UsageError) as raised:
        read([{"\x1b[2J": "a", "b": "b"}])
    assert "\x1b" not in str(raised.value)


@pytest.mark.parametrize("option", [{"documents": "lines"}, {"on_error": "x"}, {"text_column": 1}])
def test_options_are_checked(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        ReadOptions(**option)


@pytest.mark.parametrize(
    "data",
    [
        ("a a", "b b"),
        [["a a"], ("b b", None)],
        [b"a a", b"b b"],
        [{"id": "x", "text": "a a"}, {"id": "y", "text": "b b"}],
        [[{"text": "a a"}], [{"text": "b b"}]],
        [{"id": [1, 2], "text": ["a a", "b b"]}],
        {"text": ["a a", "b b"]},
        numpy.array(["a a", "b b"]),
        pandas.Series(["a a", None, "b b"], dtype="string"),
        pandas.DataFrame({"n": [1, 2, 3], "review": ["a a", None, "b b"]}),
        pyarrow.table({"n": [1, 2], "review": ["a a", "b b"]}),
        pyarrow.array(["a a", None, "b b"]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_objects(data):
    assert read(data) == ["a a", "b b"]


def test_empty_rows_are_counted_and_a_bad_one_is_named_at_once():
    rows = ["a b", None, float("nan"), "c\ud83d"]
    remaining = iter([*rows, "unread"])
    with pytest.raises(UsageError, match=r"row 3 .*U\+D83D"):
        read(remaining)
    assert list(remaining) == ["unread"]
    source = Source(rows, ReadOptions(on_error="replace"))
    for _ in range(2):
        assert list(source.texts()) == ["a b", "c\ufffd"]
        assert source.stats == ReadStats(documents=2, bytes=7, empty_rows=2, replaced=1)


@pytest.mark.parametrize("data", [[], [""], [None], iter([])])
def test_an_empty_corpus_is_an_error(data):
    with pytest.raises(UsageError, match="no text"):
        read(data)


def test_a_generator_is_read_lazily():
    texts = iter(["a", "b"])
    source = Source(texts)
    assert next(source.texts()) == "a"
    assert list(texts) == ["b"]


def test_data_sets(datasets):
    dataset = datasets.Dataset.from_dict({"id": ["x", "y", "z"], "text": ["a", None, "b"]})
    stream = dataset.to_iterable_dataset()
    for data in (
        dataset,
        dataset["text"],
        dataset.with_format("numpy"),
        dataset.iter(2),
        stream,
        stream.map(lambda row: row),
        [dataset.select([0]), dataset.select([2])],
        datasets.DatasetDict(test=dataset.select([0]), train=dataset),
    ):
        assert read(data) == ["a", "b"]
    assert read(dataset, text_column="id") == ["x", "y", "z"]
    assert read(dataset.with_transform(lambda batch: {"text": batch["id"]})) == ["x", "y", "z"]
    with pytest.raises(UsageError, match="columns: 'id', 'answer'"):
        read(dataset.rename_column("text", "answer"))
    with pytest.raises(UsageError, match="splits: a, b"):
        read(datasets.DatasetDict(a=dataset, b=dataset))
