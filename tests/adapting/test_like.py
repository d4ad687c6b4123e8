import json
import random

import pytest
from tokenizers import AddedToken, Tokenizer, processors

import hf_compress_bpe as hcb
from tests.support import bases

WORDS = "річка і камінь, ліс і вода. Гора 2024 року!\n камінь<tool>річка</s>".split(" ")  # noqa: SIM905
TEXTS = [" ".join(random.Random(seed).choices(WORDS, k=40)) for seed in range(20)]


@pytest.mark.parametrize("kind", ["byte-level", "prepend", "metaspace"])
def test_everything_but_the_vocabulary_stays(kind, real_text, tmp_path):
    from transformers import AutoTokenizer

    if kind == "byte-level":
        old = bases.with_template(bases.byte_level(real_text[:3]))
    else:
        old = bases.with_template(bases.sentencepiece_style(real_text[:3], 700, kind != "prepend"))
    result = hcb.train(TEXTS, 300, like=old, output=tmp_path)
    new = AutoTokenizer.from_pretrained(tmp_path)

    before, after = (json.loads(t.backend_tokenizer.to_str()) for t in (old, new))
    for part in ("normalizer", "pre_tokenizer", "decoder"):
        assert after[part] == before[part]
    assert len(new) == 300
    assert "self" in old.get_vocab() and "self" not in new.get_vocab()
    tokens = new.convert_ids_to_tokens(new("річка<tool></s>")["input_ids"])
    assert (tokens[0], *tokens[-2:]) == ("<s>", "<tool>", "</s>")
    assert (new.chat_template, new.model_max_length) == (bases.CHAT_TEMPLATE, 777)
    assert len(new.tokenize("ліс і камінь")) < len(old.tokenize("ліс і камінь")) / 3
    assert not [token for token in new.get_vocab() if "▁" in token.lstrip("▁")]
    assert bases.round_trips(result.tokenizer, "unseen Zoë 日本\x04\n")


@pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")
@pytest.mark.parametrize("metaspace", [False, True])
def test_a_sentencepiece_style_base_needs_no_option(metaspace, real_text, cli, tmp_path):
    base = bases.with_template(bases.sentencepiece_style(real_text[:3], metaspace=metaspace))
    base.save_pretrained(tmp_path / "base")
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in real_text))
    options = ["--like", tmp_path / "base", "--vocab-size", 1500, "--output", tmp_path / "o"]
    outcome = cli("train", tmp_path / "rows.jsonl", *options)
    assert outcome.code == 0, outcome.stderr
    new = Tokenizer.from_file(str(tmp_path / "o/tokenizer.json"))
    assert new.get_vocab_size() == 1500 and bases.round_trips(new, real_text[-1])
    assert not bases.unreachable(new, [a + b for a, b in bases.merges_of(new)])


def test_frequency_gives_the_merges_of_train_new_from_iterator(real_text):
    old = bases.with_template(bases.byte_level(real_text[:2]))
    texts = real_text[2:5]
    theirs = old.train_new_from_iterator(texts, 500, show_progress=False).backend_tokenizer
    ours = hcb.train(texts, 502, like=old, preset="classic").tokenizer  # <tool> and <|pad|> too
    assert bases.merges_of(ours) == bases.merges_of(theirs)


def test_roberta_ids_and_token_flags_follow(real_text):
    old = bases.byte_level(real_text[:2])
    old.add_special_tokens([AddedToken("<mask>", lstrip=True, special=True)])
    old.post_processor = processors.RobertaProcessing(("</s>", 601), ("<s>", 600))
    new = hcb.train(TEXTS, 280, like=old).tokenizer
    assert new.encode(" <mask>").ids == [0, 2, 1]


def test_special_tokens_that_only_the_class_or_config_names(download, real_text, tmp_path):
    gpt2 = download("openai-community/gpt2", "tokenizer.json", "config.json")
    assert hcb.train(TEXTS, 280, like=gpt2).to_transformers().eos_token_id == 0

    bases.byte_level(real_text[:2]).save(str(tmp_path / "tokenizer.json"))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": {"__type": "AddedToken", "content": "<pad>"},
        "extra_special_tokens": ["<image>"],
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    result = hcb.train(TEXTS, 280, like=tmp_path)
    assert result.config == {
        "pad_token": "<pad>",
        "additional_special_tokens": ["<image>"],
        "merge_rules": {"whole_characters": True, "min_documents": 3},
    }
    assert result.tokenizer.encode("<pad><image>").ids == [2, 3]
