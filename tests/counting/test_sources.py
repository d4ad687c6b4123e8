"""Every command takes sources alike, and says what it read as what."""

import json
import os
import shutil
from pathlib import Path

import datasets
import numpy
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.hub.card import render_card
from tests.support.reading import jsonl, with_warnings, write_fixture  # noqa: F401

QUIET = {"show_progress": False}
A = [f"the river ran past stone {number} and on" for number in range(40)]
B = [f"def step_{number}(x): return x + 1" for number in range(40)]
LABELS = [f"class_{number}" for number in range(40)]


def size(*lists):
    return sum(len(text) for texts in lists for text in texts)


@pytest.fixture(scope="module")
def trained():
    return hcb.train(iter(A), 275, **QUIET)


@pytest.fixture(params=["train", "measure", "eval_data", "count", "scale"])
def bytes_read(request, trained, tmp_path):
    def scale(data, **options):
        settings = {"characters": [100], "vocab_sizes": [260], "families": ["bpe"], **options}
        study = hcb.studies.scale(iter(["other words " * 20]), eval_data=data, **settings, **QUIET)
        return study.rows[0]["bytes"]

    def evaluated(data, **options):
        result = hcb.train(iter(["other words"]), 260, eval_data=data, **options, **QUIET)
        return result.record["held_out"]["bytes"]

    return {
        "train": lambda data, **o: hcb.train(data, 260, **o, **QUIET).record["corpus"]["bytes"],
        "measure": lambda data, **o: sum(
            row["bytes"] for row in hcb.measure(trained, data, metrics="basic", **o, **QUIET)
        ),
        "eval_data": evaluated,
        "count": lambda data, **o: hcb.count(
            data, tmp_path / "a.parquet", overwrite=True, **o, **QUIET
        )["bytes"],
        "scale": scale,
    }[request.param]


DICTS = [
    ({"text": A, "code": B}, {"text_column": "text"}, size(A)),
    ({"text": A, "code": B}, {"text_column": ["text", "code"]}, size(A, B)),
    ({"text": A, "code": B[:9]}, {}, size(A, B[:9])),
    ({"web": A, "code": B}, {}, size(A, B)),
    ({"text": A, "url": ["http://a.b/c"] * 40}, {}, size(A)),
    ({"Content": numpy.array(A), "label": numpy.array(LABELS)}, {}, size(A)),
    ({"review": A, "label": LABELS}, {"text_column": "review"}, size(A)),
    ({"chat": [[{"say": a}] for a in A]}, {"text_column": "chat.say"}, size(A)),
]


@pytest.mark.filterwarnings("ignore::hf_compress_bpe.TokenizerWarning")
def test_a_dict_is_read_alike_everywhere(bytes_read):
    for data, options, expected in DICTS:
        assert bytes_read(data, **options) == expected, list(data)
    for data in (
        {"text": A, "code": B},
        {"review": A, "label": LABELS},
        {"review": A, "n": [5] * 40},
    ):
        with pytest.raises(UsageError, match=f"text_column='{next(iter(data))}'.*iter"):
            bytes_read(data)


def test_an_option_that_names_a_key_makes_it_a_source(trained):
    data = {"text": A, "label": LABELS}
    corpus = hcb.train(data, 260, weights={"label": 2}, **QUIET).record["corpus"]
    assert [source["name"] for source in corpus["sources"]] == ["text", "label"]
    rows = hcb.measure(trained, data, metrics="basic", reference_language="text", **QUIET)
    assert [row["data"] for row in rows] == ["text", "label"]


@pytest.mark.parametrize("name", ["text", "content", "Text", "body"])
def test_a_source_may_have_any_name(cli, write, name):
    write({"books/a.txt": "".join(A), "src/b.py": "".join(B)})
    train = ["train", "--vocab-size", 260, "--output", "o", "--overwrite", "--json"]
    for column in ([], ["--text-column", name]):
        outcome = cli(*train, f"{name}=books/*.txt", "code=src", *column)
        sources = json.loads(outcome.stdout)["corpus"]["sources"]
        assert {s["name"]: s["bytes"] for s in sources} == {name: size(A), "code": size(B)}
    for typo in ("typo.txt", "typo", "my typo"):
        for command in (train, ["measure", "o", "--data"]):
            outcome = cli(*command, f"{name}={typo}")
            assert outcome.code == 1 and f"no file or folder '{typo}'" in outcome.stderr
    for typo in ("typo.txt", ["typo.txt"], ["my typo.txt"], [Path("typo")]):
        with pytest.raises(UsageError, match="no file or folder"):
            hcb.train({name: typo, "code": ["src"]}, 260, **QUIET)


def test_measure_says_that_it_scores_every_split(trained):
    train, test = (datasets.Dataset.from_dict({"text": texts}) for texts in (A, B))
    splits = datasets.DatasetDict(train=train, test=test)
    with pytest.warns(hcb.TokenizerWarning, match="Each split .* is scored: 'train', 'test'"):
        rows = hcb.measure(trained, splits, metrics="basic", **QUIET)
    assert [(row["data"], row["bytes"]) for row in rows] == [("train", size(A)), ("test", size(B))]
    summary = hcb.train(splits, 260, **QUIET).summary()
    assert "  data set, split 'train', column 'text'" in summary
    assert "Left out, splits named 'test': 1." in summary


