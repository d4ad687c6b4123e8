import doctest
import lzma
import math
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.report.tables import flatten
from hf_compress_bpe.scores.options import METRICS, metric_folder
from tests.support import reference_metrics as reference

ROOT = Path(__file__).parents[2]
TEXTS = ["the river and the stone", "", "Zoë 日本 and the river\n", "the stone and the river"]


@pytest.fixture(scope="module")
def tokenizer():
    return reference.trained_tokenizer(TEXTS * 3, 275)


@pytest.fixture
def load(tmp_path):
    return lambda name, **options: hcb.load_metric(name, cache_dir=str(tmp_path), **options)


def test_texts_and_ids_agree_and_bytes_come_from_the_source(load, tokenizer):
    ids = [tokenizer.encode(text).ids for text in TEXTS]
    metric = load("unigram_entropy")
    scores = metric.compute(data=iter(TEXTS), tokenizer=tokenizer, alpha=math.inf)
    bits = reference.conditional_entropy(ids, 1) * sum(map(len, ids))
    assert scores["unigram_entropy_per_byte"] == pytest.approx(bits / len("".join(TEXTS).encode()))
    assert scores["unigram_entropy_per_character"] == pytest.approx(bits / len("".join(TEXTS)))
    assert "alpha:inf" in scores["signature"]
    of_ids = metric.compute(data=[np.array(row, int) for row in ids])
    assert of_ids["unigram_entropy"] == pytest.approx(scores["unigram_entropy"])
    assert (of_ids["documents"], of_ids["unigram_entropy_per_byte"]) == (4, None)


def test_id_rows_of_any_shape_and_type(load):
    metric = load("conditional_entropy")
    metric.add_batch(data=[[], []])
    metric.add_batch(data=np.array([[0, 1], [0, 2]], np.uint8))
    metric.add(data=(70_000,))
    scores = metric.compute(orders=2)
    assert (scores["conditional_entropy"], scores["tokens"]) == ({"2": 1}, 5)


def test_compression_ratio(load, tokenizer):
    scores = load("compression_ratio").compute(data=TEXTS, tokenizer=tokenizer)
    raw = "".join(TEXTS).encode()
    ids = np.array([i for text in TEXTS for i in tokenizer.encode(text).ids], "<u2")
    assert scores["bytes_per_token"] == len(raw) / len(ids)
    assert scores["tokens_per_word"] == len(ids) / 15
    assert scores["text_bits_per_byte"]["lzma"] == 8 * len(lzma.compress(raw)) / len(raw)
    stream_bits = 8 * len(zlib.compress(ids.tobytes()))
    assert scores["stream_bits_per_character"]["gzip"] == stream_bits / len("".join(TEXTS))
    assert scores["stream_bits_per_byte"]["zstd"] > 0


@pytest.mark.parametrize(("unknown", "rate"), [("[UNK]", 0.2), (None, 0)])
def test_lost_characters_are_counted_once(load, unknown, rate):
    scores = load("reconstruction_error").compute(
        data=["éab日c", "ab cd"], tokenizer=reference.letter_tokenizer(unknown)
    )
    assert (scores["reconstruction_error"], scores["unknown_token_rate"]) == (0.2, rate)
    assert (scores["lossless"], scores["failed_documents"]) == (False, 1)


@pytest.mark.parametrize("split", [True, False])
def test_only_tokens_that_span_words_make_prompts_mismatch(load, split):
    tokenizer = reference.trained_tokenizer(TEXTS * 3, 275, split=split)
    scores = load("reconstruction_error").compute(data=TEXTS, tokenizer=tokenizer)
    expected = reference.prompt_mismatch_rate(TEXTS, lambda text: tokenizer.encode(text).ids)
    assert (scores["prompt_mismatch_rate"], scores["prompt_cuts"]) == (expected, 12)
    assert (expected == 0) == split


