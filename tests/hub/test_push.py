import json
import shlex
import traceback

import pytest
from huggingface_hub import ModelCard
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import hf_compress_bpe as hcb
from hf_compress_bpe.hub.options import RepositoryOptions
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.tokenizer.folder import folder_files
from hf_compress_bpe.tokenizer.saving import write_folder
from tests.support.fake_hub import hub_fixture, run_without_the_package  # noqa: F401
from tests.support.fake_hub_server import (
    DROP,
    DROP_REPLY,
    READ_TOKEN,
    STRANGER_TOKEN,
    WRITE_TOKEN,
    Refusal,
    rate_limit,
)

pytestmark = pytest.mark.usefixtures("hub")

UPLOADED = {"README.md", "tokenizer.json", "tokenizer_config.json", "training_record.json"}
TEXT = "The otter swims. Zoë 日本\n"


def save_tokenizer(folder, vocab_size=270, **record):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    record = {"operation": "train", "package_version": "0.1.0", **record}
    write_folder(folder, folder_files(tokenizer, {}, record), overwrite=True)
    return tokenizer


def open_repository(repo_id, **options):
    Repository(repo_id, RepositoryOptions(**options)).open()


def finish(cli, failed):
    """Run the command with which the message ends."""
    program, *words = shlex.split(failed.stderr.splitlines()[-1].replace("YOUR_TOKEN", WRITE_TOKEN))
    assert (failed.code, failed.stdout, program) == (1, "", "hf-compress-bpe")
    return cli(*words)


@pytest.fixture
def folder(tmp_path):
    save_tokenizer(tmp_path / "my tokenizer")
    return tmp_path / "my tokenizer"


@pytest.mark.slow
def test_pushed_tokenizers_load_with_auto_tokenizer_also_over_10_mb(hub, folder, tmp_path):
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    hcb.push(folder, "me/small", private=True)
    (folder / "tokenizer_config.json").unlink()
    (folder / "training_record.json").unlink()
    with (folder / "tokenizer.json").open("ab") as file:
        file.write(b" " * 11_000_000)
    hcb.push(folder, "me/large-and-bare")

    assert list(hub.large_files.values()) == [(folder / "tokenizer.json").read_bytes()]
    code = f"""
import json
sys.modules["torch"] = None  # Not needed, and slow to import.
from transformers import AutoTokenizer
names = ["me/small", "me/large-and-bare"]
print(json.dumps([AutoTokenizer.from_pretrained(name)({TEXT!r})["input_ids"] for name in names]))
"""
    assert run_without_the_package(code, tmp_path) == [expected, expected]


def test_one_commit_holds_only_our_own_files(hub, folder):
    for name in ("model.safetensors", ".env", "corpus.txt", "merge_trace.json"):
        (folder / name).write_text("not for the public")
    url = hcb.push(folder, "bare-name")
    repo = hub.repo("me/bare-name")
    assert url == f"{repo.url}/commit/{repo.sha()}"
    assert set(repo.files()) == UPLOADED
    assert (len(repo.commits), repo.private) == (2, False)
    assert b'from_pretrained("me/bare-name")' in repo.files()["README.md"]
    assert hcb.push(folder, "bare-name") == url
    assert len(repo.commits) == 2


def test_no_local_path_or_token_is_uploaded(hub, folder, tmp_path):
    sources = [{"name": "C:\\Users\\someone\\web.txt"}, {"name": "../someone/code"}]
    record = {
        "operation": "extend",
        "base": str(tmp_path / "base"),
        "settings": {"split_regex": r"/\w+/|\s", "eval_data": ["~someone/test.txt"]},
        "corpus": {"bytes": 10, "sources": sources},
    }
    save_tokenizer(folder, **record)
    hcb.push(folder, "me/t", token=WRITE_TOKEN)
    files = hub.repo("me/t").files()
    for secret in (tmp_path.name, "someone", WRITE_TOKEN):
        assert secret.encode() not in b"".join(files.values())
    public = json.loads(files["training_record.json"])
    assert public["base"] == "base"
    assert public["settings"] == {"split_regex": r"/\w+/|\s", "eval_data": ["test.txt"]}


