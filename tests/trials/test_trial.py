"""`trial` from end to end, with its smallest model."""

import json
import signal
import threading
import time

import pytest
from tokenizers import Tokenizer, normalizers

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.trials.entrants import Entrant
from hf_compress_bpe.trials.options import TrialOptions
from hf_compress_bpe.trials.sizes import SIZES
from hf_compress_bpe.trials.text import Text
from tests.support import bases
from tests.support.corpora import in_script, phrases_of

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

from hf_compress_bpe.trials import plan, runs  # noqa: E402

QUICK = {"steps": 20, "seeds": 2, "threads": 1, "show_progress": False}


@pytest.fixture(scope="module")
def texts(real_text):
    source = "".join(real_text)
    return [source[at : at + 1500] for at in range(0, 240_000, 1500)]


@pytest.fixture(scope="module")
def own(texts):
    return hcb.train(texts, 600, show_progress=False).tokenizer


@pytest.fixture(scope="module")
def foreign(real_text):
    return hcb.train(in_script(phrases_of(real_text)[:200], "क"), 600, show_progress=False)


def trial(tokenizers, data, **options):
    return hcb.trial(tokenizers, data, **QUICK | options)


def test_two_copies_of_one_tokenizer_tie(own, texts):
    result = trial([own, Tokenizer.from_str(own.to_str())], texts)
    first, second = result.rows
    assert second["change"] == {"value": 0, "low": 0, "high": 0} and second["compute_worth"] == 1
    assert result.findings["best"] is None and " tie" in result.summary()
    # Copies share their runs, so this is what shows that a run can be repeated.
    [again] = trial(own, texts[::-1], threads=2).rows
    assert again["bits_per_byte_by_seed"] == first["bits_per_byte_by_seed"]
    assert len(set(first["bits_per_byte_by_seed"])) == 2


def test_the_same_tokens_under_other_ids_cannot_be_told_apart(own, texts):
    renumbered = hcb.train(texts, 600, id_order="frequency", show_progress=False)
    result = trial({"a": own, "b": renumbered}, texts, seeds=3)
    assert result.rows[1]["change"]["low"] < 0 < result.rows[1]["change"]["high"]
    assert result.findings["best"] is None and "cannot tell" in result.findings["verdict"]


def test_a_tokenizer_made_for_other_text_loses(own, foreign, texts):
    result = trial({"foreign": foreign, "own": own}, texts, steps=40, seeds=3)
    worse, better = result.rows
    assert result.findings["best"] == "own" and "own gives the best model" in result.summary()
    assert better["change"]["high"] < -0.03 and better["compute_worth"] > 1.2
    assert worse["bits_per_byte"] < 0.8 * 9.2 / worse["bytes_per_token"]
    assert "Warning" not in result.summary()
    for curve in result.findings["curves"].values():
        assert curve["compute"][-1] == 1
        assert curve["bits_per_byte"][-1] < 0.8 * curve["bits_per_byte"][0]


def test_a_larger_vocabulary_gets_the_same_compute_and_a_warning(own, texts):
    result = trial([own, hcb.train(texts, 2000, show_progress=False)], texts, steps=50, seeds=1)
    small, large = result.rows
    assert large["steps"] < 0.6 * small["steps"]
    assert large["flops"] == pytest.approx(small["flops"], rel=0.03)
    assert "a small model favours a small vocabulary" in result.summary()
    assert "cannot tell" in result.summary() and "steps=50, seeds=3" in result.summary()


def test_a_model_that_gets_next_to_no_steps_is_not_ranked(own, texts):
    large = hcb.train(texts, 3000, show_progress=False)
    result = trial({"large": large, "own": own}, texts, steps=None, minutes=0)
    assert [row["ranked"] for row in result.rows] == [False, True]
    assert "cannot tell" in result.summary() and "large is not ranked" in result.summary()


