"""`measure`'s held-out intervals and verdict, and the held-out figures of each source."""

import json
import random
import re

import numpy as np
import pytest
from tokenizers import Regex, Tokenizer, normalizers

import hf_compress_bpe as hcb
from hf_compress_bpe.comparing import bootstrap
from hf_compress_bpe.comparing.summary import (
    comparison_text,
    entropy_table,
    length_table,
    overall_table,
)
from hf_compress_bpe.comparing.verdict import held_out_notes, risks, verdict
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


def test_it_opens_with_a_table_and_one_sentence(three, texts):
    tokenizers = {**three, "rivers": reference.trained_tokenizer(RIVERS, 400)}
    data = {"code": texts[:40], "uk": RIVERS[:30]}
    sizes = {name: len("".join(each).encode()) for name, each in data.items()}
    model = {"model_width": 64, "model_layers": 2}
    for share, winner in (({"uk": 0.05}, "large"), ({"code": 0.2}, "rivers"), (None, "rivers")):
        sources = {name: iter(each) for name, each in data.items()}
        rows = measure(tokenizers, sources, metrics="reconstruction_error", share=share, **model)
        uk = {"large": 0.05, "rivers": 0.8 if share else sizes["uk"] / sum(sizes.values())}[winner]
        for row, tokenizer in zip(rows, tokenizers.values(), strict=False):
            per_byte = sum(
                part * sum(len(ids_of(tokenizer, text)) for text in data[name]) / sizes[name]
                for name, part in (("code", 1 - uk), ("uk", uk))
            )
            work = (12 * 2 * 64**2 + 64 * tokenizer.get_vocab_size()) * per_byte
            assert row["overall"]["multiply_adds_per_byte"] == pytest.approx(work)
            assert row["overall"]["tokens"] == round(per_byte * sum(sizes.values()))
        assert verdict(rows).startswith(f"{winner} costs this model the least work")
    assert rows[0]["overall"]["tokens"] == rows[0]["tokens"] + rows[4]["tokens"]
    assert f"{-rows[3]['overall']['work_change']['value']:.1%} less than small" in verdict(rows)
    assert risks(rows, "large") == [
        f"{rows[5]['tokens'] / rows[7]['tokens']:.1f}× the tokens of rivers on uk"
    ]
    table, sentence, *_ = comparison_text(rows).split("\n\n")
    assert [line.split()[0] for line in table.splitlines()[2:]] == list(tokenizers)
    assert " ".join(sentence.split()) == verdict(rows) and ". " not in verdict(rows)
    assert {row for row, _ in length_table(rows).winners} == {1, 7}


def test_the_interval_over_a_mixture_is_that_of_resampling_each_data_set(three, texts):
    data, shares = {"a": texts[:40], "b": texts[40:100]}, {"a": 0.7, "b": 0.3}
    rows = measure(
        three, {n: iter(each) for n, each in data.items()}, metrics="basic", share=shares
    )
    random, per_byte = np.random.default_rng(1), 0
    for name, each in data.items():
        lengths = [[len(ids_of(three[size], text)) for text in each] for size in ("small", "large")]
        drawn = np.array([[len(text.encode()) for text in each], *lengths])
        size, *tokens = drawn[:, random.integers(len(each), size=(4000, len(each)))].sum(axis=2)
        per_byte += shares[name] * np.array(tokens) / size
    small, large = per_byte * (12 * 12 * 768 + np.array([[300], [600]]))
    expected, found = (
        np.percentile(large / small - 1, [2.5, 97.5]),
        rows[1]["overall"]["work_change"],
    )
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=np.ptp(expected) / 10)


def test_a_larger_vocabulary_can_cost_a_small_model_more(three, texts):
    rows = measure(three, iter(texts), metrics="basic", model_width=1, model_layers=1)
    assert re.fullmatch("small costs .* though large's larger vocabulary gives .*", verdict(rows))
    assert overall_table(rows).rows[0][-1] == "loss not checked"


@pytest.mark.parametrize(
    ("share", "message"),
    [({"c": 0.5}, "must be one of a, b"), ({"a": 60}, "add up to 60"), ({"a": "1"}, "a number")],
)
def test_bad_shares_are_refused(three, share, message):
    with pytest.raises(hcb.UsageError, match=message):
        measure(three, {"a": iter("a"), "b": iter("b")}, share=share)


