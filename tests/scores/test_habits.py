"""The metrics where `evaluate`'s users put them: in loops, in `combine` and in a Trainer."""

import math
import subprocess
import sys
from collections import Counter
from pathlib import Path

import evaluate
import numpy as np
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.scores.options import METRICS, metric_folder
from tests.integration.pages import ROOT, parse
from tests.support import reference_metrics as reference

TEXTS = ["ab cd", "abc", "d a", "cab"]
LANGUAGE = ["en", "en", "de", "de"]


@pytest.fixture
def load(tmp_path):
    return lambda name: hcb.load_metric(name, cache_dir=str(tmp_path))


@pytest.fixture
def tokenizer():
    return reference.letter_tokenizer()


class CountReferences(evaluate.Metric):
    """A module from elsewhere, with the usual two columns."""

    def _info(self):
        import datasets

        columns = dict.fromkeys(("predictions", "references"), datasets.Value("string"))
        return evaluate.MetricInfo("", "", features=datasets.Features(columns))

    def _compute(self, predictions, references, tokenize=None, **others):
        return {"references": len(references), "passed": (tokenize, others.get("smooth"))}


@pytest.mark.parametrize("earlier", [[], [[7]]])
@pytest.mark.parametrize(
    ("method", "inputs"),
    [
        ("compute", {"data": [[1, 2, 3]], "references": [[1, 2, 3]]}),
        ("compute", {"data": [[1, 2, 3]], "predictions": [[1, 2, 3]]}),
        ("compute", {"references": [[1, 2, 3]]}),
        ("compute", {"predictions": [[1, 2, 3]], "vocab_size": 2}),
        ("compute", {"data": [[1, 2, 3]], "tokenizer": "./missing"}),
        ("compute", {"data": ["a text"]}),
        ("add_batch", {"data": [[1, 2, 3], None]}),
        ("add_batch", {"data": [[1, 2, 3]], "references": [[1, 2, 3]]}),
        ("add_batch", {"data": [[1, 2, 3]], "alpha": 1}),
        ("add", {"data": [1, 2, 3], "reference": [1, 2, 3]}),
        ("add", {"prediction": [1, -100]}),
    ],
)
def test_a_failed_call_changes_nothing(load, earlier, method, inputs):
    metric = load("unigram_entropy")
    metric.add_batch(data=earlier)
    with pytest.raises(hcb.UsageError):
        getattr(metric, method)(**inputs)
    assert metric.compute(data=[[5, 6]])["tokens"] == 2 + len(earlier)


def test_a_failure_while_scoring_keeps_the_earlier_rows_and_no_file(load, tmp_path):
    metric = load("language_parity")
    metric.add_batch(data={"en": [[1]], "de": [[1, 2]]})
    with pytest.raises(hcb.UsageError, match="not aligned"):
        metric.compute(data={"en": [[1, 2, 3]]})
    assert not list(tmp_path.rglob("*.arrow"))
    assert metric.compute()["tokens"] == {"en": 1, "de": 2}
    with pytest.raises(hcb.UsageError, match="nothing to measure"):
        metric.compute()


def test_an_array_that_is_filled_again_does_not_change_added_rows(load):
    metric, buffer = load("unigram_entropy"), np.zeros((1, 2), np.int32)
    metric.add_batch(data=buffer)
    buffer += 1
    assert metric.compute(data=buffer)["unigram_entropy"] == 1


@pytest.mark.parametrize(
    ("method", "inputs"),
    [
        ("add", {"data": "abc", "language": 5}),
        ("add_batch", {"data": TEXTS, "language": ["en"]}),
        ("add_batch", {"data": iter(TEXTS), "language": "en"}),
        ("compute", {"data": ["abc"], "language": ["en"]}),
        ("compute", {"reference_language": "fr"}),
    ],
)
def test_combined_modules_that_hold_different_rows_give_no_scores(load, tokenizer, method, inputs):
    combined = evaluate.combine([load("unigram_entropy"), load("language_parity")])
    combined.add_batch(data=TEXTS, language=LANGUAGE)
    settings = {"tokenizer": tokenizer} if method == "compute" else {}
    with pytest.raises(hcb.UsageError):
        getattr(combined, method)(**inputs, **settings)
    with pytest.raises(hcb.UsageError, match="Load them all again"):
        combined.compute(data=TEXTS, language=LANGUAGE, tokenizer=tokenizer)


