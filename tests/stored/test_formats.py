"""Files that earlier releases stored still do their jobs. `write_data.py` says how to add a set."""

import base64
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer
from zlib_ng import zlib_ng

import hf_compress_bpe as hcb
from hf_compress_bpe.adapting.summary import summarize_model
from hf_compress_bpe.counting.shards import shard_header
from hf_compress_bpe.hub.card import public_record, render_card
from tests.stored.write_data import BASE, DATA, HELD_OUT, OTHER, STUDIES, TRAIN, gzip_size
from tests.support.fake_hub import hub_fixture  # noqa: F401


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


CALLS = {path.parent.name: read_json(path) for path in sorted(DATA.glob("*/calls.json"))}
each_release = pytest.mark.parametrize("release", CALLS)


def each_of(kind):
    stored = [(release, path) for release, calls in CALLS.items() for path in calls[kind]]
    return pytest.mark.parametrize(("release", "path"), stored)


@pytest.fixture(autouse=True)
def in_a_copy(release, tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / release, tmp_path / release)
    monkeypatch.chdir(shutil.copytree(DATA / "inputs", folder, dirs_exist_ok=True))


def texts_of(path):
    return [row["text"] for row in read_lines(path)]


def size_of(path):
    return sum(len(text.encode()) for text in texts_of(path))


def tokenizer_in(folder):
    return Tokenizer.from_file(f"{folder}/tokenizer.json")


def held_out_ids(tokenizer):
    encodings = tokenizer.encode_batch(texts_of(HELD_OUT), add_special_tokens=False)
    return [encoding.ids for encoding in encodings]


def ids_from_tiktoken(path):
    import tiktoken

    side = read_json(f"{path}.json")
    lines = map(bytes.split, Path(path).read_bytes().splitlines())
    encoding = tiktoken.Encoding(
        "stored",
        pat_str=side["pat_str"],
        mergeable_ranks={base64.b64decode(token): int(rank) for token, rank in lines},
        special_tokens=side["special_tokens"],
        explicit_n_vocab=side["vocab_size"],
    )
    return [encoding.encode(text, allowed_special="all") for text in texts_of(HELD_OUT)]


@each_of("folders")
def test_a_folder_loads_in_transformers(path):
    from transformers import AutoTokenizer

    tokenizer, texts = AutoTokenizer.from_pretrained(path), texts_of(HELD_OUT)
    ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    assert ids == held_out_ids(tokenizer_in(path))
    assert tokenizer.batch_decode(ids) == texts


@each_of("folders")
def test_a_folder_is_measured(path):
    [row] = hcb.measure(path, HELD_OUT, metrics="basic")
    assert row["tokens"] == sum(map(len, held_out_ids(tokenizer_in(path))))


@each_of("folders")
@pytest.mark.slow
def test_a_folder_is_audited(path):
    tokenizer = tokenizer_in(path)
    report = hcb.audit(path, TRAIN)
    assert report["vocab_size"] == tokenizer.get_vocab_size()
    assert [each["bytes"] for each in report["data"]] == [size_of(TRAIN)]


@each_of("folders")
def test_a_folder_is_extended(path):
    hcb.extend(path, [TRAIN, OTHER], 20, output="out")
    old, new = tokenizer_in(path).get_vocab(), tokenizer_in("out").get_vocab()
    assert old.items() <= new.items()
    assert len(new) == len(old) + 20


@each_of("folders")
def test_a_folder_is_exported(path):
    hcb.export(path, "out.tiktoken")
    assert ids_from_tiktoken("out.tiktoken") == held_out_ids(tokenizer_in(path))


@each_of("folders")
def test_a_folder_is_pushed_with_its_records_figures_in_the_card(path, hub):
    hcb.push(path, "me/stored")
    pushed = hub.repo("me/stored").files()
    assert pushed["tokenizer.json"] == Path(path, "tokenizer.json").read_bytes()
    for name in {file.name for file in Path(path).iterdir()} - {"merge_trace.json"}:
        assert json.loads(pushed[name]) == read_json(f"{path}/{name}")

    card = pushed["README.md"].decode().replace(",", "")
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", card)]
    held_out = read_json(f"{path}/training_record.json")["held_out"]
    for figures in (held_out["tokenizer"], held_out.get("base") or held_out["classic_bpe"]):
        assert figures["tokens"] in numbers
        assert pytest.approx(figures["bytes_per_token"], abs=0.005) in numbers


@each_release
def test_the_trace_names_the_folders_tokens():
    trace = read_json("trained/merge_trace.json")["merges"]
    assert list(map(tokenizer_in("trained").id_to_token, trace["id"])) == trace["token"]


@each_release
def test_the_id_map_leads_from_the_base_to_the_shrunk_folder():
    old_to_new, base = read_json("shrunk/id_map.json")["old_to_new"], tokenizer_in(BASE)
    mapped = {base.id_to_token(int(old)): new for old, new in old_to_new.items()}
    assert mapped == tokenizer_in("shrunk").get_vocab()


@each_release
def test_the_tiktoken_files_give_the_folders_ids():
    assert ids_from_tiktoken("ranks.tiktoken") == held_out_ids(tokenizer_in("trained"))


