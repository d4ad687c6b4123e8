import ast
import json
import re
import shlex
import sys
from functools import cache

import pytest
from huggingface_hub import SpaceCard

import hf_compress_bpe as hcb
from hf_compress_bpe.hub import spaces
from hf_compress_bpe.hub.spaces import bundle_metric
from hf_compress_bpe.scores.options import METRICS, metric_folder
from tests.hub.test_push import save_tokenizer
from tests.support.fake_hub import hub_fixture, run_without_the_package  # noqa: F401
from tests.support.fake_hub_server import DROP_REPLY, Refusal, rate_limit

pytestmark = pytest.mark.usefixtures("hub")

TEXTS = ["The otter swims.", "Zoë swims, and the otter swims too.", "日本"]
DATA = dict.fromkeys(METRICS, TEXTS) | {"language_parity": {"en": TEXTS[:1], "ja": TEXTS[2:]}}


@pytest.fixture(scope="module", autouse=True)
def list_installed_modules_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spaces, "packages_distributions", cache(spaces.packages_distributions))
        yield


@pytest.fixture(scope="module")
def local_metrics():
    """Loaded before the stand-in starts, or `evaluate` would keep its address for later tests."""
    return {name: hcb.load_metric(name, keep_in_memory=True) for name in METRICS}


@pytest.mark.slow
def test_pushed_metrics_and_their_app_work_without_this_package(local_metrics, hub, tmp_path):
    folder = tmp_path / "tokenizer"
    save_tokenizer(folder)
    hcb.push(folder, "me/tokenizer")
    expected = {}
    for name, metric in local_metrics.items():
        hcb.push_metric(name, f"me/{name}")
        expected[name] = metric.compute(data=DATA[name], tokenizer="me/tokenizer")

    hub.subscribers.add("me")
    hcb.push_metric("unigram_entropy", "me/another-name")
    space = tmp_path / "space"
    space.mkdir()
    for file, content in hub.repo("me/another-name", "space").files().items():
        (space / file).write_bytes(content)

    # One process for both, since starting it takes most of the time.
    code = f"""
import json, runpy
import evaluate, gradio, gradio_client

scores = {{
    name: evaluate.load("me/" + name).compute(data=data, tokenizer="me/tokenizer")
    for name, data in {DATA!r}.items()
}}
renamed = evaluate.load("me/another-name").compute(data={TEXTS!r}, tokenizer="me/tokenizer")

both = evaluate.combine(["me/unigram_entropy", "me/compression_ratio"])
both.add_batch(data={TEXTS!r})
assert both.compute(tokenizer="me/tokenizer")["unigram_entropy_documents"] == 3

def visit(app):
    client = gradio_client.Client(app.local_url, verbose=False)
    page = client.predict({chr(10).join(TEXTS)!r}, "me/tokenizer", None, api_name="/compute")
    print(json.dumps([scores, renamed, json.loads(page)]))

gradio.Blocks.block_thread = visit
runpy.run_path("app.py", run_name="__main__")
"""
    scores, renamed, page = run_without_the_package(code, space)
    assert scores == json.loads(json.dumps(expected))
    assert renamed == page == scores["unigram_entropy"]
    assert page["unigram_entropy"] > 0


@pytest.mark.parametrize("name", METRICS)
def test_a_bundle_imports_only_what_its_space_installs(name):
    files = bundle_metric(metric_folder(name), f"me/{name}")
    # The Hub installs gradio, from `sdk_version`.
    installed = {"gradio", *re.findall(r"^\w+", files["requirements.txt"], re.MULTILINE)}
    available = {*installed, *sys.stdlib_module_names, *(f.removesuffix(".py") for f in files)}
    for file in (file for file in files if file.endswith(".py")):
        for node in ast.parse(files[file]).body:
            if isinstance(node, ast.ImportFrom):
                assert node.module.partition(".")[0] in available, file
            elif isinstance(node, ast.Import):
                assert node.names[0].name.partition(".")[0] in available, file
        assert not re.search(r"^\s*(from|import) hf_compress_bpe", files[file], re.MULTILINE)
    assert f'evaluate.load("me/{name}")' in files["README.md"]
    assert "hcb." not in files["README.md"]


def metadata(repo, revision="main"):
    return SpaceCard(repo.files(revision)["README.md"].decode()).data.to_dict()


@pytest.mark.parametrize("name", ["unigram_entropy", "language_parity"])
def test_a_free_account_gets_a_static_space(hub, cli, name):
    outcome = cli("push-metric", name, name)
    assert outcome.code == 0 and "static" in outcome.stderr
    repo = hub.repo(f"me/{name}", "space")
    settings, page = metadata(repo), repo.files()["index.html"].decode()
    assert (settings["sdk"], settings["app_file"]) == ("static", "index.html")
    assert "sdk_version" not in settings and "evaluate" in settings["tags"]
    assert f'evaluate.load("me/{name}"' in page and settings["title"] in page
    for repo_id in (name, f"me/{name}"):
        assert hcb.push_metric(name, repo_id) == outcome.stdout.strip()


@pytest.mark.parametrize("repo_id", ["entropy", "me/entropy"])
@pytest.mark.parametrize(("first", "sdk"), [({"me"}, "gradio"), (set(), "static")])
def test_a_space_keeps_its_kind_when_the_plan_changes(hub, repo_id, first, sdk):
    for hub.subscribers in (first, first ^ {"me"}):
        hcb.push_metric("unigram_entropy", repo_id)
        assert metadata(hub.repo("me/entropy", "space"))["sdk"] == sdk


