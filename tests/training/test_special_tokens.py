"""What a chat model needs from its tokenizer."""

import pytest
from transformers import AutoTokenizer

import hf_compress_bpe as hcb
from tests.support import bases

pytestmark = pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello."},
]
RENDERED = (
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
    "<|im_start|>assistant\nHello.<|im_end|>\n"
)


@pytest.fixture
def loaded(real_text, tmp_path):
    def load(**options):
        hcb.train(real_text[:6], 500, output=tmp_path, overwrite=True, **options)
        tokenizer = AutoTokenizer.from_pretrained(tmp_path)
        assert len(tokenizer) == 500
        return tokenizer

    return load


@pytest.mark.parametrize("preset", ["standard", "compact"])
def test_a_preset_pads_with_a_token_of_its_own(loaded, preset):
    tokenizer = loaded(preset=preset)
    assert (tokenizer.eos_token_id, tokenizer.pad_token_id) == (0, 1)
    assert tokenizer("a").input_ids == [tokenizer.convert_tokens_to_ids("a")]


@pytest.mark.parametrize("add_bos", [False, True])
@pytest.mark.parametrize("preset", [None, "standard"])
def test_chatml(loaded, preset, add_bos):
    tokenizer = loaded(preset=preset, chat="chatml", add_bos=add_bos)
    start = "<|endoftext|>" * add_bos
    assert tokenizer.eos_token == "<|im_end|>" != tokenizer.pad_token
    assert tokenizer.apply_chat_template(CHAT, tokenize=False) == start + RENDERED
    prompt = tokenizer.apply_chat_template(CHAT[:2], tokenize=False, add_generation_prompt=True)
    assert prompt == start + RENDERED.removesuffix("Hello.<|im_end|>\n")
    ids = tokenizer.apply_chat_template(CHAT)["input_ids"]
    assert tokenizer.decode(ids) == start + RENDERED
    assert ids.count(tokenizer.eos_token_id) == 3


def test_the_roles_keep_low_ids_among_many_tokens(loaded):
    tokenizer = loaded(
        preset="standard", bos_token="<s>", fim=True, reserved_tokens=100, model_max_length=4096
    )
    assert {tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id} == {0, 1, 2}
    text = "<|fim_prefix|><|fim_middle|><|fim_suffix|><|reserved_0|><|reserved_99|>"
    assert tokenizer(text).input_ids == [3, 4, 5, 6, 105]
    assert tokenizer.decode([3, 105], skip_special_tokens=True) == ""
    assert tokenizer.model_max_length == 4096


@pytest.mark.parametrize("token", ["<s>", "$start: here"])
def test_add_bos(loaded, token):
    tokenizer = loaded(add_bos=True, bos_token=token)
    assert tokenizer.decode(tokenizer("a").input_ids) == token + "a"
    assert tokenizer.decode(tokenizer("a", "b").input_ids) == f"{token}a{token}b"
    assert tokenizer.decode(tokenizer("a", add_special_tokens=False).input_ids) == "a"


