import csv
import json
import random
import shlex
import threading
from collections import Counter

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe import studies
from hf_compress_bpe.comparing.options import ModelSize
from hf_compress_bpe.counting import gather
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.studies import sweep as size_sweep
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.studies.vocab_size import SizeRule
from hf_compress_bpe.training.blueprint import Blueprint
from tests.support.corpora import in_script, phrases_of
from tests.support.reading import jsonl


@pytest.fixture(scope="module")
def texts(real_text):
    return [text[:9000] for text in real_text[:12]], [text[:4000] for text in real_text[12:16]]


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


@pytest.mark.filterwarnings("ignore:superword_span has no effect")
@pytest.mark.parametrize(
    "options",
    [
        {"threads": 3},
        {"threads": 1, "objective": "frequency", "special_tokens": ["<s>"], "max_token_bytes": 6},
        {"split": "gpt2", "digits": "single", "superword_span": "words", "token_cost": 0.5},
    ],
)
def test_each_point_is_what_train_and_measure_give(texts, options):
    rows = sweep(texts, vocab_sizes=[300, 900], superwords=[0, 0.1, 0.5], **options).rows
    assert len(rows) == 6
    assert_equals_train(rows, texts, **options)


@pytest.mark.parametrize(
    ("letter", "split", "superwords"), [("a", "gpt4", None), ("\u0930", "gpt4-joiners", [0, 0.1])]
)
def test_the_default_is_that_of_train_and_names_its_split(texts, letter, split, superwords):
    # From U+0930 on, consonants are followed by vowel signs.
    texts = [in_script(phrases_of(each), letter) for each in texts]
    result = sweep(texts, vocab_sizes=[400, 800], superwords=superwords)
    plain = [row for row in result.rows if not row["superwords"]]
    assert len(result.rows) == (4 if superwords else 2)
    assert_equals_train(result.rows, texts)
    for row in plain:
        trained = hcb.train(texts[0], row["vocab_size"], eval_data=texts[1], show_progress=False)
        assert row["tokens"] == trained.record["held_out"]["tokenizer"]["tokens"]
        assert row["split"] == trained.record["split"] == split
    assert result.findings["recommended"]["superwords"] == 0
    assert f"Its split is {split}." in result.summary()


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--split gpt2 --digits single --max-token-bytes 5 --token-cost 1 --min-documents 0",
        r"--split-regex ' ?\w+|[\s\S]' --special-token '<a b>' --special-token <t>",
        "--objective frequency --weight b=7.5 --no-skip-secrets",
        "--superwords 0.2 --superword-span words --digits right",
        "--preset compact --superwords 0,0.1",
    ],
)
@pytest.mark.slow
def test_the_options_in_the_verdict_give_the_recommended_point(
    texts, tmp_path, cli, no_page, flags
):
    for name, each in {"a": texts[0][:6], "b": texts[0][6:], "test": texts[1]}.items():
        (tmp_path / f"{name}.jsonl").write_text(jsonl(each))
    common = [f"{name}={tmp_path / name}.jsonl" for name in "ab"]
    common += ["--eval-data", tmp_path / "test.jsonl", "--output"]
    study = ["study", "size", *common, tmp_path / "study", "--vocab-sizes", "400,700"]
    study += shlex.split(flags)
    typed = cli(*study).stdout.partition("Recommended: ")[2].partition(", at ")[0]
    best = json.loads(cli(*study, "--json").stdout)["recommended"]
    trained = cli("train", *common, tmp_path / "trained", *shlex.split(typed), "--json")
    figures = json.loads(trained.stdout)["held_out"]["tokenizer"]
    assert figures["bytes_per_token"] == pytest.approx(best["bytes_per_token"], rel=1e-9)


def test_the_verdict_in_python_gives_keywords(texts):
    summary = sweep(texts, vocab_sizes=400, max_token_bytes=None, special_tokens=["<s>"]).summary()
    assert "max_token_bytes=None, special_tokens=['<s>'], vocab_size=400, superwords=0," in summary


def test_text_that_is_trained_on_is_not_scored(texts):
    training, test = texts
    assert sweep(texts, eval_data=test + training[:3]).rows == sweep(texts).rows
    with pytest.raises(hcb.UsageError, match="All of eval_data is also training text"):
        sweep(texts, eval_data=training[:3])


def test_a_source_with_nothing_to_score_on_has_no_figure(texts):
    [row] = sweep(texts, vocab_sizes=300, eval_data={"old": texts[0][:1], "new": texts[1]}).rows
    assert row["sources"]["old"] == {"bytes": 0, "tokens": 0, "bytes_per_token": None}
    assert row["sources"]["new"]["tokens"] == row["tokens"]


def test_shards_that_cut_words_at_marks_are_refused_as_train_refuses_them(texts, tmp_path):
    training, test = (in_script(phrases_of(each), "\u0930") for each in texts)
    hcb.count(training, shard := tmp_path / "a.parquet", split="gpt4", show_progress=False)
    with pytest.raises(hcb.UsageError, match="has combining marks"):
        sweep((shard, test))
    assert sweep((shard, test), vocab_sizes=300, split="gpt4").rows[0]["split"] == "gpt4"


