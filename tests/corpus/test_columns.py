"""Where a file or folder can be read in two ways, the right text is read or the run stops."""

import bz2
import gzip
import json
import lzma
import random
import shutil
import sys
from pathlib import Path

import datasets
import pandas
import pyarrow.parquet
import pytest
import zstandard

import hf_compress_bpe as hcb
from hf_compress_bpe.corpus.inputs import as_inputs
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from tests.support.reading import advised_glob, jsonl, left_out, read, refused, write_fixture  # noqa: F401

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
def test_a_named_column_means_rows_and_without_one_they_are_refused(write, name, kind):
    name, content = name.format(kind), TABLES[kind].encode()
    write({name: gzip.compress(content) if name.endswith("gz") else content})
    assert read(name, text_column="text") == TEXTS
    refused(name, "looks like rows.*text_column.*on_error='skip'")
    refused(name, "has no column 'txet'", text_column="txet")
    write({"b.txt": LONG, "prose.md": content})
    assert read([name, "b.txt"], "Such files are left out", on_error="skip") == [LONG]
    assert read("prose.md") == [TABLES[kind]]


def test_json_named_as_text_is_read_once_it_is_renamed(write):
    write(dict.fromkeys(["a.txt", "a.json"], json.dumps(TEXTS)))
    for options in ({}, {"text_column": "text"}):
        refused("a.txt", r"looks like rows.*name in \.json", **options)
    assert read("a.json") == TEXTS


def test_a_named_column_that_is_not_there(write):
    write({"a.dat": TABLES["jsonl"], "a.csv.01": "x,later rows\n", "b.md": LONG})
    for name in ("a.dat", "a.csv.01"):
        with pytest.raises(UsageError, match="has no column 'txet'"):
            read(name, text_column="txet")
    assert read("b.md", "text_column='text' does not apply to b.md", text_column="text") == [LONG]
    assert read(["b.md", "a.dat"], text_column="text") == [LONG, *TEXTS]


@pytest.mark.parametrize(
    ("name", "content"), [("about.md", LONG), ("a.ipynb", NOTEBOOK), ("make.py", LONG)]
)
@pytest.mark.parametrize("kind", TABLES)
def test_rows_beside_a_larger_file_are_rows(write, kind, name, content):
    write({f"d/{name}": content, f"d/rows.{kind}": TABLES[kind]})
    assert read("d", f"{name} is read as plain text") == [content, *TEXTS]
    assert read(advised_glob("d")) == TEXTS


@pytest.mark.parametrize("name", ["README.md", "readme.txt", "LICENSE", "CITATION.cff"])
def test_a_readme_beside_rows_is_left_out_unless_it_is_named(write, name):
    write({f"d/{name}": LONG, "d/rows.jsonl": TABLES["jsonl"], "d/citation.jsonl": jsonl(["c"])})
    assert read("d") == read("d/**", text_column="text") == ["c", *TEXTS]
    assert left_out("d") == {"READMEs and licences beside rows": 1}
    assert read([f"d/{name}", "d/rows.jsonl"]) == [LONG, *TEXTS]
    assert Source("d").reads(Path("d", name))
    write({f"e/dev/{name}": LONG, "e/dev/z.txt": "y", "e/rows.jsonl": jsonl("c"), "e/z.txt": "z"})
    assert sorted(Source("e").texts()) == [LONG, "c", "y", "z"]


def test_settings_beside_prose_are_refused_or_skipped(write):
    write({"d/a.md": LONG, "d/config.json": '{"theme": "dark", "logo": "a.png"}'})
    refused("d", "config.json.*on_error='skip'")
    assert read("d", "left out", on_error="skip") == [LONG]


def test_rows_in_source_code_are_refused_or_skipped(write):
    files = {"d/a.py": LONG, "d/b.py": LONG + "#", "d/package.json": '{"name": "x"}'}
    write(files)
    assert read("d") == list(files.values())
    write({"d/rows.jsonl": TABLES["jsonl"]})
    refused("d", "rows.jsonl looks like rows")
    assert read("d", "left out", on_error="skip") == list(files.values())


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


