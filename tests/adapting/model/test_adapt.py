"""`adapt` from end to end, on tiny models."""

import json
import math
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

import hf_compress_bpe as hcb
from tests.support import bases
from tests.support.corpora import in_script, phrases_of, with_secrets
from tests.support.fake_hub import hub_fixture, run_without_the_package  # noqa: F401

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

# ruff: noqa: E402
from safetensors.torch import load_file
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Gemma3Config,
    LlamaConfig,
)

from hf_compress_bpe.adapting.model import devices, run
from hf_compress_bpe.adapting.options import AdaptOptions
from tests.support import tiny_models
from tests.support.architectures import tiny

QUICK = {"fit_tokens": 4000, "threads": 1, "show_progress": False}
SAVED = {
    *("README.md", "config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "training_record.json"),
}


@pytest.fixture(scope="module")
def tokenizer(real_text):
    return bases.byte_level(real_text[:3], 400)


@pytest.fixture(scope="module")
def foreign(real_text):
    return in_script(phrases_of(real_text[:6]), "а")


@pytest.fixture(scope="module")
def base(tokenizer, tmp_path_factory):
    return tiny_models.save(tmp_path_factory.mktemp("base") / "tiny", "tied", tokenizer)


@pytest.fixture(scope="module")
def adapted(base, foreign, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted") / "out"
    return hcb.adapt(base, foreign, 40, output=folder, **QUICK), folder


@pytest.fixture
def unread():
    def text():
        pytest.fail("the text was read")
        yield

    return text()


@pytest.fixture
def no_worse(monkeypatch):
    """A random model's scores after a short fit go either way."""
    monkeypatch.setattr(run, "bits_per_byte", lambda *_: 1.0)


def metadata_of(card):
    return yaml.safe_load(card.split(b"---")[1])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def bits(tensor):
    return tensor.contiguous().view(torch.uint8)


def plain_bits_per_byte(model, tokenizer, texts):
    nats = 0.0
    for text in texts:
        ids = [tokenizer.token_to_id("<s>"), *bases.ids_of(tokenizer, text)]
        with torch.no_grad():
            scores = model(torch.tensor([ids], device=model.device)).logits[0].log_softmax(-1)
        nats -= sum(scores[at, target].item() for at, target in enumerate(ids[1:]))
    return nats / math.log(2) / len("".join(texts).encode())


@pytest.mark.parametrize(
    ("kind", "dtype", "spare_rows"),
    [
        ("tied", torch.bfloat16, 0),
        ("untied", torch.float16, 0),
        ("biased", torch.float32, 109),
        ("learned positions", torch.float32, 0),
        ("scaled and capped", torch.bfloat16, 13),
    ],
)
def test_old_weights_stay_and_the_loss_falls(kind, dtype, spare_rows, tokenizer, foreign, tmp_path):
    base = tiny_models.save(tmp_path / "base", kind, tokenizer, spare_rows=spare_rows, dtype=dtype)
    result = hcb.adapt(base, foreign[20:], 40, output=tmp_path / "out", **QUICK)
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("base", "out"))
    old_size = result.record["changes"]["base_vocab_size"]
    assert before.keys() == after.keys()
    for name, old in before.items():
        kept = [at for at in range(len(old)) if not old_size <= at < old_size + 40]
        assert after[name].dtype == dtype
        assert torch.equal(bits(after[name][kept]), bits(old[kept])), name

    unfitted = tiny_models.build(kind, old_size + spare_rows).to(dtype)
    hcb.resize_embeddings(unfitted, base, result)
    texts = [text[:28] for text in foreign[:20]]
    losses = [
        plain_bits_per_byte(model.float(), result.tokenizer, texts)
        for model in (unfitted, result.model)
    ]
    assert losses[1] < 0.98 * losses[0]
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        start, fitted = (
            getattr(each, layer)().weight[old_size] for each in (unfitted, result.model)
        )
        assert not torch.allclose(start, fitted, atol=0.01)


def test_a_sentencepiece_style_model_learns_characters_too(real_text, foreign, tmp_path):
    base = tiny_models.save(tmp_path, "untied", bases.sentencepiece_style(real_text[:3]))
    record = hcb.adapt(base, foreign, 40, **QUICK).record
    own = record["model"]["scores"][0]
    assert record["changes"]["characters_added"] > 10
    assert own["bits_per_byte_after"] < 0.7 * own["bits_per_byte_before"]


def test_a_config_that_names_a_narrower_type_rounds_nothing(base, foreign, tmp_path):
    folder = shutil.copytree(base, tmp_path / "base")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "dtype": "bfloat16"}))
    assert hcb.adapt(folder, foreign, 5, **{**QUICK, "fit_tokens": 1}).model.dtype == torch.float32


