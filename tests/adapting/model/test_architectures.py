"""Tiny models of many architectures grow and shrink. Each is right, or refused and untouched.

The reference knows nothing of how a model is resized. It runs the model, and loads it again.
"""

import copy
import os

import pytest

import hf_compress_bpe as hcb

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tests.support.architectures import ROWS, every_class, tiny  # noqa: E402

RIGHT = """
    AlbertForMaskedLM BartForConditionalGeneration BertForMaskedLM BertForSequenceClassification
    BigBirdForMaskedLM BloomForCausalLM CodeGenForCausalLM CohereForCausalLM DebertaV2ForMaskedLM
    DeepseekV4ForCausalLM DistilBertForMaskedLM ElectraForMaskedLM FalconForCausalLM
    Gemma2ForCausalLM Gemma3ForConditionalGeneration GPT2LMHeadModel GPTJForCausalLM
    GPTNeoXForCausalLM LlamaForCausalLM LlavaForConditionalGeneration MambaForCausalLM
    MarianMTModel MixtralForCausalLM MllamaForConditionalGeneration MobileBertForMaskedLM
    ModernBertForMaskedLM MPNetForMaskedLM MptForCausalLM MT5ForConditionalGeneration
    OPTForCausalLM Phi3ForCausalLM PhiForCausalLM Qwen2ForCausalLM Qwen3MoeForCausalLM
    RobertaForMaskedLM T5ForConditionalGeneration T5GemmaForConditionalGeneration
    XLMRobertaForTokenClassification XLMWithLMHeadModel
""".split()  # noqa: SIM905
# Set ARCHITECTURES=all to try every class of transformers that a tiny model can be made of.
TRIED = every_class() if os.environ.get("ARCHITECTURES") == "all" else RIGHT


@pytest.fixture(scope="module")
def tokenizers(real_text):
    base = hcb.train(real_text[:3], ROWS, reserved_tokens=4, preset="classic").tokenizer
    grown = hcb.extend(base, ["річка камінь " * 50, *real_text[8:]], 40).tokenizer
    assert (base.get_vocab_size(), grown.get_vocab_size()) == (ROWS, ROWS + 40)
    return base, {"grow": grown, "shrink": hcb.shrink(base, real_text[6:8], 450).tokenizer}


def run(model, ids):
    row = torch.tensor([[0, *ids, 2]])
    decoding = {"decoder_input_ids": row} if model.config.is_encoder_decoder else {}
    torch.manual_seed(0)
    with torch.no_grad():
        return model(input_ids=row, **decoding)[0]


def state_of(model):
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    return tensors, model.config.to_json_string(), str(model)


def assert_unchanged(model, state):
    tensors, *described = state_of(model)
    assert described == list(state[1:]) and tensors.keys() == state[0].keys()
    assert all(torch.equal(tensor, state[0][name]) for name, tensor in tensors.items())


def assert_right(base, model, old, new, folder):
    shared = sorted(old.get_vocab().keys() & new.get_vocab().keys(), key=old.token_to_id)
    old_ids, new_ids = (list(map(each.token_to_id, shared)) for each in (old, new))
    before, after = run(copy.deepcopy(base), old_ids[9::17]), run(model, new_ids[9::17])
    if before.shape[-1] == ROWS:
        assert after.shape[-1] == new.get_vocab_size()
        before, after = before[..., old_ids], after[..., new_ids]
    torch.testing.assert_close(after, before, atol=1e-4, rtol=1e-4)
    highest = list(range(new.get_vocab_size()))[-40:]
    model.save_pretrained(folder)
    torch.testing.assert_close(
        run(type(model).from_pretrained(folder), highest), run(model, highest)
    )


