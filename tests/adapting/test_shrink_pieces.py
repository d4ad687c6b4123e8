"""`shrink` of Unigram and WordPiece, and of any kind without a size."""

import random

import pytest
from tokenizers import Tokenizer, models

import hf_compress_bpe as hcb
from tests.support import bases
from tests.support.corpora import in_script, phrases_of


@pytest.fixture(scope="module")
def languages(real_text):
    latin = phrases_of(real_text[:6])
    return latin, in_script(latin[:300], "а"), in_script(latin[:300], "α")


@pytest.fixture(scope="module", params=["Unigram", "WordPiece"])
def base(request, languages):
    return bases.of_pieces(request.param, [text for each in languages for text in each], 1500)


def tokens_of(tokenizer, text):
    return list(map(tokenizer.id_to_token, tokenizer.encode(text).ids))


def test_without_a_size_the_text_is_divided_as_before(base, languages, tmp_path):
    from transformers import AutoTokenizer

    texts = languages[1][:40]
    result = hcb.shrink(base, texts, output=tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    for text in texts:
        expected = [result.id_map[index] for index in base.encode(text, "<mask>").ids]
        assert loaded(text, "<mask>")["input_ids"] == expected
    used = {token for text in texts for token in tokens_of(base, text)}
    others = loaded.get_vocab().keys() - used - {"<pad>", "<unk>", "<mask>"}
    assert all(len(token.removeprefix("##")) == 1 for token in others)
    assert "α" in base.get_vocab() and "α" not in others


@pytest.mark.parametrize("size", [None, 260])
def test_unseen_text_in_the_same_scripts_has_no_more_unknown_tokens(size, base, languages):
    new = hcb.shrink(base, [*languages[0][:5], *languages[1][:5]], size).tokenizer
    assert size in (None, new.get_vocab_size())
    rng, letters = random.Random(0), sorted(set("".join([*languages[0], *languages[1], "яé€"])))
    texts = [*languages[0][5:200], *("".join(rng.choices(letters, k=9)) for _ in range(500))]
    for text in texts:
        assert tokens_of(new, text).count("<unk>") <= tokens_of(base, text).count("<unk>"), text


def test_a_size_keeps_the_most_used_tokens(base, languages):
    texts = languages[0]
    kept = hcb.shrink(base, texts, 400).tokenizer.get_vocab()
    used = [token for text in texts for token in tokens_of(base, text)]
    words = {token: used.count(token) for token in set(used) if len(token.strip("#<>")) > 3}
    stay, go = ([n for token, n in words.items() if (token in kept) is on] for on in (True, False))
    assert min(stay) >= max(go)
    with pytest.raises(hcb.UsageError, match="at least"):
        hcb.shrink(base, texts, 20)


@pytest.mark.parametrize("make", [bases.byte_level, bases.sentencepiece_style])
def test_a_bpe_without_a_size_keeps_its_pieces_and_loses_no_text(make, real_text):
    base, texts = make(real_text[:8], 1500), [real_text[1][:900], real_text[2][:900]]
    new = hcb.shrink(base, texts).tokenizer
    assert new.get_vocab_size() < 1000
    assert all(tokens_of(new, text) == tokens_of(base, text) for text in texts)
    assert bases.round_trips(new, "Zoë 日本 " + real_text[-1][:2000])


def test_other_models_are_refused():
    for model in (
        models.WordLevel({"a": 0}, "a"),
        models.BPE({"a": 0}, [], end_of_word_suffix="@"),
    ):
        with pytest.raises(hcb.UsageError, match="Only Unigram, WordPiece"):
            hcb.shrink(Tokenizer(model), ["a b", "c"])


def test_text_that_the_base_cannot_read_is_named(base):
    with pytest.warns(hcb.TokenizerWarning, match="cannot read this text"):
        hcb.shrink(base, ["self 川の石", "山の水 return"])


def test_the_bases_class_stays(tmp_path):
    from transformers import AutoTokenizer, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "##b", "bb", "ab"]
    BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(tmp_path)
    hcb.shrink(tmp_path, ["AB a", "b"], output=tmp_path / "out")
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert isinstance(loaded, BertTokenizer) and loaded.tokenize("Ab BB") == ["ab", "b", "##b"]
