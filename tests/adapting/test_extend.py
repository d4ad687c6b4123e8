import json
import random
import warnings
from collections import Counter
from itertools import pairwise

import pytest
from tokenizers import Tokenizer, models

import hf_compress_bpe as hcb
from hf_compress_bpe.adapting.base_split import further_split, splitter_with
from hf_compress_bpe.adapting.base_words import encode_words, tokens_for
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.splits import spell
from tests.support import bases
from tests.support.corpora import in_script, phrases_of, with_secrets

WORDS = "річка камінь ліс вода гора çiçek öğrenci güneş zorbl quixt 川の石 山の水 2024 37".split()  # noqa: SIM905
ODD_TEXTS = ["plain Zoë 日本 text\n", "a\x04\x00b\r\n\t", "👩🏽‍🚀  річка\n\n"]


def prose(seed, documents=30):
    rng = random.Random(seed)
    gaps = [" ", " ", " ", ", ", ".\n", ""]
    return [
        "".join(rng.choice(WORDS) + rng.choice(gaps) for _ in range(60)) for _ in range(documents)
    ]


def new_tokens(result, base):
    return result.tokenizer.get_vocab().keys() - base.get_vocab().keys()


@pytest.fixture(scope="module", params=["byte-level", "prepend", "metaspace"])
def base(request, real_text):
    if request.param == "byte-level":
        return bases.byte_level(real_text[:3])
    return bases.sentencepiece_style(real_text[:3], metaspace=request.param == "metaspace")


@pytest.fixture(scope="module")
def gpt2(download):
    return download("openai-community/gpt2", "tokenizer.json", "config.json")


@pytest.mark.parametrize("objective", ["code-length", "frequency", "gzip", "zstd"])
def test_the_guarantees(base, objective):
    before = base.to_str()
    few = {"candidates": 6} if objective in ("gzip", "zstd") else {}
    result = hcb.extend(base, prose(0), 50, objective=objective, **few)
    extended, old_merges = result.tokenizer, bases.merges_of(base)

    assert base.to_str() == before
    assert base.get_vocab().items() <= extended.get_vocab().items()
    assert sorted(extended.get_vocab().values()) == list(range(base.get_vocab_size() + 50))
    assert bases.merges_of(extended)[: len(old_merges)] == old_merges
    assert not bases.unreachable(extended, new_tokens(result, base))
    held_out = prose(1)
    assert all(bases.round_trips(extended, text) for text in held_out + ODD_TEXTS)
    old, new = (len(bases.ids_of(t, "".join(held_out))) for t in (base, extended))
    assert new < 0.6 * old


def test_frequency_matches_a_naive_continuation(real_text):
    base, texts = bases.byte_level(real_text[:3]), prose(0, 5)
    vocab = base.get_vocab()
    pieces = [word for text in texts for word, _ in base.pre_tokenizer.pre_tokenize_str(text)]
    merges = bases.merges_of(base)
    for _ in range(30):
        model = models.BPE(vocab, merges)
        words = [[token.value for token in model.tokenize(piece)] for piece in pieces]
        counts = Counter(pair for word in words for pair in pairwise(word))
        best = min(counts, key=lambda pair: (-counts[pair], vocab[pair[0]], vocab[pair[1]]))
        merges.append(best)
        vocab["".join(best)] = len(vocab)
    extended = hcb.extend(base, texts, 30, objective="frequency").tokenizer
    assert (bases.merges_of(extended), extended.get_vocab()) == (merges, vocab)


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_words_are_encoded_as_the_base_model_encodes_them(base, real_text, ignore_merges):
    def change(document):
        del document["model"]["merges"][::7]  # which leaves tokens that only a whole word reaches
        document["model"]["ignore_merges"] = ignore_merges

    bpe = Anatomy(bases.edited(base, change))
    words = splitter_with(bpe, further_split(bpe)).pieces(
        [real_text[4].encode(), prose(0)[0].encode()]
    )
    tokens = tokens_for(bpe, words)
    encoded = encode_words(bpe, words, tokens, threads=2)
    vocab = {token: index for index, token in enumerate(tokens)}
    model = models.BPE(vocab, bpe.merges, ignore_merges=ignore_merges)
    for span, ids in zip(pairwise(words.bounds), pairwise(encoded.bounds), strict=True):
        word = words.data[slice(*span)].tobytes()
        expected = model.tokenize(spell(word) if bpe.byte_level else word.decode())
        assert encoded.symbols[slice(*ids)].tolist() == [token.id for token in expected]


