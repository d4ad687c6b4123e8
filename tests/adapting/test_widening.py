"""New tokens past the base's split: words with combining marks, and phrases."""

import json
import random

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.splits import GPT2
from tests.support import bases

HINDI = "किताब पानी दुनिया लड़की विद्यालय हिंदी सुंदर में की नहीं".split()  # noqa: SIM905
PHRASES = ["in the end", "one of the", "as well as", "is 42 of", "Note: so it", "done. And so"]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def made_of(parts, seed, documents=40):
    rng = random.Random(seed)
    return [f"{n} " + " ".join(rng.choices(parts, k=40)) for n in range(documents)]


def length(tokenizer, texts):
    return sum(len(bases.ids_of(tokenizer, text)) for text in texts)


def old_tokens_only(result, base):
    """The result's split, with the base's model."""
    tokenizer = bases.edited(result.tokenizer, lambda _: None)
    tokenizer.model = base.model
    return tokenizer


@pytest.fixture(scope="module", params=[None, LLAMA3], ids=["gpt2", "llama3"])
def base(request, real_text):
    return bases.byte_level(real_text[:3], pattern=request.param)


def test_marks_are_mended_and_other_text_is_encoded_as_before(base, real_text, tmp_path):
    result = hcb.extend(base, made_of(HINDI, 0), 90, output=tmp_path)
    assert "it was mended" in result.summary()
    assert all(len(bases.ids_of(result.tokenizer, f" {word}")) == 1 for word in HINDI)
    for text in (real_text[-1][:5000], "Zoë's 日本, 12345 — “x”\r\n\n  y"):
        assert bases.ids_of(old_tokens_only(result, base), text) == bases.ids_of(base, text)
    assert bases.round_trips(result.tokenizer, made_of(HINDI, 1)[0])


def test_the_split_can_be_kept_and_is_then_named_as_the_limit(base):
    with pytest.warns(hcb.TokenizerWarning, match="split is the limit.*keep_split"):
        result = hcb.extend(base, made_of(HINDI, 0), 900, keep_split=True)
    splits = (json.loads(each.to_str())["pre_tokenizer"] for each in (base, result.tokenizer))
    assert next(splits) == next(splits)
    assert len(bases.ids_of(result.tokenizer, " विद्यालय")) > 1


def test_text_without_marks_leaves_the_split_alone(base):
    result = hcb.extend(base, made_of(["річка", "камінь", "ліс"], 0), 20)
    assert result.tokenizer.pre_tokenizer.__getstate__() == base.pre_tokenizer.__getstate__()
    assert "marks" not in result.summary()


def test_a_class_that_would_discard_the_split_keeps_the_bases(real_text, tmp_path):
    from transformers import AutoTokenizer, Qwen2Config, Qwen2Tokenizer

    model = json.loads(bases.byte_level(real_text[:3]).to_str())["model"]
    merges = list(map(tuple, model["merges"]))
    Qwen2Tokenizer(vocab=model["vocab"], merges=merges).save_pretrained(tmp_path / "base")
    Qwen2Config().save_pretrained(tmp_path / "base")
    result = hcb.extend(tmp_path / "base", made_of(HINDI, 0), 60, output=tmp_path / "new")
    assert result.record["changes"]["cost_of_cut_marks"] > 0.2
    assert "would discard" in result.summary()
    Qwen2Config().save_pretrained(tmp_path / "new")
    text = made_of(HINDI, 1)[0]
    loaded = AutoTokenizer.from_pretrained(tmp_path / "new")
    assert loaded(text)["input_ids"] == bases.ids_of(result.tokenizer, text)
    with pytest.raises(hcb.UsageError, match="needs a split of its own"):
        hcb.extend(tmp_path / "base", made_of(PHRASES, 0), 20, phrases=True)


@pytest.mark.parametrize("kind", [None, LLAMA3, GPT2.pattern, "sentencepiece"])
def test_phrases_keep_to_the_rules_of_compact(kind, real_text):
    texts, test = made_of(PHRASES, 0), made_of(PHRASES, 1)
    is_bytes = kind != "sentencepiece"
    base = bases.byte_level(real_text[:3], pattern=kind) if is_bytes else None
    base = base or bases.sentencepiece_style(real_text[:3])
    result = hcb.extend(base, texts, 40, phrases=True)
    new, words = result.tokenizer, hcb.extend(base, texts, 10).tokenizer
    assert length(new, test) < 0.7 * length(words, test)
    assert "not mid-sentence" in result.summary()
    assert bases.round_trips(new, test[0])
    for text in (real_text[-1][:5000], test[0]):
        assert bases.ids_of(old_tokens_only(result, base), text) == bases.ids_of(base, text)
    for token in new.get_vocab().keys() - base.get_vocab().keys():
        text = token.replace("Ġ", " ").replace("▁", " ")
        assert len(text) <= 28 and not any(gap in text for gap in (": ", ". ", "s 4")), text


def test_phrases_come_after_the_words_that_the_base_lacks(base):
    rng = random.Random(0)
    words = ["".join(rng.choices("абвгде", k=rng.randint(3, 6))) + "ів" for _ in range(60)]
    texts, test = made_of(words, 0, 200), made_of(words, 1)
    plain, phrased = (hcb.extend(base, texts, 250, phrases=on) for on in (False, True))
    assert phrased.record["changes"]["merges_added"] == 250
    assert length(phrased.tokenizer, test) <= length(plain.tokenizer, test)


def test_phrases_need_another_split(base):
    with pytest.raises(hcb.UsageError, match="changes the split"):
        hcb.extend(base, made_of(PHRASES, 0), 5, phrases=True, keep_split=True)
