"""Seeded random checks of the readers against slow, obvious references.

The test suite runs the first few hundred seeds. For a longer run:

    python -m tests.support.fuzz_readers --seconds 60
"""

import argparse
import csv
import gzip
import io
import json
import random
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import pyarrow
import pyarrow.parquet
import zstandard

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import TokenizerWarning, UsageError

PIECES = [*"ab7 \t\n\n\r,;|\"'\\{}[]:é日😀\ufffd\u2028\x85\x1a", "\r\n", "\n\n", "NA", "text"]
BAD_BYTES = [b"\xe9", b"\x80", b"\xf0\x9f", b"\xe6\x97", b"\xed\xa0\xbd", b"\xc0\xaf"]
ROW_FORMATS = ["jsonl", "json", "csv", "tsv", "parquet"]


def random_text(rng, longest=40):
    return "".join(rng.choices(PIECES, k=rng.randrange(longest)))


def read(rng, path, content, **options):
    """The file's documents, read in parts of a few bytes so that every boundary is met."""
    path.write_bytes(content)
    source = Source(path, ReadOptions(**options))
    documents, held = [], ""
    with mock.patch.object(limits, "PART_BYTES", rng.choice([1, 2, 3, 5, 17, 64, 1 << 20])):
        for data, ends_document in source.parts():
            assert data
            held += data.decode()
            if ends_document:
                documents.append(held)
                held = ""
    assert not held
    assert source.stats.documents == len(documents)
    assert source.stats.bytes == len("".join(documents).encode())
    return documents


def reference_documents(text, documents):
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


def pack(rng, content):
    return rng.choice([bytes, bytes, gzip.compress, zstandard.compress])(content)


def encode(rng, text):
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32"]))


def check_text_is_kept(rng, folder):
    text = random_text(rng, 80) or "a"
    documents = rng.choice(["file", "line", "paragraph"])
    found = read(rng, folder / "a.txt", pack(rng, encode(rng, text)), documents=documents)
    assert found == reference_documents(text, documents)


def check_bad_bytes(rng, folder):
    pieces = [random_text(rng, 12).encode() + rng.choice(BAD_BYTES) for _ in range(3)]
    content = b"good\n" + b"".join(pieces) + random_text(rng, 3).encode()
    path = folder / "a.txt"
    assert read(rng, path, content, on_error="replace") == [content.decode(errors="replace")]
    good = [line for line in io.BytesIO(content) if line.decode(errors="ignore").encode() == line]
    assert read(rng, path, content, on_error="skip") == [b"".join(good).decode()]
    try:
        content.decode()
    except UnicodeDecodeError as expected:
        try:
            read(rng, path, content)
        except UsageError as error:
            assert f"offset {expected.start} " in str(error)
        else:
            raise AssertionError("the bad byte went unnoticed")


def write_rows(rng, kind, texts):
    rows = [{"n": rng.random() * 1e-9, "note": random_text(rng), "text": text} for text in texts]
    escaped = rng.random() < 0.5
    if kind == "parquet":
        buffer = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer, row_group_size=3)
        return buffer.getvalue()
    if kind == "jsonl":
        line_end = rng.choice(["\n", "\r\n", " \n\n"])
        return encode(rng, line_end.join(json.dumps(row, ensure_ascii=escaped) for row in rows))
    if kind == "json":
        wrapped = {"size": -12345.678e30, "tags": ["a", "b"], "data": rows}
        value = rng.choice([rows, texts, wrapped, {"text": texts}])
        return encode(rng, json.dumps(value, ensure_ascii=escaped, indent=rng.choice([None, 1])))
    table = io.StringIO()
    delimiter = "\t" if kind == "tsv" else rng.choice(",;|\t")
    quoting = csv.QUOTE_ALL if escaped else csv.QUOTE_MINIMAL
    writer = csv.DictWriter(
        table, rng.sample(list(rows[0]), 3), delimiter=delimiter, quoting=quoting
    )
    writer.writeheader()
    writer.writerows(rows)
    return encode(rng, table.getvalue())


def check_rows_round_trip(rng, folder):
    # The last is long, so that the text outweighs the notes beside it.
    texts = [random_text(rng) for _ in range(rng.randrange(8))] + ["last " * 99]
    kind = rng.choice(ROW_FORMATS)
    content = pack(rng, write_rows(rng, kind, texts))
    assert read(rng, folder / f"a.{kind}", content) == [text for text in texts if text]


def check_damage_is_read_or_refused(rng, folder):
    """Whatever the bytes, the outcome is valid text or a message that names the file."""
    kind = rng.choice(ROW_FORMATS)
    content = bytearray(pack(rng, write_rows(rng, kind, [random_text(rng) for _ in range(4)])))
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        noise = rng.choice([b"", rng.randbytes(2), random_text(rng, 4).encode()])
        content[start : start + rng.choice([0, 1, len(noise), len(content)])] = noise
    path = folder / ("a" + rng.choice([f".{kind}", f".{kind}", ".txt", ".csv", ""]))
    try:
        read(rng, path, bytes(content), on_error=rng.choice(["stop", "replace", "skip"]))
    except UsageError as error:
        assert str(path) in str(error)


CHECKS = [
    check_text_is_kept,
    check_bad_bytes,
    check_rows_round_trip,
    check_damage_is_read_or_refused,
]


def run(check, seed, folder):
    try:
        check(random.Random(seed), folder)
    except Exception as error:
        error.add_note(f"{check.__name__}, seed {seed}")
        raise


def main():
    parser = argparse.ArgumentParser(description="Fuzz the readers.")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", TokenizerWarning)
    deadline = time.monotonic() + arguments.seconds
    seed = arguments.first_seed
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline:
            for check in CHECKS:
                run(check, seed, Path(folder))
            seed += 1
    print(f"{(seed - arguments.first_seed) * len(CHECKS):,} cases passed")


if __name__ == "__main__":
    main()