def test_the_scores_are_those_of_the_two_models(base, tokenizer, foreign):
    texts = sorted({text[:28] for text in foreign[:10]})
    result = hcb.adapt(base, foreign[10:], 40, eval_data=iter(texts), **QUICK)
    score = result.record["model"]["scores"][0]
    pairs = {
        "before": (tiny_models.build("tied", 403), tokenizer),
        "after": (result.model, result.tokenizer),
    }
    for when, (model, reading) in pairs.items():
        expected = plain_bits_per_byte(model, reading, texts)
        assert score[f"bits_per_byte_{when}"] == pytest.approx(expected, rel=1e-3)
        assert score[f"tokens_{when}"] == sum(len(bases.ids_of(reading, text)) for text in texts)


def test_each_general_text_is_mixed_in_and_scored_on_other_passages(
    base, foreign, real_text, monkeypatch
):
    seen, fit_rows, score = {"scored": set()}, run.fit_rows, run.bits_per_byte

    def fitting(model, rows, pieces, batches, advance):
        seen["windows"] = torch.cat(batches).tolist()
        fit_rows(model, rows, pieces, batches, advance)

    def scoring(model, reader, texts, *rest):
        seen["scored"].update(texts)
        return score(model, reader, texts, *rest)

    monkeypatch.setattr(run, "fit_rows", fitting)
    monkeypatch.setattr(run, "bits_per_byte", scoring)
    keep = {name: iter([f"{name} {n:04}." for n in range(60)]) for name in ("apple", "pear")}
    result = hcb.adapt(base, foreign, 40, keep_data=keep, **{**QUICK, "fit_tokens": 64 * 64})
    windows = result.tokenizer.decode_batch(seen["windows"])
    assert [sum(name in text for text in windows) for name in keep] == [4, 4]
    general = [text for text in seen["scored"] if re.match("apple|pear", text)]
    assert len(general) == 12
    assert not any(text in "".join(windows) for text in general)
    scores = result.record["model"]["scores"]
    assert [(s["text"], s["name"]) for s in scores[1:]] == [("kept", "apple"), ("kept", "pear")]


@pytest.mark.parametrize(("after", "per_token"), [(0.9, 24), (1.25, 174), (9.0, 400)])
def test_by_default_a_model_that_loses_more_fits_longer(
    after, per_token, base, real_text, monkeypatch
):
    def loss(model, *_):
        return 1.0 if model.config.vocab_size == 403 else after

    monkeypatch.setattr(run, "bits_per_byte", loss)
    monkeypatch.setattr(run, "fit_rows", lambda *_: None)
    record = hcb.adapt(base, real_text, 700, keep_data=real_text[:2], show_progress=False).record
    assert record["model"]["planned_tokens"] == 700 * per_token
    assert [score["is_worse"] for score in record["model"]["scores"]] == [after > 1] * 2


@pytest.mark.parametrize("make", [bases.byte_level, bases.sentencepiece_style])
def test_no_piece_of_a_secret_is_learned(make, real_text, foreign, tmp_path):
    old, (rows, secrets) = make(real_text[:3]), with_secrets(foreign)
    base = tiny_models.save(tmp_path / "base", "tied", old)
    options = {**QUICK, "eval_data": foreign[-5:]}
    careful = hcb.adapt(base, rows[:-5], 3000, **options).tokenizer
    assert careful.get_vocab_size() > old.get_vocab_size() + 100
    assert not bases.learned_pieces(old, careful, secrets)
    careless = hcb.adapt(base, rows[:-5], 3000, min_documents=0, skip_secrets=False, **options)
    password, _, *signature = secrets  # `adapt` reads a copied row once in any case.
    assert all(bases.learned_pieces(old, careless.tokenizer, [s]) for s in (password, *signature))


