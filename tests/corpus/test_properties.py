"""Seeded random files against slow, obvious readers, and reading with threads against without."""

import csv
import gzip
import io
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow
import pytest
import zstandard

import hf_compress_bpe as hcb
from hf_compress_bpe.corpus import files, streams
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from tests.support.reading import jsonl, parquet, random_text, write_fixture  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::hf_compress_bpe.TokenizerWarning")

BAD_BYTES = [b"\xe9", b"\x80", b"\xf0\x9f", b"\xe6\x97", b"\xed\xa0\xbd", b"\xc0\xaf"]
JSON_NOISE = [
    *(bytes([byte]) for byte in b'{}[]":\\ \t\r\n\x00-+.0e1Eun'),
    *(b"\\u", b"\\ud83d", b"\\ude00", b"\\u00e9", b"null", b"NaN", b"9" * 5000),
    *(b'"text":"x",', b'"te\\u0078t":"y",', b"\nnull\n", *BAD_BYTES),
]
ROW_FORMATS = ["jsonl", "json", "csv", "tsv", "parquet"]
ROWS = [f"Row {number} has some words, and é 日本 😀.\n" for number in range(30_000)]


@pytest.fixture
def cases(write, monkeypatch):
    """A generator of random numbers for each case, and a reader that takes files in tiny chunks."""

    def each_case(count=300):
        for seed in range(count):
            rng = random.Random(seed)
            monkeypatch.setattr(streams, "BATCH_BYTES", rng.choice([4, 5, 17, 64, 300, 1 << 20]))
            yield rng

    def in_tiny_chunks(*arguments):
        content, size = streams.content_of(*arguments), streams.BATCH_BYTES
        chunks = (
            each[at : at + size] for each in content.chunks for at in range(0, len(each), size)
        )
        return content._replace(chunks=chunks)

    monkeypatch.setattr(files, "content_of", in_tiny_chunks)
    monkeypatch.setattr("hf_compress_bpe.corpus.text_files.BATCH_BYTES", 4)
    return each_case


def read(name, **options):
    source = Source(name, ReadOptions(**options))
    documents = list(source.texts())
    assert all(documents) and source.stats.documents == len(documents)
    assert source.stats.bytes == len("".join(documents).encode())
    return documents


def pack(rng, content):
    return rng.choice([bytes, bytes, gzip.compress, zstandard.compress])(content)


def encode(rng, text):
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32"]))


def damage(rng, content, noises):
    at = rng.randrange(len(content) + 1)
    return content[:at] + rng.choice([b"", *noises]) + content[at + rng.randrange(3) :]


def slow_documents(text, documents):
    lines = [line.decode() for line in io.BytesIO(text.encode())]
    if documents != "paragraph":
        return lines if documents == "line" else [text]
    paragraphs = [""]
    for number, line in enumerate(lines):
        after_blank = number > 1 and not lines[number - 1].strip(" \t\r\n")
        if after_blank and line.strip(" \t\r\n"):
            paragraphs.append("")
        paragraphs[-1] += line
    return paragraphs


def test_every_byte_of_a_text_file_is_kept(write, cases):
    for rng in cases():
        text, documents = random_text(rng, 80) or "a", rng.choice(["file", "line", "paragraph"])
        write({"a.md": pack(rng, encode(rng, text))})
        assert read("a.md", documents=documents) == slow_documents(text, documents)


def test_bad_bytes_are_treated_as_python_would(write, cases):
    for rng in cases():
        pieces = [random_text(rng, 12).encode() + rng.choice(BAD_BYTES) for _ in range(3)]
        content = b"good\n" + b"".join(pieces) + b"." + random_text(rng, 3).encode()
        write({"a.md": content})
        assert read("a.md", on_error="replace") == [content.decode(errors="replace")]
        good = (
            line for line in io.BytesIO(content) if line.decode(errors="ignore").encode() == line
        )
        assert read("a.md", on_error="skip") == [b"".join(good).decode()]
        with pytest.raises(UnicodeDecodeError) as expected:
            content.decode()
        with pytest.raises(UsageError, match=f"offset {expected.value.start} "):
            read("a.md")


