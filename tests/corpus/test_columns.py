"""One rule finds the text column, whatever holds the rows."""

import io
import json
import re
import sys
from pathlib import Path

import datasets
import numpy
import pandas
import pyarrow
import pytest

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from tests.support.reading import jsonl, parquet, read, refused, write_fixture  # noqa: F401

POSTS = [f"This is post number {number}." for number in range(30)]


def as_file(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


HOLDERS = {
    "dicts": list,
    "jsonl": lambda rows: as_file("a.jsonl", "\n".join(map(json.dumps, rows))),
    "json": lambda rows: as_file("a.json", json.dumps(rows)),
    "parquet": lambda rows: as_file("a.parquet", parquet(pyarrow.Table.from_pylist(rows))),
    "pandas": pandas.DataFrame,
    "arrow": pyarrow.Table.from_pylist,
    "data set": datasets.Dataset.from_list,
    "stream": lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
}
FLAT_HOLDERS = HOLDERS | {
    "csv": lambda rows: as_file("a.csv", pandas.DataFrame(rows).to_csv(index=False))
}


def advised(data):
    with pytest.raises(UsageError) as refusal:
        read(data)
    return re.search(r"text_column='(.*?)'", str(refusal.value))[1]


def rows_of(data, **options):
    """The texts that count as one document for the privacy rule."""
    return {
        getattr(text, "row", text).decode()
        for text, _ in Source(data, ReadOptions(**options)).parts()
    }


@pytest.mark.parametrize("hold", FLAT_HOLDERS.values(), ids=FLAT_HOLDERS)
def test_the_rule(write, hold):
    for column in ("text", " Text", "body"):
        assert read(hold([{"id": "x", column: post, "n": 1} for post in POSTS])) == POSTS
    assert read(hold([{"content": "Two words", "text": post} for post in POSTS])) == POSTS
    assert read(hold([{"review": post} for post in POSTS])) == POSTS
    for other in ({"n": 1}, {"body": "a", "content": "b"}):
        data = hold([{**other, "review": post} for post in POSTS])
        refused(data, "Cannot tell which column.*'review'.*text_column")
        assert read(data, text_column="REVIEW") == POSTS
    refused(data, "has no column 'txet'.*'review'", text_column="txet")


@pytest.mark.parametrize("form", ["dicts", "jsonl", "json", "a file each"])
def test_a_bare_list_of_messages_is_one_document(write, form):
    chats = [[{"role": "user", "content": post} for post in POSTS[at : at + 3]] for at in (0, 3)]
    if form == "a file each":
        write({f"chats/{number}.json": json.dumps(chat) for number, chat in enumerate(chats)})
    data = "chats" if form == "a file each" else HOLDERS[form](chats)
    assert read(data) == POSTS[:6]
    assert rows_of(data) == {"".join(POSTS[:3]), "".join(POSTS[3:6])}


def test_a_chat_whose_content_is_sometimes_in_parts_keeps_every_turn(write):
    turns = [{"content": POSTS[0]}, {"content": [{"type": "text", "text": POSTS[1]}]}]
    data = HOLDERS["jsonl"]([{"messages": turns}])
    assert read(data, text_column="messages.content.text") == POSTS[:2]


def test_an_object_of_json_gives_its_rows_or_is_one(write):
    frame = pandas.DataFrame({"id": range(30), "text": POSTS})
    assert read(as_file("a.json", frame.to_json(orient="index"))) == POSTS
    assert read(as_file("a.json", pandas.DataFrame({"review": POSTS}).to_json())) == POSTS
    rows = frame.to_dict("records")
    assert read(as_file("a.json", json.dumps({"train": rows[:9], "test": rows[9:]}))) == POSTS[:9]
    assert read(as_file("a.json", json.dumps({"about": "Some posts", "data": rows}))) == POSTS
    page = as_file("a.json", json.dumps({"article": " ".join(POSTS), "comments": rows[:1]}))
    assert read(page, text_column=advised(page)) == [" ".join(POSTS)]


def test_columns_that_cannot_hold_text_are_not_looked_at(write):
    far_future = pyarrow.array([1 << 50] * len(POSTS), pyarrow.timestamp("ms"))
    assert read(as_file("a.parquet", parquet({"text": POSTS, "time": far_future}))) == POSTS


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_text_without_spaces(write, hold):
    assert advised(hold([{"content": "chr1", "sequence": "ACGT" * 50}] * 3)) == "sequence"
    assert advised(hold([{"word": "moss"}] * 3)) == "word"
    assert read(hold([{"review": post} for post in [""] * 25 + POSTS])) == POSTS


def test_joined_arrow_streams_are_refused(write):
    table = pyarrow.table({"text": POSTS})
    with pyarrow.ipc.new_stream(content := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    assert read(as_file("a.arrow", content.getvalue())) == POSTS
    refused(as_file("a.arrow", content.getvalue() * 2), "when files are joined")


def test_a_few_quoted_lines_are_prose_and_many_are_rows(write):
    assert read(as_file("a.txt", '"Hello."\n"Good morning."\n')) == ['"Hello."\n"Good morning."\n']
    refused(as_file("a.txt", "\n".join(map(json.dumps, POSTS))), "looks like rows")


@pytest.mark.parametrize("names", [("Train Data", "Test Data"), ("trainset", "testset")])
def test_other_names_of_a_held_out_split(write, names):
    write({f"in/{name}.jsonl": jsonl([post]) for name, post in zip(names, POSTS, strict=False)})
    assert read("in") == POSTS[:1]


@pytest.mark.parametrize("hold", FLAT_HOLDERS.values(), ids=FLAT_HOLDERS)
def test_a_guessed_column_that_holds_less_than_another(write, hold):
    data = hold([{"text": "A title", "article": post} for post in POSTS])
    refused(data, "'text' holds less text than 'article'.*text_column='article'")
    refused(data, "holds less text", on_error="skip")
    assert read(data, text_column="text") == ["A title"] * len(POSTS)
    texts = ["Oh no", *POSTS]
    assert read(hold([{"content": text, "title": "A long title"} for text in texts])) == texts


@pytest.mark.parametrize("hold", FLAT_HOLDERS.values(), ids=FLAT_HOLDERS)
def test_several_columns_are_all_read_as_one_document(write, hold):
    data = hold([{"ask": "Why? ", "id": "x", "answer": post} for post in POSTS[:2]])
    both = {"text_column": ["ask", "answer", "ask"]}
    assert read(data, **both) == ["Why? ", POSTS[0], "Why? ", POSTS[1]]
    assert rows_of(data, **both) == {"Why? " + post for post in POSTS[:2]}
    refused(data, "has no column 'anwser'", text_column=["ask", "anwser"])


def test_the_flag_may_be_repeated(cli, write):
    write({"a.jsonl": '{"instruction": "ask me", "output": "an answer"}\n'})
    columns = ["--text-column", "output", "--text-column", "instruction"]
    outcome = cli("count", "a.jsonl", *columns, "--output", "a.parquet")
    assert "column 'output, instruction': 15 bytes" in outcome.stderr


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_chats(write, hold):
    chats = [POSTS[:2], POSTS[2:5]]
    messages = [[{"role": "user", "content": text} for text in chat] for chat in chats]
    data = hold([{"messages": each} for each in messages])
    assert read(data) == POSTS[:5]
    assert rows_of(data) == set(map("".join, chats))
    refused(data, "text_column='messages.content'", text_column="messages")
    shared = [[{"from": "human", "value": text} for text in chat] for chat in chats]
    for column, cells in [("messages", messages), ("conversations", shared)]:
        data = hold([{"id": "x", column: each} for each in cells])
        assert read(data, text_column=advised(data)) == POSTS[:5]


def test_a_list_is_one_document_unless_it_is_a_batch(write):
    assert rows_of(write({"a.jsonl": jsonl([POSTS[:2]])})) == {"".join(POSTS[:2])}
    assert rows_of(iter([POSTS[:2]])) == rows_of(iter([{"text": POSTS[:2]}])) == set(POSTS[:2])
    batch = {"ask": ["a", "b"], "answer": ["c", "d"]}
    assert rows_of(iter([batch]), text_column=list(batch)) == {"ac", "bd"}


def test_messages_whose_keys_differ(write):
    call = {"role": "assistant", "content": POSTS[1], "tool_calls": [{"name": "f"}]}
    chats = [[{"role": "user", "content": POSTS[0]}, call], [{"content": "7", "name": "x"}]]
    write({"a.jsonl": "".join(json.dumps({"messages": chat}) + "\n" for chat in chats)})
    rows = datasets.Dataset.from_json("a.jsonl", cache_dir="cache")
    rows.to_parquet("a.parquet")
    for data in ("a.jsonl", rows, rows.to_iterable_dataset(), "a.parquet"):
        assert read(data) == read(data, text_column="messages.content") == [*POSTS[:2], "7"]


def test_a_column_with_a_dot_beside_a_struct(write):
    write({"a.parquet": parquet({"a": [{"b": "inner", "c": "other"}], "a.b": ["outer"]})})
    assert read("a.parquet", text_column="a.b") == ["outer"]
    assert read("a.parquet", text_column=["a.c", "a.b"]) == ["other", "outer"]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "inside",
    [
        {"posts": [{"content": text} for text in POSTS]},
        {"lines": POSTS},
        {"a": {"b": {"c": POSTS}}},
    ],
    ids=["objects", "strings", "deep"],
)
def test_a_title_does_not_stand_for_the_rows_beside_it(write, name, inside):
    write({name: json.dumps({"content": "An export", **inside})})
    assert read(name, text_column=advised(name)) == POSTS
    article = " ".join(POSTS)
    assert read(write({name: json.dumps({"text": article, **inside})})) == [article]


@pytest.mark.parametrize("wrap", [iter, numpy.array, pandas.Series, lambda paths: [paths]])
@pytest.mark.parametrize("name", ["books/{}.txt", "my book {}"])
def test_paths_that_arrive_as_texts(write, wrap, name):
    files = {name.format(number): text for number, text in enumerate(POSTS)}
    write(files)
    refused(wrap(list(files)), "is paths or addresses.*Path objects")
    refused([{"text": name} for name in files], "is paths.*text_column='text'")
    assert read([{"name": name} for name in files], text_column="name") == list(files)
    assert read(list(map(Path, files))) == POSTS


def test_paths_on_standard_input(monkeypatch, write):
    write({"books/a.txt": "a", "books/b.txt": "b"})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"books/a.txt\nbooks/b.txt\n")))
    refused("-", "Standard input is paths")


def test_addresses_may_be_what_is_wanted():
    addresses = [f"https://moss.org/{number}" for number in range(30)]
    assert read(iter(addresses), "is paths or addresses") == addresses
    words = ["and/or", "river", "e.g.", "stone", "3.5", "moss"]
    assert read(iter(words)) == words


@pytest.mark.parametrize("rows", [jsonl(POSTS), "id;text\n" + "1;a stone\n" * 30])
def test_rows_that_arrive_as_texts(rows):
    for options in ({}, {"text_column": "text"}):
        refused(io.StringIO(rows), "looks like rows.*in a column", **options)
    assert "".join(read(({"row": row} for row in io.StringIO(rows)), text_column="row")) == rows


def test_a_guessed_column_of_json():
    rows = [{"text": line} for line in jsonl(POSTS).splitlines()]
    assert read(rows, text_column=advised(rows)) == jsonl(POSTS).splitlines()


def test_a_named_column_does_not_apply_to_text_files(write):
    write({"a.md": "a", "b.jsonl": jsonl(["b"], "review")})
    assert read("a.md", "text_column does not apply to a.md", text_column="review") == ["a"]
    assert read(["a.md", "b.jsonl"], text_column="review") == ["a", "b"]
