"""Each check finds a planted fault and nothing on a clean tokenizer, and counts as it should."""

import itertools
import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import hf_compress_bpe as hcb
from hf_compress_bpe.auditing import files
from hf_compress_bpe.scores import reading, stats
from hf_compress_bpe.scores.health.inventory import Inventory
from hf_compress_bpe.scores.health.probes import unreachable_tokens
from hf_compress_bpe.scores.health.shapes import private_tokens
from hf_compress_bpe.scores.prompt_ends import prompt_ends_of
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.splits import ALPHABET, NONE, Split, spell
from tests.support import bases
from tests.support import reference_audit as reference
from tests.support.reference_metrics import trained_tokenizer

GPT4 = Split("gpt4", "left")
CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "pad_token": "<pad>"}
# Enough of every token of the clean tokenizer, in enough documents.
TEXTS = ["to be: or not, 123. So be it\n" * 15] * 100


def made_of(*words, split=GPT4, lacking=""):
    """Builds each word from the left."""
    vocab = {char: index for index, char in enumerate(c for c in ALPHABET if c not in lacking)}
    merges = []
    for word in (spell(w if isinstance(w, bytes) else w.encode()) for w in words):
        for end in range(2, len(word) + 1):
            if word[:end] not in vocab:
                vocab[word[:end]] = len(vocab)
                merges.append((word[: end - 1], word[end - 1]))
    tokenizer = Tokenizer(models.BPE(vocab, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = split.pre_tokenizer(), decoders.ByteLevel()
    tokenizer.add_special_tokens(["</s>", "<pad>"])
    return tokenizer


def clean(*more, **options):
    return made_of("to", "or", "12", *more, **options)


def whole_lines(*lines):
    tokenizer = bases.edited(
        made_of("to", split=NONE), lambda d: d["model"].update(ignore_merges=True)
    )
    return with_tokens(tokenizer, *lines)


def with_tokens(tokenizer, *texts):
    """In the vocabulary, with no merge."""

    def add(document):
        vocab = document["model"]["vocab"]
        vocab |= {token["content"]: token["id"] for token in document["added_tokens"]}
        vocab |= {
            spell(t if isinstance(t, bytes) else t.encode()): len(vocab) + i
            for i, t in enumerate(texts)
        }

    return bases.edited(tokenizer, add)


def changed(tokenizer, **parts):
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


def saved(folder, tokenizer, **config):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({**CONFIG, **config}))
    return folder


def audit(tokenizer, texts=None):
    return hcb.audit(tokenizer, texts and iter(texts), show_progress=False)


def finding_of(report, check):
    return next(finding for finding in report.findings if finding["check"] == check)


@pytest.fixture
def no_runtimes(monkeypatch):
    """They take most of a small audit's time."""
    monkeypatch.setattr(files, "runtimes", lambda *_: {"llama_cpp": None, "tiktoken": None})


def test_a_clean_tokenizer_passes_every_check(tmp_path):
    template = "{# <|not_used|> #}{% for m in messages %}<b>{{ m.content }}</b></s>{% endfor %}"
    template += "{% if '<think>' in x %}{{ x.split('</think>')[-1] }}{% endif %}"
    report = audit(saved(tmp_path, clean(), chat_template=template), TEXTS)
    assert report.checks["template_markers"]["count"] == 0
    report = audit(saved(tmp_path, clean()), TEXTS)
    assert (report.findings, report["skipped"], report.passed) == ([], {}, True)
    assert report.checks["prompt_ends"] == {"word": 0, "colon": 0, "sentence": 0, "line": 0}


QUOTE = "Click here to read our cookie policy"
PLANTED = {
    "no merge": ("unreachable_tokens", "warning", "cat", lambda: with_tokens(clean(), "cat")),
    "merged otherwise": ("unreachable_tokens", "warning", "sto", lambda: clean("sto")),
    "across the split": ("unreachable_tokens", "warning", "a.", lambda: clean("a.")),
    "a part with no merge": (
        *("unreachable_tokens", "warning", r"\xe5\xb7"),
        lambda: with_tokens(whole_lines(), b"\xe5\xb7"),
    ),
    "broken": ("broken_character_tokens", "warning", r"a\xc3", lambda: clean(b"a\xc3", "川")),
    "long": ("long_tokens", "note", "ab" * 17, lambda: whole_lines("ab" * 16, "ab" * 17)),
    "sentence end": ("sentence_end_tokens", "serious", ". The", lambda: whole_lines(". The")),
    "colon": ("sentence_end_tokens", "serious", "A: ", lambda: whole_lines("A: ", "a.b")),
    "e-mail": ("email_tokens", "serious", "ann@moss.org", lambda: whole_lines("ann@moss.org")),
    "quote": ("quoted_sentence_tokens", "warning", QUOTE, lambda: whole_lines(QUOTE)),
    "key": (
        *("key_tokens", "serious", "xKqPzRtWbNmLcVhG"),
        lambda: whole_lines("xKqPzRtWbNmLcVhG", "getElementsByTagName"),
    ),
    "lost byte": ("lost_characters", "serious", "\x04", lambda: clean(lacking=spell(b"\x04"))),
    "normalizer": (
        *("changed_text", "warning", "aQa│ becomes │aqa"),
        lambda: changed(clean(), normalizer=normalizers.Replace("Q", "q")),
    ),
}


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize(("check", "severity", "example", "make"), PLANTED.values(), ids=PLANTED)
def test_a_fault_in_the_vocabulary_is_found_without_text(check, severity, example, make):
    report = audit(make())
    finding = finding_of(report, check)
    assert (finding["severity"], finding["examples"]) == (severity, [example])
    assert report.checks[check]["count"] == 1
    assert report.passed == (severity != "serious")


@pytest.mark.usefixtures("no_runtimes")
def test_a_lost_lead_byte_is_named():
    lost = audit(clean(lacking=spell(b"\xf1\xff"))).checks["lost_characters"]
    assert (lost["bytes"], lost["examples"]) == (["0xF1"], ["\U00040000"])


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize(
    ("split", "rule"),
    [(Split("gpt4", rule), rule) for rule in ("single", "left", "right")]
    + [(Split("gpt2", None), "irregular")],
)
def test_digit_grouping(split, rule):
    report = audit(made_of("201", split=split))
    assert report.checks["digit_grouping"]["rule"] == rule
    assert any(f["check"] == "digit_grouping" for f in report.findings) == (rule == "irregular")


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize(
    ("config", "check", "severity", "examples"),
    [
        ({"pad_token": "</s>"}, "padding", "warning", ["</s>"]),
        (
            {"pad_token": {"__type": "AddedToken", "content": "</s>"}},
            "padding",
            "warning",
            ["</s>"],
        ),
        (
            {"chat_template": "<|im_start|>{{ x }}</s>"},
            "template_markers",
            "serious",
            ["<|im_start|>"],
        ),
        (
            {"chat_template": [{"name": "default", "template": "{{ '<|' + m['role'] + '|>' }}"}]},
            *("template_markers", "serious", ["<|user|>", "<|assistant|>"]),
        ),
        ({"chat_template": {"default": "[INST]"}}, "template_markers", "serious", ["[INST]"]),
        ({"sep_token": "<sep>"}, "auto_tokenizer", "serious", []),
        ({"extra_special_tokens": 5}, "auto_tokenizer", "warning", []),
    ],
)
def test_a_fault_in_the_config_is_found(tmp_path, config, check, severity, examples):
    findings = audit(saved(tmp_path, clean(), **config)).findings
    [finding] = [each for each in findings if each["check"] != "template_content"]
    assert (finding["check"], finding["severity"]) == (check, severity)
    assert finding["examples"] == examples


@pytest.mark.usefixtures("no_runtimes")
def test_a_class_that_swaps_the_split_is_named(tmp_path):
    roles = {"tokenizer_class": "GPT2Tokenizer", "unk_token": "</s>", "bos_token": "</s>"}
    report = audit(saved(tmp_path, clean("34"), **roles))
    finding = finding_of(report, "auto_tokenizer")
    assert "GPT2Tokenizer, which drops the Split step" in finding["summary"]
    assert report.checks["auto_tokenizer"]["examples"][0] == {
        "file": ["12", "3", "4", "5"],
        "auto": ["12", "34", "5", "6"],
    }


def test_other_runtimes_are_tried():
    report = audit(changed(clean(), normalizer=normalizers.NFC()))
    for check in ("llama_cpp", "tiktoken"):
        assert report.checks[check]["same_ids"] is False
        assert "normalizer (NFC)" in finding_of(report, check)["summary"]
    report = audit(made_of("a1", split=NONE))
    assert report.checks["tiktoken"]["same_ids"] and not report.checks["llama_cpp"]["same_ids"]


@pytest.mark.usefixtures("no_runtimes")
def test_unused_barely_used_and_one_document_tokens_are_found():
    tokenizer, texts = clean("qx", "zy", "jk"), [*TEXTS, "zy zy", "zy" + " jk" * 5]
    report = audit(tokenizer, texts)
    assert [(f["check"], f["examples"]) for f in report.findings] == [
        ("unused_tokens", ["qx"]),
        ("barely_used_tokens", ["zy", "qx"]),
        ("one_document_tokens", ["jk"]),
    ]
    short = audit(tokenizer, texts[-1:])
    assert "too short to tell" in finding_of(short, "text_length")["summary"]
    assert finding_of(short, "unused_tokens")["severity"] == "note"
    assert "one document" in short["skipped"]["one_document_tokens"]
    many = audit(clean("qx", "zy", "jk"), TEXTS)
    assert finding_of(many, "unused_tokens")["severity"] == "warning"


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize(
    ("token", "check", "words"),
    [
        ("e i", "prompt_ends", "25% of word ends"),
        ("t\n", "prompt_ends", "100% of line ends"),
        ("\nt", "prompt_ends_after_newline", "100% of line starts"),
        (": ", "sentence_end_tokens", "100% of colons"),
        ("。川", "prompt_ends_without_spaces", "50% of sentence ends"),
    ],
)
def test_unsafe_prompt_ends_are_found(token, check, words):
    report = audit(made_of(token, split=NONE), [*TEXTS, "石。川。の" * 10])
    assert words in finding_of(report, check)["summary"]


MARKED = {"नमस्ते दुनिया": "नमस│्त│े", "ที่นี่": "ท│ี่│น│ี่", "the cafe\u0301s": "cafe│\u0301s"}


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize("text", MARKED)
def test_a_split_that_cuts_words_at_marks_is_found(text):
    import tiktoken

    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding(
        "a", pat_str=GPT4.pattern, mergeable_ranks=ranks, special_tokens={}
    )
    for tokenizer in (clean(), encoding):
        finding = finding_of(audit(tokenizer, [text]), "cut_words")
        assert finding["examples"][0] == MARKED[text] and "gpt4-joiners" in finding["fix"]
    assert audit(clean(split=Split("gpt2", None)), [text]).checks["cut_words"]["count"]
    for split in (Split("gpt4-joiners", "left"), Split("gpt4-marks", "left"), NONE):
        cut = audit(clean(split=split), [text]).checks["cut_words"]
        assert cut["tried"] and not cut["count"]
    sources = {"en": iter(TEXTS), "other": iter([text])}
    assert hcb.audit(clean(), sources, show_progress=False).checks["cut_words"]["count"]


@pytest.mark.usefixtures("no_runtimes")
def test_strays_emoji_and_marks_that_are_composed_are_no_finding():
    for tokenizer, texts in (
        (clean(), [*TEXTS, "a cafe\u0301"]),
        (clean(), ["I \u2764\ufe0f it, \u2139\ufe0f 1\ufe0f\u20e3"]),
        (changed(clean(), normalizer=normalizers.NFC()), ["a cafe\u0301"]),
    ):
        assert not audit(tokenizer, texts).checks["cut_words"]["count"]


@pytest.fixture(scope="module")
def mixed_texts(real_text):
    rng = random.Random(0)
    words = [
        "川の石",
        "。",
        "你好",
        "：",
        "？",
        "ภาษา",
        "ที่",
        " ",
        "é",
        "नमस्ते ",
        "👩",
        ". ",
        "\r\n",
        "a: ",
    ]
    made_up = ["".join(rng.choices(words, k=300)) for _ in range(8)]
    return [*(text[:5000] for text in real_text[:12]), *made_up, "", "a <s> b"]


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize("split", [True, False])
def test_counts_equal_the_reference(mixed_texts, split, monkeypatch):
    tokenizer = trained_tokenizer(mixed_texts[1:], 1200, split=split)
    monkeypatch.setattr(stats, "BATCH_BYTES", 20_000)
    checks = audit(tokenizer, mixed_texts).checks
    for name, ids in reference.usage(tokenizer, mixed_texts).items():
        assert set(checks[name]["ids"]) == ids and checks[name]["count"] == len(ids) > 0
    expected = reference.prompt_ends(tokenizer, mixed_texts)
    assert {group: checks[group] for group in expected} == expected
    assert split or all(0 < share < 1 for share in expected["prompt_ends"].values())

    scores = hcb.load_metric("vocabulary_health").compute(data=mixed_texts, tokenizer=tokenizer)
    assert scores["prompt_ends"] == checks["prompt_ends"]
    for name in (name for name in checks if name.endswith("_tokens")):
        assert scores[name] == {
            "count": checks[name]["count"],
            "examples": checks[name]["examples"][:10],
        }
    learned = 1200 - 257
    assert scores["vocabulary_health"] == pytest.approx(
        1 - checks["barely_used_tokens"]["count"] / learned
    )


@pytest.mark.usefixtures("no_runtimes")
def test_a_document_read_in_sections_is_still_one(monkeypatch):
    monkeypatch.setattr(reading, "MAX_WHOLE_BYTES", 30_000)
    monkeypatch.setattr(reading, "SECTION_BYTES", 20_000)
    monkeypatch.setattr(stats, "BATCH_BYTES", 20_000)
    report = audit(clean("jk"), ["to or 12", "jk to or 12\n" * 9000])
    assert report.checks["one_document_tokens"]["examples"] == ["jk"]


def test_prompt_ends_need_no_byte_level_tokenizer(real_text):
    def join_sentences(document):
        vocab = document["model"]["vocab"]
        vocab[".▁"] = len(vocab)
        document["model"]["merges"].insert(0, [".", "▁"])

    texts = [text[:4000] + "川 é. x: " * 20 for text in real_text[:4]]
    tokenizer = bases.edited(bases.sentencepiece_style(texts[:3]), join_sentences)
    found = prompt_ends_of(load_encoder(tokenizer), texts)["prompt_ends"]
    assert found == reference.prompt_ends(tokenizer, texts)["prompt_ends"]
    assert found["sentence"] > 0.9


@settings(max_examples=40)
@given(st.data(), st.booleans())
def test_unreachable_tokens_are_those_that_no_short_text_gives(data, ignore_merges):
    tokens, merges = ["a", "b", "Ġ"], []
    for _ in range(8):
        pair = data.draw(st.tuples(st.sampled_from(tokens), st.sampled_from(tokens)))
        if len(joined := "".join(pair)) <= 4 and joined not in tokens:
            tokens.append(joined)
            merges.append(pair)
    vocab = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = GPT4.pre_tokenizer()
    texts = ["".join(each) for n in range(1, 7) for each in itertools.product("ab ", repeat=n)]
    produced = {i for encoding in tokenizer.encode_batch_fast(texts) for i in encoding.ids}
    found = unreachable_tokens(Inventory(load_encoder(tokenizer))).ids
    assert set(found) == set(range(len(tokens))) - produced


@pytest.mark.parametrize("kind", ["WordPiece", "Unigram", "SentencePiece BPE"])
def test_other_kinds_of_tokenizer_are_audited(kind, real_text):
    texts = [text[:6000] for text in real_text[:6]]
    if kind == "SentencePiece BPE":
        tokenizer = bases.sentencepiece_style(texts)
    else:
        is_wordpiece = kind == "WordPiece"
        tokenizer = Tokenizer(getattr(models, kind)())
        tokenizer.pre_tokenizer = (
            pre_tokenizers.BertPreTokenizer() if is_wordpiece else pre_tokenizers.Metaspace()
        )
        tokenizer.decoder = decoders.WordPiece() if is_wordpiece else decoders.Metaspace()
        options = {"vocab_size": 400, "special_tokens": ["[UNK]"], "show_progress": False}
        options |= {} if is_wordpiece else {"unk_token": "[UNK]"}
        tokenizer.train_from_iterator(texts, getattr(trainers, f"{kind}Trainer")(**options))
    report = audit(tokenizer)
    used = {i for text in texts for i in bases.ids_of(tokenizer, text)}
    assert used.isdisjoint(report.checks["unreachable_tokens"]["ids"])
    assert bool(report.checks["lost_characters"]["count"]) == (kind != "SentencePiece BPE")
    assert {"llama_cpp", "tiktoken", "auto_tokenizer"} <= report["skipped"].keys()
    unused = audit(tokenizer, texts[:1]).checks["unused_tokens"]["ids"]
    tokens = list(map(tokenizer.id_to_token, unused))
    assert tokens and all(len(t.removeprefix("##")) > 1 and "<0x" not in t for t in tokens)


@pytest.mark.parametrize("config", [{"chat_template": 3}, {"pad_token": 0, "eos_token": 0}])
@pytest.mark.usefixtures("no_runtimes")
def test_a_malformed_config_still_gives_a_report(tmp_path, config):
    report = audit(saved(tmp_path, clean(), **config))
    assert "no serious findings" in report.summary()


def test_dropout_is_no_fault_of_auto_tokenizer(tmp_path):
    dropping = bases.edited(clean(), lambda document: document["model"].update(dropout=0.5))
    report = audit(saved(tmp_path, dropping), TEXTS[:3])
    assert report.checks["auto_tokenizer"]["same_ids"]
    assert "dropout" in report.checks["llama_cpp"]["reason"]


@pytest.mark.parametrize("has_unknown", [True, False])
def test_a_vocabulary_of_a_few_words(tmp_path, has_unknown):
    words = ["to", "be", *["[UNK]"] * has_unknown]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    report = audit(saved(tmp_path, tokenizer), ["to 川の石。川 " * 30 if has_unknown else "to be"])
    assert finding_of(report, "lost_characters")["severity"] == "serious"
    assert (
        "digit_grouping" in report["skipped"] and not report.checks["unreachable_tokens"]["count"]
    )
    if has_unknown:
        assert "50% of the text's tokens are the unknown" in " ".join(report.summary().split())
        assert report.checks["prompt_ends_without_spaces"]["character"] is None


def test_tiktoken_and_slow_tokenizers_are_audited():
    import tiktoken
    from transformers import ByT5Tokenizer

    ranks = {bytes([byte]): byte for byte in range(256)} | {b"to": 256, b"qx": 257, b"a.": 258}
    encoding = tiktoken.Encoding(
        "small", pat_str=GPT4.pattern, mergeable_ranks=ranks, special_tokens={"</s>": 300}
    )
    checks = audit(encoding, TEXTS[:2]).checks
    assert checks["unused_tokens"]["examples"] == ["qx", "a."]
    assert checks["unreachable_tokens"]["examples"] == ["a."]
    checks = audit(ByT5Tokenizer(), TEXTS[:2]).checks
    assert checks["unused_tokens"]["count"] == checks["lost_characters"]["count"] == 0
    assert checks["padding"]["pad_token"] == "<pad>"


def private_kinds(texts):
    found = private_tokens(Inventory(load_encoder(whole_lines(*texts))))
    return {name: len(tokens.ids) for name, tokens in found.items() if tokens.ids}


def test_most_random_keys_look_like_keys():
    rng = random.Random(0)
    for alphabet in (
        string.ascii_letters,
        string.ascii_letters + string.digits,
        "0123456789abcdef",
    ):
        keys = ["".join(rng.choices(alphabet, k=32)) for _ in range(200)]
        assert private_kinds(keys)["key_tokens"] > 180
    assert private_kinds(["hf_aaaaBaaaaaaaaaaaa", " AKIAAAAAAAAAAAAAAAAA"]) == {"key_tokens": 2}


def test_ordinary_long_tokens_do_not_look_private():
    assert not private_kinds(
        [
            *(
                "@pytest.mark",
                "icon@2x.png",
                "git@github.com",
                "me@example.com",
                "x@y.T",
                "sk_buff_head_cache_size",
                "hf_hub_download",
            ),
            *("XMLHttpRequestUpload", "assertIsNotNoneAndEqual", "NSURLSessionDataTask"),
            *(string.ascii_letters, "0123456789abcdef0123456789", "= " * 20, "na " * 20),
            *(
                " at the end of the day, the",
                "ありがとうございました",
                "中华人民共和国",
                "PyErr_SetObjectEx",
            ),
        ]
    )
