import itertools
import json

import pytest
from tokenizers import Tokenizer

import hf_compress_bpe as hcb
from tests.support import bases

ODD_TEXTS = ["plain Zoë 日本 text\n", "a\x04\x00b\r\n\t", "QUIZ ~ `jinx` 90 % ^"]


@pytest.fixture(scope="module", params=["byte-level", "sentencepiece"])
def base(request, real_text):
    build = bases.byte_level if request.param == "byte-level" else bases.sentencepiece_style
    return bases.with_template(build(real_text[:8], 1500))


def keeping(tokenizer, kept):
    def drop(document):
        model = document["model"]
        model["vocab"] = {token: i for token, i in model["vocab"].items() if token in kept}
        model["merges"] = [m for m in model["merges"] if {*m, "".join(m)} <= kept]

    return bases.edited(tokenizer, drop)


def test_the_guarantees(base, real_text, tmp_path):
    from transformers import AutoTokenizer

    result = hcb.shrink(base, real_text[-3:-1], 600, output=tmp_path)
    old, new = base.backend_tokenizer, result.tokenizer
    assert sorted(new.get_vocab().values()) == list(range(600))
    assert all(bases.round_trips(new, text) for text in [*ODD_TEXTS, real_text[-1]])
    ordinary = [t for t in new.get_vocab() if not t.startswith("<")]
    assert bases.unreachable(new, ordinary) == bases.unreachable(old, ordinary) == []

    saved = json.loads((tmp_path / "id_map.json").read_text())
    assert saved["format_version"] == 1
    assert {int(key): value for key, value in saved["old_to_new"].items()} == result.id_map
    assert all(old.id_to_token(a) == new.id_to_token(b) for a, b in result.id_map.items())

    loaded = AutoTokenizer.from_pretrained(tmp_path)
    text = "self<tool></s>"
    assert loaded(text)["input_ids"] == [result.id_map[i] for i in base(text)["input_ids"]]
    assert loaded.chat_template == bases.CHAT_TEMPLATE

    first = keeping(old, {token for token, index in old.get_vocab().items() if index < 600})
    assert len(bases.ids_of(new, real_text[-1])) < len(bases.ids_of(first, real_text[-1]))


def test_text_that_fits_keeps_its_pieces(base, real_text):
    text = real_text[1][3000:3300]
    result = hcb.shrink(base, [text, text], 500)
    assert result.tokenizer.encode(text).tokens == base.backend_tokenizer.encode(text).tokens


def test_the_smallest_size_is_named_and_lossless(base):
    with pytest.raises(hcb.UsageError, match=r"at least (259|261)") as refusal:
        hcb.shrink(base, ["a b", "c"], 100)
    least = int(str(refusal.value).split()[-1].rstrip("."))
    smallest = hcb.shrink(base, ["a b", "c"], least).tokenizer
    assert all(bases.round_trips(smallest, text) for text in ODD_TEXTS)
    with pytest.raises(hcb.UsageError, match="only 1,50.*extend"):
        hcb.shrink(base, ["a b", "c"], 5000)


@pytest.mark.parametrize("extra", [1, 3, 5])
def test_no_other_choice_is_better_on_a_small_case(extra):
    base = bases.byte_level(["moss fern oak"], 300, specials=())
    text = "moss" + " fern" * 5 + " oak" * 3
    merged = {"".join(merge) for merge in bases.merges_of(base)}
    alphabet = base.get_vocab().keys() - merged
    best = min(
        len(bases.ids_of(keeping(base, alphabet | set(choice)), text))
        for choice in itertools.combinations(merged, extra)
    )
    shrunk = hcb.shrink(base, [text, text], 256 + extra).tokenizer
    assert len(bases.ids_of(shrunk, text)) == best


def test_gpt2_command(download, tmp_path, cli):
    folder = download("openai-community/gpt2", "tokenizer.json", "config.json")
    (tmp_path / "text.txt").write_text("lantern harbour")
    output = tmp_path / "small"
    outcome = cli("shrink", folder, tmp_path / "text.txt", "--vocab-size", 300, "--output", output)
    assert "from 50,257 to 300 tokens" in outcome.stdout

    old, new = (Tokenizer.from_file(str(path / "tokenizer.json")) for path in (folder, output))
    assert new.encode("lantern harbour").tokens == old.encode("lantern harbour").tokens
    assert all(bases.round_trips(new, text) for text in ODD_TEXTS)
    assert json.loads((output / "id_map.json").read_text())["old_to_new"]["50256"] == 299
