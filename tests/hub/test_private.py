"""A push gives away no secret token, and nothing that came from a private repository."""

import json
import shlex
import shutil

import datasets
import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import hf_compress_bpe as hcb
from tests.hub.test_push import UPLOADED, save_tokenizer
from tests.support.fake_hub import hub_fixture  # noqa: F401
from tests.support.fake_hub_server import READ_TOKEN, STRANGER_TOKEN

pytestmark = pytest.mark.usefixtures("hub")

ADDRESS, KEY = "ann.otter@moss.org", "hf_Qx7Lm2Vb9Zr4Tk8Wd3Np"
QUICK = {"objective": "frequency", "superwords": 0, "show_progress": False}


@pytest.fixture
def texts(real_text):
    return [text[:4000] for text in real_text[:8]]


def with_token(folder, token):
    save_tokenizer(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([token])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def data_set(hub, texts, *, private, name="me/mail"):
    rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    hub.add_dataset(name, {"train.jsonl": rows}, private=private)
    return f"hf://datasets/{name}"


@pytest.mark.parametrize("secret", [ADDRESS, KEY])
@pytest.mark.parametrize("options", [(), ("--private",), ("--overwrite",)])
def test_a_secret_token_stops_a_push_before_any_request(hub, cli, tmp_path, secret, options):
    folder = with_token(tmp_path / "t", secret)
    refused = cli("push", folder, "me/t", *options)
    assert (refused.code, hub.requests) == (1, [])
    assert secret in refused.stderr and "--allow-private-tokens" in refused.stderr
    assert cli("push", folder, "me/t", "--allow-private-tokens", *options).code == 0
    assert set(hub.repo("me/t").files()) == UPLOADED


@pytest.mark.parametrize("revision", [None, "dev"])
def test_training_creates_nothing_until_the_tokens_have_passed(hub, texts, tmp_path, revision):
    options = {**QUICK, "special_tokens": [ADDRESS], "push_to_hub": "t", "revision": revision}
    with pytest.raises(hcb.UsageError, match="e-mail addresses"):
        hcb.train(texts, 300, output=tmp_path / "out", **options)
    assert hub.repos == {} and (tmp_path / "out" / "tokenizer.json").exists()
    repo = hub.add_repo("me/t")
    with pytest.raises(hcb.UsageError, match="e-mail addresses"):
        hcb.train(texts, 300, **options)
    assert list(repo.refs) == ["main"]
    hcb.train(texts, 300, allow_private_tokens=True, **options)
    assert set(repo.files(revision or "main")) == UPLOADED


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("token", [READ_TOKEN, STRANGER_TOKEN])
def test_access_is_still_checked_before_training(hub, exists, token):
    def unread():
        pytest.fail("training started")
        yield

    if exists:
        hub.add_repo("me/t")
    with pytest.raises(hcb.UsageError, match="403"):
        hcb.train(unread(), 300, push_to_hub="me/t", token=token)


@pytest.mark.parametrize("status", [404, 429])
def test_training_goes_on_if_the_hub_will_not_name_the_account(hub, texts, status):
    hub.faults["whoami"] = [status]
    hcb.train(texts, 300, push_to_hub="t", **QUICK)
    assert set(hub.repo("me/t").files()) == UPLOADED


def test_a_quoted_sentence_only_warns(hub, tmp_path):
    folder = with_token(tmp_path / "t", "is licensed under the terms of the licence")
    with pytest.warns(hcb.TokenizerWarning, match="quoted sentences"):
        hcb.push(folder, "me/t")
    assert set(hub.repo("me/t").files()) == UPLOADED


@pytest.mark.parametrize(("operation", "size"), [("extend", 9), ("shrink", 262)])
def test_only_a_public_base_excuses_a_token(hub, texts, tmp_path, operation, size):
    folder = with_token(tmp_path / "base", ADDRESS)
    hub.add_repo("them/open", contents(folder))
    hub.add_repo("me/closed", contents(folder), private=True)
    for base in (folder, "me/closed"):
        with pytest.raises(hcb.UsageError, match="e-mail addresses"):
            getattr(hcb, operation)(base, texts, size).push_to_hub("me/t")
    result = getattr(hcb, operation)("them/open", texts, size)
    result.push_to_hub("me/t")
    assert not hub.repo("me/t").private
    result.tokenizer.add_tokens([KEY])
    with pytest.raises(hcb.UsageError, match="look like keys"):
        result.push_to_hub("me/t")


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("ending", ["", "/train.jsonl"])
def test_a_new_repository_is_as_private_as_the_data_set(hub, texts, tmp_path, private, ending):
    address = data_set(hub, texts, private=private) + ending
    hcb.train(address, 300, output=tmp_path / "out", push_to_hub="me/at-once", **QUICK)
    hcb.push(tmp_path / "out", "later")
    assert [hub.repo(name).private for name in ("me/at-once", "me/later")] == [private] * 2


def objects_from(name, folder):
    """What users make of a data set before they train on it."""
    whole, streams = (datasets.load_dataset(name, streaming=each) for each in (False, True))
    stored, stream = whole["train"], streams["train"]
    local = datasets.Dataset.from_dict({"text": ["some local text"]})
    stored.save_to_disk(folder)
    files = f"hf://datasets/{name}/train.jsonl"
    return {
        "splits": whole,
        "streamed splits": streams,
        "changed": stored.map(lambda row: row).filter(bool).shuffle(0).select(range(5)),
        "changed stream": stream.map(lambda row: row).filter(bool).shuffle(0).take(5),
        "in memory": stored.map(lambda row: row, keep_in_memory=True),
        "column": stored["text"],
        "streamed column": stream["text"],
        "made a stream": stored.to_iterable_dataset(),
        "joined": datasets.concatenate_datasets([local, stored]),
        "interleaved": datasets.interleave_datasets([local.to_iterable_dataset(), stream]),
        "streamed files": datasets.load_dataset("json", data_files=files, streaming=True),
        "in a list": [local, stored],
        "saved": folder,
    }


@pytest.mark.parametrize("private", [False, True])
def test_a_new_repository_is_as_private_as_a_datasets_object(hub, texts, tmp_path, private):
    address = data_set(hub, texts, private=private, name="me/OurMail")
    for number, (kind, data) in enumerate(objects_from("me/OurMail", tmp_path / "saved").items()):
        result = hcb.train(data, 300, push_to_hub=f"me/t{number}", **QUICK)
        assert result.record["corpus"].get("hub_sources") == [address], kind
        assert hub.repo(f"me/t{number}").private == private, kind


def test_an_object_stays_private_after_the_downloads_are_deleted(hub, texts, tmp_path):
    data_set(hub, texts, private=True)
    data = datasets.load_dataset("me/mail")
    shutil.rmtree(tmp_path / "hf-home" / "hub")
    hcb.count(data, output=tmp_path / "a.parquet")
    hcb.train(tmp_path / "a.parquet", 300, push_to_hub="me/t")
    assert hub.repo("me/t").private


def test_a_local_object_has_no_source(hub, texts, tmp_path):
    address = data_set(hub, texts, private=True)
    datasets.load_dataset("me/mail")
    (file := tmp_path / "a___b.txt").write_text("".join(texts))
    loaded = [
        datasets.load_dataset("text", data_files=str(file), streaming=s) for s in (False, True)
    ]
    for data in (*loaded, datasets.Dataset.from_dict({"text": [address, *texts]})):
        assert "hub_sources" not in hcb.train(data, 300, **QUICK).record["corpus"]


def test_privacy_follows_shards_and_each_local_step(hub, texts, tmp_path):
    hcb.count(data_set(hub, texts, private=True), output=tmp_path / "a.parquet")
    first = hcb.train(tmp_path / "a.parquet", 300, output=tmp_path / "first", show_progress=False)
    hcb.extend(first, texts, 9, output=tmp_path / "second")
    hcb.shrink(tmp_path / "second" / "tokenizer.json", texts, 280).push_to_hub("me/t")
    assert hub.repo("me/t").private


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("given_as", ["name", "object", "snapshot"])
def test_a_new_repository_is_as_private_as_the_base(hub, texts, tmp_path, private, given_as):
    from huggingface_hub import snapshot_download

    save_tokenizer(tmp_path / "base")
    hub.add_repo("me/base", contents(tmp_path / "base"), private=private)
    load = {"name": str, "object": AutoTokenizer.from_pretrained, "snapshot": snapshot_download}
    base = load[given_as]("me/base")
    hcb.extend(base, texts, 9).push_to_hub("me/extended")
    hcb.train(texts, 300, like=base, push_to_hub="me/like", show_progress=False)
    assert [hub.repo(name).private for name in ("me/extended", "me/like")] == [private] * 2


def test_a_stored_record_that_names_only_its_base_counts_too(hub, tmp_path):
    hub.add_repo("me/base", private=True)
    save_tokenizer(tmp_path / "t", operation="extend", base="me/base@v1")
    hcb.push(tmp_path / "t", "me/t")
    assert hub.repo("me/t").private


def test_a_source_that_the_token_cannot_see_counts_as_private(hub, texts):
    result = hcb.train(data_set(hub, texts, private=True), 300, **QUICK)
    result.push_to_hub("stranger/t", token=STRANGER_TOKEN)
    assert hub.repo("stranger/t").private


def test_publishing_it_takes_an_explicit_choice(hub, texts, cli, tmp_path):
    hcb.train(data_set(hub, texts, private=True), 300, output=tmp_path / "out", **QUICK)
    repo = hub.add_repo("me/open")
    refused = cli("push", tmp_path / "out", "me/open")
    assert (refused.code, repo.files()) == (1, {}) and "--no-private" in refused.stderr

    hub.faults["create"] = [403]
    failed = cli("push", tmp_path / "out", "me/t", "--no-private")
    assert cli(*shlex.split(failed.stderr.splitlines()[-1])[1:]).code == 0
    assert not hub.repo("me/t").private
    assert b"me/mail" not in b"".join(hub.repo("me/t").files().values())
