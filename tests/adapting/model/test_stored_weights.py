"""What a model's files hold beyond what transformers loads stays bit for bit."""

import json
import shutil

import pytest

import hf_compress_bpe as hcb
from tests.support import bases
from tests.support.corpora import in_script, phrases_of

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

# ruff: noqa: E402
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from hf_compress_bpe.adapting.model import stored
from tests.support import tiny_models
from tests.support.architectures import tiny

ROWS = 403
QUIET = {"threads": 1, "show_progress": False}


@pytest.fixture(scope="module")
def tokenizer(real_text):
    return bases.byte_level(real_text[:3], 400)


@pytest.fixture(scope="module")
def foreign(real_text):
    return in_script(phrases_of(real_text[:6]), "а")


@pytest.fixture(params=["adapt", "trim"])
def changed(request, foreign):
    if request.param == "trim":
        return lambda base, **options: hcb.trim(base, foreign[:50], **options, **QUIET)
    return lambda base, **options: hcb.adapt(base, foreign, 9, fit_tokens=200, **options, **QUIET)


def weights_in(folder):
    return {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}


def assert_carried(before, after, result):
    assert before.keys() == after.keys()
    for name, old in before.items():
        new = after[name]
        if len(old) == ROWS:
            assert len(new) == result.record["vocab_size"]
            old, new = old[list(result.id_map)], new[list(result.id_map.values())]
        assert new.dtype == old.dtype and torch.equal(new, old), name


def test_wider_and_unknown_weights(changed, tokenizer, tmp_path):
    base = tiny_models.save(tmp_path / "base", "untied", tokenizer, dtype=torch.bfloat16)
    weights = weights_in(base)
    weights |= {
        "lm_head.weight": torch.randn(ROWS, 16) / 5,
        "model.norm.weight": 1 + torch.randn(16) / 9,
        "mtp.0.proj.weight": torch.randn(16, 32),
        "mtp.0.embed_tokens.weight": weights["model.embed_tokens.weight"].clone(),
        "mtp.0.token_scale": torch.randn(ROWS),
    }
    save_file(weights, base / "model.safetensors", {"format": "pt"})
    config = json.loads((base / "config.json").read_text()) | {"mtp_layers": 1}
    (base / "config.json").write_text(json.dumps(config))

    result = changed(base, output=tmp_path / "out")
    assert_carried(weights, after := weights_in(tmp_path / "out"), result)
    assert result.model.dtype == torch.bfloat16
    assert torch.equal(after["lm_head.weight"].bfloat16(), result.model.lm_head.weight)
    for name in ("model.embed_tokens.weight", "mtp.0.embed_tokens.weight"):
        assert torch.equal(after[name], result.model.model.embed_tokens.weight)
    new = json.loads((tmp_path / "out" / "config.json").read_text())
    assert {name for name in config | new if new[name] != config[name]} == {"vocab_size"}


def test_a_config_that_says_tied_over_weights_that_are_not(changed, tokenizer, tmp_path):
    base = tiny_models.save(tmp_path / "base", "untied", tokenizer)
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    result = changed(base, output=tmp_path / "out")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    assert_carried(weights_in(base), loaded.state_dict(), result)
    assert not loaded.config.tie_word_embeddings


@pytest.mark.parametrize("name", ["MixtralForCausalLM", "DeepseekV4ForCausalLM"])
def test_shards_whose_weights_are_renamed_on_loading(name, changed, tokenizer, tmp_path):
    tiny(name, vocab_size=ROWS).save_pretrained(base := tmp_path / "base", max_shard_size="60KB")
    bases.with_template(tokenizer).save_pretrained(base)
    result = changed(base, output=tmp_path / "out")
    assert len(list((tmp_path / "out").glob("model-*.safetensors"))) > 1
    assert_carried(weights_in(base), weights_in(tmp_path / "out"), result)


def test_a_pickle_becomes_safetensors_with_one_copy_of_a_tied_weight(changed, tokenizer, tmp_path):
    base = tiny_models.save(tmp_path / "base", "tied", tokenizer)
    weights = weights_in(base)
    torch.save(tiny_models.build("tied", ROWS).state_dict(), base / "pytorch_model.bin")
    (base / "model.safetensors").unlink()
    result = changed(base, output=tmp_path / "out")
    assert_carried(weights, weights_in(tmp_path / "out"), result)


@pytest.mark.parametrize("event", ["trained", "base deleted", "configured"])
def test_a_later_save_has_the_model_as_it_is_then(event, changed, tokenizer, tmp_path):
    result = changed(base := tiny_models.save(tmp_path / "base", "tied", tokenizer))
    if event == "trained":
        result.model.model.norm.weight.data += 1
    elif event == "base deleted":
        shutil.rmtree(base)
    result.model.generation_config.max_new_tokens = 7
    result.save_pretrained(tmp_path / "out")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(loaded.state_dict(), result.model.state_dict(), atol=0, rtol=0)
    assert loaded.generation_config.max_new_tokens == 7


def test_a_model_that_loads_differently_is_not_saved(changed, tokenizer, tmp_path, monkeypatch):
    result = changed(tiny_models.save(tmp_path / "base", "tied", tokenizer))
    result.save_pretrained(out := tmp_path / "out")
    before, patched = {path: path.read_bytes() for path in out.iterdir()}, stored._patched
    monkeypatch.setattr(stored, "_patched", lambda *given: patched(*given) | {"hidden_act": "relu"})
    with pytest.raises(hcb.UsageError, match="not saved, since its logits differ"):
        result.save_pretrained(out, overwrite=True)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
