import copy

import pytest

import hf_compress_bpe as hcb
from tests.support import bases

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

NEW_TEXT = ["річка камінь " * 50]
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "tied": ("LlamaForCausalLM", {**SMALL, "intermediate_size": 8, "tie_word_embeddings": True}),
    "untied": ("LlamaForCausalLM", {**SMALL, "intermediate_size": 8}),
    "untied with a bias": ("PhiForCausalLM", {**SMALL, "intermediate_size": 8}),
    "tied with a bias": ("BertForMaskedLM", {**SMALL, "intermediate_size": 8}),
    "bias in a buffer": (
        "BartForConditionalGeneration",
        {
            "d_model": 16,
            **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
            **{f"{side}_ffn_dim": 8 for side in ("encoder", "decoder")},
        },
    ),
}


@pytest.fixture(scope="module")
def base(real_text):
    return bases.byte_level(real_text[:3], 500, specials=("<s>", "</s>", "<pad>"))


@pytest.fixture(scope="module")
def extended(base):
    return hcb.extend(base, NEW_TEXT, new_tokens=12).tokenizer


@pytest.fixture(scope="module")
def shrunk(base):
    return hcb.shrink(base, ["import the header"] * 2, vocab_size=300)


def build(kind, rows):
    name, sizes = MODELS[kind]
    model_class = getattr(transformers, name)
    ids = {"bos_token_id": 500, "eos_token_id": 501, "pad_token_id": 502}
    torch.manual_seed(0)
    model = model_class(model_class.config_class(vocab_size=rows, **ids, **sizes)).eval()
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if name.endswith("bias"):
            tensor.data.normal_()
    return model


def logits(model, ids):
    with torch.no_grad():
        return model(input_ids=torch.tensor([ids])).logits[0]


@pytest.mark.parametrize("kind", MODELS)
def test_extending_keeps_old_logits_and_averages_the_pieces(kind, base, extended, tmp_path):
    model = build(kind, 503)
    ids = bases.ids_of(base, "import the header")
    before, inputs = logits(model, ids), model.get_input_embeddings().weight.detach().clone()
    hcb.resize_embeddings(model, base, extended)
    after = logits(model, ids)

    assert after.shape[1] == model.config.vocab_size == 515
    torch.testing.assert_close(after[:, :503], before)
    new = max(bases.ids_of(extended, " камінь"))
    pieces = [piece.id for piece in base.model.tokenize(extended.id_to_token(new))]
    assert new >= 503 and len(pieces) > 1
    torch.testing.assert_close(after[:, new], before[:, pieces].mean(1))
    weight = model.get_input_embeddings().weight
    torch.testing.assert_close(weight[new], inputs[pieces].mean(0))
    assert (weight is model.get_output_embeddings().weight) == ("untied" not in kind)
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(logits(type(model).from_pretrained(tmp_path), ids), after)


@pytest.mark.parametrize("kind", MODELS)
def test_shrinking_moves_rows_and_ids(kind, base, shrunk):
    model = build(kind, 503)
    before = logits(model, bases.ids_of(base, "import the header"))
    hcb.resize_embeddings(model, base, shrunk)
    after = logits(model, bases.ids_of(shrunk.tokenizer, "import the header"))

    old_ids, new_ids = list(shrunk.id_map), list(shrunk.id_map.values())
    torch.testing.assert_close(after[:, new_ids], before[:, old_ids])
    assert after.shape[1] == 300
    assert (model.config.eos_token_id, model.config.pad_token_id) == (298, 299)
    assert model.get_input_embeddings().padding_idx == 299


@pytest.mark.parametrize(
    ("rows", "multiple", "expected"), [(512, None, 640), (640, None, 640), (503, 8, 520)]
)
def test_padded_matrices(base, extended, rows, multiple, expected):
    model = build("untied with a bias", rows)
    before = logits(model, [5, 6])
    hcb.resize_embeddings(model, base, extended, pad_to_multiple_of=multiple)
    after = logits(model, [5, 6])
    assert after.shape[1] == model.config.vocab_size == expected
    torch.testing.assert_close(after[:, :503], before[:, :503])
    pieces = [piece.id for piece in base.model.tokenize(extended.id_to_token(503))]
    torch.testing.assert_close(after[:, 503], before[:, pieces].mean(1))


def test_generation_settings_follow_their_tokens(base, shrunk):
    gone = min(set(range(503)) - set(shrunk.id_map))
    model = build("untied", 503)
    model.generation_config.eos_token_id = [500, 501]
    model.generation_config.suppress_tokens = [gone, 502]
    model.generation_config.bad_words_ids = [[5, gone], [5, 500]]

    doomed = copy.deepcopy(model)
    doomed.generation_config.eos_token_id = gone
    with pytest.raises(hcb.UsageError, match=f"eos_token_id names token {gone}"):
        hcb.resize_embeddings(doomed, base, shrunk)
    assert len(doomed.get_input_embeddings().weight) == 503

    hcb.resize_embeddings(model, base, shrunk)
    settings = model.generation_config
    assert (settings.eos_token_id, settings.suppress_tokens) == ([297, 298], [299])
    assert settings.bad_words_ids == [[5, 297]]


