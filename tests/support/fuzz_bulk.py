"""Seeded random checks of reading and cutting in bulk, against doing so a document at a time."""

import gzip
import io
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pyarrow
import pyarrow.parquet
import zstandard
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.blocks import cut_blocks, split_at_markers
from hf_compress_bpe.corpus.bulk.crew import Crew
from hf_compress_bpe.corpus.bulk.packed import Packed
from hf_compress_bpe.corpus.bulk.utf8 import valid_length
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting import cutting, holders
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.counting.shortlist import Shortlist
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.counting.xxh3 import xxh3
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.splits import BUILT_IN
from tests.support.fuzz_readers import BAD_BYTES, random_text
from tests.support.reading import with_warnings

SYNTAX = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \t\r\n\x00\x1e-+.0e1Eun'),
    *(b"\\u", b"\\ud83d", b"\\ude00", b"\\u00e9", b"null", b"NaN", b"true", b"\xef\xbb\xbf"),
    *(b'"text":"x",', b'"te\\u0078t":"y",', b'"Text":"z",', b'"content":"w",', b"9" * 5000),
    *BAD_BYTES,
]


def documents_in(parts):
    held = b""
    for part in parts:
        if isinstance(part, Packed):
            assert not held and part.documents
            yield from Words.each_once(*part).to_list()
            continue
        held += part[0]
        if part[1]:
            yield held
            held = b""
    assert not held


def fed(source, lanes=3, seen=lambda parts: parts):
    documents = []
    with ThreadPoolExecutor(2) as workers:
        crew = Crew(lambda parts: documents.extend(documents_in(seen(parts))), workers, lanes)
        source.feed(replace(crew, parts_per_job=lanes))
    return documents


def outcome(read, data, **options):
    """All that a user can tell of a pass."""
    source = Source(data, ReadOptions(**options))

    def attempt():
        try:
            return Counter(read(source)), source.stats, source.account.read
        except UsageError as error:
            return str(error)

    return with_warnings(attempt)


def same_outcome(data, **options):
    expected = outcome(lambda source: documents_in(source.parts()), data, **options)
    assert outcome(fed, data, **options) == expected
    return expected


