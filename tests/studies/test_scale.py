import csv
import json

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe import studies
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.studies import families
from hf_compress_bpe.studies.families import Family, train_peer
from hf_compress_bpe.studies.journal import journal_in
from hf_compress_bpe.studies.options import FAMILIES, StudyOptions
from hf_compress_bpe.studies.training_size import enough_text

CHINESE = ["".join(chr(0x4E00 + n * 37 % 700) + "。"[: n % 9 == 0] for n in range(1500))]
SMALL = {"characters": [500, 5000], "vocab_sizes": [300], "eval_bytes": 2000, "families": ["bpe"]}


@pytest.fixture(scope="module")
def texts(real_text):
    return [text[at : at + 2000] for text in real_text[2:5] for at in range(0, 14_000, 2000)]


@pytest.fixture
def trained(monkeypatch, no_page):
    """The texts of each training run."""
    runs = []
    monkeypatch.setattr(families, "train_peer", lambda *a: runs.append(a[1]) or train_peer(*a))
    return runs


def study(data, **options):
    return studies.scale(data, show_progress=False, **{**SMALL, **options})


def test_ours_is_the_default_tokenizer(texts):
    ours = Family("ours", texts, [900], Resources.of(1, "1GB")).at(900)
    default = hcb.train(texts, 900, show_progress=False)
    assert default.record["settings"]["preset"] == "standard"
    assert ours.to_str() == default.tokenizer.to_str()


def test_a_row_is_what_train_and_measure_give(texts):
    training, held_out = texts[:10], texts[10:11]
    characters = sum(map(len, training))
    [row] = study(training, eval_data=held_out, characters=characters, families="ours").rows
    tokenizer = hcb.train(training, 300, show_progress=False).tokenizer
    [measured] = hcb.measure(tokenizer, held_out, show_progress=False)
    shared = row.keys() & measured.keys() - {"data", "signature"}
    assert shared >= {"conditional_entropy", "shuffled_entropy", "stream_bits_per_byte", "lossless"}
    assert {key: row[key] for key in shared} == {key: measured[key] for key in shared}
    ratio = measured["stream_bits_per_byte"]["gzip"] / measured["text_bits_per_byte"]["gzip"]
    assert row["lz_saving"]["gzip"] == pytest.approx(1 - ratio)


@pytest.mark.parametrize("family", ["bpe", "wordlevel"])
def test_cutting_a_large_vocabulary_equals_training_a_small_one(texts, family):
    cut = Family(family, texts, [400, 900], Resources.of(1, "1GB")).at(400)
    assert json.loads(cut.to_str()) == json.loads(train_peer(family, texts, 400).to_str())


def test_wordpiece_is_cut_to_size_but_keeps_its_alphabet(texts):
    resources = Resources.of(1, "1GB")
    assert Family("wordpiece", texts, [400, 900], resources).at(400).get_vocab_size() == 400
    cut = Family("wordpiece", CHINESE, [257, 900], resources).at(257)
    assert cut.get_vocab_size() == train_peer("wordpiece", CHINESE, 257).get_vocab_size() > 257


@pytest.mark.parametrize("family", FAMILIES)
def test_no_family_loses_text_that_it_knows(family):
    text = "## A  title\n\n\tx = y##z  # naïve\r\n"
    tokenizer = Family(family, [text] * 5, [300], Resources.of(1, "1GB")).at(300)
    assert tokenizer.decode(tokenizer.encode(text).ids, skip_special_tokens=False) == text


def test_samples_are_nested_and_never_hold_the_text_that_is_scored(texts, trained):
    with pytest.warns(hcb.TokenizerWarning, match="stops short of 100,000,000"):
        rows = study(texts, characters=[500, 5000, 1e8], domains={"first": texts[:1]}).rows
    small, large, whole = map("".join, trained)
    assert (len(small), len(large)) == (500, 5000)
    assert whole.startswith(large) and large.startswith(small)
    assert texts[0] not in trained[-1]
    assert len(whole) == sum(map(len, texts)) - sum(row["characters"] for row in rows[-2:])


