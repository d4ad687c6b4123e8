"""Bases whose digit split transformers 5 replaces with GPT-2's."""

import json
import re
import shutil

import pytest
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, trainers

import hf_compress_bpe as hcb
from tests.support import bases

pytestmark = pytest.mark.filterwarnings("ignore::hf_compress_bpe.TokenizerWarning")

WORDS = ["öğrenci", "川の石", "नमक", "\t\t\t\t\t"]
TEXTS = [" 2019 २०१९ 2019\n".join(WORDS) * 20]
SPACED = "in    2024"


def trained(texts, number=r"\p{N}", size=1400):
    tokenizer = bases.byte_level(["a"], 256, specials=())
    if number:
        digits = pre_tokenizers.Split(Regex(number), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, tokenizer.pre_tokenizer])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def without_split(tokenizer, prefix=""):
    """As the GPT-2 class of transformers 5 leaves it."""

    def rebuild(document):
        document["pre_tokenizer"] = json.loads(pre_tokenizers.ByteLevel(False).__getstate__())
        document["model"]["continuing_subword_prefix"] = prefix

    return bases.edited(tokenizer, rebuild)


def learned(result, base):
    new = result.tokenizer.get_vocab().keys() - base.get_vocab().keys()
    return {result.tokenizer.decoder.decode([token]) for token in new}


def joined_numbers(tokens):
    return {token for token in tokens if re.search(r"[ \d]\d", token)}


@pytest.fixture(scope="module")
def original(real_text):
    return trained(real_text[:8])


@pytest.fixture
def folder(original, tmp_path):
    (folder := tmp_path / "base").mkdir()
    original.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    return folder


def auto(folder, **options):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder, **options)


def test_an_object_gets_its_split_back_and_keeps_what_the_user_added(original, folder, tmp_path):
    base = auto(folder, padding_side="left", split_special_tokens=True)
    base.add_tokens(["<tool>"])
    base.add_special_tokens({"pad_token": "<pad>"})
    base.chat_template = bases.CHAT_TEMPLATE
    base.backend_tokenizer.normalizer = normalizers.NFKC()
    before = base.backend_tokenizer.to_str()
    words = original.pre_tokenizer.pre_tokenize_str(SPACED)
    for result in (
        hcb.extend(base, TEXTS, 60),
        hcb.shrink(base, TEXTS, 400),
        hcb.train(TEXTS, 300, like=base),
    ):
        result.save_pretrained(tmp_path / "new", overwrite=True)
        new = auto(tmp_path / "new")
        assert new.backend_tokenizer.pre_tokenizer.pre_tokenize_str(SPACED) == words
        assert not joined_numbers(learned(result, base))
        assert (new.pad_token, new.padding_side) == ("<pad>", "left")
        assert (new.chat_template, new.split_special_tokens) == (bases.CHAT_TEMPLATE, True)
        assert new.tokenize("\uff21<tool>") == ["A", "<tool>"]
    assert base.backend_tokenizer.to_str() == before


def test_export_follows_the_file_too(folder, tmp_path):
    pytest.importorskip("gguf")
    assert hcb.export(auto(folder), tmp_path / "v.gguf", format="gguf")["split"] == "smollm"


@pytest.mark.parametrize("load", [auto, str])
def test_the_warning_says_that_the_file_wins(folder, load):
    with pytest.warns(hcb.TokenizerWarning, match="result follows tokenizer.json, which the model"):
        result = hcb.extend(load(folder), TEXTS, 5)
    assert result.record["settings"]["pipeline_from"] == "tokenizer.json"


def test_a_split_that_the_user_chose_stays(folder):
    base = auto(folder)
    base.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    result = hcb.extend(base, TEXTS, 60)
    assert result.tokenizer.encode("2019").tokens == ["Ġ", *"2019"]


def test_another_tokenizer_in_the_object_s_folder_is_not_mistaken_for_it(folder):
    base = auto(folder)
    bases.byte_level(["other"], 260, r"[\s\S]+").save(str(folder / "tokenizer.json"))
    assert len(hcb.extend(base, TEXTS, 5).tokenizer.pre_tokenizer.pre_tokenize_str("a b")) == 2


@pytest.mark.parametrize("route", ["bare", "files gone", "saved again"])
def test_without_the_file_digits_stay_apart_and_words_are_learned(folder, tmp_path, route):
    base = auto(folder)
    base.add_tokens([" 1999"])
    base.save_pretrained(tmp_path / "again")
    shutil.rmtree(folder)
    spec = {"bare": base.backend_tokenizer, "files gone": base}.get(route, tmp_path / "again")
    for result in (hcb.extend(spec, TEXTS, 60), hcb.train(TEXTS, 320, like=spec)):
        tokens = learned(result, base)
        assert not joined_numbers(tokens)
        assert {*WORDS[:3], "२", "\n\t\t\t\t"} <= tokens


def test_groups_of_three_stay_groups_of_three(real_text):
    base = without_split(trained([*real_text[:8], "100 " * 99], r"\p{N}{1,3}"))
    with pytest.warns(hcb.TokenizerWarning, match="probably lost a digit split"):
        tokens = learned(hcb.extend(base, ["x 7654321 " * 20], 4), base)
    assert {"765", "432"} <= tokens


@pytest.mark.parametrize("kind", ["joins digits", "too small to tell", "not from transformers"])
def test_a_base_that_lost_nothing_learns_numbers(real_text, original, kind):
    base = {
        "joins digits": lambda: without_split(trained(real_text[:8], None)),
        "too small to tell": lambda: without_split(trained(["river stone"], None, 270)),
        "not from transformers": lambda: without_split(original, prefix=None),
    }[kind]()
    assert " 2019" in learned(hcb.extend(base, TEXTS, 60), base)


@pytest.mark.slow
def test_smollm2_is_large_enough_to_tell_without_any_other_sign(download):
    path = download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json") / "tokenizer.json"
    base = Tokenizer.from_file(str(path))
    base.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert not joined_numbers(learned(hcb.extend(base, TEXTS, 60), base))
