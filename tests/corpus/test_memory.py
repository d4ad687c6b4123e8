"""Reading keeps to `--max-memory`, and a run that cannot is refused early."""

import gzip
import itertools
import json
import re
import subprocess
import sys
import tracemalloc

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.scores.scoring import Scorer
from tests.support.reading import jsonl, parquet, read, refused, write_fixture  # noqa: F401

# Unlike ru_maxrss, VmHWM does not start from the peak of the process that forked.
WITH_PEAK = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from hf_compress_bpe.cli.main import main
main()
"""


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


def packed_many_times(path, start, line, megabytes, end=""):
    megabyte = gzip.compress(line.encode() * (1_000_000 // len(line.encode())))
    path.write_bytes(
        gzip.compress(start.encode()) + megabyte * megabytes + gzip.compress(end.encode())
    )
    return path


def counted_within_800_mb(path):
    options = ["count", path, "--output", path.with_name("o.parquet"), "--max-memory", "800MB"]
    done = subprocess.run(
        [sys.executable, "-c", WITH_PEAK, *options], capture_output=True, text=True
    )
    assert int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) * 1024 < 800e6
    return done


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("name", "start", "line", "message"),
    [
        ("a.csv", 'id,text\n1,"open\n', "2,ab\n", "line 2 .is a quote left open"),
        ("a.tsv", 'id\ttext\n1\t"open\n', "2\tsome words 😀" + " more" * 99 + "\n", "line 2 .is a"),
        ("a.json", '[{"text": "😀', "no end ", "line 1"),
        ("a.jsonl", '{"text": "😀', "no end ", "line 1"),
    ],
    ids=["csv", "tsv", "json", "jsonl"],
)
def test_an_unclosed_quote_is_refused_inside_the_budget(tmp_path, name, start, line, message):
    done = counted_within_800_mb(packed_many_times(tmp_path / f"{name}.gz", start, line, 270))
    assert done.returncode == 1
    assert re.search(f"{message}.*limit for one row.*--max-memory", done.stderr)


@pytest.mark.slow
@linux_only
def test_the_longest_row_is_counted_inside_the_budget(tmp_path):
    path = packed_many_times(
        tmp_path / "a.jsonl.gz", '"a"\n{"text": "', "some words ", 66, '"}\n"b"'
    )
    assert counted_within_800_mb(path).returncode == 0


@pytest.mark.parametrize(
    ("name", "shape"),
    [("a.jsonl", '{"text": "%s"}\n'), ("a.json", '["%s"]'), ("a.csv", "text\n%s")],
)
def test_the_row_limit(write, monkeypatch, name, shape):
    monkeypatch.setattr("hf_compress_bpe.corpus.reading.MAX_ROW_BYTES", 5_000_000)
    assert read(write({name: shape % ("a" * 4_999_000)})) == ["a" * 4_999_000]
    refused(write({name: shape % ("a" * 7_000_000)}), "line . .*is over 5.0 MB")


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.txt.gz", "", "%s", ""),
        ("a.jsonl.gz", "", '{"text": "%s"}\n', ""),
        ("a.json.gz", "[", '{"text": "%s"},', "null]"),
        ("a.csv.gz", "id,text\n", "1,%s\n", ""),
    ],
)
def test_a_large_file_is_never_all_in_memory(tmp_path, name, start, row, end):
    source = Source(packed_many_times(tmp_path / name, start, row % ("word " * 3990), 60, end))
    tracemalloc.start()
    try:
        assert sum(batch.size for batch in source.batches()) > 59_000_000
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


def test_a_generator_is_read_as_it_is_needed():
    for endless in (itertools.repeat("some words"), [itertools.repeat("some words")]):
        assert next(Source(endless).texts()) == "some words"


@pytest.mark.slow
def test_local_files_need_no_slow_import(write):
    write({"d/a.jsonl": jsonl("a"), "d/b.csv": "text\nb", "d/c.parquet": parquet({"text": ["c"]})})
    script = (
        "import sys; from hf_compress_bpe.corpus.source import Source;"
        "print(*Source('d').texts(), *{'datasets', 'pandas', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"a", b"b", b"c"]


@pytest.fixture(scope="module")
def corpora(real_text, tmp_path_factory):
    """The same text, about 20 MB, in several forms."""
    folder, texts = tmp_path_factory.mktemp("forms"), real_text * 35
    (folder / "a.txt").write_text("".join(texts), encoding="utf-8")
    (folder / "a.jsonl").write_text(jsonl(texts))
    (folder / "a.json.gz").write_bytes(gzip.compress(json.dumps(texts).encode(), 1))
    (folder / "a.parquet").write_bytes(parquet({"text": texts}))
    (folder / "many").mkdir()
    for index in range(35):
        (folder / f"many/{index}.jsonl").write_text(jsonl(real_text) + "\n" * index)  # no copies
    return folder, sum(len(text.encode()) for text in texts)


FORMS = ["a.txt", "a.jsonl", "a.json.gz", "a.parquet", "many"]


@pytest.mark.parametrize("name", FORMS)
def test_the_forecast_nears_the_size_from_below(corpora, name):
    folder, size = corpora
    source = Source(folder / name)
    forecasts = [source.expected_bytes() for _ in source.parts()]
    assert 0.6 * size < forecasts[len(forecasts) // 2] < 1.1 * size
    assert source.expected_bytes() == size


@pytest.mark.parametrize("name", ["a.json.gz", "many"])
def test_measure_refuses_before_it_has_scored_much(corpora, name, monkeypatch):
    folder, size = corpora
    trained = hcb.train(folder / "many/0.jsonl", 2000, superwords=0, show_progress=False)
    scored = []
    monkeypatch.setattr(Scorer, "add_text", lambda _, batch: scored.append(sum(batch.sizes)))
    # Small parts make the need grow with the text, as it does for a corpus far larger than this.
    monkeypatch.setattr("hf_compress_bpe.scores.conditional.PART_POSITIONS", 1000)
    with pytest.raises(UsageError, match="Conditional entropy .* about"):
        hcb.measure(trained, folder / name, metrics="conditional_entropy", max_memory="50MB")
    assert sum(scored) < size / 3