@pytest.mark.parametrize("release", [name for name in CALLS if (DATA / name / "adapted").exists()])
def test_the_record_of_an_adapted_model_gives_a_summary_and_a_card():
    path = Path("adapted/training_record.json")
    record = public_record(path.read_bytes(), path)
    assert record == read_json(path)
    own = record["model"]["scores"][0]
    card = render_card("me/stored", record["vocab_size"], record, with_model=True)
    for text in (summarize_model(record), card):
        assert f"{own['bits_per_byte_after']:.3f}" in text


@each_of("shards")
def test_a_shard_trains(release, path):
    options = dict(CALLS[release]["shards"][path])
    text = options.pop("data")
    named = {"special_tokens": options.get("special_tokens", ())}
    if (release, options.get("preset")) == ("9f09d06", "standard"):  # It cut at combining marks.
        with pytest.raises(hcb.UsageError, match="split='gpt4'"):
            hcb.train(path, 400)
        named["split"] = "gpt4"
    result = hcb.train(path, 400, **named)
    assert result.record["corpus"]["bytes"] == size_of(text)
    assert result.tokenizer.get_vocab_size() == 400
    assert sum(map(len, held_out_ids(result.tokenizer))) < 0.6 * size_of(HELD_OUT)


@each_of("shards")
def test_a_shard_adds_up_with_one_that_is_counted_today(release, path):
    text, counted = CALLS[release]["shards"][path]["data"], shard_header(Path(path))["counting"]
    options = {name: counted[name] for name in ("split", "digits", "damp", "special_tokens")}
    hcb.count(OTHER, "new.parquet", **options)
    hcb.count([path, "new.parquet"], "total.parquet", **options)
    total, apart = (
        hcb.train(data, 400, **options) for data in ("total.parquet", [path, "new.parquet"])
    )
    assert total.record["corpus"]["bytes"] == size_of(text) + size_of(OTHER)
    assert total.tokenizer.to_str() == apart.tokenizer.to_str()


@pytest.mark.parametrize(
    ("release", "path"),
    [("d04dcc1", "shard.parquet")]
    + [("9f09d06", f"shards/{name}.parquet") for name in ("default", "gpt2", "special")],
)
def test_a_shard_of_version_1_gives_the_classic_bpe_of_its_text(release, path):
    keywords = CALLS[release]["shards"][path] | {"preset": "classic"}
    from_text = hcb.train(**keywords, vocab_size=400)
    from_shard = hcb.train(**keywords | {"data": path}, vocab_size=400)
    assert from_shard.tokenizer.to_str() == from_text.tokenizer.to_str()


def distinct_pairs(data):
    """The objective that `calls.json` gives by this name."""
    ids = np.frombuffer(data, "<u2").astype(np.int64)
    return len(ids) + len(np.unique(ids[:-1] << 16 | ids[1:]))


@each_of("checkpoints")
@pytest.mark.slow
def test_a_checkpoint_resumes_without_asking_again(release, path, monkeypatch):
    keywords, asked = dict(CALLS[release]["checkpoints"][path]), []

    def counted(function):
        def call(*arguments):
            asked.append(None)
            return function(*arguments)

        return call

    if keywords["objective"] == "distinct_pairs":
        keywords["objective"] = counted(distinct_pairs)
    elif gzip_size() != CALLS[release]["gzip_size"]:
        pytest.skip("this zlib-ng compresses unlike the release's")
    monkeypatch.setattr(zlib_ng, "compress", counted(zlib_ng.compress))
    _, *rounds = read_lines(f"{path}/checkpoint.jsonl")
    stored_sizes = sum(len(probe) - 1 for _, probes in rounds for probe in probes)

    with pytest.raises(hcb.UsageError, match="checkpoint.jsonl") as refusal:
        hcb.train(**keywords | {"data": OTHER}, output=path, resume=True)
    if release in ("d04dcc1", "9f09d06"):  # They had other defaults, which the message names.
        keywords |= eval(f"dict({re.search(r', add (.*) [(]or', str(refusal.value))[1]})")
    asked.clear()
    resumed = hcb.train(**keywords, output=path, resume=True)
    asked_on_resuming = len(asked)
    asked.clear()
    unbroken = hcb.train(**keywords, output="unbroken")
    assert resumed.tokenizer.to_str() == unbroken.tokenizer.to_str()
    assert len(asked) - asked_on_resuming == stored_sizes > 0


@pytest.mark.parametrize("release", [name for name in CALLS if (DATA / name / "studies").exists()])
@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.slow
def test_a_study_accepts_its_folder_but_no_point_of_another_version(name):
    # No entropy comes near the mark, so a row that bears it was read and not measured.
    mark, path = 1000, Path("studies", name, "points.jsonl")
    header, *points = read_lines(path)
    for point in points:
        point["scores"]["unigram_entropy"] += mark
    path.write_text("\n".join(map(json.dumps, [header, *points])), encoding="utf-8")

    rows = STUDIES[name](output=path.parent).rows
    is_same = read_json("trained/training_record.json")["package_version"] == hcb.__version__
    assert {row["unigram_entropy"] > mark for row in rows} == {is_same}
    assert read_lines(path)[1 : 1 + len(points)] == points