def test_a_combined_call_that_every_module_would_refuse_changes_none(load, tokenizer):
    combined = evaluate.combine([load("unigram_entropy"), load("language_parity")])
    with pytest.raises(hcb.UsageError, match="not aligned"):  # No rows are at stake yet.
        combined.compute(data=TEXTS[:3], language=LANGUAGE[:3], tokenizer=tokenizer)
    expected = combined.compute(data=TEXTS, language=LANGUAGE, tokenizer=tokenizer)
    combined.add_batch(data=TEXTS, language=LANGUAGE)
    for call in (
        lambda: combined.add_batch(data=["a", None], language=["en", "de"]),
        lambda: combined.compute(),
        lambda: combined.compute(tokenizer="./missing"),
        lambda: combined.compute(tokenizer=tokenizer, alpah=1),
    ):
        with pytest.raises(hcb.UsageError):
            call()
    assert combined.compute(tokenizer=tokenizer) == expected


def test_combining_loses_no_modules_scores(load, tokenizer):
    inputs = {"data": TEXTS, "language": LANGUAGE, "tokenizer": tokenizer}
    modules = {name: load(name) for name in METRICS}
    alone = {name: module.compute(**inputs) for name, module in modules.items()}
    together = evaluate.combine(list(modules.values())).compute(**inputs)
    assert len(together) == sum(map(len, alone.values()))
    for name, scores in alone.items():
        assert {key: together.get(f"{name}_{key}", together.get(key)) for key in scores} == scores


@pytest.mark.parametrize("name", ["unigram_entropy", "language_parity"])
def test_predictions_are_data(load, tokenizer, name):
    metric = load(name)

    def language(rows):
        return {"language": LANGUAGE[rows]} if name == "language_parity" else {}

    whole = {"tokenizer": tokenizer, **language(slice(4))}
    expected = metric.compute(data=TEXTS, **whole)
    assert metric.compute(predictions=TEXTS, **whole) == expected
    assert evaluate.combine([metric]).compute(predictions=TEXTS, **whole) == expected
    metric.add(prediction=TEXTS[0], reference="ignored", **language(0))
    metric.add_batch(predictions=TEXTS[1:3], **language(slice(1, 3)))
    last = {"predictions": TEXTS[3:], "references": ["ignored"], **language(slice(3, 4))}
    assert metric.compute(**last, tokenizer=tokenizer) == expected


def test_they_combine_with_a_module_that_needs_references(load, tokenizer, tmp_path):
    combined = evaluate.combine([CountReferences(cache_dir=str(tmp_path)), load("unigram_entropy")])
    combined.add_batch(predictions=TEXTS, references=TEXTS, data=TEXTS)
    combined.add_batch(predictions=["a"], references=["a"], data=["a", "b"])
    scores = combined.compute(predictions=["a"], references=["a"], tokenizer=tokenizer)
    assert (scores["references"], scores["documents"]) == (6, 7)