@pytest.mark.parametrize(
    "base", ["me/model@refs/pr/3", "gpt2@refs/pr/3", "me/model@try/2", "me/model", "gpt2"]
)
def test_names_on_the_hub_are_not_cut_like_paths(hub, folder, tmp_path, monkeypatch, base):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "me" / "model").mkdir(parents=True)
    sources = [{"name": "hf://datasets/o/n@refs/pr/1"}, {"name": "mail/ann@home/secret/a.txt"}]
    save_tokenizer(folder, operation="extend", base=base, corpus={"bytes": 1, "sources": sources})
    hcb.push(folder, "me/t")
    files = hub.repo("me/t").files()
    public = json.loads(files["training_record.json"])
    assert public["base"] == base and f"from `{base}`".encode() in files["README.md"]
    assert public["corpus"]["sources"] == [sources[0], {"name": "a.txt"}]


def test_files_of_the_earlier_tokenizer_go_and_the_model_stays(hub, folder):
    repo = hub.add_repo("me/t", {"special_tokens_map.json": b"{}", "model.safetensors": b"w"})
    hcb.push(folder, "me/t")
    assert set(repo.files()) == {*UPLOADED, "model.safetensors"}


def test_our_card_is_renewed_and_metadata_added_on_the_hub_is_kept(hub, folder):
    repo = hub.add_repo("me/t", {"README.md": b"---\nlicense: mit\n---\n"})
    hcb.push(folder, "me/t")
    assert b"270 tokens" in repo.files()["README.md"]
    save_tokenizer(folder, 265)
    hcb.push(folder, "me/t")
    assert repo.files()["README.md"].startswith(b"---\nlicense: mit\nlibrary_name:")
    assert b"265 tokens" in repo.files()["README.md"]


@pytest.mark.parametrize(
    ("theirs", "kept", "tags"),
    [
        ("license: mit", {"license": "mit"}, []),
        ("", {}, []),
        ("tags:\nlibrary_name: tokenizers", {"library_name": "tokenizers"}, []),
        ("tags: türkçe", {}, ["türkçe"]),
        ("{tags: [mine, tokenizer], license: mit}", {"license": "mit"}, ["mine"]),
        (
            "widget:\r\n- text: 'a: b'\r\ntags:\r\n  - mine",
            {"widget": [{"text": "a: b"}]},
            ["mine"],
        ),
    ],
)
def test_their_metadata_is_merged_with_ours(hub, folder, theirs, kept, tags):
    repo = hub.add_repo("me/t", {"README.md": f"---\n{theirs}\n---\n".encode()})
    url = hcb.push(folder, "me/t")
    ours = {"library_name": "transformers", "tags": [*tags, "tokenizer", "hf-compress-bpe"]}
    assert ModelCard(repo.files()["README.md"].decode()).data.to_dict() == ours | kept
    assert hcb.push(folder, "me/t") == url


def test_merged_metadata_keeps_its_spelling(hub, folder):
    theirs = b"---\nlanguage:\n- no\nversion: 3.10\n"
    repo = hub.add_repo("me/t", {"README.md": theirs + b"---\n"})
    hcb.push(folder, "me/t")
    assert repo.files()["README.md"].startswith(theirs)
    repo.files()["README.md"] = repo.files()["README.md"].replace(b"- no", b"- no  # Norwegian")
    save_tokenizer(folder, 265)
    hcb.push(folder, "me/t")
    assert b"# Norwegian" in repo.files()["README.md"] and b"265 t" in repo.files()["README.md"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda card: b"---\nJust my notes\n---\n",
        lambda card: card.replace(b"tags:", b"tags: ["),
        lambda card: b"# Mine",
        lambda card: card + b"\nThanks!",
        lambda card: card.replace(b"## Limits", b"## Caveats"),
    ],
)
def test_a_readme_that_someone_wrote_stays(hub, folder, edit):
    hcb.push(folder, "me/t")
    repo = hub.repo("me/t")
    theirs = repo.files()["README.md"] = edit(repo.files()["README.md"])
    with pytest.warns(hcb.TokenizerWarning, match="TOKENIZER_CARD.md"):
        hcb.push(folder, "me/t")
    assert repo.files()["README.md"] == theirs
    assert b"270 tokens" in repo.files()["TOKENIZER_CARD.md"]


