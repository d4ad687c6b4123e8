import csv
import io
import json

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe import studies
from hf_compress_bpe.studies import existing
from hf_compress_bpe.studies.families import train_peer
from hf_compress_bpe.studies.records import load_records, renderings
from hf_compress_bpe.studies.texts import EvalText

LANGUAGES = {"uk": ["річка і камінь", "ліс шумить"], "en": ["river and stone", "the wood roars"]}
RECORDS = [
    {"id": 1, "code": "007", "name": 'Zoë "Z", jr', "paid": True},
    {"id": 2, "code": "1.50", "name": "two\nlines", "paid": False},
]


@pytest.fixture(scope="module")
def tokenizer(real_text):
    return train_peer("bpe", real_text[:3], 500)


def study(tokenizers, **options):
    options = {"standard": False, "records": RECORDS, **options}
    return studies.pretrained(tokenizers, show_progress=False, **options)


def test_domains_languages_and_formats(tokenizer, real_text, blank_plots):
    text = real_text[4][:3000]
    result = study({"mine": tokenizer}, data={"code": [text]}, languages=LANGUAGES)
    rows = {row["data"]: row for row in result.rows}
    assert rows["code"]["tokens"] == len(tokenizer.encode(text))
    for measured in hcb.measure(tokenizer, LANGUAGES, reference_language="en", show_progress=False):
        for key in ("tokens", "language_parity", "parity_gini"):
            assert rows[measured["data"]][key] == measured[key]
    pretty = len(tokenizer.encode(json.dumps(RECORDS, indent=2, ensure_ascii=False)))
    assert rows["pretty JSON"]["tokens_per_record"] == pretty / 2
    assert rows["pretty JSON"]["tokens_against_csv"] == pretty / rows["CSV"]["tokens"] > 1
    assert result.html().count("<img") == 6


def test_the_command_reports_what_cannot_be_loaded_and_goes_on(
    tokenizer, real_text, tmp_path, cli, monkeypatch, blank_plots
):
    tokenizer.save(str(tmp_path / "bpe.json"))
    train_peer("wordlevel", real_text[:3], 300).save(str(tmp_path / "<b>words.json"))
    (tmp_path / "broken.json").write_text("{")
    standard = {"gone": str(tmp_path / "gone.json"), "kept": str(tmp_path / "bpe.json")}
    monkeypatch.setattr(existing, "STANDARD", standard)
    others = (f"bad={tmp_path / 'broken.json'}", tmp_path / "<b>words.json")
    outcome = cli("study", "pretrained", *others, "--output", tmp_path / "out", "--json")
    document = json.loads(outcome.stdout)
    assert outcome.code == 0
    assert [failure["tokenizer"] for failure in document["failures"]] == ["gone", "bad"]
    assert document["lossy_tokenizers"] == [str(others[1])]
    assert len(document["results"]) == 2 * 3
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "gone is left out" in page and "&lt;b&gt;words" in page and "<b>" not in page


def test_finished_points_are_kept_until_the_tokenizer_changes(
    tokenizer, real_text, tmp_path, monkeypatch, no_page
):
    calls, original = [], EvalText.score
    monkeypatch.setattr(EvalText, "score", lambda *a: calls.append(1) or original(*a))
    path = tmp_path / "tokenizer.json"
    tokenizer.save(str(path))
    first = study(path, output=tmp_path / "out")
    assert study(path, output=tmp_path / "out").rows == first.rows and len(calls) == 3
    train_peer("bpe", real_text[3:6], 500).save(str(path))
    study(path, output=tmp_path / "out")
    assert len(calls) == 6


def test_a_table_reads_alike_from_every_format(tmp_path):
    import pyarrow
    import pyarrow.parquet

    written = renderings(RECORDS)
    assert json.loads(written["pretty JSON"]) == json.loads(written["compact JSON"]) == RECORDS
    assert list(csv.DictReader(io.StringIO(written["CSV"].decode())))[1]["name"] == "two\nlines"
    (tmp_path / "t.csv").write_bytes(written["CSV"])
    (tmp_path / "t.json").write_bytes(written["pretty JSON"])
    (tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, RECORDS)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "t.parquet")
    assert [load_records(path) for path in tmp_path.iterdir()] == [RECORDS] * 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", b"a,b\n1,2,3\n"),
        ("t.csv", b"a\ncaf\xe9\n"),
        ("t.csv", b""),
        ("t.json", b"7"),
        ("t.json", b'[{"a": "\\ud800"}]'),
        ("t.jsonl", b"[1, 2]"),
        ("t.parquet", b"no"),
        ("t.xlsx", b"PK"),
    ],
)
def test_a_bad_table_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(hcb.UsageError, match=f"Cannot read a table from .*{name}"):
        load_records(tmp_path / name)


def test_bad_input_is_refused(tokenizer, tmp_path):
    with pytest.raises(hcb.UsageError, match="not aligned"):
        study(tokenizer, languages={**LANGUAGES, "de": ["nur ein Satz"]})
    with pytest.raises(hcb.UsageError, match="reference_language"):
        study(tokenizer, languages=LANGUAGES, reference_language="fr")
    with pytest.raises(hcb.UsageError, match="nothing to measure"):
        study([])
    with pytest.raises(hcb.UsageError, match="No tokenizer could be measured"):
        study(tmp_path / "missing", output=tmp_path / "out")
    assert not list(tmp_path.iterdir())
