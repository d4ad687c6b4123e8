"""Files that the release wrote still do their jobs."""

import base64
import json
import re
from pathlib import Path

import pytest
import tokenizers

import hf_compress_bpe as hcb
from tests.fake_hub import hub_fixture  # noqa: F401
from tests.release import cases
from tests.release.compare import changed_compressors, differences

HASHES, ENVIRONMENT = cases.expected("hashes"), cases.expected("environment")


@pytest.mark.parametrize("folder", cases.FOLDERS)
def test_a_folder_loads_in_transformers(folder):
    from transformers import AutoTokenizer

    tokenizer, texts = AutoTokenizer.from_pretrained(folder), cases.texts(cases.HELD_OUT)
    ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    assert cases.ids_hash(ids) == HASHES[f"ids of {folder}"]
    assert tokenizer.batch_decode(ids) == texts


def test_measuring_a_folder_gives_its_records_figures():
    [row] = cases.measure("trained", cases.HELD_OUT, metrics="basic")
    recorded = cases.read_json("trained/training_record.json")["held_out"]["tokenizer"]
    assert row["tokens"] == recorded["tokens"]
    assert row["bytes_per_token"] == pytest.approx(recorded["bytes_per_token"])


@pytest.mark.parametrize("folder", cases.FOLDERS)
def test_a_pushed_folder_has_its_records_figures_in_the_card(folder, hub):
    hcb.push(folder, "me/stored")
    pushed = hub.repo("me/stored").files()
    assert pushed["tokenizer.json"] == Path(folder, "tokenizer.json").read_bytes()
    record = cases.read_json(f"{folder}/training_record.json")
    assert not list(differences(record, json.loads(pushed["training_record.json"])))
    if folder == "shrunk":
        assert json.loads(pushed["id_map.json"]) == cases.read_json("shrunk/id_map.json")

    card = pushed["README.md"].decode().replace(",", "")
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", card)]
    for side in ("tokenizer", "classic_bpe" if folder == "trained" else "base"):
        figures = record["held_out"][side]
        assert figures["tokens"] in numbers
        assert pytest.approx(figures["bytes_per_token"], abs=0.005) in numbers


def test_the_trace_describes_the_tokenizer_that_is_trained_today():
    trace = cases.read_json("trained/merge_trace.json")["merges"]
    result = cases.train(None)
    assert [result.tokenizer.id_to_token(index) for index in trace["id"]] == trace["token"]
    assert not list(differences(trace, dict(result.trace)))


def test_the_id_map_leads_from_the_base_to_the_tokenizer_that_is_shrunk_today():
    stored = cases.read_json("shrunk/id_map.json")["old_to_new"]
    base = tokenizers.Tokenizer.from_file(f"{cases.BYTE_LEVEL}/tokenizer.json")
    result = cases.shrink(None)
    assert result.id_map == {int(old): new for old, new in stored.items()}
    for old, new in result.id_map.items():
        assert result.tokenizer.id_to_token(new) == base.id_to_token(old)


def test_a_shard_trains_as_its_text_does():
    cases.train("out", "shard.parquet")
    assert cases.tokenizer_hash("out") == HASHES["defaults"]


def test_a_shard_adds_up_with_one_that_is_counted_today():
    hcb.count(cases.OTHER, "new.parquet", show_progress=False)
    hcb.count(["shard.parquet", "new.parquet"], "total.parquet", show_progress=False)
    cases.train("from-shards", "total.parquet")
    cases.train("from-text", [cases.TRAIN, cases.OTHER])
    assert cases.tokenizer_hash("from-shards") == cases.tokenizer_hash("from-text")


def test_a_checkpoint_spares_the_probes_that_it_holds():
    folder = "checkpoints/function"
    _, *rounds = map(json.loads, Path(folder, "checkpoint.jsonl").read_bytes().splitlines())
    stored_sizes = sum(len(probe) - 1 for _, probes in rounds for probe in probes)
    unbroken, resumed = cases.CountingObjective(), cases.CountingObjective()
    cases.train("out", objective=unbroken.function, **cases.PROBING)
    cases.train(folder, objective=resumed.function, resume=True, **cases.PROBING)
    assert cases.tokenizer_hash(folder) == cases.tokenizer_hash("out") == HASHES["function"]
    assert unbroken.calls - resumed.calls == stored_sizes > 0


def test_a_gzip_checkpoint_resumes_its_own_run_and_no_other():
    if "zlib-ng" in changed_compressors():
        pytest.skip("this zlib-ng compresses unlike the release's")
    options = {"objective": "gzip", "resume": True, **cases.PROBING}
    with pytest.raises(hcb.UsageError):
        cases.train("checkpoints/gzip", **options | {"candidates": 24})
    cases.train("checkpoints/gzip", **options)
    assert cases.tokenizer_hash("checkpoints/gzip") == HASHES["gzip"]


@pytest.mark.parametrize("name", cases.STUDIES)
def test_a_study_goes_on_from_its_stored_points(name):
    # No entropy comes near the mark, so a row that bears it was read and not measured.
    mark, path = 1000, Path("studies", name, "points.jsonl")
    header, *points = map(json.loads, path.read_bytes().splitlines())
    for point in points:
        point["scores"]["unigram_entropy"] += mark
    path.write_text("\n".join(map(json.dumps, [header, *points])), encoding="utf-8")

    study, more = cases.STUDIES[name]
    rows = study(more, output=path.parent).rows
    reused = sum(row["unigram_entropy"] > mark for row in rows)
    unmarked = [{**row, "unigram_entropy": row["unigram_entropy"] % mark} for row in rows]
    assert not list(differences(cases.expected("scores")[f"study {name}"]["rows"], unmarked))

    # Another version must accept the folder, but is free to measure the points again.
    if hcb.__version__ == ENVIRONMENT["hf_compress_bpe"] and (
        name != "scale" or tokenizers.__version__ == ENVIRONMENT["tokenizers"]
    ):
        assert 0 < len(points) == reused < len(rows)


def test_the_tiktoken_files_give_the_folders_ids():
    import tiktoken

    side = cases.read_json("ranks.tiktoken.json")
    lines = map(bytes.split, Path("ranks.tiktoken").read_bytes().splitlines())
    encoding = tiktoken.Encoding(
        "stored",
        pat_str=side["pat_str"],
        mergeable_ranks={base64.b64decode(token): int(rank) for token, rank in lines},
        special_tokens=side["special_tokens"],
        explicit_n_vocab=side["vocab_size"],
    )
    ids = [encoding.encode(text, allowed_special="all") for text in cases.texts(cases.HELD_OUT)]
    assert cases.ids_hash(ids) == HASHES["ids of trained"]


def test_export_writes_the_stored_tiktoken_files():
    returned = hcb.export("trained", "out.tiktoken")
    assert Path("out.tiktoken").read_bytes() == Path("ranks.tiktoken").read_bytes()
    side = cases.read_json("ranks.tiktoken.json")
    assert not list(differences(side, cases.read_json("out.tiktoken.json")))
    assert not list(differences(side, returned))
