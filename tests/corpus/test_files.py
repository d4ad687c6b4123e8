"""Files as people save them: each gives the clean file's text, or a message with the cause."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import random
import sys
import threading
from pathlib import Path

import pyarrow
import pyarrow.feather
import pytest
import zstandard

from hf_compress_bpe.corpus.files import table_rows
from hf_compress_bpe.corpus.log import ReadStats
from hf_compress_bpe.corpus.source import Source
from tests.support.reading import (  # noqa: F401
    after_reading,
    jsonl,
    parquet,
    read,
    refused,
    write_fixture,
)

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}
TEXTS = ["Zoë, 日本", "NA", "007", "2020-01-01"]
TABLE = pyarrow.table({"id": ["x"] * 4, "text": TEXTS})


def arrow(new_writer):
    with new_writer(content := io.BytesIO(), TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=2)
    return content.getvalue()


CLEAN = {
    "jsonl": jsonl(TEXTS).encode(),
    "json": json.dumps(TABLE.to_pylist(), indent=1).encode(),
    "csv": ("id,text\n" + "".join(f'x,"{text}"\n' for text in TEXTS)).encode(),
    "tsv": ("id\ttext\n" + "".join(f"x\t{text}\n" for text in TEXTS)).encode(),
    "parquet": parquet(TABLE),
    "arrow": arrow(pyarrow.ipc.new_stream),
    "feather": arrow(pyarrow.ipc.new_file),
}
AS_TEXT = ["jsonl", "json", "csv", "tsv"]


@pytest.mark.parametrize("kind", CLEAN)
def test_every_format_plain_or_packed(write, kind):
    assert read(write({f"a.{kind.upper()}": CLEAN[kind]})) == TEXTS
    assert list(table_rows(Path(f"a.{kind.upper()}"))) == TABLE.to_pylist()
    for suffix, pack in PACKERS.items():
        assert read(write({f"a.{kind}.{suffix}": pack(CLEAN[kind])})) == TEXTS


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet", "feather"])
def test_standard_input_is_known_by_its_content(monkeypatch, kind):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN[kind]))))
    assert read("-", text_column="text" if kind == "csv" else None) == TEXTS


def test_a_closed_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    refused("-", "Standard input is closed")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once_from_its_start(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN["jsonl"] * 2000], daemon=True).start()
    source = Source(pipe)
    assert (source.files, source.size_hint) == ([], None)
    assert list(source.texts()) == TEXTS * 2000


@pytest.mark.parametrize("kind", AS_TEXT)
def test_rows_under_another_name_are_never_read_as_text(write, kind):
    assert read(write({f"a.{kind}.00": CLEAN[kind]})) == TEXTS
    for name in ("a.txt", "a.dat"):
        write({name: CLEAN[kind], "b.txt": "b"})
        refused(name, "looks like rows.*text_column.*on_error='skip'")
        assert read(name, text_column="text") == TEXTS
        refused(name, "has no column 'txet'", text_column="txet")
        assert read([name, "b.txt"], "Such files are left out", on_error="skip") == ["b"]
    assert read(write({"a.md": CLEAN[kind]})) == [CLEAN[kind].decode()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("notes", text) for text in ["[1] A note.\n", "{ int a; }\n", "BZh", "PAR1 is", "a,b"]),
        ("a.txt", "Images, text, and sound\n" + "A stone lay in the river.\n" * 5),
        ("a.txt", '"A review in quotes."\n'),
        ("a.txt", '"Who is there?"\n"Nobody."\nThe door stayed shut.\n\n'),
        ("a.py", '"""A module."""\n\n"A string"\n'),
        ("a.json.md", "Notes"),
    ],
)
def test_text_that_only_resembles_a_format_is_text(write, name, text):
    assert read(write({name: text})) == [text]


def test_a_notebook_gives_the_source_of_its_cells(write):
    plot = {"data": {"image/png": "iVBORw0KGgo" * 999}, "text": ["<Figure>"]}
    cells = [{"source": ["# A title\n", "Words"]}, {"source": "plot(x)", "outputs": [plot]}]
    write({"a.ipynb": json.dumps({"cells": cells, "metadata": {}}, indent=1)})
    assert read("a.ipynb") == ["# A title\nWords\n\nplot(x)"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides_the_encoding(write, encoding):
    assert read(write({"a.txt": "\ufeffotter\r\n日本".encode(encoding)})) == ["otter\r\n日本"]
    for kind in AS_TEXT:
        content = ("\ufeff" + CLEAN[kind].decode()).encode(encoding)
        assert read(write({f"a.{kind}": content})) == TEXTS


@pytest.mark.parametrize("suffix", PACKERS)
def test_joined_streams_are_read_whole_or_not_at_all(write, suffix):
    texts = [random.Random(seed).randbytes(40_000).hex() + " " * 1_100_000 for seed in range(3)]
    name, pack = f"a.txt.{suffix}", PACKERS[suffix]
    first, second, third = (pack(text.encode()) for text in texts)
    write({name: bytes(8).join([first, pack(b""), second, third, b""])})
    assert read(name) == ["".join(texts)]
    truncated = [first[:size] for size in (0, 20, len(first) // 2, -1)] + [first + second[:3]]
    # A zstd frame need not have a checksum, so only its header is sure to show damage.
    places = (0, 2) if suffix == "zst" else (0, 2, 12, 40)
    damaged = [first + second[:at] + b"\xaa" * 4 + second[at + 4 :] + third for at in places]
    for content in truncated + damaged:
        refused(write({name: content}), f"{name} is damaged or truncated", on_error="skip")


def test_zstd_with_skippable_frames_and_a_long_window(write):
    parameters = zstandard.ZstdCompressionParameters(window_log=28, compression_level=1)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    frame = packer.compress(CLEAN["jsonl"]) + packer.flush()
    skippable = b"\x5e\x2a\x4d\x18\x03\0\0\0abc"
    assert read(write({"a.jsonl.zst": (skippable + frame) * 2})) == TEXTS * 2


@pytest.mark.parametrize("kind", ["parquet", "arrow", "feather"])
def test_a_table_that_is_cut_off_anywhere_is_refused(write, kind):
    for size in range(0, len(CLEAN[kind]), 8):
        refused(write({f"a.{kind}": CLEAN[kind][:size]}), "damaged or truncated", on_error="skip")


def test_a_bad_byte_is_located_replaced_or_skipped(write):
    good = "a good line\n" * 1000
    write({"a.txt": codecs.BOM_UTF8 + good.encode() + b"caf\xe9\n" + good.encode()})
    refused("a.txt", r"a\.txt .* offset 12006 \(0xe9.*replace.*skip")
    assert after_reading("a.txt", on_error="replace").stats == ReadStats(1, 24007, replaced=1)
    assert after_reading("a.txt", on_error="skip").stats == ReadStats(1, 24000, skipped=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '\n {"text": "a"} \r\n\r\n\ufeff{"Text": "b"}'),
        ("a.jsonl", '{"text": "a", "score": NaN}{"text": "b"}\n{"text": null}\n'),
        ("a.jsonl", '"a"\r"b"\r'),
        ("a.jsonl", '[\n{"text": "a"},\n{"text": "b"}\n]'),
        ("a.jsonl", '{\n"text": "a"\n}\n{\n"text": "b"\n}'),
        ("a.jsonl", '{"text": "a", "tree": ' + "[" * 499 + "]" * 499 + '}\n{"text": "b"}'),
        ("a.json", '{"url": "x", "content": "a"}\n{"url": "y", "content": "b"}\n'),
        ("a.json", '["a", "b"]'),
        ("a.json", '{"about": "x", "tags": ["y", "z"], "data": [{"text": "a"}, {"text": "b"}]}'),
        ("a.json", '{"id": [1, 2], "text": ["a", "b"]}'),
        ("a.json", '{"id": {"0": 1, "1": 2}, "text": {"0": "a", "1": "b"}}'),
        ("a.csv", "id;Text \r\n1,5;a\r\n;\r\n\r\n2,5;b;\r\n"),
        ("a.csv", "sep=|\nid|text\n1|a\n2|b"),
        ("a.csv", "Export of 1 May,\n# by me, with care, at home\n\nid,text\n1,a\n2,b\n"),
        ("a.csv", "Reviews\nid,text\n1,a\n2,b\n"),
        ("a.csv", "Reviews\ntext\na\nb\n"),
        ("a.csv", 'id, text\n1, "a"\n2, b\n'),
        ("a.csv", "id,text\n1,a\n\ufeffid,text\n2,b\n"),
        ("a.csv", "text\ra\rb\r"),
    ],
    ids=lambda value: value[:30],
)
def test_untidy_rows_give_the_clean_result(write, name, content):
    assert read(write({name: content})) == ["a", "b"]


@pytest.mark.parametrize(
    "top", ["", "sep=;\n", "Orders\n", "Orders;;\nSent on Monday, 1 May, at noon, by post\n\n"]
)
def test_whole_rows_need_no_text_column(write, top):
    write({"a.csv": f"{top}id;city;sum\n1;Perth;2,5\n;;\n2;Osaka;3\n"})
    rows = [{"id": "1", "city": "Perth", "sum": "2,5"}, {"id": "2", "city": "Osaka", "sum": "3"}]
    assert list(table_rows(Path("a.csv"))) == rows


@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("row", ["Nice plot, content, and cast", "content, mostly", "Ink;Text;Bad"])
def test_a_row_of_a_single_column_is_not_its_header(write, row, place):
    texts = ["Loved it", "Too long, too dull", "Fine", "Never again"]
    texts.insert(place, row)
    write({"a.csv": "\n".join(["comment", *texts]), "b.csv": "\n".join(["A comment", *texts])})
    assert read("a.csv") == read("a.csv", text_column="comment") == texts
    refused("b.csv", "Cannot tell which column")


@pytest.mark.parametrize("row", ["{}\t1\n", "good\t{}\r\n", "7\t{}\ttitle\n"])
def test_the_quotes_of_a_tsv_that_was_never_quoted_are_text(write, row):
    said = ['"I never went.', "next", 'it ended."', '"Hi," she said', '"open', *["and on"] * 3000]
    write({"a.tsv": "".join(map(row.format, ["text", *said]))})
    assert read("a.tsv", "line 2 opens a quote.*as rows") == said


def test_quoted_cells_keep_their_lines(write):
    code, long = "def f():\n\treturn 1", "line\n" * 3000
    write({"a.tsv": f'id\ttext\n1\t"{code}"\n2\t"{long}"\n3\t"a\nb"\n4\tc\td\n'})
    assert read("a.tsv", "as one row", on_error="skip") == [code, long, "a\nb"]
    refused("a.tsv", "line 3007 has 3 cells")
    write({"a.csv": 'text,n\n"I never went.,1\nit ended.",1\n'})
    assert len(read("a.csv", "opens a quote.*as one row")) == 1


SHARD = parquet(TABLE.replace_schema_metadata({"hf_compress_bpe.shard": "{}"}))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "no text in a.txt"),
        ("a.txt", "otter\n".encode("utf-16-le"), "a.txt is probably UTF-16"),
        ("a.txt", "日本語の文章です。\n".encode("utf-16-be"), "a.txt is probably UTF-16"),
        ("a.txt", "otter".encode("utf-16")[:-1], "UTF-16 file a.txt is damaged"),
        ("a.txt", "WARC/1.0\r\nWARC-Type: conversion\r\n\r\nWords", "WET file"),
        ("a.warc.wet.gz", gzip.compress(b"WARC/1.0\r\nWARC-Type: warcinfo"), "WET file"),
        ("a.txt", '"One\\nline"\n"and the next"\n', r"looks like rows.*name in \.jsonl"),
        ("a.txt", "# An export\n" + jsonl(TEXTS), "looks like rows"),
        ("a.txt", jsonl(["one"], "review"), "looks like rows"),
        ("a.so", b"\x7fELF" + bytes(100), "a.so is a binary file.*on_error='skip'"),
        ("a.tar.ab", "the middle of an archive", "a tar archive"),
        ("a.csv", b"PK\x03\x04", "Office file"),
        ("a.ipynb", '{"worksheets": []}', "no cells"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.parquet", SHARD, "a.parquet is a shard"),
        ("a.parquet", parquet({"q": ["a"], "r": ["b"]}), "columns: 'q', 'r'.*text_column"),
        ("a.jsonl", '{"id": "x"}\n{"id": "y", "text": "a"}', "line 1 has no column 'text'"),
        ("a.jsonl", '{"label": "sport"}', "Cannot tell which column.*text_column"),
        ("a.jsonl", '{"text": null}\n{"text": ""}', "every row is empty"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2 ends too early"),
        ("a.json", '[{"text": "a"},\n\n{"text": b}]', "line 3 is not valid JSON"),
        ("a.json", "[" * 200_000, "nested too deeply"),
        ("a.csv", "1,first row\n2,text\n", "no header row"),
        ("a.csv", "Reviews\ntitle;review\nx;y\n", "columns: 'title', 'review'"),
        ("a.csv", "id,text\n1\n2\n", "line 2 has no column 'text'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(write, name, content, message):
    refused(write({name: content}), message)


@pytest.mark.parametrize(
    ("name", "bad", "message", "repaired"),
    [
        ("a.jsonl", b'{"text": "b', "not valid JSON", []),
        ("a.jsonl", b'{"text": 7}', "type int", []),
        ("a.jsonl", b'{"body": "b"}', "no column 'text'", []),
        ("a.jsonl", b"[" * 200_000, "nested too deeply", []),
        ("a.jsonl", b'{"text": "b\\ud83d"}', "U\\+D83D", ["b\ufffd"]),
        ("a.jsonl", b'{"text": "caf\xe9"}', "byte 0xe9", ["caf\ufffd"]),
        ("a.csv", b"2,caf\xe9", "byte 0xe9", ["caf\ufffd"]),
        ("a.csv", b"2,b, and more", "3 cells", []),
        ("a.csv", b'2,"b" and more', "quote", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_replaced_or_skipped(write, name, bad, message, repaired):
    around = b'\n{"text": "a"}\n%s\n{"text": "c"}' if name == "a.jsonl" else b"n,text\n1,a\n%s\n3,c"
    write({name: around % bad})
    refused(name, f"{name}, line 3 .*{message}.*on_error='skip'")
    assert read(name, on_error="replace") == ["a", *repaired, "c"]
    assert after_reading(name, on_error="skip").stats == ReadStats(2, 2, skipped=1)


def test_skipping_never_hides_a_fault(write):
    write({"a.json": '[{"text": "a"}, {"text": b}]', "b.jsonl": CLEAN["jsonl"]})
    refused(["a.json", "b.jsonl"], "not valid JSON.*Correct the file.$", on_error="skip")
    refused("b.jsonl", "no usable text.*no column 'txet'", text_column="txet", on_error="skip")
