"""From text to the Hub: `train --push-to-hub` and `result.push_to_hub`."""

import json
import shlex

import pytest

import hf_compress_bpe as hcb
from tests.hub.test_push import UPLOADED, save_tokenizer
from tests.support.fake_hub import hub_fixture  # noqa: F401
from tests.support.fake_hub_server import READ_TOKEN, STRANGER_TOKEN, WRITE_TOKEN

pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture
def train_and_push(cli, tmp_path, real_text):
    for name, texts in (("train.txt", real_text[:4]), ("test.txt", real_text[4:6])):
        (tmp_path / name).write_text("".join(texts), encoding="utf-8")
    command = ("train", tmp_path / "train.txt", "--vocab-size", 400, "--output", tmp_path / "out")
    return lambda *options: cli(*command, "--push-to-hub", "me/t", *options)


def test_train_pushes_what_it_saved_with_held_out_figures(hub, train_and_push, tmp_path):
    options = ("--private", "--revision", "dev", "--token", WRITE_TOKEN)
    outcome = train_and_push("--eval-data", tmp_path / "test.txt", *options)
    assert outcome.code == 0, outcome.stderr
    repo = hub.repo("me/t")
    files = repo.files("dev")
    assert (repo.private, set(files), len(repo.commits)) == (True, UPLOADED, 2)
    assert f"{repo.url}/commit/{repo.sha('dev')}" in outcome.stderr
    assert files["tokenizer.json"] == (tmp_path / "out" / "tokenizer.json").read_bytes()

    record = (tmp_path / "out" / "training_record.json").read_text()
    held_out = json.loads(record)["held_out"]
    ours, classic = (held_out[key]["bytes_per_token"] for key in ("tokenizer", "classic_bpe"))
    assert f"| {ours:.3f} | {classic:.3f} |".encode() in files["README.md"]
    for secret in (tmp_path.name, WRITE_TOKEN):
        assert secret.encode() not in b"".join(files.values())
    assert WRITE_TOKEN not in record + outcome.stdout + outcome.stderr


@pytest.mark.parametrize(("token", "status"), [("hf_test_expired", 401), (READ_TOKEN, 403)])
def test_credentials_are_checked_before_any_text_is_read(token, status):
    def unread_text():
        pytest.fail("training started")
        yield

    with pytest.raises(hcb.UsageError, match=str(status)):
        hcb.train(unread_text(), vocab_size=400, push_to_hub="me/t", token=token)


def test_a_failed_push_after_training_loses_nothing(hub, train_and_push, cli, tmp_path):
    hub.faults["commit"] = [503]
    failed = train_and_push("--create-pr")
    assert failed.code == 1
    words = shlex.split(failed.stderr.splitlines()[-1])[1:]
    assert words == ["push", str(tmp_path / "out"), "me/t", "--create-pr"]
    assert cli(*words).code == 0
    assert set(hub.repo("me/t").files("refs/pr/1")) == UPLOADED


def test_an_unsaved_result_pushes_and_outlives_a_failed_push(hub, real_text, cli):
    result = hcb.train(real_text[:4], vocab_size=400)
    url = result.push_to_hub("me/first")
    first = hub.repo("me/first")
    assert url == f"{first.url}/commit/{first.sha()}"
    assert json.loads(first.files()["tokenizer.json"]) == json.loads(result.tokenizer.to_str())
    assert b"No text was held out" in first.files()["README.md"]

    hub.faults["commit"] = [403]
    with pytest.raises(hcb.UsageError) as failed:
        result.push_to_hub("me/second")
    assert cli(*shlex.split(str(failed.value).splitlines()[-1])[1:]).code == 0
    assert hub.repo("me/second").files()["tokenizer.json"] == first.files()["tokenizer.json"]


@pytest.mark.parametrize(("operation", "size"), [("extend", 20), ("shrink", 260)])
def test_an_adapted_tokenizer_is_compared_with_its_base(hub, real_text, tmp_path, operation, size):
    save_tokenizer(tmp_path / "base")
    adapt = getattr(hcb, operation)
    result = adapt(str(tmp_path / "base"), real_text[:2], size, eval_data=real_text[2:3])
    result.push_to_hub("me/t")
    files = hub.repo("me/t").files()
    assert set(files) - UPLOADED == ({"id_map.json"} if operation == "shrink" else set())
    ours, base = (result.record["held_out"][key]["tokens"] for key in ("tokenizer", "base"))
    assert b"| This tokenizer | Base |" in files["README.md"]
    assert f"| Tokens | {ours:,} | {base:,} |".encode() in files["README.md"]
    assert tmp_path.name.encode() not in b"".join(files.values())


@pytest.mark.parametrize(("operation", "size"), [("extend", 20), ("shrink", 260)])
def test_a_base_from_a_pull_request_keeps_its_name(hub, real_text, tmp_path, operation, size):
    save_tokenizer(tmp_path / "base")
    hcb.push(tmp_path / "base", "me/model", create_pr=True)
    getattr(hcb, operation)("me/model@refs/pr/1", real_text[:2], size).push_to_hub("me/t")
    assert b"from `me/model@refs/pr/1`" in hub.repo("me/t").files()["README.md"]


def test_train_adds_to_ones_own_pull_request_in_anothers_repository(hub, train_and_push, tmp_path):
    repo = hub.add_repo("me/t")
    save_tokenizer(tmp_path / "first")
    hcb.push(tmp_path / "first", "me/t", create_pr=True, token=STRANGER_TOKEN)
    assert train_and_push("--revision", "refs/pr/1", "--token", STRANGER_TOKEN).code == 0
    assert b"400 tokens" in repo.files("refs/pr/1")["README.md"]


def test_train_keeps_the_tokenizer_that_a_models_repository_refuses(hub, train_and_push, tmp_path):
    repo = hub.add_repo("me/t", {"config.json": b'{"model_type": "llama", "vocab_size": 399}'})
    failed = train_and_push()
    assert failed.code == 1 and f"safe in {tmp_path / 'out'}" in failed.stderr
    assert set(repo.files()) == {"config.json"}
    assert (tmp_path / "out" / "tokenizer.json").exists()
