"""Pushing a tokenizer to where a model's config.json is, or will be."""

import json

import pytest
from transformers import AutoTokenizer

import hf_compress_bpe as hcb
from tests.hub.test_push import TEXT, UPLOADED, save_tokenizer
from tests.support.fake_hub import hub_fixture  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")


@pytest.fixture
def folder(tmp_path):
    save_tokenizer(tmp_path / "tokenizer")
    return tmp_path / "tokenizer"


def model(**config):
    return {"config.json": json.dumps({"model_type": "llama", **config}).encode()}


@pytest.mark.parametrize(
    ("files", "message", "options"),
    [
        (model(model_type="qwen2"), "AutoTokenizer changes it.*'qwen2'", {}),
        (model(model_type="qwen2"), "AutoTokenizer changes it.*'qwen2'", {"create_pr": True}),
        (model(model_type="qwen3_5"), "AutoTokenizer changes it.*'qwen3_5'", {"revision": "dev"}),
        ({"config.json": b"{"}, "AutoTokenizer cannot load it", {}),
        (model(vocab_size=269), "vocab_size 269, and the tokenizer needs 270", {}),
        (model(vocab_size=269), "vocab_size 269", {"create_pr": True}),
        (model(vocab_size=269), "vocab_size 269", {"revision": "dev"}),
        (model(model_type="gemma3", text_config={"vocab_size": 200}), "vocab_size 200", {}),
    ],
)
def test_nothing_is_committed_beside_a_model_that_spoils_it(hub, folder, files, message, options):
    repo = hub.add_repo("me/t", files)
    with pytest.raises(hcb.UsageError, match=message) as raised:
        hcb.push(folder, "me/t", **options)
    assert len(repo.commits) == 1
    assert "To finish the push" not in str(raised.value)


def test_the_model_of_the_target_revision_counts(hub, folder):
    repo = hub.add_repo("me/t", model(vocab_size=100))
    repo.commit("resized", model(vocab_size=270))
    hcb.push(folder, "me/t", revision="resized")
    assert set(repo.files("resized")) == {*UPLOADED, "config.json"}


@pytest.mark.parametrize(
    "files",
    [
        model(vocab_size=270),
        model(model_type="qwen3", vocab_size=512),
        model(model_type="own", auto_map={"AutoConfig": "own.OwnConfig"}),
        {**model(), "special_tokens_map.json": b'{"pad_token": "<stale>"}'},
    ],
)
def test_beside_a_model_that_fits_it_loads_with_its_own_ids(hub, folder, files):
    expected = save_tokenizer(folder).encode(TEXT).ids
    hub.add_repo("me/t", files)
    hcb.push(folder, "me/t")
    loaded = AutoTokenizer.from_pretrained("me/t", trust_remote_code=False)
    assert (loaded.encode(TEXT), len(loaded)) == (expected, 270)


def test_a_tokenizer_with_the_model_types_own_pipeline_is_pushed(hub, folder, tmp_path):
    (folder / "config.json").write_bytes(model(model_type="qwen2")["config.json"])
    AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path / "qwen")
    repo = hub.add_repo("me/t", model(model_type="qwen2"))
    hcb.extend(str(tmp_path / "qwen"), ["badger badger"] * 5, 3).push_to_hub("me/t")
    assert "tokenizer.json" in repo.files()


def test_a_model_with_a_far_larger_vocabulary_needs_overwrite(hub, folder):
    repo = hub.add_repo("me/t", model(vocab_size=32_000))
    with pytest.raises(hcb.UsageError, match="32,000 and the tokenizer only 270"):
        hcb.push(folder, "me/t")
    hcb.push(folder, "me/t", overwrite=True)
    assert "tokenizer.json" in repo.files()


def test_a_model_saved_after_the_tokenizer_gives_a_warning(hub, folder):
    (folder / "config.json").write_bytes(model(model_type="qwen2")["config.json"])
    with pytest.warns(hcb.TokenizerWarning, match="'qwen2'.*PreTrainedTokenizerFast"):
        hcb.push(folder, "me/t")
    assert set(hub.repo("me/t").files()) == UPLOADED


def test_the_model_is_not_blamed_for_a_class_that_the_folder_names(hub, folder):
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    repo = hub.add_repo("me/t", model(model_type="qwen2"))
    with pytest.warns(hcb.TokenizerWarning, match="With or without a model"):
        hcb.push(folder, "me/t")
    assert "tokenizer.json" in repo.files()