def test_template_added_tokens_and_config_stay(base, tmp_path):
    from transformers import AutoTokenizer

    old = bases.with_template(base)
    old.save_pretrained(tmp_path / "old")
    chat = [{"role": "user", "content": "import <tool> this"}]
    for source in (old, tmp_path / "old"):
        texts = [text + "<tool></s>" for text in prose(0)]
        result = hcb.extend(source, texts, 20, output=tmp_path / "new", overwrite=True)
        new = AutoTokenizer.from_pretrained(tmp_path / "new")
        assert old.get_vocab().items() <= new.get_vocab().items()
        assert new.apply_chat_template(chat) == old.apply_chat_template(chat)
        assert new("import")["input_ids"] == old("import")["input_ids"]
        assert (new.eos_token_id, new.model_max_length) == (old.eos_token_id, 777)
        assert not any("<" in token for token in new_tokens(result, old))
    assert result.record["base"] == "old"
    assert not any(str(tmp_path) in file.read_text() for file in (tmp_path / "new").iterdir())


@pytest.mark.filterwarnings("ignore:Added")
def test_no_piece_of_a_secret_is_learned(base, real_text):
    rows, secrets = with_secrets(in_script(phrases_of(real_text[:6]), "а"))
    careful = hcb.extend(base, rows, 5000).tokenizer
    assert careful.get_vocab_size() > base.get_vocab_size() + 500
    assert not bases.learned_pieces(base, careful, secrets)
    careless = hcb.extend(base, rows, 5000, min_documents=0, skip_secrets=False).tokenizer
    assert all(bases.learned_pieces(base, careless, [secret]) for secret in secrets)


def test_keep_ascii(base, real_text):
    texts = [*prose(0), "zorbl\tquixt\n\n~~ " * 200]
    ascii_texts = ["zorbl quixt 2024", texts[-1], *filter(str.isascii, real_text[3:6])]
    kept = hcb.extend(base, texts, 60, keep_ascii=True).tokenizer
    free = hcb.extend(base, texts, 60).tokenizer
    assert all(bases.ids_of(kept, text) == bases.ids_of(base, text) for text in ascii_texts)
    assert bases.ids_of(free, "zorbl") != bases.ids_of(base, "zorbl")
    assert len(bases.ids_of(kept, "川の石")) < len(bases.ids_of(base, "川の石"))
    assert all(bases.round_trips(kept, text) for text in texts)


def test_keep_ascii_on_ascii_text_adds_nothing_and_says_why(base):
    with pytest.warns(hcb.TokenizerWarning, match="Leaving ASCII alone, added 0 tokens, not 5"):
        result = hcb.extend(base, ["\x01\x01", "zorbl zorbl"], 5, keep_ascii=True)
    assert result.tokenizer.get_vocab() == base.get_vocab()


def test_our_own_tokenizer_keeps_its_first_vocabulary():
    first = hcb.train(["river stone " * 50], 265)
    second = hcb.extend(first, ["річка камінь " * 50], 15)
    assert first.tokenizer.get_vocab().items() <= second.tokenizer.get_vocab().items()
    assert second.tokenizer.encode("river stone").ids == first.tokenizer.encode("river stone").ids
    assert {**second.config, "add_bos_token": False} == first.config


def test_sentencepiece_conventions_hold_without_a_split(real_text):
    base = bases.sentencepiece_style(real_text[:3])
    with pytest.warns(hcb.TokenizerWarning, match="Added"):
        tokens = new_tokens(hcb.extend(base, prose(0), 5000), base)
    assert {"川", "▁川の石", "▁річка"} <= tokens
    assert not [t for t in tokens if "▁" in t.lstrip("▁") or "<0x" in t]
    assert not [t for t in tokens if len(t) > 1 and any(map(str.isdigit, t))]


@pytest.mark.filterwarnings("ignore:AutoTokenizer does not load")
@pytest.mark.parametrize("configured", [{}, {"padding_side": "right"}])
def test_the_result_pads_on_the_side_that_the_bases_class_does(configured, real_text, tmp_path):
    from transformers import AutoTokenizer

    bases.sentencepiece_style(real_text[:3]).save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "LlamaTokenizer", **configured}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    hcb.extend(tmp_path, prose(0), 5, output=tmp_path / "out")
    sides = {AutoTokenizer.from_pretrained(tmp_path / name).padding_side for name in ("", "out")}
    assert sides == {configured.get("padding_side", "left")}


def test_rare_characters_do_not_crowd_out_common_merges(real_text):
    base = bases.sentencepiece_style(real_text[:3])
    rare = " ".join(map(chr, range(0x4E00, 0x4F00)))
    result = hcb.extend(base, ["川の " * 100, rare], 4)
    assert result.tokenizer.encode("川の").tokens == ["▁川の"]
    assert result.record["changes"]["characters_added"] == 2


def test_a_token_that_exists_but_is_unreachable_is_not_made_twice():
    def strand(document):
        document["model"]["vocab"]["xy"] = len(document["model"]["vocab"])

    base = bases.edited(bases.byte_level(["ab"], 257), strand)
    result = hcb.extend(base, ["xy xy xy qz"] * 9, 2)
    assert len(new_tokens(result, base)) == 2
    assert base.get_vocab().items() <= result.tokenizer.get_vocab().items()