@pytest.mark.parametrize("change", ["grow", "shrink"])
@pytest.mark.parametrize("name", TRIED)
def test_right_or_refused(name, change, tokenizers, tmp_path):
    try:
        base = tiny(name)
        assert run(copy.deepcopy(base), range(9, 40)).isfinite().all()
        base.save_pretrained(tmp_path / "base")
        type(base).from_pretrained(tmp_path / "base")
    except Exception:
        if name in RIGHT:
            raise
        pytest.skip("no tiny model of this class runs")
    old, new = tokenizers[0], tokenizers[1][change]
    model = copy.deepcopy(base)
    state = state_of(model)
    try:
        hcb.resize_embeddings(model, old, new)
    except hcb.UsageError as refusal:
        assert name not in RIGHT, refusal
        assert_unchanged(model, state)
        pytest.xfail(str(refusal))
    assert_right(base, model, old, new, tmp_path / "new")


@pytest.mark.parametrize("change", ["grow", "shrink"])
def test_a_table_of_another_length_is_refused(change, tokenizers):
    model = tiny("Gemma3nForCausalLM", vocab_size_per_layer_input=ROWS - 1)
    state = state_of(model)
    with pytest.raises(hcb.UsageError, match="would (no longer run|change).* It is unchanged"):
        hcb.resize_embeddings(model, tokenizers[0], tokenizers[1][change])
    assert_unchanged(model, state)


@pytest.mark.parametrize("change", ["grow", "shrink"])
def test_a_model_that_computes_with_ids_is_refused(change, tokenizers):
    class Hashing(transformers.LlamaForCausalLM):
        def forward(self, input_ids, **options):
            embedded = self.model.embed_tokens(input_ids) + (input_ids % 7 / 100)[..., None]
            return super().forward(inputs_embeds=embedded, **options)

    model = Hashing(tiny("LlamaForCausalLM").config)
    with pytest.raises(hcb.UsageError, match="its logits would change"):
        hcb.resize_embeddings(model, tokenizers[0], tokenizers[1][change])
    assert model.training and model.config.vocab_size == ROWS


def test_other_sizes_that_equal_the_vocabulary_stay(tokenizers, tmp_path):
    base = tiny("GPT2LMHeadModel", n_positions=ROWS, n_inner=ROWS)
    hcb.resize_embeddings(model := copy.deepcopy(base), tokenizers[0], tokenizers[1]["shrink"])
    assert_right(base, model, tokenizers[0], tokenizers[1]["shrink"], tmp_path)


def test_untied_weights_under_a_config_that_says_tied(tokenizers, tmp_path):
    base = tiny("LlamaForCausalLM", tie_word_embeddings=False)
    base.config.tie_word_embeddings = True
    hcb.resize_embeddings(model := copy.deepcopy(base), tokenizers[0], tokenizers[1]["grow"])
    assert_right(base, model, tokenizers[0], tokenizers[1]["grow"], tmp_path)
    assert torch.equal(model.model.embed_tokens.weight[:ROWS], base.model.embed_tokens.weight)
    assert not model.config.tie_word_embeddings


@pytest.mark.parametrize(
    "options",
    [
        {"modules_to_save": ["embed_tokens", "lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"trainable_token_indices": [5, 6]},
        {},
    ],
)
def test_peft(options, tokenizers):
    import peft

    config = peft.LoraConfig(
        **{"target_modules": ["q_proj"], "init_lora_weights": False, **options}
    )
    model = peft.get_peft_model(tiny("LlamaForCausalLM"), config)
    old, new = tokenizers[0], tokenizers[1]["grow"]
    before, state = run(model, [5, 6]), state_of(model)
    if options:
        with pytest.raises(hcb.UsageError, match="merge_and_unload"):
            hcb.resize_embeddings(model, old, new)
        assert_unchanged(model, state)
        model = model.merge_and_unload()
    hcb.resize_embeddings(model, old, new)
    torch.testing.assert_close(run(model, [5, 6])[..., :ROWS], before, atol=1e-4, rtol=1e-4)


def test_a_model_that_overflows_is_refused(tokenizers):
    model = tiny("LlamaForCausalLM")
    model.model.layers[0].mlp.up_proj.weight.data *= 1e6
    with pytest.raises(hcb.UsageError, match="not numbers.* float16"):
        hcb.resize_embeddings(model.half(), tokenizers[0], tokenizers[1]["grow"])