def test_the_summary_and_the_record_say_what_was_read_as_what(cli, write):
    files = {"a.jsonl": jsonl(A, "body"), "b.jsonl": jsonl(B, "body"), "c.txt": "abc", ".x": "x"}
    write({f"private/{name}": text for name, text in files.items()} | {"e.csv": "Text\nheld out"})
    outcome = cli("train", "web=private", "--vocab-size", 260, "--eval-data=e.csv", "--output=o")
    lines = [
        f"2 files as JSON Lines, column 'body': {size(A, B) / 1000:.1f} KB",
        "1 file as text: 3 bytes",
    ]
    assert all(f"  web: {line}\n" in outcome.stdout for line in lines)
    record = Path("o/training_record.json").read_text()
    corpus = json.loads(record)["corpus"]
    assert [tuple(each.values()) for each in corpus["read_as"]] == [
        ("web", "jsonl", "body", None, 2, size(A, B)),
        ("web", "text", None, None, 1, 3),
        ("eval_data", "csv", "Text", None, 1, 8),
    ]
    assert corpus["passed_over"] == {"hidden files and folders": 1}
    assert "private" not in record
    for command in (
        "measure o --metrics basic --data private",
        "count private --output a.parquet",
        "train a.parquet --vocab-size 260 --output from-shard",
        "extend o private --new-tokens 2 --output longer",
        "shrink o private --vocab-size 259 --output shorter",
        "study size private --vocab-sizes 260 --eval-data e.csv --output size",
    ):
        outcome = cli(*command.split())
        said = outcome.stdout + outcome.stderr
        assert all(line in said for line in [*lines, "Left out, hidden files and folders: 1."])


@pytest.mark.parametrize(
    "inputs",
    ["books books", "books ./books/a.txt", "books link.txt", "x=books y=copy", "copy books"],
)
def test_text_that_is_given_twice(cli, write, inputs):
    write({"books/a.txt": "".join(A), "other.txt": "".join(A).upper()})
    os.link("books/a.txt", "link.txt")
    shutil.copytree("books", "copy")
    train = ["train", "--vocab-size", 260, "--output", "o", "--overwrite"]
    outcome = cli(*train, *inputs.split(), "--json")
    if "=" in inputs:
        assert outcome.code == 1 and "a.txt, so that text would count twice" in outcome.stderr
    else:
        assert json.loads(outcome.stdout)["corpus"]["bytes"] == size(A)
    outcome = cli(*train, "books", "other.txt")
    assert outcome.code == 0 and "Warning" not in outcome.stderr


def test_a_copied_shard(write):
    write({"shards/.keep": ""})
    for name, texts in (("a", A), ("b", B)):
        hcb.count(iter(texts), f"shards/{name}.parquet", **QUIET)
    assert with_warnings(lambda: hcb.train("shards", 260, **QUIET))[1] == []
    shutil.copy("shards/a.parquet", "shards/c.parquet")
    with pytest.raises(UsageError, match="c.parquet is the same as shards/a.parquet"):
        hcb.train("shards", 260, **QUIET)


def test_training_text_is_not_passed_off_as_held_out(write, trained):
    write({"books/a.jsonl": jsonl(A), "half.jsonl": jsonl(A[:10] + [a.upper() for a in A[:10]])})
    with pytest.warns(hcb.TokenizerWarning, match="50% of eval_data is also training text"):
        result = hcb.train("books", 260, eval_data="half.jsonl", **QUIET)
    assert result.record["corpus"]["held_out_seen_share"] == 0.5
    assert "not truly held out" in result.summary()
    assert "50% of it was also trained on" in render_card("me/it", 260, result.record)
    with pytest.warns(hcb.TokenizerWarning, match="100% of eval_data"):
        hcb.extend(trained, "books", 2, eval_data=A, **QUIET)
    clean, messages = with_warnings(lambda: hcb.train("books", 260, eval_data=B, **QUIET))
    assert messages == [] and "held_out_seen_share" not in clean.record["corpus"]


@pytest.mark.parametrize("flag", ["--csv", "--html"])
@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("books", "books/a.txt"),
        ("x=books/*.txt", "books/../books/a.txt"),
        ("books", "link.txt"),
        ("books", "o/tokenizer.json"),
    ],
)
def test_measure_does_not_overwrite_its_input(cli, write, trained, flag, data, output):
    write({"books/a.txt": "".join(A)})
    Path("link.txt").symlink_to("books/a.txt")
    trained.save_pretrained("o")
    before = Path(output).read_bytes()
    outcome = cli("measure", "o", "--data", data, flag, output)
    assert outcome.code == 1 and "is also an input" in outcome.stderr
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("train mine --vocab-size 260 --output mine", "mine/vocab.txt"),
        ("train a.txt --eval-data mine/merges.txt --output mine", "mine/merges.txt"),
        ("extend o mine --new-tokens 2 --output mine", "mine/vocab.txt"),
        ("shrink o x=mine --vocab-size 259 --output mine", "mine/vocab.txt"),
        ("study size mine --output mine", "mine/results.csv"),
        ("study scale a.txt --eval-data mine --output mine", "mine/results.csv"),
        ("study pretrained o --data mine --output mine", "mine/results.csv"),
        ("study pretrained o --records mine/results.csv --output mine", "mine/results.csv"),
        ("export o --output o/tokenizer.json", "o/tokenizer.json"),
        ("export o --output o/tokenizer", "o/tokenizer.json"),
        ("export o/tokenizer.json --format gguf --output o/tokenizer.json", "o/tokenizer.json"),
    ],
)
def test_no_command_replaces_its_input(cli, write, trained, command, victim):
    text = "\n".join(["text", *A])
    write(dict.fromkeys(["a.txt", "mine/vocab.txt", "mine/merges.txt", "mine/results.csv"], text))
    trained.save_pretrained("o")
    before = Path(victim).read_bytes()
    outcome = cli(*command.split(), "--overwrite")
    assert outcome.code == 1 and "would replace" in outcome.stderr
    assert Path(victim).read_bytes() == before