def test_gpt2_takes_words_that_add_tokens_garbles(gpt2):
    result = hcb.extend(gpt2, ["čaj\nÖl\n" * 20], 3)
    for word in ("čaj", "Öl"):
        assert len(bases.ids_of(result.tokenizer, word)) == 1
        assert bases.round_trips(result.tokenizer, word)
    assert result.to_transformers().eos_token_id == 50256


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:AutoTokenizer does not load")
def test_smollm2_keeps_its_digits_step_and_gains_the_bytes_it_drops(download, tmp_path):
    from transformers import AutoTokenizer

    files = ("tokenizer.json", "tokenizer_config.json")
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct", *files)
    base = Tokenizer.from_file(str(folder / files[0]))
    texts = [*prose(0), "é\x04é " * 50]
    hcb.extend(folder, texts, 30, output=tmp_path / "new")
    new = AutoTokenizer.from_pretrained(tmp_path / "new")
    assert new.encode("in  2024") == bases.ids_of(base, "in  2024")
    assert not bases.round_trips(base, "a\x04b")
    assert new.decode(new.encode("a\x04b")) == "a\x04b"
    assert "<|im_start|>" in new.chat_template
    kept = hcb.extend(base, texts, 30, keep_ascii=True).tokenizer
    assert bases.ids_of(kept, "a\x04b") == bases.ids_of(base, "a\x04b")


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (models.WordPiece({"[UNK]": 0}, unk_token="[UNK]"), "is a WordPiece tokenizer"),
        (models.Unigram([("a", 0.0)], 0, False), "is a Unigram tokenizer"),
        (models.BPE({"a": 0}, [], end_of_word_suffix="</w>"), "end_of_word_suffix"),
    ],
)
def test_other_models_are_refused(model, reason):
    with pytest.raises(hcb.UsageError, match=reason):
        hcb.extend(Tokenizer(model), ["a b", "c"], 1)


def test_whisper_gains_no_tokens_among_its_timestamps():
    base = bases.byte_level(["ab"], 257, specials=("<|notimestamps|>", "<|0.00|>"))
    with pytest.raises(hcb.UsageError, match="as a timestamp"):
        hcb.extend(base, prose(0), 5)
    with pytest.raises(hcb.UsageError, match="as a timestamp"):
        hcb.train(prose(0), 270, like=base)


def test_loading_options_that_go_with_the_class_work_or_are_named(tmp_path):
    from transformers import AutoTokenizer

    specials = ("<s>", "</s>", "<unk>", "<pad>", "<mask>")
    roberta, old_files = bases.byte_level(["ab"], 257, specials=specials), tmp_path / "old"
    old_files.mkdir()
    roberta.save(str(tmp_path / "tokenizer.json"))
    roberta.model.save(str(old_files))
    for folder in (tmp_path, old_files):
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "RobertaTokenizer"}')
    for base in (old_files, AutoTokenizer.from_pretrained(tmp_path)):
        hcb.extend(base, prose(0), 5, output=tmp_path / "kept", overwrite=True)
        loaded = AutoTokenizer.from_pretrained(tmp_path / "kept", add_prefix_space=True)
        assert (len(loaded), loaded.tokenize("ab")) == (267, ["Ġ", "ab"])
    with pytest.warns(hcb.TokenizerWarning, match="loading it: add_prefix_space, trim_offsets"):
        english = (f"{n} x" for n in range(500))
        tamil = (f"{n} கிளி கிளி" for n in range(500))
        hcb.extend(old_files, {"en": english, "ta": tamil}, 9)

    spaced = AutoTokenizer.from_pretrained(tmp_path, add_prefix_space=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", hcb.TokenizerWarning)
        hcb.extend(spaced, prose(0), 5, output=tmp_path / "new")
    assert AutoTokenizer.from_pretrained(tmp_path / "new").tokenize("ab") == ["Ġ", "ab"]


def test_command(real_text, tmp_path, cli):
    bases.byte_level(real_text[:3]).save(str(tmp_path / "base.json"))
    (tmp_path / "train.txt").write_text("".join(prose(0)))
    (tmp_path / "test.txt").write_text(held_out := "".join(prose(1, 3)))
    command = ["extend", tmp_path / "base.json", tmp_path / "train.txt", "--output", tmp_path / "o"]
    command += ["--eval-data", tmp_path / "test.txt", "--keep-ascii", "--new-tokens"]

    record = json.loads(cli(*command, 20, "--json").stdout)
    saved = Tokenizer.from_file(str(tmp_path / "o/tokenizer.json"))
    expected = len(held_out.encode()) / len(bases.ids_of(saved, held_out))
    assert record["changes"]["held_out_bytes_per_token_after"] == pytest.approx(expected)
    assert (record["operation"], record["vocab_size"]) == ("extend", 622)
    assert "--overwrite" in cli(*command, 20).stderr
    assert "--new-tokens must be" in cli(*command, 0, "--overwrite").stderr
    assert "from 602 to 612 tokens" in cli(*command, 10, "--overwrite").stdout