def test_like_takes_further_tokens(loaded, real_text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    hcb.train(real_text[:3], 300, split="gpt2", bos_token="<s>", add_bos=True, output=folder)
    options = {"special_tokens": ["<tool>", "<s>"], "chat": "chatml", "reserved_tokens": 1}
    tokenizer = loaded(like=folder, **options)
    expected = ["<|endoftext|>", "<s>", "<|pad|>", "<tool>", "<|im_end|>", "<|im_start|>"]
    assert tokenizer.convert_ids_to_tokens(range(7)) == [*expected, "<|reserved_0|>"]
    assert tokenizer("<tool>").input_ids == [1, 3]
    assert tokenizer.apply_chat_template(CHAT, tokenize=False) == "<s>" + RENDERED
    assert tokenizer.eos_token_id != tokenizer.pad_token_id
    assert tokenizer.decode(tokenizer("<think>").input_ids, skip_special_tokens=True) == "<think>"
    assert loaded(like=folder).pad_token == "<|pad|>"
    assert loaded(like=bases.byte_level(real_text[:3]), fim=True)("<|fim_middle|>").input_ids == [4]


def test_a_template_whose_markers_are_not_tokens_is_refused(loaded):
    template = "{% for m in messages %}<|user|>[INST]{{ m.content }}<|end|>{% endfor %}"
    with pytest.raises(hcb.UsageError, match=r"not tokens: <\|user\|>, \[INST\]\. "):
        loaded(chat_template=template, special_tokens=["<|end|>"])
    loaded(chat_template=template, special_tokens=["<|end|>", "<|user|>", "[INST]"])


def test_another_end_token_than_chatmls_gets_a_warning(loaded):
    with pytest.warns(hcb.TokenizerWarning, match="turns will not end"):
        assert loaded(chat="chatml", eos_token="<|endoftext|>").eos_token == "<|endoftext|>"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chat": "llama"}, "chat must be chatml"),
        ({"reserved_tokens": -1}, "reserved_tokens must be"),
        ({"reserved_tokens": 400}, "Ask for at least 658"),
        ({"added_tokens": "<a>"}, "added_tokens must be a list"),
        ({"added_tokens": ["<é>"]}, "would be garbled"),
        ({"added_tokens": ["<|pad|>"]}, "is a special token"),
        ({"masked_lm": True, "chat": "chatml"}, "does not chat"),
        ({"masked_lm": True, "eos_token": ""}, "needs an end token"),
        ({"masked_lm": True, "like": "gpt2"}, "Leave out masked_lm"),
        ({"model_max_length": 0}, "model_max_length must be"),
        ({"add_bos": True, "eos_token": None}, "needs a start token"),
        ({"like": "gpt2", "preset": "compact"}, "Use preset='standard'"),
    ],
)
def test_refusals(loaded, options, message):
    with pytest.raises(hcb.UsageError, match=message):
        loaded(**options)


@pytest.mark.parametrize("preset", ["standard", "unigram"])
def test_masked_lm(loaded, preset):
    tokenizer = loaded(masked_lm=True, preset=preset)
    pair = tokenizer(["a [MASK]", "a"], ["b", "b"], padding=True, return_special_tokens_mask=True)
    assert list(map(tokenizer.convert_ids_to_tokens, pair.input_ids)) == [
        ["[CLS]", "a", "[MASK]", "[SEP]", "b", "[SEP]"],
        ["[CLS]", "a", "[SEP]", "b", "[SEP]", "[PAD]"],
    ]
    assert pair.keys() == {"input_ids", "attention_mask", "special_tokens_mask"}
    assert pair.special_tokens_mask[1] == [1, 0, 1, 0, 1, 1]
    roles = [getattr(tokenizer, f"{role}_token") for role in ("cls", "sep", "mask", "pad")]
    assert roles == ["[CLS]", "[SEP]", "[MASK]", "[PAD]"]
    assert tokenizer.decode(tokenizer("a b").input_ids, skip_special_tokens=True) == "a b"


def test_masked_lm_with_other_spellings(loaded):
    tokenizer = loaded(masked_lm=True, bos_token="<s>", eos_token="</s>")
    assert tokenizer.decode(tokenizer("a", "b").input_ids) == "<s>a</s>b</s>"


@pytest.mark.filterwarnings("default:.*which was counted as words")
def test_shards_serve_chat_and_masked_models(real_text, tmp_path):
    texts, added = real_text[:6], {"added_tokens": ["logging"]}
    hcb.count(texts, tmp_path / "a.parquet", **added)
    for options in ({"masked_lm": True, **added}, {"chat": "chatml", **added}):
        both = [hcb.train(data, 500, **options) for data in (texts, tmp_path / "a.parquet")]
        assert both[0].tokenizer.to_str() == both[1].tokenizer.to_str()
    hcb.count([*texts, "<think>"], tmp_path / "b.parquet")
    with pytest.warns(hcb.TokenizerWarning, match="holds <think>, which was counted as words"):
        hcb.train(tmp_path / "b.parquet", 500, chat="chatml")


@pytest.mark.parametrize("tag", ["{%- generation%}", "{%generation -%}", "{%+\n\tgeneration %}"])
def test_a_template_may_mark_the_assistant_as_transformers_allows(loaded, tag):
    tokenizer = loaded(chat_template=tag + "{{ 'a generation ' }}{%endgeneration%}")
    assert tokenizer.apply_chat_template(CHAT, tokenize=False) == "a generation "


def test_a_template_of_ones_own_gets_only_the_tags_that_it_uses(loaded):
    tokenizer = loaded(chat="chatml", chat_template="{{ '<|im_start|><think>' }}")
    assert tokenizer.get_added_vocab().keys() & {"<think>", "<tool_call>"} == {"<think>"}
