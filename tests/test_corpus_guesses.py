"""Where a file or folder can be read in two ways, the right text is read or the user is told."""

import bz2
import gzip
import json
import lzma
import random
import shutil
import sys
from pathlib import Path

import datasets
import pyarrow.parquet
import pytest
import zstandard

from hf_compress_bpe.corpus.inputs import as_inputs
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from tests.reading import advised_glob, jsonl, read, write_fixture  # noqa: F401

TEXTS = ["a river stone", "moss, on it"]
TABLES = {
    "jsonl": jsonl(TEXTS),
    "json": json.dumps([{"id": "x", "text": text} for text in TEXTS], indent=1),
    "csv": "id,text\n" + "".join(f'x,"{text}"\n' for text in TEXTS),
    "tsv": "id\ttext\n" + "".join(f"x\t{text}\n" for text in TEXTS),
}
LONG = "Words about the data.\n" * 50
NOTEBOOK = json.dumps({"cells": [{"outputs": [{"text": [LONG]}]}]}, indent=1)


@pytest.mark.parametrize("name", ["a.{}.00", "a.{}-00001.gz", "a.dat", "a.txt", "A.{}.BAK"])
@pytest.mark.parametrize("kind", TABLES)
def test_a_named_column_means_rows_and_without_one_there_is_a_warning(write, name, kind):
    name, content = name.format(kind), TABLES[kind].encode()
    write({name: gzip.compress(content) if name.endswith("gz") else content})
    assert read(name, text_column="text") == TEXTS
    assert read(name, "looks like rows.*text_column") == [TABLES[kind]]


def test_a_named_column_that_is_not_there(write):
    write({"a.dat": TABLES["jsonl"], "a.csv.01": "x,later rows\n", "b.md": LONG})
    for name in ("a.dat", "a.csv.01"):
        with pytest.raises(UsageError, match="has no column 'txet'"):
            read(name, text_column="txet")
    assert read("b.md", "text_column='text' does not apply to b.md", text_column="text") == [LONG]
    assert read(["b.md", "a.dat"], text_column="text") == [LONG, *TEXTS]


@pytest.mark.parametrize(
    ("name", "content"), [("README.md", LONG), ("a.ipynb", NOTEBOOK), ("make.py", LONG)]
)
@pytest.mark.parametrize("kind", TABLES)
def test_rows_beside_a_larger_file_are_rows(write, kind, name, content):
    write({f"d/{name}": content, f"d/rows.{kind}": TABLES[kind]})
    assert read("d", f"{name} is read as plain text") == [content, *TEXTS]
    assert read(advised_glob("d")) == TEXTS


def test_rows_in_source_code_stay_text_with_a_warning(write):
    files = {"d/a.py": LONG, "d/b.py": LONG + "#", "d/package.json": '{"name": "x"}'}
    write(files)
    assert read("d") == list(files.values())
    write({"d/rows.jsonl": TABLES["jsonl"]})
    assert read("d", "rows.jsonl looks like rows") == [*files.values(), TABLES["jsonl"]]


@pytest.mark.parametrize(
    "beside",
    [
        {"1.json": '{"url": "http://a.b/1", "width": 3}', "2.json": '{"url": "http://a.b/2"}'},
        {"1.json": '{"title": "The first one", "year": 1999}'},
        {"metadata.json": '{"source": "a site", "licence": "free to use"}'},
        {"metadata.jsonl": '{"title": "The first one"}\n{"title": "The other one"}\n'},
        {"index.json": '[{"file": "1.txt", "label": 0}, {"file": "2.txt", "label": 1}]'},
        {"labels.csv": "file,label\n1.txt,0\n"},
        {"package-lock.json": json.dumps({"name": "x", "packages": {"a": {"v": "1" * 999}}})},
        {"settings.json": '{\n// a comment\n"a": 1}'},
    ],
    ids=lambda files: next(iter(files)),
)
def test_metadata_beside_text_is_refused_with_advice_that_works(write, beside):
    write({f"d/{name}": text for name, text in {"1.txt": LONG, "2.txt": "b", **beside}.items()})
    for data in ("d", "d/*", sorted(Path("d").iterdir())):
        with pytest.raises(UsageError, match=f"{next(iter(beside))}.*on_error='skip'"):
            read(data)
        assert read(data, "Such files are left out", on_error="skip") == [LONG, "b"]