def test_a_readme_in_the_folder_is_neither_changed_nor_published(hub, folder):
    (folder / "README.md").write_text("my notes")
    with pytest.warns(hcb.TokenizerWarning, match="is not uploaded"):
        hcb.push(folder, "me/t")
    assert (folder / "README.md").read_text() == "my notes"
    assert b"my notes" not in hub.repo("me/t").files()["README.md"]


def test_command_pushes_privately_to_a_new_branch(hub, folder, cli):
    outcome = cli("push", folder, "me/t", "--private", "--revision", "try/2", "--json")
    repo = hub.repo("me/t")
    assert json.loads(outcome.stdout) == {"commit_url": f"{repo.url}/commit/{repo.sha('try/2')}"}
    assert (repo.private, repo.files(), set(repo.files("try/2"))) == (True, {}, UPLOADED)
    assert b'revision="try/2"' in repo.files("try/2")["README.md"]


def test_a_stranger_can_open_a_pull_request_and_nothing_more(hub, folder, cli):
    repo = hub.add_repo("me/t")
    refused = cli("push", folder, "me/t", "--token", STRANGER_TOKEN)
    assert refused.code == 1 and "--create-pr" in refused.stderr
    opened = cli("push", folder, "me/t", "--token", STRANGER_TOKEN, "--create-pr")
    assert opened.code == 0 and f"{repo.url}/discussions/1" in opened.stderr
    assert (repo.files(), set(repo.files("refs/pr/1"))) == ({}, UPLOADED)


@pytest.mark.parametrize("padding", [0, 11_000_000])
def test_the_author_of_a_pull_request_can_add_to_it(hub, folder, cli, padding):
    repo = hub.add_repo("stranger/t")
    hcb.push(folder, "stranger/t", create_pr=True)
    save_tokenizer(folder, 265)
    with (folder / "tokenizer.json").open("ab") as file:
        file.write(b" " * padding)
    outcome = cli("push", folder, "stranger/t", "--revision", "refs/pr/1")
    assert outcome.code == 0, outcome.stderr
    assert repo.files("refs/pr/1")["tokenizer.json"] == (folder / "tokenizer.json").read_bytes()
    assert (repo.files(), len(repo.pull_requests)) == ({}, 1)


def test_a_pull_request_that_cannot_be_written_is_found_before_the_work(hub, folder):
    hcb.push(folder, "me/t", create_pr=True)
    with pytest.raises(hcb.UsageError, match="Only its author"):
        open_repository("me/t", revision="refs/pr/1", token=STRANGER_TOKEN)
    with pytest.raises(hcb.UsageError, match="no revision 'refs/pr/2'"):
        open_repository("me/t", revision="refs/pr/2")
    hub.repo("me/t").pull_requests[0].status = "merged"
    with pytest.raises(hcb.UsageError, match="The pull request is not open"):
        open_repository("me/t", revision="refs/pr/1")


def test_private_is_never_silently_public(hub, folder):
    repo = hub.add_repo("me/t")
    with pytest.raises(hcb.UsageError, match="exists and is public"):
        hcb.push(folder, "me/t", private=True)
    assert repo.files() == {}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("token", "message"),
    [
        ("hf_test_expired", "did not accept the token .401"),
        (READ_TOKEN, "may not write there .403"),
        (STRANGER_TOKEN, "may not write there .403"),
        ("hf_test\nwrite", "unusual character"),
    ],
)
def test_bad_credentials_are_found_at_once_and_never_shown(hub, exists, token, message):
    if exists:
        hub.add_repo("me/t")
    with pytest.raises(hcb.UsageError, match=message) as raised:
        open_repository("me/t", token=token)
    assert "hf_test" not in "".join(traceback.format_exception(raised.value))
    assert hub.requests.count("create") <= 1
    assert len(hub.repos) == exists