def test_a_static_space_becomes_a_gradio_one_by_its_sdk(hub):
    hcb.push_metric("unigram_entropy", "me/entropy")
    repo = hub.repo("me/entropy", "space")
    repo.files()["README.md"] = repo.files()["README.md"].replace(b"sdk: static", b"sdk: gradio")
    hcb.push_metric("unigram_entropy", "me/entropy")
    assert metadata(repo)["app_file"] == "app.py" and "sdk_version" in metadata(repo)


def test_a_lost_reply_to_its_creation_still_gives_a_static_space(hub):
    hub.faults["create"] = [None, DROP_REPLY]
    with pytest.raises(hcb.UsageError, match="To finish the push"):
        hcb.push_metric("unigram_entropy", "me/entropy")
    hcb.push_metric("unigram_entropy", "me/entropy")
    assert metadata(hub.repo("me/entropy", "space"))["app_file"] == "index.html"


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([None, Refusal(402, message="Storage is full.")], "402.*Storage is full"),
        ([None, rate_limit(240)], "resets in 240 seconds"),
    ],
)
def test_a_refusal_of_the_static_space_too_is_explained(hub, faults, message):
    hub.faults["create"] = list(faults)
    with pytest.raises(hcb.UsageError, match=message):
        hcb.push_metric("unigram_entropy", "me/entropy")


def test_a_space_pushed_again_keeps_their_metadata_and_gets_our_versions(hub):
    hub.subscribers.add("me")
    hcb.push_metric("unigram_entropy", "me/entropy")
    repo = hub.repo("me/entropy", "space")
    ours, readme = metadata(repo), repo.files()["README.md"].decode()
    assert ours["title"] == "Unigram Entropy"
    theirs = "---\ntitle: Mine\nsdk: gradio\nsdk_version: 4.0.0\npinned: true\ntags: [mine]\n---\n"
    repo.files()["README.md"] = (theirs + SpaceCard(readme).text).encode()
    hcb.push_metric("unigram_entropy", "me/entropy")
    kept = {"title": "Mine", "pinned": True, "tags": ["mine", *ours["tags"]]}
    assert metadata(repo) == ours | kept

    repo.files()["README.md"] = (theirs + "My text").encode()
    with pytest.warns(hcb.TokenizerWarning, match=f'sdk_version: "{ours["sdk_version"]}"'):
        hcb.push_metric("unigram_entropy", "me/entropy")


def test_a_metric_is_added_to_ones_own_pull_request_in_anothers_space(hub):
    repo = hub.add_repo("stranger/m", {"README.md": b"---\nsdk: static\n---"}, kind="space")
    hcb.push_metric("unigram_entropy", "stranger/m", create_pr=True)
    hcb.push_metric("compression_ratio", "stranger/m", revision="refs/pr/1")
    assert b"CompressionRatio" in repo.files("refs/pr/1")["m.py"]
    assert (metadata(repo, "refs/pr/1")["sdk"], set(repo.files())) == ("static", {"README.md"})


def test_command_replaces_the_placeholder_card_and_later_drops_stale_code(hub, cli):
    hub.subscribers.add("me")
    url = cli("push-metric", "unigram_entropy", "unigram_entropy", "--private").stdout.strip()
    repo = hub.repo("me/unigram_entropy", "space")
    first = dict(repo.files())
    assert (url, repo.private) == (f"{repo.url}/commit/{repo.sha()}", True)
    assert b"app_file: app.py" in first["README.md"]

    repo.files().update({"hcb_gone.py": b"", "notes.txt": b"mine", "README.md": b"# Mine"})
    with pytest.warns(hcb.TokenizerWarning, match="METRIC_CARD.md"):
        hcb.push_metric("unigram_entropy", "me/unigram_entropy")
    assert set(repo.files()) == {*first, "notes.txt", "METRIC_CARD.md"}
    assert repo.files()["README.md"] == b"# Mine"


def test_a_failed_push_names_the_command_that_finishes_it(hub, cli):
    hub.faults["commit"] = [503]
    failed = cli("push-metric", "unigram_entropy", "me/entropy")
    assert failed.code == 1
    assert cli(*shlex.split(failed.stderr.splitlines()[-1])[1:]).code == 0
    assert "entropy.py" in hub.repo("me/entropy", "space").files()


@pytest.mark.parametrize("repo_id", ["demo", "me/demo"])
@pytest.mark.parametrize("app", ["app.py", "index.html", "Dockerfile", "src/main.py"])
def test_someones_app_is_not_overwritten(hub, repo_id, app):
    files = {app: b"mine", "README.md": b"---\napp_file: src/main.py\n---"}
    repo = hub.add_repo("me/demo", dict(files), kind="space")
    with pytest.raises(hcb.UsageError, match=f"holds another app. Delete its {app}"):
        hcb.push_metric("unigram_entropy", repo_id)
    assert repo.files() == files


@pytest.mark.parametrize(
    ("name", "repo_id", "message"),
    [
        ("entropy", "me/entropy", "must be one of unigram_entropy"),
        ("unigram_entropy", "me/entropy-1.0", "has a dot"),
        ("unigram_entropy", "me/tokenizers", "hide another module"),
    ],
)
def test_unusable_names_are_refused_before_any_request(hub, name, repo_id, message):
    with pytest.raises(hcb.UsageError, match=message):
        hcb.push_metric(name, repo_id)
    assert hub.requests == []