def test_more_seeds_add_to_the_finished_runs(own, texts, tmp_path, monkeypatch):
    [before] = trial(own, texts, steps=None, minutes=0, seeds=1, output=tmp_path).rows
    seeds, start = [], runs.Run.start
    monkeypatch.setattr(runs.Run, "start", lambda run, on: seeds.append(run.seed) or start(run, on))
    [after] = trial(own, texts, width=32, steps=before["steps"], output=tmp_path).rows
    assert seeds == [1] and after["bits_per_byte_by_seed"][:1] == before["bits_per_byte_by_seed"]


def test_too_little_text_to_score(own, foreign, texts):
    with pytest.warns(hcb.TokenizerWarning, match="Too short to hold any of it out: tiny"):
        [row] = trial(own, {"large": texts, "tiny": ["one short text"]}, seeds=1).rows
    assert list(row["sources"]) == ["large"]
    assert "One block" in trial([own, foreign], texts, eval_data=["import os"]).findings["verdict"]


def test_a_tokenizer_that_loses_text_cannot_win(own, foreign, texts):
    lossy = Tokenizer.from_str(own.to_str())
    lossy.normalizer = normalizers.Replace("e", "")
    result = trial({"own": own, "lossy": lossy, "foreign": foreign}, texts)
    assert [row["lossless"] for row in result.rows] == [True, False, True]
    assert "lossy loses or normalizes text" in result.summary()
    assert "not ranked" in result.summary()
    assert "lossy" not in result.findings["verdict"]


def test_any_tokenizer_that_measure_takes(texts):
    import tiktoken
    from transformers import ByT5Tokenizer

    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding(
        "bytes", pat_str=r"(?s).", mergeable_ranks=ranks, special_tokens={}
    )
    tokenizers = [encoding, ByT5Tokenizer(), bases.sentencepiece_style(texts, 500)]
    rows = trial(tokenizers, texts[:70], seeds=1, share_spelling=True).rows
    assert all(2 < row["bits_per_byte"] < 7 and row["shares_spelling"] for row in rows)


def test_shared_spelling_can_be_tried_against_its_absence(own, texts):
    rows = trial({"a": own, "b": own}, texts, share_spelling_for=["b"]).rows
    assert [row["shares_spelling"] for row in rows] == [False, True]
    assert rows[1]["bits_per_byte"] < rows[0]["bits_per_byte"]


def test_no_held_out_block_is_trained_on(own, texts, monkeypatch):
    seen, part_of = [], plan.Plan.part_of
    monkeypatch.setattr(plan.Plan, "part_of", lambda *a: seen.append(a[1]) or part_of(*a))
    trial(own, {"a": texts[:100] * 2, "b": iter(texts[60:])}, seeds=1)
    [row] = trial(own, texts, eval_data={"mine": iter(texts[:9])}, seeds=1).rows
    assert list(row["sources"]) == ["mine"]
    for text in seen:
        held_out = {block for blocks in text.held_out.values() for block in blocks}
        assert held_out.isdisjoint(text.training)
        assert len(held_out) + len(text.training) == len(set(texts))


