import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

import hf_compress_bpe as hcb
from tests.support import bases
from tests.support.corpora import prose, telling_text

tiktoken = pytest.importorskip("tiktoken")


def load_export(path):
    rest = json.loads(path.with_name(path.name + ".json").read_text())
    lines = map(bytes.split, path.read_bytes().splitlines())
    return tiktoken.Encoding(
        "test",
        pat_str=rest["pat_str"],
        mergeable_ranks={base64.b64decode(token): int(rank) for token, rank in lines},
        special_tokens=rest["special_tokens"],
    )


def from_merges(merges, **flags):
    tokens = dict.fromkeys([*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)])
    tokenizer = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, merges, **flags))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer


@pytest.fixture(scope="module")
def base(real_text):
    return bases.byte_level(real_text[:4])


@pytest.mark.parametrize("pattern", [None, r"\p{N}{1,3}|[^\p{N}\r\n]+[\r\n]*|[\r\n]+"])
def test_ids_are_identical(real_text, tmp_path, pattern):
    tokenizer = bases.byte_level(real_text[:4], 1000, pattern)
    hcb.export(tokenizer, tmp_path / "ranks")
    encoding = load_export(tmp_path / "ranks")
    for text in [*real_text[4:8], "<s>Zoë 日本</s> 1234567"]:
        assert encoding.encode(text, allowed_special="all") == tokenizer.encode(text).ids


@pytest.mark.parametrize("letters", ["etaoinshrdlu", "कमलनरािीेु्\u200d", "กนรมาเิี่้ั"])
def test_the_default_gives_identical_ids(letters, real_text, tmp_path):
    result = hcb.train([*real_text[:9], *prose(0, 20, letters)], 1000)
    hcb.export(result, tmp_path / "ranks")
    encoding = load_export(tmp_path / "ranks")
    assert (r"\p{M}" in encoding._pat_str) != letters.isascii()
    for text in [*real_text[-3:], *prose(1, 3, letters), telling_text(0, 5000), "a<|pad|>"]:
        assert encoding.encode(text, allowed_special="all") == result.tokenizer.encode(text).ids


@pytest.mark.slow
def test_gpt2(download, real_text, tmp_path, cli):
    path = download("openai-community/gpt2", "tokenizer.json") / "tokenizer.json"
    outcome = cli("export", path, "--format", "tiktoken", "--output", tmp_path / "r", "--json")
    assert json.loads(outcome.stdout)["special_tokens"] == {"<|endoftext|>": 50256}
    expected = Tokenizer.from_file(str(path)).encode(real_text[1]).ids
    assert load_export(tmp_path / "r").encode(real_text[1]) == expected


def test_an_empty_token_keeps_its_id(base, real_text, tmp_path):
    def add_empty(document):
        document["model"]["vocab"][""] = 600

    tokenizer = bases.edited(base, add_empty)
    hcb.export(tokenizer, tmp_path / "ranks")
    encoding = load_export(tmp_path / "ranks")
    assert (encoding.decode([600]), encoding.n_vocab) == ("", 603)
    assert encoding.encode(real_text[5]) == tokenizer.encode(real_text[5]).ids


def swap_two_ids(document):
    vocab = document["model"]["vocab"]
    first, second = ("".join(merge) for merge in document["model"]["merges"][:2])
    vocab[first], vocab[second] = vocab[second], vocab[first]


def then_digits(document):
    digits = {"type": "Digits", "individual_digits": True}
    steps = [digits, document["pre_tokenizer"]]
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (swap_two_ids, "merge order"),
        (then_digits, "Digits"),
        (lambda d: d.update(normalizer={"type": "NFC"}), "NFC"),
        (lambda d: d["pre_tokenizer"].update(add_prefix_space=True), "adds a space"),
        (lambda d: d["model"].update(dropout=0.1), "dropout"),
        (lambda d: d["model"]["vocab"].pop("Ā"), "1 of the 256 bytes"),
        (lambda d: d["added_tokens"][0].update(lstrip=True), "lstrip"),
        (lambda d: d["added_tokens"][1].update(content="<s>>"), "starts with"),
    ],
)
def test_refusals_say_why_and_write_nothing(base, tmp_path, change, reason):
    with pytest.raises(hcb.UsageError, match=reason):
        hcb.export(bases.edited(base, change), tmp_path / "ranks")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [(r"\p{L}+", "drops the rest"), (r"\p{N}{1,3}+|\P{N}+", "possessive")],
)
def test_regexes_that_the_engines_read_differently(tmp_path, pattern, reason):
    with pytest.raises(hcb.UsageError, match=reason):
        hcb.export(bases.byte_level(["ab 1234"], 260, pattern), tmp_path / "ranks")


def test_other_refusals(base, real_text, tmp_path):
    with pytest.raises(hcb.UsageError, match="merges characters"):
        hcb.export(bases.sentencepiece_style(real_text[:2]), tmp_path / "ranks")
    with pytest.raises(hcb.UsageError, match="never build.*'abc'"):
        hcb.export(from_merges([("b", "c"), ("a", "b"), ("ab", "c")]), tmp_path / "ranks")
    with pytest.raises(hcb.UsageError, match="format must be"):
        hcb.export(base, tmp_path / "ranks", format="onnx")
    hcb.export(base, tmp_path / "ranks")
    with pytest.raises(hcb.UsageError, match="overwrite"):
        hcb.export(base, tmp_path / "ranks")
    hcb.export(base, tmp_path / "ranks", overwrite=True)


def test_a_tokenizer_converted_from_tiktoken_goes_back(tmp_path):
    merges = [("b", "c"), ("a", "b"), ("a", "bc"), ("ab", "c")]
    tokenizer = from_merges(merges, ignore_merges=True)
    hcb.export(tokenizer, tmp_path / "ranks")
    assert load_export(tmp_path / "ranks").encode("abcd") == tokenizer.encode("abcd").ids


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=3, max_size=8),
    st.lists(st.text("abc", max_size=12), min_size=30, max_size=30),
)
def test_any_merge_list_is_refused_or_identical(tmp_path_factory, picks, texts):
    tokens, merges = list("abc"), []
    for left, right in picks:
        merges.append((tokens[left % len(tokens)], tokens[right % len(tokens)]))
        tokens.append("".join(merges[-1]))
    tokenizer, path = from_merges(merges), tmp_path_factory.mktemp("export") / "ranks"
    try:
        hcb.export(tokenizer, path)
    except hcb.UsageError:
        assert bases.unreachable(tokenizer, tokens) or len(set(tokens)) < len(tokens)
        return
    encoding = load_export(path)
    for text in (*texts, *tokens, *(token + "c" for token in tokens)):
        assert encoding.encode(text) == tokenizer.encode(text).ids
