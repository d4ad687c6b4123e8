"""Files as people save them: each gives the clean file's text, or a message with the cause."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import threading
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
import zstandard

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import ReadStats
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}
TEXTS = ["Zoë, 日本", "NA", "007", "2020-01-01"]


def parquet(columns, metadata=None):
    buffer = io.BytesIO()
    table = pyarrow.table(columns).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, buffer)
    return buffer.getvalue()


CLEAN = {
    "jsonl": "".join(json.dumps({"id": "x", "text": text}) + "\n" for text in TEXTS).encode(),
    "json": json.dumps([{"id": "x", "text": text} for text in TEXTS], indent=1).encode(),
    "csv": ("id,text\n" + "".join(f'x,"{text}"\n' for text in TEXTS)).encode(),
    "tsv": ("id\ttext\n" + "".join(f"x\t{text}\n" for text in TEXTS)).encode(),
    "parquet": parquet({"id": ["x"] * 4, "text": TEXTS}),
}


@pytest.fixture
def source(tmp_path):
    def make(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(tmp_path / name, ReadOptions(**options))

    return make


@pytest.fixture
def read(source):
    return lambda name, content, **options: list(source(name, content, **options).texts())


@pytest.mark.parametrize("packer", [None, *PACKERS])
@pytest.mark.parametrize("kind", CLEAN)
def test_every_format_plain_or_packed(read, kind, packer):
    content = PACKERS[packer](CLEAN[kind]) if packer else CLEAN[kind]
    assert read(f"a.{kind}.{packer}" if packer else f"a.{kind.upper()}", content) == TEXTS


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet"])
def test_standard_input_is_known_by_its_content(monkeypatch, kind):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN[kind]))))
    options = ReadOptions(text_column="text" if kind == "csv" else None)
    assert list(Source("-", options).texts()) == TEXTS


@pytest.mark.parametrize("text", ["[1] A note.\n", "{ int a; }\n", "BZh", "PAR1 is a gene", "a,b"])
def test_text_that_only_resembles_a_format_is_text(read, text):
    assert read("notes", text) == [text]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once_from_its_start(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN["jsonl"] * 2000], daemon=True).start()
    source = Source(pipe)
    assert (source.files, source.size_hint) == ([], None)
    assert list(source.texts()) == TEXTS * 2000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides_the_encoding(read, encoding):
    assert read("a.txt", "\ufeffotter\r\n日本".encode(encoding)) == ["otter\r\n日本"]
    for kind in ("jsonl", "json", "csv"):
        assert read(f"a.{kind}", ("\ufeff" + CLEAN[kind].decode()).encode(encoding)) == TEXTS


@pytest.mark.parametrize("packer", PACKERS)
def test_archives_joined_truncated_and_damaged(read, packer):
    text = random.Random(0).randbytes(100_000).hex()
    packed = PACKERS[packer](text.encode())
    assert read(f"a.txt.{packer}", packed * 2) == [text * 2]
    for on_error in ("stop", "skip"):
        for size in (0, 20, len(packed) // 2, len(packed) - 1):
            with pytest.raises(UsageError, match=rf"a\.txt\.{packer} is truncated"):
                read(f"a.txt.{packer}", packed[:size], on_error=on_error)
    with pytest.raises(UsageError, match=rf"a\.txt\.{packer} is damaged"):
        read(f"a.txt.{packer}", packed[:10] + b"\xff" * 200 + packed[210:])


def test_a_bad_byte_is_located_replaced_or_skipped(source):
    good = "a good line\n" * 1000
    content = codecs.BOM_UTF8 + good.encode() + b"caf\xe9\n" + good.encode()
    with pytest.raises(UsageError, match=r"a\.txt .* offset 12006 \(0xe9.*replace.*skip"):
        list(source("a.txt", content).texts())
    replacing = source("a.txt", content, on_error="replace")
    assert list(replacing.texts()) == [good + "caf\ufffd\n" + good]
    assert replacing.stats == ReadStats(documents=1, bytes=24007, replaced=1)
    skipping = source("a.txt", content, on_error="skip")
    assert list(skipping.texts()) == [good * 2]
    assert skipping.stats == ReadStats(documents=1, bytes=24000, skipped=1)


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ("file", ["a\r\nb\rc\n \n\n  d\u2028e\n"]),
        ("line", ["a\r\n", "b\rc\n", " \n", "\n", "  d\u2028e\n"]),
        ("paragraph", ["a\r\nb\rc\n \n\n", "  d\u2028e\n"]),
    ],
)
def test_documents_of_a_text_file(read, documents, expected):
    assert read("a.txt", "".join(expected), documents=documents) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '\n {"text": "a"} \r\n\r\n\ufeff{"Text": "b"}'),
        ("a.jsonl", '{"text": "a", "score": NaN}{"text": "b"}\n{"text": null}\n'),
        ("a.jsonl", '"a"\r"b"\r'),
        ("a.jsonl", '[\n{"text": "a"},\n{"text": "b"}\n]'),
        ("a.jsonl", '{\n"text": "a"\n}\n{\n"text": "b"\n}'),
        ("a.jsonl", '{"id": 1, "review": "a"}\n{"id": 2, "review": "b"}\n'),
        ("a.json", '{"url": "x", "content": "a"}\n{"url": "y", "content": "b"}\n'),
        ("a.json", '["a", "b"]'),
        ("a.json", '{"about": "x", "tags": ["y", "z"], "data": [{"text": "a"}, {"text": "b"}]}'),
        ("a.json", '{"id": [1, 2], "text": ["a", "b"]}'),
        ("a.json", '{"id": {"0": 1, "1": 2}, "text": {"0": "a", "1": "b"}}'),
        ("a.csv", "id;Text \r\n1,5;a\r\n;\r\n\r\n2,5;b;\r\n"),
        ("a.csv", "sep=|\nid|text\n1|a\n2|b"),
        ("a.csv", "Export of 1 May,\n# by me, with care, at home\n\nid,text\n1,a\n2,b\n"),
        ("a.csv", 'id, text\n1, "a"\n2, b\n'),
        ("a.csv", "id,text\n1,a\n\ufeffid,text\n2,b\n"),
    ],
)
def test_untidy_rows_give_the_clean_result(read, name, content):
    assert read(name, content) == ["a", "b"]


def test_cells_that_were_never_quoted(read):
    assert read("a.tsv", 'id\ttext\n1\t"Hi," she said\n2\t"open\n3\tc\n') == [
        '"Hi," she said',
        '"open',
        "c",
    ]
    assert read("a.csv", 'text\none, two\n"three, four"\n') == ["one, two", "three, four"]


def test_a_dotted_column_reaches_inside(read):
    row = {"id": "x", "messages": [{"role": "r", "content": text} for text in "ab"]}
    for name, content in [
        ("a.jsonl", json.dumps(row)),
        ("a.json", json.dumps(row, indent=1)),
        ("a.parquet", parquet({key: [value] for key, value in row.items()})),
    ]:
        assert read(name, content, text_column="messages.content") == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "no text in .*a.txt"),
        ("a.txt", "otter\n".encode("utf-16-le"), "a.txt is probably UTF-16"),
        ("a.txt", "日本語の文章です。\n".encode("utf-16-be"), "a.txt is probably UTF-16"),
        ("a.txt", "otter".encode("utf-16")[:-1], "starts as UTF-16 but is damaged"),
        ("a.so", b"\x7fELF" + bytes(100), "a.so is a binary file.*on_error='skip'"),
        ("a.csv", b"PK\x03\x04", "Office file"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.parquet", CLEAN["parquet"][:-9], "a.parquet is damaged or truncated"),
        ("a.parquet", parquet({"w": ["a"]}, {"hf_compress_bpe.shard": "{}"}), "a.parquet is a sh"),
        ("a.parquet", parquet({"q": ["a"], "r": ["b"]}), "columns: 'q', 'r'.*text_column"),
        ("a.jsonl", '{"q": "a", "r": null}', "columns: 'q', 'r'.*text_column"),
        ("a.jsonl", '{"id": "x"}\n{"id": "y", "text": "a"}', "line 2 has a column 'text'"),
        ("a.jsonl", '{"turns": [{"by": "x", "value": "a b"}]}', "text_column='turns.value'"),
        ("a.jsonl", '{"text": null}\n{"text": ""}', "every row is empty"),
        ("a.json", '{"lines": ["a", "b"]}', "columns: 'lines'"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2 .*ends too early"),
        ("a.json", '[{"text": "a"},\n\n{"text": b}]', "line 3 is not valid JSON"),
        ("a.json", "[" * 200_000, "nested too deeply"),
        ("a.csv", "1,first row\n2,text\n", "no header row"),
        ("a.csv", "title;review\nx;y\n", "columns: 'title', 'review'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(read, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "bad", "message", "repaired"),
    [
        ("a.jsonl", b'{"text": "b', "not valid JSON", []),
        ("a.jsonl", b'{"text": 7}', "the number 7", []),
        ("a.jsonl", b'{"body": "b"}', "no column 'text'", []),
        ("a.jsonl", b"[" * 200_000, "nested too deeply", []),
        ("a.jsonl", b'{"text": "b\\ud83d"}', "U\\+D83D", ["b\ufffd"]),
        ("a.jsonl", b'{"text": "caf\xe9"}', "byte 0xe9", ["caf\ufffd"]),
        ("a.csv", b"2,caf\xe9", "byte 0xe9", ["caf\ufffd"]),
        ("a.csv", b"2,b, and more", "2 cells but 3", []),
        ("a.csv", b'2,"b" and more', "quote", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_replaced_or_skipped(source, read, name, bad, message, repaired):
    around = b'\n{"text": "a"}\n%s\n{"text": "c"}' if name == "a.jsonl" else b"n,text\n1,a\n%s\n3,c"
    content = around % bad
    with pytest.raises(UsageError, match=f"{name}, line 3 .*{message}.*on_error='skip'"):
        read(name, content)
    assert read(name, content, on_error="replace") == ["a", *repaired, "c"]
    skipping = source(name, content, on_error="skip")
    assert (list(skipping.texts()), skipping.stats.skipped) == (["a", "c"], 1)


def test_skipping_everything_still_names_the_fault(read):
    with pytest.raises(UsageError, match="no usable text.*no column 'txet'.*'id', 'text'"):
        read("a.jsonl", CLEAN["jsonl"], text_column="txet", on_error="skip")


def test_the_stated_nesting_is_read(read):
    row = '{"text": "a", "tree": ' + "[" * 499 + "]" * 499 + "}"
    assert read("a.jsonl", row) == read("a.json", f"[{row}]") == ["a"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("a.jsonl", '{"text": "%s"}\n'), ("a.json", '["%s"]'), ("a.csv", "text\n%s")],
)
def test_the_row_limit(read, monkeypatch, name, shape):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 300_000)
    assert read(name, shape % ("a" * 299_000)) == ["a" * 299_000]
    with pytest.raises(UsageError, match="line . .*is over 300.0 KB"):
        read(name, shape % ("a" * 301_000))


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.txt", "", "%s", ""),
        ("a.jsonl", "", '{"text": "%s"}\n', ""),
        ("a.json", '{"data": [', '{"text": "%s"},', "null]}"),
        ("a.csv", "id,text\n", "1,%s\n", ""),
    ],
)
def test_a_large_file_is_never_all_in_memory(source, name, start, row, end):
    content = start + row % ("word " * 4000) * 1500 + end
    large = source(name, content)
    tracemalloc.start()
    try:
        assert sum(len(data) for data, _ in large.parts()) == 30_000_000
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_local_text_needs_no_slow_import(tmp_path):
    for kind in ("jsonl", "json", "csv"):
        (tmp_path / f"a.{kind}.gz").write_bytes(gzip.compress(CLEAN[kind]))
    script = (
        "import sys; from hf_compress_bpe.corpus.source import Source;"
        "print(len([*Source(sys.argv[1]).texts(), *Source(['a b']).texts()]),"
        "{'datasets', 'pyarrow', 'pandas', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).split() == [
        b"13",
        b"set()",
    ]
