"""`measure`'s held-out intervals and verdict, and the held-out figures of each source."""

import json
import random
import re

import numpy as np
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.comparing import bootstrap
from hf_compress_bpe.comparing.summary import comparison_text, entropy_table, length_table
from hf_compress_bpe.comparing.verdict import risks, verdict
from hf_compress_bpe.counting import held_out
from hf_compress_bpe.hub.card import render_card
from tests.support import reference_metrics as reference
from tests.support.bases import ids_of

RIVERS = [f"Річка номер {n} тече повз старий млин, і вода в ній холодна. " * 9 for n in range(90)]


@pytest.fixture(scope="module")
def texts(real_text):
    text = "".join(real_text)
    return [text[start : start + 1000] for start in range(0, 160_000, 1000)]


@pytest.fixture(scope="module")
def three(texts):
    sizes = {"small": 300, "large": 600, "middle": 450}
    return {name: reference.trained_tokenizer(texts, size) for name, size in sizes.items()}


def measure(tokenizers, data, **options):
    options = {"metrics": "conditional_entropy", "orders": [2, 3], **options}
    return hcb.measure(tokenizers, data, show_progress=False, **options)


@pytest.mark.parametrize("most_units", [5000, 20])
@pytest.mark.slow
def test_fitted_bits_and_their_intervals_match_the_reference(three, texts, most_units, monkeypatch):
    from scipy import stats

    monkeypatch.setattr(bootstrap, "MAX_UNITS", most_units)
    scored, fit = texts[:60], texts[60:70]
    rows = measure(three, iter(scored), fit_data=iter(fit))
    columns = [[len(text.encode()) for text in scored]]
    for row, tokenizer in zip(rows, three.values(), strict=True):
        train, test = ([ids_of(tokenizer, text) for text in each] for each in (fit, scored))
        for order in (3, 2):
            bits = reference.fitted_bits(train, test, order, row["vocab_size"])
            assert row["kneser_ney_bits_per_byte"][str(order)] == pytest.approx(
                sum(bits) / row["bytes"]
            )
        columns.append(bits)
        assert row["kneser_ney_fit"]["tokens"] == sum(map(len, train))
        assert "kneser_ney:fit-data" in row["signature"]
    columns = np.reshape(columns, (4, min(most_units, 60), -1)).sum(axis=2)

    def check(found, bits):
        expected = stats.bootstrap(
            [columns[0], bits],
            lambda size, bits, axis: bits.sum(axis) / size.sum(axis),
            paired=True,
            method="percentile",
            n_resamples=4000,
            random_state=0,
        ).confidence_interval
        assert found["value"] == pytest.approx(bits.sum() / columns[0].sum())
        assert (found["low"], found["high"]) == pytest.approx(expected, abs=np.ptp(expected) / 20)

    check(rows[0]["kneser_ney_interval"], columns[1])
    check(rows[2]["kneser_ney_difference"], columns[3] - columns[1])
    check(rows[2]["kneser_ney_gap"], columns[3] - columns[2])
    assert rows[1]["kneser_ney_gap"] is rows[1]["bytes_per_token_gap"] is None
    assert rows[2]["bytes_per_token_gap"]["baseline"] == "large"


def test_one_long_document_has_an_interval_from_blocks(three, texts):
    [row] = measure(three["small"], iter(["".join(texts)]))
    interval = row["kneser_ney_interval"]
    assert interval["value"] == pytest.approx(row["kneser_ney_bits_per_byte"]["2"])
    assert interval["low"] < interval["value"] < interval["high"]
    assert interval["resampled"] == "blocks"


def test_fit_data_is_checked(three, texts, tmp_path, cli):
    with pytest.raises(hcb.UsageError, match="50% of data is also in fit_data"):
        measure(three, iter(texts[:4]), fit_data=iter(texts[2:]))
    with pytest.raises(hcb.UsageError, match="serves only conditional_entropy"):
        measure(three, iter(texts), fit_data=iter(texts), metrics="basic")
    with pytest.raises(hcb.UsageError, match="every token of fit_data"):
        measure(three, iter(["a"]), fit_data=iter(texts), max_memory="1MB")
    three["small"].save(tokenizer := str(tmp_path / "t.json"))
    for name, text in zip("ab", texts, strict=False):
        (tmp_path / name).write_text(text)
    arguments = ["measure", tokenizer, "--data", tmp_path / "a", "--fit-data", tmp_path / "b"]
    [row] = json.loads(cli(*arguments, "--json").stdout)["results"]
    assert row["kneser_ney_fit"]["bytes"] == len(texts[1].encode())
    assert "also an input" in cli(*arguments, "--csv", tmp_path / "b").stderr


def test_the_verdict_names_the_winner_on_each_data_set(three, texts):
    tokenizers = {**three, "rivers": reference.trained_tokenizer(RIVERS, 400)}
    rows = measure(tokenizers, {"code": iter(texts[:40]), "uk": iter(RIVERS[:30])}, metrics=None)
    tokens = {row["tokenizer"]: row["tokens"] for row in rows[:4]}
    lengths, bits, all_clear = verdict(rows)
    saved = [
        f"{1 - tokens['large'] / tokens[name]:.1%} fewer than {name}"
        for name in ("middle", "small")
    ]
    assert lengths.startswith(f"large takes the fewest tokens on code ({', '.join(saved)}).")
    assert "These leads are real." in lengths and "rivers takes the fewest tokens on uk" in lengths
    assert "large has a larger vocabulary than middle" in lengths
    assert "too small to rank by held-out bits per byte on code and uk" in bits
    assert all_clear.startswith("No text is lost")
    assert {row for row, _ in length_table(rows).winners} == {1, 7}
    assert not entropy_table(rows).winners
    lines = comparison_text(rows).splitlines()
    assert lines[0].startswith("large takes") and "prompt mismatch" in comparison_text(rows)
    marked = [line.split()[:2] for line in lines if " ←" in line]
    assert marked == [["code", "large"], ["uk", "rivers"]]


