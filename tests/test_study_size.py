import csv
import json
import threading
from collections import Counter

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe import studies
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.studies.size import sweep as size_sweep
from hf_compress_bpe.studies.size.rules import Goal
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.intake import gather


@pytest.fixture(scope="module")
def texts(real_text):
    return real_text[:12], real_text[12:16]


def sweep(texts, **options):
    options = {"vocab_sizes": [300, 700, 1500], "eval_data": texts[1], **options}
    return studies.size(texts[0], show_progress=False, **options)


def assert_equals_train(rows, texts, **options):
    for row in rows:
        tokenizer = hcb.train(
            texts[0],
            row["requested_vocab_size"],
            superwords=row["superwords"],
            show_progress=False,
            **options,
        ).tokenizer
        [measured] = hcb.measure(tokenizer, texts[1], metrics="basic", show_progress=False)
        shared = row.keys() & measured.keys()
        assert shared >= {"vocab_size", "tokens", "bytes", "unigram_entropy", "types_seen"}
        assert {key: row[key] for key in shared} == {key: measured[key] for key in shared}


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 3},
        {"threads": 1, "objective": "frequency", "special_tokens": ["<s>"], "max_token_bytes": 6},
        {"split": "gpt2", "digits": "single", "superword_span": "words", "token_cost": 0.5},
    ],
)
def test_each_point_is_what_train_and_measure_give(texts, options):
    rows = sweep(texts, vocab_sizes=[300, 1100], superwords=[0, 0.1, 0.5], **options).rows
    assert len(rows) == 6
    assert_equals_train(rows, texts, **options)


def test_a_sample_too_large_for_memory_is_cut_as_train_cuts_it(texts, monkeypatch):
    roomy = sweep(texts, vocab_sizes=[300, 1500], superwords=0.1).rows
    monkeypatch.setattr(Resources, "max_symbols", 60_000)
    rows = sweep(texts, vocab_sizes=[300, 1500], superwords=0.1).rows
    assert rows[0]["tokens"] != roomy[0]["tokens"]
    assert_equals_train(rows, texts)