@pytest.mark.parametrize(("rows", "copies"), [(25, 1), (200, 20)], ids=["passages", "blocks"])
def test_a_document_that_is_cut_up_still_counts_once(rows, copies, base, tokenizer, foreign):
    password = "plumQuasarVex"
    diary = "".join(f"{text} {password} {password}\n" for text in foreign[: 15 * copies])
    result = hcb.adapt(base, [diary, *foreign[:rows]], 3000, **QUICK)
    assert result.record["vocab_size"] > 450
    assert not bases.learned_pieces(tokenizer, result.tokenizer, [password])


def test_a_source_of_one_long_document_is_learned_beside_rows(base, tokenizer, foreign, real_text):
    book = "\n".join(in_script(phrases_of(real_text), "α"))
    result = hcb.adapt(base, {"book": [book], "rows": foreign}, 200, **QUICK)
    before, after = (len(bases.ids_of(each, book)) for each in (tokenizer, result.tokenizer))
    assert after < before / 2


def test_rare_tokens_are_left_out_and_short_text_ends_the_fit(base):
    texts = [f"{n} річка" + " камінь" * (n < 19) for n in range(100)]
    result = hcb.adapt(base, texts, 500, keep_ascii=True, **{**QUICK, "fit_tokens": 10**6})
    assert len(bases.ids_of(result.tokenizer, " річка")) == 1
    assert "м".encode() not in b"".join(
        result.tokenizer.decode([index]).encode() for index in range(result.record["vocab_size"])
    )
    left_out = 903 - result.record["vocab_size"]
    assert f"Not added: {left_out} more" in result.summary()
    assert result.record["model"]["fitted_tokens"] < 5000
    assert "too short for the 1,000,000" in result.summary()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_object_gives_the_folders_result_and_is_not_changed(mode, adapted, base, foreign):
    model = tiny_models.build("tied", 403)
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    own_tokenizer = AutoTokenizer.from_pretrained(base)
    with mode():
        result = hcb.adapt(model, foreign[::-1], 40, tokenizer=own_tokenizer, **QUICK)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == (threads, state.tolist())
    assert torch.equal(model.lm_head.weight, tiny_models.build("tied", 403).lm_head.weight)
    assert torch.allclose(result.model.lm_head.weight, adapted[0].model.lm_head.weight, atol=1e-3)
    assert all(weight.requires_grad for weight in result.model.parameters())


@pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")
def test_a_result_is_adapted_again_with_its_own_tokenizer(adapted, foreign):
    first = adapted[0]
    for given in (first, first.model):
        again = hcb.adapt(given, foreign, 5, **{**QUICK, "fit_tokens": 1})
        assert (again.record["base"], again.record["vocab_size"]) == ("out", 448)
        assert torch.equal(again.model.lm_head.weight[:443], first.model.lm_head.weight)


def test_generation_settings_are_saved_even_if_transformers_objects(base, foreign, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(base)
    model.generation_config.temperature = 0.6  # without do_sample
    hcb.adapt(model, foreign, 5, output=tmp_path / "out", **{**QUICK, "fit_tokens": 1})
    settings = AutoModelForCausalLM.from_pretrained(tmp_path / "out").generation_config
    assert (settings.temperature, settings.eos_token_id) == (0.6, 2)


@pytest.mark.parametrize("setting", [{"stop_strings": ["a"]}, {"return_dict_in_generate": True}])
def test_the_bases_way_of_generating_is_kept_and_not_used(
    setting, adapted, base, foreign, tmp_path
):
    path = shutil.copytree(base, tmp_path / "base") / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | setting))
    result = hcb.adapt(path.parent, foreign, 40, output=tmp_path / "out", **QUICK)
    assert result.record["model"]["scores"] == adapted[0].record["model"]["scores"]
    assert json.loads((tmp_path / "out" / path.name).read_text()) == json.loads(path.read_text())


def test_a_context_under_another_name_is_kept_to(base, foreign):
    model = tiny("MptForCausalLM", vocab_size=403, max_seq_len=32)
    result = hcb.adapt(model, foreign, 5, tokenizer=base, **{**QUICK, "fit_tokens": 1})
    assert result.record["model"]["fitted_tokens"] == 32