@pytest.mark.parametrize(
    "path", ["web.jsonl", "a/b.parquet", "a.txt.gz", "data/*", "hf://datasets/o/n", "my books"]
)
def test_a_path_is_not_scored_as_text(load, tokenizer, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    Path("my books").mkdir()
    metric, parity = load("unigram_entropy"), load("language_parity")
    for call in (
        lambda: metric.compute(data=[path], tokenizer=tokenizer),
        lambda: metric.compute(data=path, tokenizer=tokenizer),
        lambda: metric.compute(predictions=np.array([path, "ab"]), tokenizer=tokenizer),
        lambda: metric.compute(data=iter([Path(path)]), tokenizer=tokenizer),
        lambda: metric.add(data=path),
        lambda: evaluate.combine([metric]).add_batch(data=[path]),
        lambda: parity.compute(data={"en": [path], "de": [path]}, tokenizer=tokenizer),
    ):
        with pytest.raises(hcb.UsageError, match="opens no files.*measure"):
            call()
    assert metric.compute(data=iter([path]), tokenizer=tokenizer)["bytes"] == len(path)
    for text in ("see a.txt", path):
        metric.add(prediction=text)
    assert metric.compute(tokenizer=tokenizer)["documents"] == 2


@pytest.mark.parametrize("combine", [False, True])
@pytest.mark.parametrize(
    ("keyword", "message"), [("vocabsize", "mean vocab_size"), ("order", "mean orders")]
)
def test_a_misspelt_keyword_is_refused(load, combine, keyword, message):
    metric = load("unigram_entropy")
    metric = evaluate.combine([metric, load("conditional_entropy")]) if combine else metric
    with pytest.raises(hcb.UsageError, match=message):
        metric.compute(data=[[0, 1]], **{keyword: 5})


def test_an_unknown_keyword_is_refused(load):
    with pytest.raises(hcb.UsageError, match="no keyword size"):
        load("unigram_entropy").compute(data=[[0, 1]], size=5)


@pytest.mark.parametrize("keyword", ["alpha", "tokenizer", "vocabsize"])
def test_a_setting_is_refused_when_loading(keyword):
    with pytest.raises(hcb.UsageError, match="= to compute"):
        hcb.load_metric("capacity_utilization", **{keyword: 5})


def test_the_keywords_of_a_module_from_elsewhere_pass(load, tokenizer, tmp_path):
    combined = evaluate.combine([CountReferences(cache_dir=str(tmp_path)), load("unigram_entropy")])
    inputs = {"predictions": TEXTS, "references": TEXTS, "tokenizer": tokenizer}
    with pytest.warns(hcb.TokenizerWarning, match="left to any other module"):
        assert combined.compute(**inputs, tokenize="13a", smooth=True)["passed"] == ("13a", True)
    with pytest.raises(hcb.UsageError, match="Did you mean vocab_size"):
        combined.compute(**inputs, vocabsize=5)


@pytest.mark.slow
def test_processes_go_on_after_scoring_fails(tmp_path):
    options = {"cache_dir": str(tmp_path), "num_process": 2, "experiment_id": "pair"}
    other = f"""
import hf_compress_bpe as hcb
metric = hcb.load_metric("language_parity", process_id=1, **{options!r})
while input():
    metric.add_batch(data={{"de": [[1, 2]]}})
    assert metric.compute() is None
"""
    command = [sys.executable, "-c", other]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        metric = hcb.load_metric("language_parity", process_id=0, **options)
        process.stdin.write(b"go\n")
        with pytest.raises(hcb.UsageError, match="not aligned"):
            metric.compute(data={"en": [[1], [2]]})
        process.stdin.write(b"go\n\n")
        assert metric.compute(data={"en": [[1]]})["tokens"] == {"en": 1, "de": 2}
    assert process.returncode == 0


@pytest.mark.parametrize("name", METRICS)
def test_the_card_names_the_type_that_loads(name):
    folder = metric_folder(name)
    loaded = evaluate.load(str(folder), module_type="metric")
    assert f'module_type="{loaded.module_type}"' in (folder / "README.md").read_text("utf-8")
    with pytest.raises(hcb.UsageError, match="module_type must be one of metric"):
        hcb.load_metric(name, module_type="measurement")


@pytest.mark.torch
def test_the_manuals_trainer_example_scores_the_models_predictions(tmp_path, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=64, num_hidden_layers=1, initializer_range=0.5, **sizes)
    model, rows, predicted = LlamaForCausalLM(config).eval(), [], Counter()
    for length in range(3, 14):
        ids, padding = torch.randint(64, (length,)).tolist(), 16 - length
        rows.append({"input_ids": ids + [0] * padding, "labels": ids + [-100] * padding})
        predicted.update(model(torch.tensor([ids[:-1]])).logits[0].argmax(-1).tolist())
    shares = [count / predicted.total() for count in predicted.values()]

    [example] = [
        node.content
        for node in parse(ROOT / "docs" / "metrics.md")
        if node.type == "fence" and "Trainer(" in node.content
    ]
    monkeypatch.chdir(tmp_path)
    exec(example, {"model": model, "eval_dataset": rows})
    printed = float(capsys.readouterr().out.split()[-1])
    assert printed == pytest.approx(-sum(p * math.log2(p) for p in shares) / math.log2(64))