def test_the_verdict_does_not_call_chance_a_win(three, texts):
    rows = measure({"a": three["large"], "b": three["large"], "c": three["small"]}, iter(texts))
    assert verdict(rows) == "a and b cost this model the least, and cannot be told apart."
    assert {row for row, _ in length_table(rows).winners} == {0, 1}
    assert not entropy_table(rows).winners
    assert "too small to rank by held-out bits per byte on data" in next(held_out_notes(rows))
    assert "too little text to tell" in verdict(measure(three, iter(texts[:2])))


def test_the_verdict_explains_rankings_that_differ():
    """Long tokens shorten random letters, and only make them harder to predict."""
    rng = random.Random(0)
    noise = ["".join(rng.choices("ab ", k=1000)) for _ in range(300)]
    tokenizers = {
        "bytes": reference.trained_tokenizer(noise[:1], 257),
        "long": reference.trained_tokenizer(noise[:50], 500, split=False),
    }
    rows = measure(tokenizers, iter(noise[-40:]), fit_data=iter(noise[:-40]), metrics=None)
    assert verdict(rows).startswith("long costs")
    assert "The two rankings differ" in next(held_out_notes(rows))
    assert {row for row, _ in entropy_table(rows).winners} == {0}
    assert risks(rows, "long") == [
        f"{rows[1]['prompt_mismatch_rate']:.0%} of prompts mismatch on data"
    ]


def test_a_tokenizer_that_loses_text_cannot_win(three):
    rows = measure(
        {"letters": reference.letter_tokenizer(None), **three}, iter(RIVERS[:10]), metrics=None
    )
    assert rows[0]["tokens"] < rows[1]["tokens"] and "letters" not in verdict(rows)
    assert 0 not in {row for row, _ in length_table(rows).winners}
    assert risks(rows, "letters")[0].startswith("loses ")
    assert "letters cannot be ranked" in " ".join(comparison_text(rows).split())
    assert not list(held_out_notes(measure(three, iter(RIVERS[:2]), orders=1)))
    silent = measure([reference.letter_tokenizer(None)] * 2, iter(["日本"] * 6), metrics=None)
    assert "loses 100.0%" in comparison_text(silent)


def test_unknown_tokens_count_against_a_tokenizer_whatever_the_metrics(three):
    tokenizers = {"letters": reference.letter_tokenizer(), "small": three["small"]}
    rows = measure(tokenizers, iter(RIVERS[:10]), metrics="basic")
    assert rows[0]["tokens"] < rows[1]["tokens"] and verdict(rows).startswith("small takes")
    assert "unknown tokens on data" in risks(rows, "letters")[0]


def test_normalizing_is_told_from_loss(three, texts):
    def normalized(normalizer):
        tokenizer = Tokenizer.from_str(three["large"].to_str())
        tokenizer.normalizer = normalizer
        return tokenizer

    tokenizers = {
        "plain": three["small"],
        "uncased": normalized(normalizers.BertNormalizer()),
        "dropping": normalized(normalizers.Replace(Regex("[xyz]"), "")),
    }
    [_, uncased, dropping] = measure(tokenizers, iter(["Éa\nxb cd ﬁ"]), metrics=None)
    assert (uncased["normalized_share"], uncased["lost_share"]) == (0.2, 0)
    assert (dropping["normalized_share"], dropping["lost_share"]) == (0, 0.1)
    assert uncased["ranked"] and not dropping["ranked"]

    del tokenizers["dropping"]
    rows = measure(tokenizers, iter(texts), metrics=["reconstruction_error", "conditional_entropy"])
    assert re.fullmatch(
        "uncased costs .* but it changes the text, .* keep it, plain costs the least.",
        verdict(rows),
    )
    assert risks(rows, "uncased")[0] == f"normalizes {rows[1]['reconstruction_error']:.1%} of data"
    # Its bits are lower, but they are not those of the same text.
    assert rows[1]["kneser_ney_difference"]["value"] < 0 and rows[0]["kneser_ney_gap"] is None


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
    assert re.search(r"(?s)<h2>Verdict</h2>\s*<div.*?</table></div>\s*<p>large costs this", page)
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