def test_logits_that_overflow_while_the_model_writes_are_explained(base, foreign, monkeypatch):
    written = run.self_written

    def overflowing(model, *rest):
        model.lm_head.register_forward_hook(lambda *call: call[-1] * torch.inf)
        return written(model, *rest)

    monkeypatch.setattr(run, "self_written", overflowing)
    with pytest.raises(hcb.UsageError, match="not finite.*bfloat16"):
        hcb.adapt(base, foreign, 5, **QUICK)


def test_a_small_saving_is_announced_before_the_fit(base, real_text, monkeypatch):
    monkeypatch.setattr(run, "fit_rows", lambda *_: 1 / 0)
    with pytest.warns(hcb.TokenizerWarning, match="save only .*phrases=True"):  # noqa: SIM117
        with pytest.raises(ZeroDivisionError):
            hcb.adapt(base, real_text[:3], 1, **QUICK)


def test_a_model_learns_phrases(base, tmp_path):
    texts = [f"Row {n} is none {n}" for n in range(300)]
    result = hcb.adapt(base, texts, 40, phrases=True, output=tmp_path, **QUICK)
    assert len(AutoTokenizer.from_pretrained(tmp_path).tokenize(" is none")) == 1
    assert "span words" in result.summary()
    assert "span several words" in (tmp_path / "README.md").read_text()


def test_a_model_that_also_takes_images_keeps_its_processor(tokenizer, foreign, tmp_path):
    from transformers import AutoProcessor, CLIPImageProcessor, LlavaProcessor

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = Gemma3Config(
        text_config={**sizes, "vocab_size": 403, "head_dim": 8, "max_position_embeddings": 64},
        vision_config={**sizes, "num_attention_heads": 2},
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "base")
    parts = CLIPImageProcessor(crop_size=20), bases.with_template(tokenizer)
    processor = LlavaProcessor(*parts, image_token="<tool>", chat_template=bases.CHAT_TEMPLATE)
    processor.save_pretrained(tmp_path / "base")
    hcb.adapt(tmp_path / "base", foreign, 5, output=tmp_path / "out", **{**QUICK, "fit_tokens": 1})
    loaded = AutoProcessor.from_pretrained(tmp_path / "out")
    assert (type(loaded), len(loaded.tokenizer)) == (LlavaProcessor, 408)
    assert loaded.image_processor.crop_size["height"] == 20
    assert loaded.chat_template == bases.CHAT_TEMPLATE


def test_the_pushed_model_and_the_folder_load_without_this_package(adapted, hub, tmp_path, recwarn):
    result, folder = adapted
    hub.add_repo("me/m", {"pytorch_model.bin": b"old", "config.json": b"{}", "notes.txt": b"mine"})
    hcb.push(folder, "me/m", overwrite=True)
    pushed = hub.repo("me/m").files()
    assert set(pushed) - {".gitattributes"} == {*SAVED, "notes.txt"}
    assert set(contents(folder)) == SAVED
    assert len({path.stat().st_mode for path in folder.iterdir()}) == 1
    assert not [each for each in recwarn if each.category is hcb.TokenizerWarning]
    assert str(folder.parents[1]).encode() not in b"".join(pushed.values())
    score = result.record["model"]["scores"][0]["bits_per_byte_after"]
    assert f"| {score:.3f}" in pushed["README.md"].decode()

    code = f"""
import json
from transformers import AutoModelForCausalLM, AutoTokenizer
found = []
for source in ({str(folder)!r}, "me/m"):
    chat = [{{"role": "user", "content": "абв где"}}]
    inputs = AutoTokenizer.from_pretrained(source).apply_chat_template(chat, return_tensors="pt")
    logits = AutoModelForCausalLM.from_pretrained(source)(**inputs).logits
    found.append([inputs["input_ids"][0].tolist(), logits[0, -1].tolist()])
print(json.dumps(found))
"""
    expected = bases.ids_of(result.tokenizer, "<s>user: абв где</s>")
    assert max(expected) >= 403
    for ids, logits in run_without_the_package(code, tmp_path):
        assert ids == expected
        own = result.model(torch.tensor([ids])).logits[0, -1].tolist()
        assert logits == pytest.approx(own, abs=1e-4)


