"""`trim` from end to end, on tiny models."""

import json
import shutil

import pytest

import hf_compress_bpe as hcb
from tests.support import bases
from tests.support.corpora import in_script, phrases_of
from tests.support.fake_hub import hub_fixture, run_without_the_package  # noqa: F401

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

# ruff: noqa: E402
import transformers
from transformers import AutoModel, AutoTokenizer, PreTrainedTokenizerFast

from tests.support.architectures import tiny

QUIET = {"show_progress": False, "threads": 1}
ROLES = {"cls_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "mask_token": "<mask>"}


@pytest.fixture(scope="module")
def english(real_text):
    return sorted({text[:80] for text in phrases_of(real_text[:6])})


@pytest.fixture(scope="module")
def tokenizers(english):
    texts = [*english, *in_script(english, "а")]
    made = {kind: bases.of_pieces(kind, texts) for kind in ("Unigram", "WordPiece")}
    made["BPE"] = bases.byte_level(texts, 900, specials=ROLES.values())
    return {
        kind: PreTrainedTokenizerFast(tokenizer_object=it, **ROLES) for kind, it in made.items()
    }


def saved(folder, name, tokenizer, **changes):
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    tiny(name, vocab_size=len(tokenizer), **ids | changes).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def sentences(tokenizers, tmp_path_factory):
    """A sentence-transformers model with a dense layer, a prompt and a licence."""
    st = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize

    folder = tmp_path_factory.mktemp("sentences")
    plain = st.SentenceTransformer(str(saved(folder / "plain", "BertModel", tokenizers["Unigram"])))
    modules = [*plain, Dense(32, 8), Normalize()]
    prompts = {"query": in_script(["return the value: "], "а")[0]}
    st.SentenceTransformer(modules=modules, prompts=prompts).save(
        str(folder / "base"), create_model_card=False
    )
    for name in ("LICENSE.txt", "license_keys.csv", "train.log"):
        (folder / "base" / name).write_text(name)
    return folder / "base"


def files_in(folder):
    paths = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def run(name, folder, text):
    model = getattr(transformers, name).from_pretrained(folder)
    ids = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
    decoding = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    return model(input_ids=ids, **decoding)[0]


@pytest.mark.parametrize(
    ("name", "kind", "figure"),
    [
        ("XLMRobertaForMaskedLM", "Unigram", "mean_cosine"),
        ("BertForSequenceClassification", "WordPiece", "same_label"),
        ("T5ForConditionalGeneration", "Unigram", "mean_cosine"),
        ("BartForConditionalGeneration", "BPE", "mean_cosine"),
        ("LlamaForCausalLM", "BPE", "bits_per_byte_after"),
    ],
)
def test_seen_text_gives_the_same_outputs(name, kind, figure, tokenizers, english, tmp_path):
    base, out = saved(tmp_path / "base", name, tokenizers[kind]), tmp_path / "out"
    before = files_in(base)
    result = hcb.trim(base, english[:300], output=out, **QUIET)
    assert files_in(base) == before
    for text in english[:300:100]:
        old, new = run(name, base, text), run(name, out, text)
        old = old[..., list(result.id_map)] if old.shape[-1] == len(tokenizers[kind]) else old
        torch.testing.assert_close(new, old)

    figures, card = result.record["model"], (out / "README.md").read_text()
    assert figure in figures["held_out"]
    assert (
        getattr(transformers, figures["auto_class"]).from_pretrained(out).__class__.__name__ == name
    )
    for when, folder in (("_before", base), ("", out)):
        model = getattr(transformers, name).from_pretrained(folder)
        assert figures[f"parameters{when}"] == model.num_parameters()
        assert all(f"{model.num_parameters():,}" in text for text in (result.summary(), card))
        content = (folder / "model.safetensors").read_bytes()
        header = 8 + int.from_bytes(content[:8], "little")
        assert figures[f"weight_bytes{when}"] == len(content) - header
    assert figures["parameters"] < figures["parameters_before"]
    writes = "Generation" in name or "Causal" in name
    assert all(("whose token is gone" in text) is writes for text in (result.summary(), card))


def test_the_figures_are_those_of_the_two_folders(tokenizers, english, tmp_path):
    base = saved(tmp_path / "base", "BertModel", tokenizers["WordPiece"])
    texts, out = english[1::30], tmp_path / "out"
    figures = hcb.trim(base, english[::4], eval_data=iter(texts), output=out, **QUIET).record[
        "model"
    ]
    old, new = map(AutoTokenizer.from_pretrained, (base, out))
    same = [old.tokenize(text) == new.tokenize(text) for text in texts]
    cosines = [
        torch.cosine_similarity(*(run("BertModel", at, text).mean(1) for at in (base, out))).item()
        for text in texts
    ]
    assert 0 < sum(same) < len(texts)
    assert figures["held_out"]["same_tokens"] == sum(same) / len(texts)
    assert figures["held_out"]["mean_cosine"] == pytest.approx(sum(cosines) / len(texts))
    assert figures["held_out"]["least_cosine"] == pytest.approx(min(cosines))


@pytest.mark.parametrize("kind", ["WordPiece", "BPE"])
def test_held_out_text_is_scored_as_unseen_and_still_kept(kind, tokenizers, tmp_path):
    old = tokenizers[kind]
    # Each is a token that no other needs.
    words = [old.decode([at]).strip() for at in range(len(old))]
    words = [w for w in words if w.isalpha() and len(w) > 3 and len(old.tokenize(f" {w}")) == 1]
    words = [f" {w}" for w in words if not any(w in other for other in words if other != w)]
    base = saved(tmp_path / "base", "BertModel", old)
    result = hcb.trim(base, words * 2, holdout=0.2, **QUIET)
    assert result.record["model"]["held_out"]["same_tokens"] == 0
    assert "Pass more text" in result.summary()
    assert all(result.to_transformers().tokenize(word) == old.tokenize(word) for word in words)
    assert "No text was held out" in hcb.trim(base, words, holdout=0, **QUIET).summary()


def test_tokens_that_the_configs_name_stay(tokenizers, english, tmp_path):
    old = tokenizers["Unigram"]
    prefix = in_script(["return the value"], "а")[0]
    forced, banned = sorted(set(old(in_script(english[-1:], "а")[0])["input_ids"]))[-2:]
    tasks = {"task_specific_params": {"a": {"prefix": prefix}}}
    base = saved(tmp_path / "base", "T5ForConditionalGeneration", old, **tasks)
    path = base / "generation_config.json"
    named = {"forced_bos_token_id": forced, "suppress_tokens": [banned, old.mask_token_id]}
    path.write_text(json.dumps(json.loads(path.read_text()) | named))
    result = hcb.trim(base, english, output=tmp_path / "out", **QUIET)
    new = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert new.tokenize(prefix) == old.tokenize(prefix)
    settings = json.loads((tmp_path / "out" / path.name).read_text())
    assert settings["forced_bos_token_id"] == result.id_map[forced]
    assert settings["suppress_tokens"] == [result.id_map[banned], new.mask_token_id]


def test_a_sentence_model_keeps_its_modules_prompts_and_licence(
    sentences, english, hub, cli, tmp_path
):
    hub.add_repo("them/base", files_in(sentences))
    (tmp_path / "a.txt").write_text("\n".join(english), encoding="utf-8")
    out = tmp_path / "out"
    outcome = cli("trim", "them/base", tmp_path / "a.txt", "--output", out, "--push-to-hub", "me/m")
    assert outcome.code == 0, outcome.stderr
    pushed = hub.repo("me/m").files()
    assert set(pushed) - {".gitattributes"} == set(files_in(out))
    assert set(files_in(sentences)) - set(pushed) == {"license_keys.csv", "train.log"}
    assert b'SentenceTransformer("me/m")' in pushed["README.md"]
    code = f"""
import json
from sentence_transformers import SentenceTransformer
models = map(SentenceTransformer, ({str(sentences)!r}, {str(out)!r}, "me/m"))
print(json.dumps([model.encode("self", prompt_name="query").tolist() for model in models]))
"""
    old, *new = run_without_the_package(code, tmp_path)
    assert len(old) == 8 and new == [old, old]


def test_another_licence_is_replaced_only_with_overwrite(sentences, english, hub, tmp_path):
    (tmp_path / "LICENSE.txt").write_text("mine")
    with pytest.raises(hcb.UsageError, match="not the base model's LICENSE.txt"):
        hcb.trim(sentences, english, output=tmp_path, **QUIET)
    hcb.trim(sentences, english, output=tmp_path, overwrite=True, **QUIET)
    repo = hub.add_repo("me/m", {"LICENSE.txt": b"mine"})
    with pytest.raises(hcb.UsageError, match="LICENSE.txt is not the base"):
        hcb.push(tmp_path, "me/m")
    assert repo.files() == {"LICENSE.txt": b"mine"}


def test_a_plain_model_replaces_the_modules_of_another(sentences, english, hub, tmp_path):
    hcb.trim(sentences, english, output=tmp_path, push_to_hub="me/m", **QUIET)
    (tmp_path / "1_Pooling" / "notes.txt").write_text("mine")
    model = AutoModel.from_pretrained(sentences)
    hcb.trim(model, english[:50], output=tmp_path, push_to_hub="me/m", overwrite=True, **QUIET)
    assert model.config.vocab_size == len(AutoTokenizer.from_pretrained(sentences))
    assert [name for name in files_in(tmp_path) if "/" in name] == ["1_Pooling/notes.txt"]
    assert not [name for name in hub.repo("me/m").files() if "/" in name or "modules" in name]


def test_a_module_is_not_written_through_a_link(sentences, english, tmp_path):
    result = hcb.trim(sentences, english, **QUIET)
    for name in ("out", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "out" / "1_Pooling").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(hcb.UsageError, match="not a plain folder"):
        result.save_pretrained(tmp_path / "out")
    assert files_in(tmp_path) == {}


def test_a_model_without_the_head_that_its_config_names(tokenizers, english, tmp_path):
    base = saved(tmp_path / "base", "BertModel", tokenizers["WordPiece"])
    config = json.loads((base / "config.json").read_text()) | {"architectures": ["BertForMaskedLM"]}
    (base / "config.json").write_text(json.dumps(config))
    hcb.trim(base, english, output=tmp_path / "out", **QUIET)
    assert torch.equal(*(run("BertModel", at, english[0]) for at in (base, tmp_path / "out")))


def test_a_sparse_encoder_is_refused(tokenizers, english, tmp_path):
    st = pytest.importorskip("sentence_transformers")
    plain = saved(tmp_path / "plain", "BertForMaskedLM", tokenizers["WordPiece"])
    st.SparseEncoder(str(plain)).save(str(tmp_path / "base"), create_model_card=False)
    with pytest.raises(hcb.UsageError, match="depends on the vocabulary"):
        hcb.trim(tmp_path / "base", english, **QUIET)


@pytest.mark.parametrize("fault", ["depends on the vocabulary", "is of an unknown kind"])
def test_a_module_that_cannot_come_along_is_refused(fault, sentences, english, tmp_path):
    base = shutil.copytree(sentences, tmp_path / "base")
    name = "config.json" if "vocabulary" in fault else "words.txt"
    rows = len(AutoTokenizer.from_pretrained(base))
    (base / "2_Dense" / name).write_text(json.dumps({"in_features": rows}))
    with pytest.raises(hcb.UsageError, match=f"2_Dense {fault}"):
        hcb.trim(base, english, output=tmp_path / "out", **QUIET)
    assert not (tmp_path / "out").exists()
