"""No save or push takes the place of something else's file, or spoils a model."""

import json

import pytest

import hf_compress_bpe as hcb
from tests.support.fake_hub import hub_fixture  # noqa: F401

QUICK = {"objective": "frequency", "superwords": 0, "show_progress": False}


@pytest.fixture(scope="module")
def texts(real_text):
    return [text[:4000] for text in real_text[:12]]


@pytest.fixture(scope="module")
def made(texts):
    own = hcb.train(texts[:6], 330, **QUICK)
    return {
        "own": own,
        "extended": hcb.extend(own, texts, 10),
        "shrunk": hcb.shrink(own, texts, 300),
        "cut short": hcb.train(texts[:6], 300, **QUICK),
        "unrelated": hcb.train(texts[6:], 330, **QUICK),
    }


@pytest.fixture
def model(made, tmp_path):
    made["own"].save_pretrained(tmp_path / "model")
    (tmp_path / "model" / "model.safetensors").write_bytes(b"weights")
    return with_rows(tmp_path / "model", 330)


@pytest.fixture
def corpus(texts, tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    return tmp_path / "a.jsonl"


def with_rows(folder, rows):
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": rows}))
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["shrunk", "cut short", "unrelated"])
@pytest.mark.parametrize("options", [{}, {"create_pr": True}, {"revision": "dev"}])
def test_a_push_that_changes_a_models_ids_needs_overwrite(hub, made, model, name, options):
    repo = hub.add_repo("me/m", contents(model))
    with pytest.raises(hcb.UsageError, match="the model knows id .*overwrite=True"):
        made[name].push_to_hub("me/m", **options)
    assert len(repo.commits) == 1
    made[name].push_to_hub("me/m", overwrite=True, **options)
    assert len(repo.commits) == 2


@pytest.mark.parametrize(("name", "rows"), [("own", 330), ("extended", 340), ("shrunk", 300)])
def test_a_tokenizer_follows_the_model_that_was_resized_for_it(hub, made, model, name, rows):
    repo = hub.add_repo("me/m", contents(with_rows(model, rows)))
    made[name].push_to_hub("me/m")
    made[name].save_pretrained(model, overwrite=True)
    for files in (repo.files(), contents(model)):
        assert json.loads(files["training_record.json"])["vocab_size"] == rows


def test_other_layouts_of_a_model_are_guarded_too(hub, made, model):
    files = contents(model)
    bpe = json.loads(files["tokenizer.json"])["model"]
    slow = {
        "config.json": b'{"model_type": "gpt2"}',
        "vocab.json": json.dumps(bpe["vocab"]).encode(),
        "merges.txt": "\n".join(map(" ".join, bpe["merges"])).encode(),
    }
    onnx = {"onnx/model.onnx": b"weights", "tokenizer.json": files["tokenizer.json"]}
    unreadable = {**files, "tokenizer.json": b"{"}
    for layout, message in ((slow, "knows id"), (onnx, "knows id"), (unreadable, "cannot be read")):
        hub.add_repo("me/m", layout)
        with pytest.raises(hcb.UsageError, match=message):
            made["unrelated"].push_to_hub("me/m")


def test_train_passes_overwrite_on_to_its_push(hub, model, corpus, cli, tmp_path):
    repo = hub.add_repo("me/m", contents(model))
    command = ("train", corpus, "--vocab-size", 330, "--push-to-hub", "me/m", "--output")
    assert (cli(*command, tmp_path / "a").code, len(repo.commits)) == (1, 1)
    assert (cli(*command, tmp_path / "b", "--overwrite").code, len(repo.commits)) == (0, 2)


@pytest.mark.parametrize("command", ["train", "extend", "shrink"])
def test_no_command_saves_a_tokenizer_into_a_models_folder(model, corpus, cli, command):
    before = contents(model)
    base = () if command == "train" else (model,)
    size = ("--new-tokens", 5) if command == "extend" else ("--vocab-size", 300)
    refused = cli(command, *base, corpus, *size, "--output", model, "--overwrite")
    assert (refused.code, contents(model)) == (1, before)
    assert "holds a model" in refused.stderr


@pytest.mark.parametrize("name", ["extended", "shrunk", "cut short", "unrelated"])
def test_a_result_is_not_saved_beside_a_model_that_it_does_not_fit(made, model, name):
    before = contents(model)
    with pytest.raises(hcb.UsageError, match="does not fit"):
        made[name].save_pretrained(model, overwrite=True)
    assert contents(model) == before


def test_someone_elses_metric_of_the_same_name_needs_overwrite(hub, cli):
    files = {"entropy.py": b"mine", "app.py": b"mine"}
    repo = hub.add_repo("me/entropy", dict(files), kind="space")
    command = ("push-metric", "unigram_entropy", "me/entropy")
    assert (cli(*command).code, repo.files()) == (1, files)
    assert cli(*command, "--overwrite").code == 0
    assert repo.files()["entropy.py"] != b"mine"