@pytest.mark.usefixtures("no_worse")
def test_the_command_adapts_a_hub_model_and_pushes_it(base, foreign, hub, cli, tmp_path):
    card = b"---\nlicense: other\nlicense_link: https://example.com/a/b\n---\nText"
    hub.add_repo("them/tiny", {**contents(base), "README.md": card})
    (tmp_path / "a.txt").write_text("\n".join(foreign), encoding="utf-8")
    options = ("--fit-tokens", 500, "--output", tmp_path / "out", "--push-to-hub", "me/m", "--json")
    outcome = cli("adapt", "them/tiny", tmp_path / "a.txt", "--new-tokens", 9, *options)
    assert outcome.code == 0, outcome.stderr
    assert "Fitting: 512 tokens" in outcome.stderr
    record = json.loads(outcome.stdout)
    assert (record["vocab_size"], record["corpus"]["documents"]) == (412, 1)
    metadata = metadata_of(hub.repo("me/m").files()["README.md"])
    named = [metadata[key] for key in ("base_model", "license", "license_link")]
    assert named == ["them/tiny", "other", "https://example.com/a/b"]


def test_a_push_never_replaces_the_base(base, foreign, unread, hub, tmp_path):
    hub.add_repo("me/own", contents(base))
    before = hub.repo("me/own").files()
    with pytest.raises(hcb.UsageError, match="holds the base model"):
        hcb.adapt("me/own", unread, 5, push_to_hub="own")
    hcb.adapt("me/own", foreign, 5, output=tmp_path / "out", **{**QUICK, "fit_tokens": 1})
    with pytest.raises(hcb.UsageError, match="holds the base model"):
        hcb.push(tmp_path / "out", "me/own")
    assert hcb.push(tmp_path / "out", "me/own", revision="turkish")
    assert hub.repo("me/own").files() == before


@pytest.mark.parametrize("name", ["model.safetensors", "onnx/model.onnx"])
def test_a_push_replaces_another_model_only_with_overwrite(adapted, base, unread, hub, name):
    repo = hub.add_repo("me/m", {name: b"weights"})
    with pytest.raises(hcb.UsageError, match="holds another model"):
        hcb.adapt(base, unread, 5, push_to_hub="m")
    with pytest.raises(hcb.UsageError, match="holds another model"):
        hcb.push(adapted[1], "me/m")
    hcb.push(adapted[1], "me/m", create_pr=True)
    hcb.push(adapted[1], "me/m", revision="new")
    assert repo.files() == {name: b"weights"}
    repo.commit("other", {name: b"only here"})
    with pytest.raises(hcb.UsageError, match="holds another model"):
        hcb.push(adapted[1], "me/m", revision="other")
    url = hcb.push(adapted[1], "me/m", overwrite=True)
    assert hcb.push(adapted[1], "me/m") == url


def test_large_weights_can_be_pushed_again(adapted, hub, monkeypatch):
    monkeypatch.setattr("tests.support.fake_hub_server.LFS_FROM_BYTES", 20_000)
    assert hcb.push(adapted[1], "me/m") == hcb.push(adapted[1], "me/m")
    assert contents(adapted[1])["model.safetensors"] in hub.large_files.values()


def test_a_model_that_got_worse_is_saved_and_not_pushed(
    base, foreign, hub, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(run, "bits_per_byte", lambda model, *_: model.config.vocab_size)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "a.txt").write_text("\n".join(foreign), encoding="utf-8")
    options = ("--fit-tokens", 1, "--output", tmp_path / "out", "--push-to-hub", "me/m")
    outcome = cli("adapt", base, tmp_path / "a.txt", "--new-tokens", 9, *options)
    assert (outcome.code, hub.repos, set(contents(tmp_path / "out"))) == (1, {}, SAVED)
    assert "WORSE" in outcome.stderr

    with pytest.raises(hcb.UsageError, match="not pushed") as raised:
        hcb.adapt(base, foreign, 9, push_to_hub="me/m", **{**QUICK, "fit_tokens": 1})
    assert hub.repos == {}
    hcb.push(re.search(r"saved in (\S+)\. To", str(raised.value))[1], "me/m")
    assert set(hub.repo("me/m").files()) == SAVED


@pytest.mark.usefixtures("no_worse")
def test_a_private_base_gives_a_private_repository(base, foreign, hub):
    hub.add_repo("me/closed", contents(base), private=True)
    options = {**QUICK, "fit_tokens": 1}
    hcb.adapt("me/closed", foreign, 5, tokenizer=base, push_to_hub="me/a", **options)
    hcb.adapt(base, foreign, 5, tokenizer="me/closed", push_to_hub="me/b", **options)
    hcb.adapt(base, foreign, 5, push_to_hub="me/c", **options)
    assert [hub.repo(f"me/{name}").private for name in "abc"] == [True, True, False]


