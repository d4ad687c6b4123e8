import csv
import html
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.report.tables import flatten
from hf_compress_bpe.scores import reading, stats
from hf_compress_bpe.tokenizer.encoders import Encoder
from tests.support import reference_metrics as reference


@pytest.fixture(scope="module")
def texts(real_text):
    text = "".join(real_text)
    return [text[start : start + 1500] for start in range(0, 120_000, 1500)]


@pytest.fixture(scope="module")
def pair(texts):
    return {f"v{size}": reference.trained_tokenizer(texts, size) for size in (400, 600)}


@pytest.fixture
def workspace(pair, texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, tokenizer in pair.items():
        (tmp_path / name).mkdir()
        tokenizer.save(f"{name}/tokenizer.json")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in texts[:10]))
    (tmp_path / "b.txt").write_text(texts[-1])
    return tmp_path


def measure(tokenizers, texts, metrics="basic", **options):
    return hcb.measure(tokenizers, iter(texts), metrics=metrics, show_progress=False, **options)


def test_rows_match_the_reference(pair, texts):
    texts = texts[:30]
    for row, tokenizer in zip(measure(pair, texts, None), pair.values(), strict=True):
        ids = [tokenizer.encode(text).ids for text in texts]
        assert row["bytes_per_token"] == len("".join(texts).encode()) / sum(map(len, ids))
        entropy = reference.conditional_entropy(ids, 1)
        assert row["capacity_utilization"] == pytest.approx(entropy / np.log2(row["vocab_size"]))
        expected = {str(k): reference.conditional_entropy(ids, k) for k in (2, 3, 4, 5)}
        assert row["conditional_entropy"] == pytest.approx(expected)
        assert row["reconstruction_error"] == 0


def test_each_text_is_tokenized_once(pair, texts, monkeypatch):
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder, "encode", lambda self, rows, *_: seen.extend(rows) or encode(self, rows)
    )
    measure(pair, texts[:10], None)
    assert [seen.count(text) for text in texts[:10]] == [2] * 10


def test_the_interval_matches_scipys_paired_bootstrap(pair, texts):
    from scipy.stats import bootstrap

    columns = [[len(text.encode()) for text in texts]]
    columns += [[len(each.encode(text)) for text in texts] for each in pair.values()]
    expected = bootstrap(
        columns,
        lambda size, a, b, axis: size.sum(axis) / b.sum(axis) - size.sum(axis) / a.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    first, second = measure(pair, texts)
    found = second["bytes_per_token_difference"]
    assert first["bytes_per_token_difference"] is None
    assert found["value"] == pytest.approx(second["bytes_per_token"] - first["bytes_per_token"])
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=np.ptp(expected) / 20)
    assert (found["baseline"], found["resampled"], found["units"]) == ("v400", "documents", 80)


def test_one_long_document_is_resampled_in_blocks(pair, texts):
    rows = measure([*pair.values(), pair["v400"]], ["".join(texts)])
    better, same = (row["bytes_per_token_difference"] for row in rows[1:])
    assert rows[0]["tokens"] == len(pair["v400"].encode("".join(texts)))
    assert better["resampled"] == "blocks"
    assert 0 < better["low"] < better["value"] < better["high"]
    assert same["low"] == same["high"] == 0
    assert measure(pair, ["short"])[1]["bytes_per_token_difference"]["low"] is None


def test_a_very_long_document_is_read_in_sections(texts, monkeypatch):
    documents = ["".join(texts), "short", "".join(texts[:40])]
    tokenizer, metrics = reference.letter_tokenizer(), ["conditional_entropy"]
    whole = measure(tokenizer, documents, metrics)
    monkeypatch.setattr(reading, "MAX_WHOLE_BYTES", 30_000)
    monkeypatch.setattr(reading, "SECTION_BYTES", 20_000)
    monkeypatch.setattr(stats, "BATCH_BYTES", 50_000)
    parts = [(text.encode(), i == len(texts) - 1) for i, text in enumerate(texts)]
    batches = list(reading.text_batches(parts))
    assert "".join(text for batch in batches for text in batch.texts) == documents[0]
    assert max(size for batch in batches for size in batch.sizes) < 50_000
    [row] = measure(tokenizer, documents, metrics)
    # Its blocks lie within sections.
    interval = row.pop("kneser_ney_interval")
    assert interval["value"] == pytest.approx(whole[0].pop("kneser_ney_interval")["value"])
    assert flatten(row) == pytest.approx(flatten(whole[0]))


def test_a_tokenizer_that_yields_nothing_has_null_scores(pair):
    rows = measure([reference.letter_tokenizer(None), pair["v400"]], ["日本"] * 6, None)
    json.dumps(rows, allow_nan=False)
    assert rows[0]["bytes_per_token"] is rows[0]["unigram_entropy"] is None
    assert rows[0]["reconstruction_error"] == 1


def test_too_little_memory_is_refused_before_the_text_is_read(pair, texts, monkeypatch):
    monkeypatch.setattr(stats, "BATCH_BYTES", 5000)
    unread = iter(texts * 50)  # several of the reader's batches
    with pytest.raises(hcb.UsageError, match="metrics='basic'"):
        measure(pair, unread, None, max_memory="1MB")
    assert len(list(unread)) > 30 * len(texts)
    assert "conditional_entropy" not in measure(pair, texts, max_memory="1MB")[0]