def test_where_more_text_stops_paying():
    def curve(*points):
        keys = ("training_characters", "bytes_per_token", "reconstruction_error")
        return [dict(zip(keys, (10**n, *p), strict=True)) for n, p in enumerate(points, 3)]

    assert enough_text(curve((2, 0), (4, 0), (4.02, 0), (4.03, 0))) == 10_000
    assert enough_text(curve((2, 0), (2, 0), (4, 0))) is None
    assert enough_text(curve((5, 0.4), (5, 0.1), (5, 0.1))) == 10_000


def test_the_command_marks_lossy_families_and_writes_a_page(texts, tmp_path, cli, blank_plots):
    for name, documents in (("code", texts), ("zh", CHINESE)):
        lines = (json.dumps({"text": text}) + "\n" for text in documents)
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    outcome = cli(
        *("study", "scale", tmp_path / "code.jsonl", "--output", tmp_path / "out"),
        *("--domain", f"zh={tmp_path / 'zh.jsonl'}", "--characters", "500,5e3"),
        *("--vocab-sizes", 300, "--eval-bytes", 2000),
        *("--families", "ours,bpe,unigram=1e3,wordpiece,wordlevel"),
    )
    assert outcome.code == 0
    assert [name + "†" in outcome.stdout for name in FAMILIES] == [False, False, True, True, True]
    with (tmp_path / "out/results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * (2 * 5 - 1)
    assert {row["training_characters"] for row in rows if row["family"] == "unigram"} == {"500"}
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 16 and "flatters its figures" in page


def test_a_family_that_cannot_be_trained_is_reported_and_the_rest_go_on():
    options = {"eval_data": ["held out"], "characters": 1500, "vocab_sizes": 258}
    result = study(CHINESE, families=["unigram", "bpe"], **options)
    assert [row["family"] for row in result.rows] == ["bpe"]
    assert [failure["family"] for failure in result.findings["failures"]] == ["unigram"]
    assert "unigram could not be trained" in result.summary()


def test_text_that_train_refuses_is_a_failure_of_ours_alone():
    options = {"eval_data": ["held out"], "characters": 26, "families": ["ours", "bpe"]}
    result = study(["<|endoftext|>" * 2], **options)
    assert [row["family"] for row in result.rows] == ["bpe"]
    assert [failure["family"] for failure in result.findings["failures"]] == ["ours"]


def test_an_interrupted_study_continues_where_it_stopped(
    texts, tmp_path, trained, monkeypatch, capsys
):
    def stop_at_the_second(family, texts, size):
        if sum(map(len, texts)) > 500:
            raise KeyboardInterrupt
        return train_peer(family, texts, size)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(families, "train_peer", stop_at_the_second)
        study(texts, output=tmp_path)
    assert "repeat the command" in capsys.readouterr().err
    with (tmp_path / "points.jsonl").open("a") as file:
        file.write('\n{"key": "cut short by a ki')

    continued = study(texts, output=tmp_path)
    assert [sum(map(len, run)) for run in trained] == [5000]
    assert study(texts, output=tmp_path).rows == continued.rows and len(trained) == 1
    assert study(texts, output=tmp_path, overwrite=True).rows == continued.rows
    assert len(trained) == 3
    study([text.upper() for text in texts], output=tmp_path)
    assert len(trained) == 5


def test_a_folder_in_use_or_with_other_results_is_refused(texts, tmp_path, trained):
    with (
        journal_in(StudyOptions(output=tmp_path), "size", []),
        pytest.raises(hcb.UsageError, match="Another run"),
    ):
        study(texts, output=tmp_path)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(hcb.UsageError, match="overwrite=True"):
        study(texts, output=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"families": ["bpe", "morfessor"]}, "Each family"),
        ({"families": {"bpe": 10}}, "at least 500"),
        ({"families": []}, "empty"),
        ({"characters": [0.5]}, "characters"),
        ({"vocab_sizes": [10]}, "from 258"),
        ({"domains": {"in-domain": ["a b"]}}, "another name"),
        ({}, "too short"),
        ({"eval_data": ["one block"]}, "also in the text to score on"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(hcb.UsageError, match=message):
        study(["one block"], **options)


def test_a_list_that_is_not_numbers_is_one_message(cli, tmp_path):
    outcome = cli("study", "scale", __file__, "--output", tmp_path, "--vocab-sizes", "16k")
    assert outcome.code == 1 and "--vocab-sizes takes numbers" in outcome.stderr