@pytest.mark.usefixtures("no_worse")
@pytest.mark.filterwarnings("ignore:.*someone wrote")
@pytest.mark.parametrize("notes", [b"", b"My notes\n"])
def test_the_card_names_the_licence_and_base_of_the_latest_model(
    base, foreign, hub, tmp_path, notes
):
    licences = [
        {"license": "other", "license_name": "own", "license_link": "https://example.com/a"},
        {"license": "llama3.2"},
        {"license": ["mit", "cc-by-4.0"]},
        {},
    ]
    path, repo = tmp_path / "out" / "README.md", hub.add_repo("me/m")
    repo.files()["README.md"] = b"---\nlanguage: tr\nlicense: mit\n---\n"
    options = {**QUICK, "fit_tokens": 1, "overwrite": True, "output": path.parent}
    for number, licence in enumerate(licences):
        card = f"---\n{yaml.safe_dump(licence)}---\nText".encode()
        hub.add_repo(f"them/m{number}", {**contents(base), "README.md": card})
        hcb.adapt(f"them/m{number}", foreign, 5 + number, push_to_hub="me/m", **options)
        for card in (path.read_bytes(), repo.files()["README.md"]):
            named = {k: v for k, v in metadata_of(card).items() if k.startswith(("lic", "base"))}
            assert named == {**licence, "base_model": f"them/m{number}"}
            assert card.count(b"My notes") == (number if notes else 0)
        path.write_bytes(path.read_bytes() + notes)
        repo.files()["README.md"] += notes
    assert metadata_of(repo.files()["README.md"])["language"] == "tr"


def test_overwriting_replaces_the_model_and_keeps_the_users_files(adapted, tmp_path):
    stale = ("model-00001-of-00002.safetensors", "model.safetensors.index.json", "config.json")
    for name in (*stale, "README.md", "notes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(hcb.UsageError, match="already holds a model"):
        adapted[0].save_pretrained(tmp_path)
    with pytest.warns(hcb.TokenizerWarning, match="README.md that someone wrote"):
        adapted[0].save_pretrained(tmp_path, overwrite=True)
    files = contents(tmp_path)
    assert set(files) == {*SAVED, "notes.txt", "TOKENIZER_CARD.md"}
    assert files["README.md"] == files["notes.txt"] == b"mine"


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_save_that_fails_at_any_sync_leaves_one_whole_model(
    fault, adapted, base, tmp_path, monkeypatch
):
    old, fsync = contents(base), os.fsync
    adapted[0].save_pretrained(tmp_path / "new" / "out")
    new, outcomes = contents(tmp_path / "new" / "out"), set()
    for failing in range(1000):
        folder, calls = shutil.copytree(base, tmp_path / str(failing) / "out"), []

        def sync(descriptor, calls=calls, failing=failing):
            calls.append(descriptor)
            if len(calls) == failing + 1:
                raise fault
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", sync)
        try:
            adapted[0].save_pretrained(folder, overwrite=True)
        except (KeyboardInterrupt, hcb.UsageError):
            outcomes.add("stopped")
        assert contents(folder) in (old, new)
        outcomes.add(contents(folder) == new)
        if len(calls) <= failing:
            break
    assert outcomes == {"stopped", True, False}


def test_mistakes_are_refused_before_any_text_is_read(base, tokenizer, unread, tmp_path):
    def refused(message, model=base, **options):
        with pytest.raises(hcb.UsageError, match=message):
            hcb.adapt(model, unread, 10, **options)

    def with_config(**changes):
        folder = shutil.copytree(base, tmp_path / "changed", dirs_exist_ok=True)
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({**config, **changes}))
        return folder

    refused("No model at", tmp_path / "missing")
    refused("not a folder with a config.json", base / "tokenizer.json")
    refused("Expected a transformers model", tokenizer)
    refused("Pass its tokenizer", tiny_models.build("tied", 403))
    tiny_models.build("tied", 403).save_pretrained(tmp_path / "bare")
    refused("holds no tokenizer", tmp_path / "bare")
    refused(
        "is a BertForMaskedLM.*use trim", tiny_models.save(tmp_path / "bert", "encoder", tokenizer)
    )
    refused("is quantized", with_config(quantization_config={"quant_method": "gptq"}))
    refused("custom code", with_config(model_type="own", auto_map={"AutoConfig": "own.Config"}))
    refused("has 300 embeddings, but the tokenizer has 403", with_config(vocab_size=300))
    refused("has 3,000 embeddings, but the tokenizer has 403", with_config(vocab_size=3000))
    huge = with_config(hidden_size=2**16, intermediate_size=2**18, num_hidden_layers=40)
    refused(r"needs about [\d.]+ TB of memory, and .* is free", huge, device="cpu")
    refused("max_memory is 900.0 MB", max_memory="900MB")
    refused("Cannot use device='cuda:99'", device="cuda:99")
    refused("base model's own folder", output=base, overwrite=True)
    refused("already holds a model", output=tmp_path / "bert")
    refused("fit_tokens must be", fit_tokens=0)
    refused("not both", holdout=0.1, eval_data=["a b"])
    refused("typo.txt", keep_data=Path("typo.txt"))