def rows_as(rng, kind, texts):
    rows = [{"n": rng.random() * 1e-9, "note": random_text(rng), "text": text} for text in texts]
    escaped = rng.random() < 0.5
    if kind == "parquet":
        return parquet(pyarrow.Table.from_pylist(rows), row_group_size=3)
    if kind == "jsonl":
        line_end = rng.choice(["\n", "\r\n", " \n\n"])
        return encode(rng, line_end.join(json.dumps(row, ensure_ascii=escaped) for row in rows))
    if kind == "json":
        wrapped = {"size": -12345.678e30, "tags": ["a", "b"], "data": rows}
        value = rng.choice([rows, texts, wrapped, {"text": texts}])
        return encode(rng, json.dumps(value, ensure_ascii=escaped, indent=rng.choice([None, 1])))
    table, names = io.StringIO(), rng.sample(list(rows[0]), 3)
    delimiter = "\t" if kind == "tsv" else rng.choice(",;|\t")
    quoting = csv.QUOTE_ALL if escaped else csv.QUOTE_MINIMAL
    writer = csv.DictWriter(table, names, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    return encode(rng, table.getvalue())


def test_rows_come_back_as_they_were_written(write, cases):
    for rng in cases():
        # The last is long, so that the text outweighs the notes beside it.
        texts = [random_text(rng) for _ in range(rng.randrange(8))] + ["last " * 99]
        kind = rng.choice(ROW_FORMATS)
        name = write({f"a.{kind}": pack(rng, rows_as(rng, kind, texts))})
        assert read(name, text_column="text") == [text for text in texts if text]


def test_any_damage_gives_valid_text_or_a_message_that_names_the_file(write, cases):
    for rng in cases(600):
        kind = rng.choice(ROW_FORMATS)
        content = pack(rng, rows_as(rng, kind, [random_text(rng) for _ in range(4)]))
        content = damage(rng, content, [rng.randbytes(2), random_text(rng, 4).encode()])
        name = "rows" + rng.choice([f".{kind}", f".{kind}", ".txt", ".csv", ""])
        write({name: content[: rng.choice([None, rng.randrange(len(content))])]})
        try:
            read(name, on_error=rng.choice(["stop", "replace", "skip"]))
        except UsageError as error:
            assert name in str(error)


def slow_json_lines(content):
    """The texts of the lines that are sound."""
    for line in content.splitlines():
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            text = json.loads(line.decode(errors="surrogateescape"), strict=False)["text"]
            yield from [text] if text.encode() else []


def test_arrow_reads_json_lines_as_python_does(write, cases, monkeypatch):
    monkeypatch.setattr(files.formats, "why_not_text", lambda *_: None)  # NUL is among the noise.
    for rng in cases():
        cells = [json.dumps(random_text(rng), ensure_ascii=rng.random() < 0.5) for _ in range(30)]
        # Arrow does not look closely at the other cells, so only the text is damaged.
        inner = (cell.encode()[1:-1] for cell in cells)
        inner = (damage(rng, cell, JSON_NOISE) if rng.random() < 0.05 else cell for cell in inner)
        line = b'{"n": [1.5, null], "text": "%s", "other": {"text": "x"}}\n'
        content = b"".join(line % cell for cell in [b"a", *inner])
        found = read(write({"a.jsonl": content}), text_column="text", on_error="skip")
        assert found == list(slow_json_lines(content))


def test_bad_bytes_in_parquet(write, cases):
    kinds = [("binary", "string"), ("large_binary", "large_string"), ("binary_view", "string_view")]
    for rng in cases(50):
        cells = [random_text(rng).encode() + rng.choice([b""] * 99 + BAD_BYTES) for _ in range(20)]
        stored, shown = (getattr(pyarrow, kind)() for kind in rng.choice(kinds))
        column = pyarrow.array([*cells, None], stored).view(shown)
        write({"a.parquet": parquet({"text": column}, row_group_size=7)})
        good = [cell for cell in cells if cell and cell.decode(errors="ignore").encode() == cell]
        assert read("a.parquet", on_error="skip") == list(map(bytes.decode, good))


def fed(source, seen=lambda batch: None):
    documents = Counter()
    lock = threading.Lock()

    def consume(batches):
        for batch in batches:
            seen(batch)
            with lock:
                documents.update(text.decode() for text, _ in batch.parts())

    with ThreadPoolExecutor(2) as workers:
        source.feed(consume, workers, files_at_once=3)
    return documents


@pytest.mark.parametrize("options", [{}, {"preset": "compact", "holdout": 0.05}])
def test_storage_and_threads_change_no_result(write, options):
    rows = [row + "<|endoftext|>more" * (number % 99 == 0) for number, row in enumerate(ROWS)]
    stored = {
        "a.jsonl": jsonl(rows[0::4]),
        "b.parquet": parquet({"text": rows[1::4]}, compression="none", row_group_size=3000),
        "c.json": json.dumps(rows[2::4]),
        "d.jsonl.zst": zstandard.compress(jsonl(rows[3::4]).encode()),
    }
    write(stored)
    expected = hcb.train(iter(rows), 600, threads=1, show_progress=False, **options)
    found = hcb.train(list(stored), 600, threads=4, show_progress=False, **options)
    assert found.tokenizer.to_str() == expected.tokenizer.to_str()
    for record in (found.record, expected.record):
        del record["corpus"]["read_as"]
    assert found.record == expected.record


def test_large_files_are_read_at_once(write):
    write({f"d/{name}.jsonl": jsonl([name, *ROWS[:9000]]) for name in "abc"})
    together = threading.Barrier(3, timeout=60)
    assert fed(Source("d"), lambda _: together.wait()) == Counter([*"abc", *ROWS[:9000] * 3])


def test_archives_with_a_large_window_are_read_in_turn(tmp_path):
    parameters = zstandard.ZstdCompressionParameters(window_log=28, compression_level=1)
    for name in "abc":
        packer = zstandard.ZstdCompressor(compression_params=parameters)
        with zstandard.open(tmp_path / f"{name}.jsonl.zst", "w", packer) as file:
            file.write(jsonl(name + random.Random(n).randbytes(900).hex() for n in range(2000)))
    names = []

    def seen(batch):
        names.append(batch.parts()[0][0][0])
        time.sleep(0.005)

    fed(Source(tmp_path), seen)
    assert len(names) > 6 and names == sorted(names, key=names.index)


def test_the_first_fault_is_named_although_a_later_one_is_met_sooner(write):
    rows = jsonl(ROWS)
    write({"a.jsonl": rows * 2 + "\r\r{\n" + rows, "b.jsonl": "{]\n" + rows})
    for read_all in (fed, lambda source: list(source.batches())):
        with pytest.raises(UsageError, match="^a.jsonl, line 60003 is not valid JSON"):
            read_all(Source(["a.jsonl", "b.jsonl"]))