def random_value(rng, depth=2):
    if depth and rng.random() < 0.4:
        items = [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
        return rng.choice([items, dict(zip(["text", "é"], items, strict=False))])
    return rng.choice([None, True, False, 0, -12, 1.5e-9, 1e22, random_text(rng, 9)])


def damaged(rng, content):
    at = rng.randrange(len(content) + 1)
    return content[:at] + rng.choice([b"", *SYNTAX]) + content[at + rng.randrange(3) :]


def json_lines(rng, column, faults):
    lines = []
    for number in range(rng.choice([3, 60, 90])):
        text = rng.choice([*[random_text(rng)] * 9, None, ["a", "b"]]) if number else "a b"
        cells = [("meta", random_value(rng) if number else 1), (column, text), ("n", number)]
        separators = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
        row = dict(rng.sample(cells, 3))
        line = json.dumps(row, ensure_ascii=rng.random() < 0.5, separators=separators).encode()
        line += rng.choice([b"\n", b"\n", b"\r\n"])
        lines.append(damaged(rng, line) if number and rng.random() < faults else line)
    return b"".join(lines)[: rng.choice([None, -1])]


def parquet_rows(rng, column, faults):
    cells = [rng.choice([random_text(rng).encode()] * 9 + [None]) for _ in range(90)]
    cells = [damaged(rng, cell) if cell and rng.random() < faults else cell for cell in cells]
    kinds = [("binary", "string"), ("large_binary", "large_string"), ("binary_view", "string_view")]
    stored, shown = (getattr(pyarrow, kind)() for kind in rng.choice(kinds))
    table = pyarrow.table({"n": range(90), column: pyarrow.array(cells, stored).view(shown)})
    pyarrow.parquet.write_table(table, buffer := io.BytesIO(), row_group_size=rng.choice([7, 90]))
    return buffer.getvalue()


def plain_lines(rng, _, faults):
    content = random_text(rng, 2000).encode()
    return damaged(rng, content) if rng.random() < 10 * faults else content


def check_reading(rng, folder):
    column, faults = (
        rng.choice(["text", "text", "content", "Text", "é"]),
        rng.choice([0, 0.01, 0.4]),
    )
    writers = {"jsonl": json_lines, "parquet": parquet_rows, "txt": plain_lines}
    paths = []
    for number in range(rng.choice([1, 1, 4])):
        suffix = rng.choice(["jsonl", *writers])
        pack = rng.choice([bytes, bytes, gzip.compress, zstandard.compress])
        content = pack(writers[suffix](rng, column, faults))
        paths.append(folder / f"{number}.{suffix}")
        paths[-1].write_bytes(content[:-5] if rng.random() < faults / 4 else content)
    with mock.patch.object(limits, "PART_BYTES", rng.choice([16, 100, 1000])):
        same_outcome(
            paths,
            text_column=rng.choice([None, column]),
            on_error=rng.choice(["stop", "skip", "replace"]),
            documents=rng.choice(["file", "line"]),
        )


def check_utf8(rng, _):
    odd = bytes(rng.choices(b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xee\xf0\xf4\xf5", k=4))
    text = (b"a" * rng.randrange(40) + random_text(rng, 9).encode()) * 2 + odd[: rng.randrange(5)]
    try:
        expected = len(text.decode().encode())
    except UnicodeDecodeError as error:
        expected = error.start
    assert valid_length(text) == expected


def check_hashes(rng, _):
    blocks = [rng.randbytes(rng.randint(1, most)) for most in (4, 17, 130, 260, 2200) * 8]
    words, seed = Words.listed(blocks), rng.randrange(3)
    assert xxh3(words, seed).narrow.tolist() == [xxh3_64_intdigest(b, seed) for b in blocks]
    assert xxh3(words).upper.tolist() == [xxh3_128_intdigest(block) >> 64 for block in blocks]


def placed_blocks(parts, markers, splitter):
    """Each block, with its document's number."""
    text = b""
    for part, is_last in parts:
        text += part
        if is_last:
            number = xxh3_64_intdigest(text[: holders.LONG_BYTES]) >> 33 << 1
            blocks = cut_blocks(split_at_markers([(text, True)], markers), splitter.find_cut)
            yield from ((block, number + (len(text) > holders.LONG_BYTES)) for block, _ in blocks)
            text = b""


def same_blocks(parts, markers, splitter):
    found = []
    for cut in cutting.Cutter(splitter, markers).batches(parts):
        blocks = cut().words
        found += zip(blocks.to_list(), (blocks.holders.ravel() >> 32).tolist(), strict=True)
    assert found == list(placed_blocks(parts, markers, splitter))
    return found


def check_cutting(rng, _):
    markers = rng.choice([[], ["<|a|>"], ["<|a|>", "<|a|><", "\x02", "|a"]])
    stock, parts = [random_text(rng, 4000) for _ in range(5)], []
    for _ in range(6):
        pieces = rng.choices([*stock, "<|a", "|>", "<", "\x02"], [20] * 5 + [1] * 4, k=50)
        pieces += ["<|a|>"] * rng.randrange(3)
        text = "".join(rng.sample(pieces, rng.choice([1, 3, 50]))).encode() or b"a"
        at = rng.randrange(len(text))
        parts += [(text[:at], False)] * (at > 0) + [(text[at:], True)]
    with (
        mock.patch.object(cutting, "_BATCH_BYTES", rng.choice([300, 7000, 60_000])),
        mock.patch.object(holders, "LONG_BYTES", rng.choice([100, 9000, 70_000])),
    ):
        same_blocks(parts, markers, ScannerSplitter(rng.choice(BUILT_IN)))


def check_sampling(rng, _):
    stock, size = [rng.randbytes(rng.randint(1, 300)) for _ in range(200)], rng.choice([1, 9000])
    batches = [rng.choices(stock, k=rng.randrange(1, 90)) for _ in range(8)]
    expected, found, shortlist, adding = Sample(size), Sample(size), Shortlist(size), []
    for batch in batches:
        words = Words.listed(batch)
        documents = xxh3(words, rng.randrange(99)).narrow
        adding.append(threading.Thread(target=shortlist.add, args=(words, xxh3(words), documents)))
        adding[-1].start()
        for block, document in zip(batch, documents.tolist(), strict=True):
            expected.offer(block, 1, document)
    for thread in adding:
        thread.join()
    for entry in shortlist.entries():
        found.offer(*entry)
    assert found.entries() == expected.entries()


CHECKS = [check_reading, check_utf8, check_hashes, check_cutting, check_sampling]