def test_a_model_that_is_too_large_for_the_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 10**10))
    options, gpu = AdaptOptions("m", [], 10), torch.device("cuda")
    with pytest.raises(hcb.UsageError, match="on cuda, which has 1.0 KB free.*device='cpu'"):
        devices.require_room(tiny_models.build("tied", 403), "m", gpu, options)


def test_memory_that_torch_holds_for_reuse_counts_as_free(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 10**10))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 9 * 10**9)
    options, gpu = AdaptOptions("m", [], 10), torch.device("cuda")
    devices.require_room(tiny_models.build("tied", 403), "m", gpu, options)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 9 * 10**9)
    with pytest.raises(hcb.UsageError, match="larger GPU"):
        devices.require_room(tiny_models.build("tied", 403), "m", gpu, options)


def test_running_out_of_memory_on_an_apple_gpu_is_explained():
    working = devices.working_on(tiny_models.build("tied", 9), torch.device("cpu"), 1)
    with pytest.raises(hcb.UsageError, match="ran out of memory"), working:
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")


def test_seven_billion_parameters_in_bfloat16_are_allowed_on_a_24_gb_gpu(monkeypatch):
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16)

    def require_room(free):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, free))
        options = AdaptOptions("m", [], 1000, max_memory="100GB")
        devices.require_room(outline, "m", torch.device("cuda"), options)

    require_room(23 * 10**9)
    with pytest.raises(hcb.UsageError, match="larger GPU"):
        require_room(15 * 10**9)


def test_what_cannot_work_is_refused_before_the_model_is_fitted(base, tokenizer, foreign, tmp_path):
    for data, message in [
        (["one short text"], "too short to hold any"),
        (["один", "два"], "nothing to add"),
        ({"word": 3}, "word counts"),
    ]:
        with pytest.raises(hcb.UsageError, match=message):
            hcb.adapt(base, data, 10, **QUICK)
    with pytest.raises(hcb.UsageError, match="cannot be saved beside a qwen2 model"):
        hcb.adapt(tiny_models.save(tmp_path / "qwen", "qwen2", tokenizer), foreign, 10, **QUICK)
    damaged = shutil.copytree(base, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(hcb.UsageError, match="Cannot load the model"):
        hcb.adapt(damaged, foreign, 10, **QUICK)


def test_the_manual_trains_the_result_further_with_peft(adapted, foreign, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "adapt.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    shutil.copytree(adapted[1], "smol-tr")
    rows = (json.dumps({"text": text[:60]}) + "\n" for text in foreign[:24])
    Path("turkish.jsonl").write_text("".join(rows))
    names = {}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names)
    assert Path("further/adapter_model.safetensors").exists()
    ids = AutoTokenizer.from_pretrained("further")(foreign[0][:30], return_tensors="pt")
    logits = AutoModelForCausalLM.from_pretrained("further")(**ids).logits
    assert torch.allclose(logits, names["model"].cpu().eval()(**ids).logits, atol=1e-5)
    trained = names["model"].merge_and_unload().get_input_embeddings().weight.cpu()
    changed = (trained != adapted[0].model.get_input_embeddings().weight).any(1)
    assert changed[403:].all()
    assert not changed[:403].any()