def test_the_verdict_does_not_call_chance_a_win(three, texts):
    rows = measure({"a": three["large"], "b": three["large"], "c": three["small"]}, iter(texts))
    assert verdict(rows)[0].startswith("By tokens, there is no real difference between a and b")
    assert {row for row, _ in length_table(rows).winners} == {0, 1}
    assert "too little text to tell" in verdict(measure(three, iter(texts[:2])))[0]


def test_the_verdict_explains_rankings_that_differ():
    """Long tokens shorten random letters, and only make them harder to predict."""
    rng = random.Random(0)
    noise = ["".join(rng.choices("ab ", k=1000)) for _ in range(300)]
    tokenizers = {
        "bytes": reference.trained_tokenizer(noise[:1], 257),
        "long": reference.trained_tokenizer(noise[:50], 500, split=False),
    }
    rows = measure(tokenizers, iter(noise[-40:]), fit_data=iter(noise[:-40]), metrics=None)
    lengths, bits = verdict(rows)
    assert lengths.startswith("long takes") and bits.startswith("bytes has the lowest held-out")
    assert "The two rankings differ" in bits
    assert {row for row, _ in entropy_table(rows).winners} == {0}
    [risk] = risks(rows)
    assert f"{rows[1]['prompt_mismatch_rate']:.0%} with long on data." in risk


def test_a_tokenizer_that_loses_text_cannot_win(three):
    rows = measure(
        {"letters": reference.letter_tokenizer(None), **three}, iter(RIVERS[:10]), metrics=None
    )
    assert rows[0]["tokens"] < rows[1]["tokens"] and "letters" not in verdict(rows)[0]
    assert 0 not in {row for row, _ in length_table(rows).winners}
    assert re.match("letters loses text .* not ranked on data", risks(rows)[0])
    assert "held-out" not in " ".join(verdict(measure(three, iter(RIVERS[:2]), orders=1)))
    silent = measure([reference.letter_tokenizer(None)] * 2, iter(["日本"] * 6), metrics=None)
    assert "loses text" in comparison_text(silent)


def test_the_page_opens_with_the_verdict(three, texts, tmp_path, cli):
    for name, tokenizer in three.items():
        tokenizer.save(str(tmp_path / f"{name}.json"))
    (tmp_path / "a.txt").write_text("".join(texts))
    labels = [f"{name}={tmp_path / name}.json" for name in three]
    cli(
        "measure",
        *labels,
        "--data",
        f"a={tmp_path}/a.txt",
        "--metrics",
        "basic",
        "--html",
        tmp_path / "p",
    )
    page = (tmp_path / "p").read_text(encoding="utf-8")
    assert re.search(r"<h2>(.*)</h2>\s*<p>(.{30})", page).groups() == (
        "Verdict",
        "large takes the fewest tokens ",
    )
    assert page.count(' winner">') == 1


def test_train_scores_each_source_of_the_given_text(texts, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"train": texts[20:] + RIVERS[9:], "code": texts[:20], "uk": RIVERS[:9]}
    for name, each in files.items():
        (tmp_path / f"{name}.jsonl").write_text(
            "".join(json.dumps({"text": t}) + "\n" for t in each)
        )
    scored = ["--eval-data", "code=code.jsonl", "--eval-data", "uk=uk.jsonl"]
    outcome = cli("train", "train.jsonl", "--vocab-size", 500, "--output", "out", *scored)
    record = json.loads((tmp_path / "out/training_record.json").read_text())
    rows = measure("out", {"code": "code.jsonl", "uk": "uk.jsonl"}, metrics="basic")
    for source, row in zip(record["held_out"]["sources"], rows, strict=True):
        ours, classic = source["tokenizer"], source["classic_bpe"]["bytes_per_token"]
        assert (source["name"], source["bytes"], ours["tokens"]) == (
            row["data"],
            row["bytes"],
            row["tokens"],
        )
        assert re.search(
            rf"{row['data']} \(.*{classic:.2f} +{row['bytes_per_token']:.2f}", outcome.stdout
        )
        assert f"| {row['bytes_per_token']:.3f} | {classic:.3f} |" in render_card(
            "me/t", 500, record
        )


def test_each_source_is_held_out_even_if_the_pool_is_full(texts, monkeypatch):
    def sources():
        return {"code": iter(texts), "uk": iter(RIVERS), "tiny": iter(["a b"])}

    options = {"holdout": 0.2, "show_progress": False}
    result = hcb.train(sources(), 500, superwords=0, **options)
    pool = result.record["held_out"]
    assert sum(s["tokenizer"]["tokens"] for s in pool["sources"]) == pool["tokenizer"]["tokens"]
    assert "tiny: too little of it is held out" in result.summary()

    study = hcb.studies.size(sources(), vocab_sizes=[500], superwords=0, **options)
    assert study.rows[0]["sources"] == {
        source["name"]: {"bytes": source["bytes"], **source["tokenizer"]}
        for source in pool["sources"]
    }
    assert f"{pool['sources'][1]['tokenizer']['bytes_per_token']:.3f}" in study.summary()

    monkeypatch.setattr(held_out, "HELD_OUT_BYTES", 1)
    small = hcb.train(sources(), 500, superwords=0, **options).record["held_out"]
    assert small["bytes"] < 2000 and small["sources"] == pool["sources"]
    assert "sources" not in hcb.train(iter(texts), 300, **options).record["held_out"]