def test_a_new_character_starts_from_its_fallback_bytes(real_text):
    base = bases.sentencepiece_style(real_text[:3], 503)
    extended = hcb.extend(base, ["川川 川の"] * 9, new_tokens=2).tokenizer
    model = build("tied", 503)
    before = model.get_input_embeddings().weight.detach().clone()
    hcb.resize_embeddings(model, base, extended)
    pieces = [base.token_to_id(f"<0x{byte:02X}>") for byte in "川".encode()]
    row = model.get_input_embeddings().weight[extended.token_to_id("川")]
    torch.testing.assert_close(row, before[pieces].mean(0))


def test_a_tokenizer_trained_anew_takes_rows_by_spelling(base):
    retrained = hcb.train(NEW_TEXT, 270, like=base).tokenizer
    model = build("untied", 503)
    before = model.get_input_embeddings().weight.detach().clone()
    hcb.resize_embeddings(model, base, retrained)
    after = model.get_input_embeddings().weight
    for token, index in retrained.get_vocab().items():
        old = base.token_to_id(token)
        pieces = [old] if old is not None else [p.id for p in base.model.tokenize(token)]
        torch.testing.assert_close(after[index], before[pieces].mean(0))
    assert model.config.eos_token_id == retrained.token_to_id("</s>") == 1


@pytest.mark.parametrize("kind", ["bias in a buffer", "untied with a bias"])
def test_an_added_token_without_a_row_gets_one(kind, base):
    old = copy.deepcopy(base)
    old.add_special_tokens(["<mask>"])
    pieces = [piece.id for piece in old.model.tokenize("<mask>")]
    for result in (hcb.extend(old, NEW_TEXT, 12), hcb.shrink(old, NEW_TEXT, 300)):
        model, new = build(kind, 503), result.tokenizer
        model.config.mask_token_id = 503
        before = logits(model, [5, 6])
        hcb.resize_embeddings(model, old, new)
        after = logits(model, [5, 6])
        assert after.shape[1] == new.get_vocab_size()
        assert model.config.mask_token_id == new.token_to_id("<mask>")
        torch.testing.assert_close(after[:, new.token_to_id("<pad>")], before[:, 502])
        torch.testing.assert_close(after[:, new.token_to_id("<mask>")], before[:, pieces].mean(1))


def test_whisper_keeps_its_timestamps_last(base):
    old = copy.deepcopy(base)
    old.add_tokens(["<|notimestamps|>", "<|0.00|>"])
    ids = {f"{role}_token_id": 501 for role in ("bos", "eos", "pad", "decoder_start")}
    heads = {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
    sizes = {**MODELS["bias in a buffer"][1], **heads}
    config = transformers.WhisperConfig(vocab_size=505, begin_suppress_tokens=None, **ids, **sizes)
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config.no_timestamps_token_id = 503
    longer, shorter = copy.deepcopy(old), hcb.shrink(old, NEW_TEXT, 300)
    longer.add_tokens(["word"])
    for new, padding in ((longer, None), (shorter, 64)):
        with pytest.raises(hcb.UsageError, match="as a timestamp"):
            hcb.resize_embeddings(model, old, new, pad_to_multiple_of=padding)
    hcb.resize_embeddings(model, old, shorter)
    assert (model.generation_config.no_timestamps_token_id, model.config.vocab_size) == (298, 300)


def test_mistakes(base, extended):
    model = build("tied", 503)
    with pytest.raises(hcb.UsageError, match="trained with first"):
        hcb.resize_embeddings(model, extended, base)
    with pytest.raises(hcb.UsageError, match="pad_to_multiple_of"):
        hcb.resize_embeddings(model, base, extended, pad_to_multiple_of=0)
    with pytest.raises(hcb.UsageError, match="transformers model"):
        hcb.resize_embeddings("gpt2", base, extended)


def test_distilgpt2_extended_gives_the_same_logits_and_generates(download):
    folder = download("distilbert/distilgpt2", "config.json", "tokenizer.json", "model.safetensors")
    old = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).eval()
    prompt = old("The lighthouse keeper said that", return_tensors="pt")
    before = logits(model, prompt["input_ids"][0].tolist())
    continuation = model.generate(**prompt, max_new_tokens=6)

    new = hcb.extend(old, NEW_TEXT, new_tokens=8, keep_ascii=True).to_transformers()
    hcb.resize_embeddings(model, old, new)
    prompt = new("The lighthouse keeper said that", return_tensors="pt")
    after = logits(model, prompt["input_ids"][0].tolist())
    assert after.shape[1] == len(new) == len(old) + 8
    torch.testing.assert_close(after[:, : len(old)], before)
    assert model.generate(**prompt, max_new_tokens=6).equal(continuation)
    prompt = new("річка камінь", return_tensors="pt")
    assert prompt["input_ids"].max() >= len(old)
    output = model.generate(**prompt, min_new_tokens=3, max_new_tokens=3)
    assert new.decode(output[0]).startswith("річка камінь")


def test_a_second_call_with_the_same_tokenizers_is_refused(base, extended):
    model = build("untied", 503)
    hcb.resize_embeddings(model, base, extended)
    with pytest.raises(hcb.UsageError, match="resized already"):
        hcb.resize_embeddings(model, base, extended)
    hcb.resize_embeddings(model, extended, base)
    assert model.config.vocab_size == 503