def test_stages_that_do_not_fit_together_run_one_at_a_time(texts, monkeypatch):
    original, lock, overlaps = size_sweep.learn, threading.Lock(), []

    def watched(*arguments):
        overlaps.append(lock.locked())
        with lock:
            threading.Event().wait(0.1)
            return original(*arguments)

    monkeypatch.setattr(size_sweep, "learn", watched)
    monkeypatch.setattr(Resources, "max_symbols", sum(map(len, texts[0])) * 6 // 10)
    sweep(texts, vocab_sizes=[600, 610, 620], superwords=0.1, threads=3)
    assert overlaps == [False] * 3


def test_the_text_is_read_once_and_the_word_stage_runs_once(texts, monkeypatch):
    calls, start = [], Blueprint.start
    monkeypatch.setattr(Blueprint, "start", lambda *a: calls.append(1) or start(*a))
    assert len(sweep((iter(texts[0]), texts[1])).rows) == 6
    assert len(calls) == 1


@pytest.mark.parametrize("share", [0, 0.1])
def test_rare_tokens_are_those_that_the_training_text_hardly_uses(texts, share):
    [row] = sweep(texts, vocab_sizes=1500, superwords=share).rows
    tokenizer = hcb.train(texts[0], 1500, superwords=share, show_progress=False).tokenizer
    uses = Counter(index for each in tokenizer.encode_batch(texts[0]) for index in each.ids)
    assert row["rare_tokens"] == sum(uses[index] < 10 for index in range(257, 1500)) > 0


def test_uses_in_a_sample_are_scaled_up_to_the_text(texts, monkeypatch):
    [whole] = sweep(texts, vocab_sizes=1500, superwords=0).rows
    monkeypatch.setattr(gather, "SUPERWORD_SAMPLE_BYTES", sum(map(len, texts[0])) * 2 // 3)
    [sampled] = sweep(texts, vocab_sizes=1500, superwords=0).rows
    assert sampled["rare_tokens"] != whole["rare_tokens"]
    assert sampled["rare_tokens"] == pytest.approx(whole["rare_tokens"], rel=0.25)


def test_the_rule_takes_the_least_work_per_byte_without_too_many_rare_tokens():
    goal = Goal(width=10, layers=1, target=None)
    points = [(100, 2.0, 0.0), (200, 4.0, 0.1), (400, 4.4, 0.2), (800, 20.0, 0.3)]
    rows = [{"vocab_size": v, "bytes_per_token": b, "rare_share": r} for v, b, r in points]
    rows = [row | goal.costs(row) for row in rows]
    assert rows[1]["embedding_parameters"] == 2000
    assert rows[1]["multiply_adds_per_byte"] == (1200 + 2000) / 4
    assert goal.choose(rows) is rows[1]
    assert goal.choose(rows[3:]) is None


def test_a_wider_model_is_recommended_a_larger_vocabulary(texts):
    narrow, wide = (sweep(texts, model_width=w, model_layers=1) for w in (8, 4096))
    assert narrow.findings["recommended"]["vocab_size"] == 300
    assert wide.findings["recommended"]["vocab_size"] > 300
    assert wide.findings["recommended"]["superwords"] == 0.1
    assert "an end of the sizes tried" in narrow.summary()


def test_a_target_gives_the_smallest_size_that_reaches_it(texts):
    fine = sweep(texts, vocab_sizes=range(384, 1537, 128), superwords=0.1).rows
    for wanted in (fine[0], fine[4]):
        target = wanted["bytes_per_token"]
        result = sweep(
            texts, vocab_sizes=[600, 1500], superwords=0.1, target_bytes_per_token=target
        )
        assert result.findings["recommended"]["vocab_size"] == wanted["vocab_size"]
    missed = sweep(texts, target_bytes_per_token=50)
    assert missed.findings["recommended"] is None
    assert "No size reaches 50" in missed.summary()


def test_the_command_writes_tidy_data_and_a_page_and_continues(
    real_text, tmp_path, cli, monkeypatch
):
    corpus, output = tmp_path / "corpus.txt", tmp_path / "study"
    corpus.write_text("".join(real_text), encoding="utf-8")
    command = ["study", "size", corpus, "--output", output, "--vocab-sizes", "400,800"]
    command += ["--holdout", 0.3, "--json"]
    first = json.loads(cli(*command).stdout)
    with (output / "results.csv").open(encoding="utf-8") as file:
        tokens = [int(row["tokens"]) for row in csv.DictReader(file)]
    assert tokens == [row["tokens"] for row in first["results"]] and len(tokens) == 4
    assert (output / "report.html").read_text(encoding="utf-8").count("<img") == 4

    other = json.loads(cli(*command, "--token-cost", 0).stdout)
    assert [row["tokens"] for row in other["results"]] != tokens
    monkeypatch.delattr(Blueprint, "start")
    wider = json.loads(cli(*command, "--model-width", 1536).stdout)
    assert [row["tokens"] for row in wider["results"]] == tokens
    assert wider["results"][0]["embedding_parameters"] == 400 * 1536


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab_sizes": [100]}, "from 257"),
        ({"vocab_sizes": []}, "empty"),
        ({"superwords": []}, "empty"),
        ({"superwords": [1.5]}, "below 1"),
        ({"objective": "gzip"}, "code-length, frequency"),
        ({"split": "gpt2", "superwords": [0, 0.1]}, "with digits"),
        ({"model_width": 0}, "model_width"),
        ({"target_bytes_per_token": float("nan")}, "target_bytes_per_token"),
        ({"eval_data": None, "holdout": 0}, "text to score on"),
        ({"eval_data": None, "holdout": 1e-9}, "too short"),
        ({"holdout": 0.1}, "not both"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(texts, tmp_path, options, message):
    with pytest.raises(hcb.UsageError, match=message):
        sweep(texts, output=tmp_path / "study", **options)
    assert not list(tmp_path.iterdir())