def test_a_table_of_text_beside_text_files_needs_its_column_named(write):
    write({"d/a.txt": "a", "d/b.jsonl": '{"n": 1, "review": "good stuff"}\n' * 2})
    refused("d", "'n', 'review'.*text_column")
    assert read("d", text_column="review") == ["a", "good stuff", "good stuff"]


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
        ("data.jsonl", "test.jsonl"),
        ("train.jsonl", "valid.json"),
    ],
)
def test_held_out_splits_are_left_out_unless_they_are_named(write, train, other):
    write({f"d[1]/{train}": jsonl(["a"]), f"d[1]/{other}": jsonl(["b"])})
    assert read("d[1]") == read("d*/**/*.json*") == ["a"]
    assert left_out("d[1]") == {"files of held-out splits": 1}
    assert read(["d[1]", f"d[1]/{other}"]) == ["a", "b"]


def test_a_held_out_text_file(write):
    write({"d/corpus.txt": "a", "d/corpus_test.txt": "b"})
    assert read("d") == ["a"]


def test_held_out_splits_are_read_if_there_is_nothing_else(write):
    write({"d/test.jsonl": jsonl(["a"]), "d/valid.jsonl": jsonl(["b"]), "d/LICENSE": "Free"})
    assert read("d") == ["a", "b"]


def test_splits_that_were_saved_one_by_one(write):
    for split in ("train", "test"):
        datasets.Dataset.from_dict({"text": [split]}).save_to_disk(f"d/{split}")
    assert (read("d"), read("d/test")) == (["train"], ["test"])


def test_a_repeated_file_is_read_once(write):
    write({"d/a.txt": LONG, "d/b.txt": "b", "d/copy.txt": LONG, "e/a.txt": LONG})
    for data in ("d", ["d", "d"], ["d", "e"], ["d/a.txt", "./d/a.txt", "d/b.txt"]):
        assert read(data) == [LONG, "b"]
    assert left_out("d") == {"files that repeat another": 1}
    with pytest.raises(UsageError, match="e/a.txt is the same as d/a.txt.*Give each input once"):
        hcb.count({"x": "d", "y": "e"}, "a.parquet", show_progress=False)


def test_names_that_only_resemble_splits(write):
    write({"test/train/a.txt": "a", "test/train/contest.txt": "b", "test/train/trains.txt": "c"})
    write({"test/train/the acid test.txt": "d"})
    assert read("test") == ["a", "b", "d", "c"]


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
    for name in ("a.json", "a.jsonl"):
        refused(name, f"text_column='{column}'")
    assert read("a.jsonl", text_column="content") == ["An export"]
    assert read("a.json", text_column=column) == read("a.jsonl", text_column=column) == POSTS


def test_a_named_column_that_also_lies_further_in(write):
    write({"a.json": json.dumps({"text": "An export", "posts": [{"text": t} for t in POSTS]})})
    assert read("a.json", "text_column='posts.text'", text_column="text") == ["An export"]


def stored(method, name):
    def store(rows):
        getattr(pandas.DataFrame(rows), method)(
            name, **{"orient": "records"} if "json" in name else {}
        )
        return name

    return store


@pytest.mark.parametrize("guessed", ["text", "content"])
@pytest.mark.parametrize(
    "make",
    [
        list,
        stored("to_json", "a.json"),
        stored("to_csv", "a.csv"),
        stored("to_parquet", "a.parquet"),
        pandas.DataFrame,
        pyarrow.Table.from_pylist,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
    ],
    ids=["dicts", "json", "csv", "parquet", "pandas", "arrow", "data set", "stream"],
)
def test_a_guessed_column_that_holds_less_than_another(write, make, guessed):
    data = make([{guessed: "A title", "article": post} for post in POSTS])
    refused(data, f"'{guessed}' holds less text than 'article'.*text_column='article'")
    assert read(data, text_column="article") == POSTS
    assert read(data, text_column=guessed) == ["A title"] * len(POSTS)
    texts = ["Oh no", *POSTS]
    assert read(make([{guessed: text, "title": "A long title"} for text in texts])) == texts


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"content": ["A title"] * 20, "answer": POSTS, "n": [1] * 20}, "'answer' holds more text"),
        ({"answer": POSTS, "label": ["sport"] * 20}, "'label' holds labels"),
    ],
)
def test_a_dict_whose_text_is_in_doubt(write, table, message):
    def size(data, **options):
        return hcb.count(data, "a.parquet", overwrite=True, show_progress=False, **options)["bytes"]

    with pytest.raises(UsageError, match=f"{message}.*text_column.*iter"):
        size(table)
    assert size(table, text_column="answer") == len("".join(POSTS))
    sources = {name: cells for name, cells in table.items() if name != "n"}
    expected = sum(len("".join(cells)) for cells in sources.values())
    assert size({name: iter(cells) for name, cells in sources.items()}) == expected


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