@pytest.mark.parametrize(
    "inputs",
    [
        {"data": {"de": ["abcd", "ab"], "en": ["a", "b"]}},
        {"data": [{"de": "abcd", "en": "a"}, {"de": "ab", "en": "b"}]},
        {"data": ["abcd", "a", "b", "ab"], "language": ["de", "en", "en", "de"]},
    ],
)
def test_parity_takes_each_layout(load, inputs):
    scores = load("language_parity").compute(**inputs, tokenizer=reference.letter_tokenizer())
    assert (scores["language_parity"], scores["parity_gini"]) == ({"de": 3, "en": 1}, 0.25)


def test_batches_and_combine_give_the_same_scores(load, tokenizer):
    import evaluate

    language = ["en", "en", "de", "de"]
    combined = evaluate.combine([load(name) for name in METRICS])
    combined.add_batch(data=TEXTS[:3], language=language[:3])
    combined.add_batch(data=[], language=[])
    combined.add(data=TEXTS[3], language="de")
    scores = combined.compute(tokenizer=tokenizer, alpha=3)
    assert scores == combined.compute(data=TEXTS, language=language, tokenizer=tokenizer, alpha=3)
    [row] = hcb.measure(tokenizer, iter(TEXTS), alpha=3, show_progress=False)
    shared = scores.keys() & row.keys()
    apart = {"compression_ratio", "language_parity", "vocabulary_health"}
    assert shared >= {*METRICS, "bytes_per_token"} - apart
    own, measured = (flatten({key: each[key] for key in shared}) for each in (scores, row))
    assert own == pytest.approx(measured, rel=1e-12)


@pytest.mark.slow
def test_two_processes_pool_their_rows(load, tmp_path):
    other = f"""
import hf_compress_bpe as hcb
metric = hcb.load_metric("unigram_entropy", cache_dir={str(tmp_path)!r}, num_process=2,
                         process_id=1, experiment_id="pair")
assert metric.compute(data=[[2, 3]]) is None
input()  # evaluate needs the processes to be in step between two rounds.
assert metric.compute() is None
"""
    with subprocess.Popen(
        [sys.executable, "-c", other], stdin=subprocess.PIPE, bufsize=0
    ) as process:
        metric = load("unigram_entropy", num_process=2, process_id=0, experiment_id="pair")
        scores = metric.compute(data=[[0, 1]])
        process.stdin.write(b"go\n")
        texts = metric.compute(data=["null", "é"], tokenizer=reference.letter_tokenizer())
    assert (scores["unigram_entropy"], scores["documents"], process.returncode) == (2, 2, 0)
    assert (texts["documents"], texts["bytes"]) == (2, 6)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("unigram_entropy", {}, "nothing to measure"),
        ("unigram_entropy", {"data": []}, "nothing to measure"),
        ("unigram_entropy", {"data": [[], []]}, "nothing to measure"),
        ("unigram_entropy", {"data": "hello"}, r"data=\[text\]"),
        ("unigram_entropy", {"data": ["a", None]}, "Row 1 is None"),
        ("unigram_entropy", {"data": ["a", math.nan]}, "Row 1 is neither"),
        ("unigram_entropy", {"data": ["a", [1]]}, "Row 1 mixes"),
        ("unigram_entropy", {"data": ["a\ud83d"]}, "Row 0 has a lone surrogate"),
        ("unigram_entropy", {"data": [{"text": "a"}]}, "columns"),
        ("unigram_entropy", {"data": [1, 2]}, r"data=\[ids\]"),
        ("unigram_entropy", {"data": [[1], [1, None]]}, "Row 1 is neither"),
        ("unigram_entropy", {"data": [[1], [-100]]}, "Row 1 has the id -100"),
        ("unigram_entropy", {"data": [[2**40]]}, "outside the vocabulary"),
        ("unigram_entropy", {"data": ["a"]}, "need a tokenizer"),
        ("unigram_entropy", {"data": [[1]], "alpha": math.nan}, "alpha must"),
        ("capacity_utilization", {"data": [[1]]}, "vocab_size="),
        ("capacity_utilization", {"data": [[1], [4]], "vocab_size": 4}, "Row 1 has the id 4"),
        ("conditional_entropy", {"data": [[1]], "orders": [0]}, "Each number in orders"),
        ("compression_ratio", {"data": [[1]]}, "needs the texts"),
        ("compression_ratio", {"data": ["a"], "compressors": "zip"}, "Each compressor"),
        ("language_parity", {"data": {"en": [[1]], "de": [[1], [2]]}}, "not aligned"),
        ("language_parity", {"data": {"en": "hello", "de": "hallo"}}, "In en"),
        ("language_parity", {"data": {"en": [[1]], "de": [[]]}}, "nothing to measure in de"),
        ("language_parity", {"data": [[1]]}, "language="),
        ("language_parity", {"data": {"en": [[1]]}}, "two languages"),
    ],
)
def test_bad_input_is_explained(load, name, inputs, message):
    with pytest.raises(hcb.UsageError, match=message):
        load(name).compute(**inputs)