def test_a_sample_too_large_for_memory_is_cut_as_train_cuts_it(texts, monkeypatch):
    roomy = sweep(texts, vocab_sizes=[300, 1500], superwords=0.1).rows
    monkeypatch.setattr(Resources, "max_symbols", 25_000)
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
    assert len(sweep((iter(texts[0]), texts[1])).rows) == 3
    assert len(calls) == 1


@pytest.mark.parametrize("share", [0, 0.1])
def test_rare_tokens_are_those_that_the_training_text_hardly_uses(texts, share):
    [row] = sweep(texts, vocab_sizes=1500, superwords=share).rows
    tokenizer = hcb.train(texts[0], 1500, superwords=share, show_progress=False).tokenizer
    uses = Counter(index for each in tokenizer.encode_batch(texts[0]) for index in each.ids)
    assert row["rare_tokens"] == sum(uses[index] < 10 for index in range(258, 1500)) > 0


def test_uses_in_a_sample_are_scaled_up_to_the_text(texts, monkeypatch):
    [whole] = sweep(texts, vocab_sizes=1500, superwords=0).rows
    monkeypatch.setattr(gather, "SUPERWORD_SAMPLE_BYTES", sum(map(len, texts[0])) * 2 // 3)
    [sampled] = sweep(texts, vocab_sizes=1500, superwords=0).rows
    assert sampled["rare_tokens"] != whole["rare_tokens"]
    assert sampled["rare_tokens"] == pytest.approx(whole["rare_tokens"], rel=0.25)


def test_a_token_is_not_rare_only_because_a_small_sample_lacks_it(texts, monkeypatch):
    texts = phrases_of(texts[0]), texts[1]
    [whole] = sweep(texts, vocab_sizes=1000).rows
    monkeypatch.setattr(gather, "SUPERWORD_SAMPLE_BYTES", sum(map(len, texts[0])) // 50)
    [sampled] = sweep(texts, vocab_sizes=1000).rows
    assert sampled["rare_share"] == pytest.approx(whole["rare_share"], abs=0.05)


def test_the_rule_takes_the_least_work_per_byte_without_too_many_rare_tokens():
    rule = SizeRule(ModelSize(model_width=10, model_layers=1), target=None)
    points = [(100, 2.0, 0.0), (200, 4.0, 0.1), (400, 4.4, 0.2), (800, 20.0, 0.3)]
    rows = [{"vocab_size": v, "bytes_per_token": b, "rare_share": r} for v, b, r in points]
    rows = [row | rule.costs(row) for row in rows]
    assert rows[1]["embedding_parameters"] == 2000
    assert rows[1]["multiply_adds_per_byte"] == (1200 + 2000) / 4
    assert rule.choose(rows) is rows[1]
    assert rule.choose(rows[3:]) is None


def test_a_wider_model_is_recommended_a_larger_vocabulary(texts):
    narrow, wide = (sweep(texts, model_width=w, model_layers=1) for w in (8, 4096))
    assert narrow.findings["recommended"]["vocab_size"] == 300
    assert wide.findings["recommended"]["vocab_size"] > 300
    assert wide.findings["recommended"]["superwords"] == 0
    assert "an end of the sizes tried" in narrow.summary()


def test_a_sample_too_small_to_decide_says_how_much_text_would(real_text):
    text = "".join(real_text)
    texts = [text[at : at + 2000] for at in range(0, len(text), 2000)]
    random.Random(0).shuffle(texts)

    def study(size, width=4096):
        return sweep((texts[: size // 2000 + 1], texts[-9:]), model_width=width)

    small = study(30_000)
    needed = small.findings["needed_bytes"]
    assert small.summary().startswith("This sample cannot decide")
    assert "Recommended" not in small.summary() and human_bytes(needed) in small.summary()
    assert needed < len(text) - 20_000
    enough = study(needed)
    assert enough.findings["needed_bytes"] is None and enough.summary().startswith("Recommended")
    assert enough.findings["recommended"]["vocab_size"] == 1500
    # A narrow model wants few tokens, however much text there is.
    assert study(30_000, width=1).findings["needed_bytes"] is None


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
    corpus.write_text("".join(real_text[:12]), encoding="utf-8")
    command = ["study", "size", corpus, "--output", output, "--vocab-sizes", "400,800"]
    command += ["--holdout", 0.3, "--json"]
    first = json.loads(cli(*command).stdout)
    with (output / "results.csv").open(encoding="utf-8") as file:
        tokens = [int(row["tokens"]) for row in csv.DictReader(file)]
    assert tokens == [row["tokens"] for row in first["results"]] and len(tokens) == 2
    assert (output / "report.html").read_text(encoding="utf-8").count("<img") == 4

    monkeypatch.setattr(StudyResult, "html", lambda self: "")
    other = json.loads(cli(*command, "--token-cost", 0).stdout)
    assert [row["tokens"] for row in other["results"]] != tokens
    monkeypatch.delattr(Blueprint, "start")
    wider = json.loads(cli(*command, "--model-width", 1536).stdout)
    assert [row["tokens"] for row in wider["results"]] == tokens
    assert wider["results"][0]["embedding_parameters"] == 400 * 1536


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab_sizes": [100]}, "from 258"),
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