def test_a_table_of_text_beside_text_files_is_still_read(write):
    write({"d/a.txt": "a", "d/b.jsonl": '{"n": 1, "review": "good stuff"}\n' * 2})
    assert read("d", "the column 'review'") == ["a", "good stuff", "good stuff"]
    assert read("d", text_column="review") == ["a", "good stuff", "good stuff"]


def test_a_licence_beside_rows_with_a_named_column(write):
    write({"d/LICENSE": "Permission is granted, free of charge\n", "d/a.jsonl": TABLES["jsonl"]})
    with pytest.raises(UsageError, match="LICENSE has no column.*on_error='skip'"):
        read("d", text_column="text")
    assert read("d", "LICENSE", text_column="text", on_error="skip") == TEXTS


def test_a_fault_after_the_first_row_cannot_be_skipped(write):
    write({"a.json": '[{"text": "a"}, {"text": b}]', "b.txt": "b"})
    with pytest.raises(UsageError, match="not valid JSON.*Correct the file.$"):
        read(["a.json", "b.txt"], on_error="skip")


@pytest.mark.parametrize(
    ("train", "other"),
    [
        ("data/train-00000-of-00001.jsonl", "data/test-00000-of-00001.jsonl"),
        ("en/train/0.jsonl", "en/validation/0.jsonl"),
        ("Wiki_Train.jsonl", "Wiki_Dev.jsonl"),
    ],
)
def test_a_folder_with_several_splits_says_how_to_take_one(write, train, other):
    write({f"d[1]/{train}": jsonl(["a"]), f"d[1]/{other}": jsonl(["b"])})
    assert sorted(read("d[1]", f"several splits.*{other}")) == ["a", "b"]
    assert read(advised_glob("d[1]")) == ["a"]


def test_names_that_only_resemble_splits(write):
    write({"test/train/a.txt": "a", "test/train/contest.txt": "b", "test/train/trains.txt": "c"})
    assert read("test") == ["a", "b", "c"]


def test_a_saved_data_set_is_read_through_datasets(write):
    rows = datasets.Dataset.from_dict({"id": ["x", "y"], "text": TEXTS})
    rows.save_to_disk("all/one")
    datasets.DatasetDict(train=rows, test=rows.select([0])).save_to_disk("all/splits")
    for data in ("all/one", "all/one/*", sorted(Path("all/one").iterdir()), "all/splits/train"):
        assert read(data) == read(data, on_error="skip") == TEXTS
    assert read("all", text_column="id") == ["x", "y"] * 2
    source = Source("all/splits")
    assert list(source.texts()) == TEXTS
    assert source.account.passed_over == {"splits named 'test'": 1}
    next(Path("all/one").glob("*.arrow")).write_bytes(b"\xff" * 9)
    with pytest.raises(UsageError, match="Cannot read the data set in all/one"):
        read("all/one")


SAID = ['"I never went.', "next", 'it ended."']


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("row", ["{}\t1", "good\t{}", "7\t{}\ta title"])
def test_quotes_in_separate_rows_of_a_tsv_do_not_join_them(write, row, end):
    lines = [row.format(text) + end for text in ["text", *SAID, "last"]]
    write({"a.tsv": "".join(lines)})
    assert read("a.tsv", "line 2 opens a quote.*as rows") == [*SAID, "last"]


def test_quoted_cells_keep_their_lines(write):
    code, long = "def f():\n\treturn 1", "line\n" * 3000
    write({"a.tsv": f'id\ttext\n1\t"{code}"\n2\t"{long}"\n3\t"a\nb"\n4\tc\td\n'})
    assert read("a.tsv", "as one row", on_error="skip") == [code, long, "a\nb"]
    with pytest.raises(UsageError, match="line 3007 does not"):
        read("a.tsv", "")
    write({"a.csv": "text,n\n" + "".join(f"{text},1\n" for text in SAID)})
    assert len(read("a.csv", "opens a quote.*as one row")) == 1