def test_a_failed_call_neither_loses_rows_nor_counts_them_twice(load):
    metric = load("capacity_utilization")
    metric.add_batch(data=[[0, 1]])
    with pytest.raises(hcb.UsageError):
        metric.compute(data=[[2, 3]], vocab_size=2)
    with pytest.raises(hcb.UsageError, match="Did you mean alpha"):
        metric.compute(data=[[2, 3]], vocab_size=16, alpah=1)
    assert metric.compute(data=[[2, 3]], vocab_size=16)["tokens"] == 4


@pytest.mark.parametrize("name", METRICS)
def test_the_cards_example_is_true(name, download):
    card = metric_folder(name) / "README.md"
    if "gpt2" in card.read_text(encoding="utf-8"):
        download("openai-community/gpt2", "tokenizer.json")
    outcome = doctest.testfile(str(card), module_relative=False, encoding="utf-8")
    assert outcome.attempted and not outcome.failed


@pytest.mark.slow
@pytest.mark.parametrize("name", METRICS)
def test_the_app_starts_and_answers(name, tokenizer, tmp_path, monkeypatch):
    import gradio
    from gradio_client import Client, handle_file

    launch, apps = gradio.Blocks.launch, []

    def launch_without_blocking(app):
        apps.append(app)
        launch(app, prevent_thread_lock=True, quiet=True, server_name="127.0.0.1")

    monkeypatch.setattr(gradio.Blocks, "launch", launch_without_blocking)
    tokenizer.save(path := str(tmp_path / "tokenizer.json"))
    runpy.run_path(str(metric_folder(name) / "app.py"), run_name="__main__")
    try:
        client = Client(apps[0].local_url, verbose=False)
        answer = client.predict("en: the river\nde: der Fluss", "", handle_file(path))
        assert ("bytes_per_token" if name == "compression_ratio" else f'"{name}"') in answer
        assert client.predict("", path, None).startswith("Error: There is nothing")
        client.close()
    finally:
        apps[0].close(verbose=False)


@pytest.mark.slow
def test_scores_import_no_compiled_code():
    """A published Space bundles all that they import."""
    script = "import sys, hf_compress_bpe.scores.module; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "hf_compress_bpe.counting", "hf_compress_bpe.merging"} & set(imported)


@pytest.mark.slow
def test_the_wheel_loads_its_metrics_offline(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("hf_compress_bpe", "metrics"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__py*"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    expected = {str(p.relative_to(source)) for p in source.glob("hf_compress_bpe/**/*.*")}
    # Isolation would need a package index. Without it, build still checks what the backend needs.
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        assert all(name.startswith("hf_compress_bpe") for name in wheel.namelist())
        wheel.extractall(site)
    script = f"""
import hf_compress_bpe as hcb
assert hcb.__file__.startswith({str(site)!r})
metrics = [hcb.load_metric(name) for name in {METRICS}]
assert metrics[0].compute(data=[[0, 1]])["unigram_entropy"] == 1
"""
    offline = {"HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1", "HF_EVALUATE_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=site, env=os.environ | offline, check=True)
