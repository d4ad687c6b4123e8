import json
import random
import threading
import time

import pyarrow
import pyarrow.parquet
import pytest
import zstandard
from tokenizers import Tokenizer, models, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.splitters import PipelineSplitter, ScannerSplitter
from hf_compress_bpe.tokenizer.splits import GPT2
from tests.support.fuzz_bulk import CHECKS, fed, same_blocks, same_outcome
from tests.support.reading import jsonl, write_fixture  # noqa: F401

ROWS = [f"Row {number} has some words, and é 日本 😀.\n" for number in range(40_000)]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_random_cases_equal_the_slow_way(check, tmp_path):
    for seed in range(300):
        check(random.Random(seed), tmp_path)


def write_as(path, rows):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table({"text": rows}), path, row_group_size=7000)
    else:
        content = ("".join(rows) if path.suffix == ".txt" else jsonl(rows)).encode()
        path.write_bytes(zstandard.compress(content) if path.suffix == ".zst" else content)
    return path


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst", "a.parquet"])
def test_most_rows_are_packed(tmp_path, name):
    packed = []

    def seen(parts):
        for part in parts:
            packed.append(part.documents if isinstance(part, Packed) else 0)
            yield part

    documents = fed(Source(write_as(tmp_path / name, ROWS)), seen=seen)
    assert sorted(documents) == sorted(map(str.encode, ROWS))
    assert sum(packed) > 0.9 * len(ROWS)


@pytest.mark.parametrize("options", [{}, {"preset": "compact", "holdout": 0.05}])
def test_storage_and_threads_change_no_file(tmp_path, options):
    rows = [row + "<|endoftext|>more" * (number % 99 == 0) for number, row in enumerate(ROWS)]
    names = ["a.jsonl", "b.parquet", "c.jsonl.zst", "d.jsonl"]
    files = [write_as(tmp_path / name, rows[at::4]) for at, name in enumerate(names)]
    expected = hcb.train(iter(rows), 600, threads=1, show_progress=False, **options)
    found = hcb.train(files, 600, threads=4, show_progress=False, **options)
    assert found.tokenizer.to_str() == expected.tokenizer.to_str()
    for record in (found.record, expected.record):
        del record["corpus"]["read_as"]
    assert found.record == expected.record


def test_large_files_are_read_at_once(tmp_path):
    files = [write_as(tmp_path / f"{name}.jsonl", [name, *ROWS]) for name in "abc"]
    together = threading.Barrier(3, timeout=60)

    def seen(parts):
        for number, part in enumerate(parts):
            if number == 1:
                together.wait()
            yield part

    assert len(fed(Source(files), seen=seen)) == 3 * (len(ROWS) + 1)


def test_archives_with_a_large_window_are_read_in_turn(tmp_path):
    parameters = zstandard.ZstdCompressionParameters(window_log=28, compression_level=1)
    for name in "abc":
        packer = zstandard.ZstdCompressor(compression_params=parameters)
        with zstandard.open(tmp_path / f"{name}.jsonl.zst", "w", packer) as file:
            file.write(jsonl(random.Random(name + row).randbytes(20).hex() for row in ROWS))
    readers = []

    def seen(parts):
        for part in parts:
            readers.append(threading.get_ident())
            time.sleep(0.001)
            yield part

    fed(Source(tmp_path), seen=seen)
    assert sum(one != other for one, other in zip(readers, readers[1:], strict=False)) <= 2


def test_the_first_fault_is_named_although_a_later_one_is_met_sooner(write):
    rows = jsonl(ROWS)
    write({"a.jsonl": rows * 3 + "\r\r{\n" + rows, "b.jsonl": "{]\n" + rows})
    error, _ = same_outcome(["a.jsonl", "b.jsonl"])
    assert error.startswith("a.jsonl, line 120003 is not valid JSON")


def test_a_bad_line_is_named_before_the_end_of_a_truncated_archive(write):
    content = jsonl(ROWS) + "{\n" + jsonl(ROWS[:9000])
    write({"a.jsonl.zst": zstandard.compress(content.encode())[:-9]})
    assert "line 40001 is not valid JSON" in same_outcome("a.jsonl.zst")[0]


def test_a_short_title_is_refused_in_any_place(write):
    titled = json.dumps({"content": "An export", "posts": [{"body": row} for row in ROWS]})
    write({"a.jsonl": jsonl(ROWS), "b.json": titled})
    for names in (["a.jsonl", "b.json"], ["b.json", "a.jsonl"]):
        assert "'content' holds less text than 'posts.body'" in same_outcome(names)[0]


def test_a_row_that_changes_the_column_is_followed(write):
    both = json.dumps({"text": "old", "TEXT": "new"}) + "\n"
    write({"a.jsonl": jsonl(ROWS) + jsonl(["turn"], "TEXT") + both * 3})
    (documents, *_), _ = same_outcome("a.jsonl")
    assert documents[b"new"] == 3


def test_a_long_row_is_read_or_refused_as_ever(write, monkeypatch):
    write({"a.jsonl": jsonl([*ROWS, "word " * 2_000_000, *ROWS])})
    assert same_outcome("a.jsonl")[0][1].documents == 2 * len(ROWS) + 1
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 300_000)
    assert "line 40001 is over" in same_outcome("a.jsonl")[0]


def test_a_long_text_keeps_its_number_across_batches():
    text = "".join(ROWS).encode() * 4
    parts = [(text[:3_000_001], False), (text[3_000_001:], True), (b"next", True)]
    numbers = {number for _, number in same_blocks(parts, [], ScannerSplitter(GPT2))}
    assert sorted(number % 2 for number in numbers) == [0, 1]


def test_any_pipeline_is_cut_as_one_document_at_a_time():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    parts = [("".join(ROWS).encode(), True), (b"short", True), (b"a<s>b " * 9000, True)]
    assert len(same_blocks(parts, ["<s>"], PipelineSplitter(tokenizer))) > 9000