def test_a_tsv_with_a_quote_that_never_closes_keeps_every_row(write):
    texts = ['"open', *(f"row {number}" for number in range(3000))]
    write({"a.tsv": "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)})
    assert read("a.tsv") == texts


@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize(
    "row", ["Nice plot, content, and cast", "content, mostly", "Small print;Text;Bad ink"]
)
def test_a_row_of_a_single_column_is_not_its_header(write, row, place):
    texts = ["Loved it", "Too long, too dull", "Fine", "Never again"]
    texts.insert(place, row)
    write({"a.csv": "\n".join(["comment", *texts])})
    assert read("a.csv", "the one column 'comment'") == texts
    assert read("a.csv", text_column="comment") == texts
    write({"a.csv": "\n".join(["Customer comment", *texts])})
    with pytest.raises(UsageError, match="Cannot tell which column"):
        read("a.csv")


def test_a_title_is_left_out_with_a_word(write):
    write({"a.csv": "Reviews\n" + TABLES["csv"], "b.csv": "Reviews\nname,review\nx,a\ny,b\n"})
    assert read("a.csv", "Line 2 of a.csv is taken as its header") == TEXTS
    assert read("a.csv", text_column="text") == TEXTS
    with pytest.raises(UsageError, match="'name', 'review', or 'Reviews'"):
        read("b.csv")


POSTS = [f"This is post number {number}." for number in range(20)]


@pytest.mark.parametrize(
    ("inside", "column"),
    [
        ({"posts": [{"id": 1, "content": text} for text in POSTS]}, "posts.content"),
        ({"posts": [{"message": text} for text in POSTS]}, "posts.message"),
        ({"lines": POSTS}, "lines"),
        ({"data": {"posts": [{"text": text} for text in POSTS]}}, "data.posts.text"),
    ],
)
def test_a_title_does_not_stand_for_the_rows_beside_it(write, inside, column):
    export = json.dumps({"content": "An export", **inside})
    write({"a.json": export, "a.jsonl": export})
    with pytest.raises(UsageError, match=f"text_column='{column}'"):
        read("a.json")
    assert read("a.jsonl", f"text_column='{column}'") == ["An export"]
    assert read("a.json", text_column=column) == read("a.jsonl", text_column=column) == POSTS


def test_an_article_with_comments_is_still_the_article(write):
    write({"a.json": json.dumps({"text": LONG, "comments": [{"text": text} for text in POSTS]})})
    assert read("a.json") == [LONG]


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}
THIRDS = [random.Random(seed).randbytes(60_000).hex() + " " * 2_000_000 for seed in range(3)]


@pytest.mark.parametrize("packer", PACKERS)
def test_joined_streams_are_read_whole_or_not_at_all(write, packer):
    first, second, third = (PACKERS[packer](text.encode()) for text in THIRDS)
    padding = b"" if packer == "zst" else bytes(8)
    write({"a.txt": padding.join([first, PACKERS[packer](b""), second, third, b""])})
    assert read("a.txt") == ["".join(THIRDS)]
    # A zstd frame need not have a checksum, so only its header is sure to show damage.
    for at in (0, 2) if packer == "zst" else (0, 2, 12, 40):
        write({"a.txt": first + second[:at] + b"\xaa" * 4 + second[at + 4 :] + third})
        with pytest.raises(UsageError, match="damaged|truncated"):
            read("a.txt", on_error="skip")
    write({"a.txt": first + second[:3]})
    with pytest.raises(UsageError, match="damaged|truncated"):
        read("a.txt")


@pytest.mark.parametrize("magic", range(0x184D2A50, 0x184D2A60))
def test_zstd_may_start_with_any_skippable_frame(write, magic):
    skippable = magic.to_bytes(4, "little") + (3).to_bytes(4, "little") + b"abc"
    write({"a.jsonl.zst": (skippable + zstandard.compress(TABLES["jsonl"].encode())) * 2})
    assert read("a.jsonl.zst") == TEXTS * 2


def test_chat_rows_with_mixed_keys_give_their_contents(write):
    call = {"role": "assistant", "content": TEXTS[1], "tool_calls": [{"name": "f"}]}
    chats = [[{"role": "user", "content": TEXTS[0]}, call], [{"content": "7", "name": "x"}]]
    write({"a.jsonl": "".join(json.dumps({"messages": chat}) + "\n" for chat in chats)})
    rows = datasets.load_dataset("json", data_files="a.jsonl", cache_dir="cache", split="train")
    rows.to_parquet("a.parquet")
    rows.save_to_disk("saved")
    shutil.rmtree("cache")
    table = pyarrow.parquet.read_table("a.parquet")
    for data in ("a.jsonl", rows, rows.to_iterable_dataset(), "a.parquet", table, "saved"):
        assert read(data) == read(data, text_column="messages.content") == [*TEXTS, "7"]
        with pytest.raises(UsageError, match="text_column='messages.content'"):
            read(data, text_column="messages")


def test_a_closed_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(UsageError, match="Standard input is closed"):
        read(as_inputs(["-"]))