def test_the_command_scores_each_source(own, foreign, texts, real_text, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own.save("own.json")
    foreign.save_pretrained("foreign")
    for name, rows in (("a", texts), ("b", in_script(phrases_of(real_text)[200:300], "क"))):
        (tmp_path / f"{name}.jsonl").write_text(
            "".join(json.dumps({"text": t}) + "\n" for t in rows)
        )
    command = "trial own.json foreign --data code=a.jsonl --data b.jsonl --minutes 0 --threads 1"
    outcome = cli(*command.split(), "--output", "o", "--json")
    assert outcome.stderr.index("width 32") < outcome.stderr.index("Training: ")
    assert "No trial of these tokenizers is shorter" in outcome.stderr
    document = json.loads(outcome.stdout)
    assert document["format_version"] == 1
    assert [row["tokenizer"] for row in document["results"]] == ["own.json", "foreign"]
    sources = document["results"][1]["sources"]
    assert sources["code"]["change"]["low"] > 0 > sources["b.jsonl"]["change"]["high"]
    assert (tmp_path / "o/report.html").read_text().count("<img") == 2
    assert len((tmp_path / "o/results.csv").read_text().splitlines()) == 3


@pytest.fixture
def ctrl_c():
    """A job that a shell starts in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("is_killed", [False, True])
def test_it_continues_after_an_interruption(own, texts, tmp_path, monkeypatch, is_killed):
    options = {"tokenizers": own, "data": texts, "share_spelling": True}
    whole, advance, steps = trial(**options), runs.Run.advance, []

    def stopping(run, fitting):
        steps.append(len(fitting.losses))
        if len(steps) == 30 and is_killed:
            raise KeyboardInterrupt
        advance(run, fitting)
        if len(steps) == 30:  # Ctrl-C reaches the main thread, and this one is told to stop.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(1)

    monkeypatch.setattr(runs, "SECONDS_BETWEEN_SAVES", 0 if is_killed else 1000)
    monkeypatch.setattr(runs.Run, "advance", stopping)
    with pytest.raises(KeyboardInterrupt):
        trial(**options, output=tmp_path)
    assert trial(**options, output=tmp_path).rows == whole.rows
    assert len(steps) == 40 + is_killed
    assert not list(tmp_path.glob("*.pt"))


def planned(entrants, text_bytes, monkeypatch, flops_per_second, **options):
    """On a machine that needs no timing."""

    def step_seconds(size, *_):
        return size.step_flops(entrants[0].rows) / flops_per_second

    monkeypatch.setattr(plan, "_step_seconds", step_seconds)
    return plan.plan_for(entrants, text_bytes, None, TrialOptions(None, None, **options))


def test_minutes_and_text_choose_the_largest_model_and_run(own, texts, monkeypatch):
    text = Text([text.encode() for text in texts], {}, {})
    entrants = [Entrant("a", load_encoder(own), text, 1, shares=False)]
    plans = [planned(entrants, 10**12, monkeypatch, 1e10, minutes=2**n) for n in range(-4, 20)]
    assert list(dict.fromkeys(each.width for each in plans)) == list(SIZES)
    for power, each in enumerate(plans, -4):
        assert 0.89 < each.seconds / (60 * 2**power) <= 1 and not each.limited_by_text
        tokens = each.steps * each.size.step_tokens
        assert tokens > 3.6 * each.size.block_parameters or each.width == 32

    short = planned(entrants, 3_000_000, monkeypatch, 1e13)
    read = short.steps * short.size.step_tokens * entrants[0].training.bytes_per_id
    assert short.limited_by_text and short.width == 64 and 2_700_000 < read <= 3_000_000
    assert planned(entrants, 10**9, monkeypatch, 1e10, width=256, minutes=1).width == 256
    assert planned(entrants, 10**9, monkeypatch, 1e10, steps=600)[:2] == (128, 600)


def test_a_continued_trial_keeps_its_plan(own, texts, tmp_path, monkeypatch):
    options = {"steps": None, "minutes": 1, "seeds": 1, "output": tmp_path}
    monkeypatch.setattr(plan, "_step_seconds", lambda *_: 2.0)
    first = trial(own, texts, **options)
    monkeypatch.setattr(plan, "_step_seconds", lambda *_: 1.0)
    assert trial(own, texts, **options).rows == first.rows
    assert trial(own, texts, **options, overwrite=True).rows[0]["steps"] > first.rows[0]["steps"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": ["one short text"]}, "Too short to hold any of it out"),
        ({"steps": 5000}, r"needs about .* MB of text.*steps=\d+"),
        ({"width": 100}, "width must be one of 32, 64"),
        ({"share_spelling_for": ["b"]}, "share_spelling_for must be one of a"),
        ({"share_spelling_for": ["a"], "share_spelling": True}, "is for every tokenizer"),
        ({"device": "abacus"}, "Cannot use device='abacus'"),
        ({"data": ["a b"], "eval_data": ["a b"]}, "All the text is also in eval_data"),
        ({"eval_data": {}}, "eval_data is empty"),
    ],
)
def test_refusals(own, texts, options, message, tmp_path):
    with pytest.raises(hcb.UsageError, match=message):
        trial(**{"tokenizers": {"a": own}, "data": texts} | options, output=tmp_path / "o")
    assert not list(tmp_path.glob("o/*"))
