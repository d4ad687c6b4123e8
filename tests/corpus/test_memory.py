"""Reading keeps to `--max-memory`, and a run that cannot is refused early."""

import gzip
import json
import re
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.scores.scoring import Scorer
from tests.support.reading import jsonl

# Unlike ru_maxrss, VmHWM does not start from the peak of the process that forked.
WITH_PEAK = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from hf_compress_bpe.cli.main import main
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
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
    megabyte = gzip.compress(line.encode() * (1_000_000 // len(line.encode())))
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress(start.encode()) + megabyte * 270)
    options = ["train", path, "--output", tmp_path / "o", "--max-memory", "800MB"]
    done = subprocess.run(
        [sys.executable, "-c", WITH_PEAK, *options], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert re.search(f"{message}.*limit for one row.*--max-memory", done.stderr)
    assert int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) * 1024 < 800e6


@pytest.fixture(scope="module")
def corpora(real_text, tmp_path_factory):
    """The same text, about 20 MB, in several forms."""
    folder, texts = tmp_path_factory.mktemp("forms"), real_text * 35
    (folder / "a.txt").write_text("".join(texts), encoding="utf-8")
    (folder / "a.jsonl").write_text(jsonl(texts))
    (folder / "a.json.gz").write_bytes(gzip.compress(json.dumps(texts).encode(), 1))
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), folder / "a.parquet")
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


@pytest.mark.parametrize("name", FORMS)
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