def test_write_access_is_checked_on_a_hub_without_the_route_for_it(hub):
    hub.add_repo("me/t")
    hub.faults["auth_check"] = [404, 404]
    open_repository("me/t")
    with pytest.raises(hcb.UsageError, match="403"):
        open_repository("me/t", token=READ_TOKEN)


def test_missing_token_bad_name_and_offline_mode_need_no_request(hub, monkeypatch):
    with pytest.raises(hcb.UsageError, match="cannot name a repository"):
        open_repository("me/two words")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(hcb.UsageError, match="hf auth login"):
        open_repository("me/t")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(hcb.UsageError, match="HF_HUB_OFFLINE"):
        open_repository("me/t")
    assert hub.requests == []


def test_a_pull_request_needs_a_revision_that_exists():
    with pytest.raises(hcb.UsageError, match="no revision 'typo'"):
        open_repository("me/t", revision="typo", create_pr=True)


@pytest.mark.parametrize("fault", [503, DROP, DROP_REPLY])
@pytest.mark.parametrize(
    "route", ["create", "auth_check", "preupload", "tree", "resolve", "validate", "commit"]
)
def test_after_a_fault_at_any_step_there_is_one_commit(hub, folder, cli, monkeypatch, route, fault):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client's own waits.
    repo = hub.add_repo("me/t", {"vocab.json": b"{}", "README.md": b"---\nlicense: mit\n---"})
    hub.faults[route] = [fault]
    outcome = cli("push", folder, "me/t")
    if outcome.code:  # The client retries only some steps.
        outcome = finish(cli, outcome)
    assert (hub.faults[route], set(repo.files()), len(repo.commits)) == ([], UPLOADED, 2)
    assert outcome.stdout.strip().endswith(repo.sha())
    assert b"license: mit" in repo.files()["README.md"]


@pytest.mark.parametrize(
    "route", ["create", "auth_check", "preupload", "tree", "resolve", "validate", "commit"]
)
def test_a_rate_limit_stops_the_push_with_the_hubs_words(hub, folder, monkeypatch, route):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.add_repo("me/t", {"README.md": b""})
    hub.faults[route] = [rate_limit(240)] * 50
    with pytest.raises(hcb.UsageError, match="resets in 240 seconds") as raised:
        hcb.push(folder, "me/t")
    assert "connection" not in str(raised.value)


def test_the_hubs_words_show_no_token_and_cannot_steer_the_terminal(hub, folder, cli):
    hub.faults["commit"] = [Refusal(400, message=f"Bad \x1b[1m{WRITE_TOKEN}")]
    assert r"Bad \x1b[1m***" in cli("push", folder, "me/t").stderr


@pytest.mark.parametrize("fault", [503, DROP, 401, 403, 400])
def test_a_failed_push_names_the_command_that_finishes_it(hub, folder, cli, fault):
    hub.faults["commit"] = [fault]
    failed = cli("push", folder, "me/t", "--private", "--revision", "dev", "--token", WRITE_TOKEN)
    assert WRITE_TOKEN not in failed.stderr
    assert finish(cli, failed).code == 0
    assert hub.repo("me/t").private and set(hub.repo("me/t").files("dev")) == UPLOADED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", '{"model": ', "not a valid tokenizer.json"),
        ("training_record.json", "[1", "training_record.json is damaged"),
        ("training_record.json", '{"format_version": 1, "corpus": 3}', "is damaged"),
        ("training_record.json", '{"format_version": 2}', "Upgrade"),
    ],
)
def test_a_bad_folder_is_refused_before_any_request(hub, folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(hcb.UsageError, match=message):
        hcb.push(folder, "me/t")
    assert hub.requests == []