def test_parity_between_data_sets():
    data = {"en": iter(["ab"]), "de": iter(["abcdef"])}
    rows = hcb.measure(
        reference.letter_tokenizer(), data, reference_language="en", show_progress=False
    )
    assert [(row["language_parity"], row["parity_gini"]) for row in rows] == [(1, 0.25), (3, 0.25)]


def test_the_command_writes_every_format(workspace, cli):
    arguments = ["measure", "v400", "big=v600", "--data", "code=a.jsonl", "--data", "b.txt"]
    outcome = cli(*arguments, "--json", "--csv", "out.csv", "--html", "out.html")
    rows = json.loads(outcome.stdout)["results"]
    assert rows == hcb.measure(
        {"v400": "v400", "big": "v600"}, {"code": "a.jsonl", "b.txt": "b.txt"}
    )
    table = list(csv.DictReader(io.StringIO((workspace / "out.csv").read_text())))
    assert float(table[3]["conditional_entropy.5"]) == rows[3]["conditional_entropy"]["5"]
    cell = f"{rows[1]['bytes_per_token']:.3f}"
    assert cell in (workspace / "out.html").read_text()
    text = cli(*arguments).stdout
    assert cell in text and "* Undersampled" in text and "loses text" not in text
    basic = cli(*arguments, "--metrics", "basic", "--csv", "-", "--html", "out.html").stdout
    assert "renyi_utilization" in basic and "conditional" not in basic
    page = cli(*arguments, "--metrics", "basic", "--html", "-").stdout
    assert html.unescape(page).strip() == html.unescape(Path("out.html").read_text("utf-8")).strip()
    assert not (workspace / "-").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--metrics", "speed"], "Each metric"),
        (["--orders", "2,x"], "--orders takes numbers"),
        (["--alpha", "-1"], "alpha must"),
        (["--threads", "0"], "threads must"),
        (["--html", "b.txt"], "also an input"),
        (["--html", "v400"], "v400"),
        (["--json", "--csv", "-"], "both need stdout"),
        (["--json", "--html", "-"], "both need stdout"),
        (["--html", "-", "--csv", "-"], "both need stdout"),
        (["--data", "a.jsonl", "--reference-language", "b.txt"], "not aligned"),
        (["v400"], "LABEL=TOKENIZER"),
    ],
)
def test_the_command_explains_mistakes(workspace, cli, arguments, message):
    outcome = cli("measure", "v400", "--data", "b.txt", *arguments)
    assert (outcome.code, outcome.stdout) == (1, "")
    assert message in outcome.stderr


def test_show_is_readable_in_any_script(cli, tmp_path, monkeypatch):
    reference.trained_tokenizer(["ліс " * 50]).save(path := str(tmp_path / "tokenizer.json"))
    assert "│ліс│ ліс│ │日│क│◌ि│\\x1b│\\n│" in cli("show", path, "ліс ліс 日कि\x1b\n").stdout
    assert "│ ліс│" in cli("show", path, "--vocabulary").stdout
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("日".encode())))
    [piece] = json.loads(cli("show", path, "-", "--json").stdout)["segments"]
    assert (piece["text"], len(piece["ids"])) == ("日", 3)
    assert cli("show", path, "").code == 0
    assert cli("show", path).code == cli("show", path, "caf\udce9").code == 1


def test_show_warns_of_lost_text(cli, tmp_path):
    reference.letter_tokenizer().save(path := str(tmp_path / "tokenizer.json"))
    assert "does not survive" in cli("show", path, "aé").stderr


def test_the_compressors_get_an_even_sample(pair, texts, monkeypatch):
    monkeypatch.setattr(stats, "BATCH_BYTES", 10_000)
    # Each text is then a run of its own, and every eighth fits.
    options = {"metrics": "compression_ratio", "show_progress": False}
    sampled = hcb.measure(pair, texts, compress_bytes=20_000, **options)
    of_sample = hcb.measure(pair, texts[::8], compress_bytes=0, **options)
    whole = (hcb.measure(pair, texts, compress_bytes=n, **options) for n in (0, 200_000))
    for row, expected, *others in zip(sampled, of_sample, *whole, strict=True):
        assert row["compressed_sample_bytes"] == expected["bytes"]
        assert f"sample:{expected['bytes']}" in row["signature"]
        assert others[0] | {"compressed_sample_bytes": None} == others[1]
        for key in ("text_bits_per_byte", "stream_bits_per_byte", "stream_bits_per_character"):
            assert row[key] == expected[key] != others[0][key]


def test_the_page_says_that_it_is_a_sample(workspace, texts, cli):
    Path("long.txt").write_text("\n".join(texts))
    reference.trained_tokenizer(texts, 300).save("small.json")
    options = ("--data", "long.txt", "--documents", "line", "--html", "-")
    page = cli("measure", "small.json", *options, "--compress-bytes", 20_000).stdout
    assert "of a sample from all over" in page and "--compress-bytes 0" in page
    assert "of a sample from all over" not in cli("measure", "small.json", *options).stdout
