"""No token comes from one or two documents, or from a key or an address."""

import itertools
import json
import random
import re
import string
import uuid
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.counting import counter, gather, holders, secrets
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.tokenizer.splits import ALPHABET, GPT2, Split, spell
from hf_compress_bpe.training import count as count_module
from tests.support import reference
from tests.support.corpora import prose, random_documents

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary has")
each_preset = pytest.mark.parametrize(
    "preset", ["standard", pytest.param("compact", marks=pytest.mark.slow)]
)
# The made-up prose has none of the letters b, c, f, g, j, k, m, p, q and v to z.
PASSWORD, KEY, ADDRESS = "pygmyVex", "Zq7Kx2Wv9Jb4Fp6Gm8Cy", "kym.beck@pygmyzap.com"


def train(data, size=3000, **options):
    return hcb.train(data, size, show_progress=False, **options)


def pieces_in(tokenizer, secret):
    """The tokens that give away two neighbouring characters of it."""
    pairs = map("".join, itertools.pairwise(secret))
    pairs = {spell(pair.encode()) for pair in pairs if set(pair) - set("etaoinshrdlu.:/\r\n")}
    return [token for token in tokenizer.get_vocab() if "<|" not in token and _has(token, pairs)]


def _has(token, pairs):
    return any(pair in token for pair in pairs)


def unchecked(result):
    return result.record["corpus"]["privacy"]["unchecked"]


def assert_rule_equals_reference(seed):
    rng = random.Random(seed)
    texts = random_documents(seed, 30, 25)
    texts += rng.choices(texts, k=20)
    needed, split = rng.choice([2, 3, 3, 5]), Split("gpt4", "left")
    words, held = Counter(), defaultdict(set)
    for text in texts:
        for word in map(tuple, reference.pieces_of([text], split.pre_tokenizer())):
            words[word] += 1
            held[word].add(text)
    objective = rng.choice(["frequency", "code-length"])
    choose = reference.by_frequency if objective == "frequency" else reference.by_code_length()
    tokens = ["<|endoftext|>", "<|pad|>", *ALPHABET]
    merges = reference.learn(words, tokens, 330, choose, held=held, min_documents=needed)
    result = train(iter(texts), 330, objective=objective, split="gpt4", min_documents=needed)
    assert reference.model_of(result.tokenizer)[1] == merges
    return len(merges)


def test_the_rule_equals_the_reference():
    learned = [assert_rule_equals_reference(seed) for seed in range(40)]
    assert 5 < np.median(learned) < 72  # The rule ends most of these runs.


@each_preset
def test_three_documents_hold_every_token(preset, real_text):
    result = train(real_text, 6000, preset=preset)
    for token in map(result.tokenizer.decoder.decode, zip(result.trace["token"])):
        assert "\ufffd" in token or sum(token in text for text in real_text) >= 3, token


@each_preset
@pytest.mark.parametrize(
    "extra",
    [
        pytest.param([f"my password is {PASSWORD}"], id="once"),
        pytest.param([f"my password is {PASSWORD}"] * 60, id="copies"),
        pytest.param([f"a {PASSWORD}", f"the {PASSWORD}"] * 30, id="two documents"),
        pytest.param([f" {PASSWORD}".join(prose(1, 400))], id="a document of many blocks"),
        pytest.param([f"<|im_start|>{PASSWORD}<|im_end|>".join("aeiou")], id="chat turns"),
    ],
)
def test_what_few_documents_hold_is_not_learned(preset, extra):
    texts, options = [*prose(0, 40), *extra], {"preset": preset, "chat": "chatml"}
    assert pieces_in(train(texts, 30_000, min_documents=0, **options).tokenizer, PASSWORD)
    result = train(texts, 30_000, **options)
    assert not pieces_in(result.tokenizer, PASSWORD)
    assert not unchecked(result)


@each_preset
def test_a_weight_does_not_get_round_the_rule(preset):
    sources = {"large": prose(0), "small": [f"a {PASSWORD}", "the", f"an {PASSWORD}"]}
    result = train(sources, preset=preset, weights={"small": 500})
    assert not pieces_in(result.tokenizer, PASSWORD)


@pytest.mark.slow
def test_an_extension_keeps_a_stricter_rule_of_its_base():
    texts = [*prose(1), *(f"{number} {PASSWORD}" for number in range(4))]
    for needed in (3, 5):
        base = train(prose(0), 300, min_documents=needed)
        extended = hcb.extend(base, texts, 5000, show_progress=False)
        assert bool(pieces_in(extended.tokenizer, PASSWORD)) == (needed == 3)


@pytest.mark.parametrize("form", ["dicts", "jsonl", "parquet", "lists in parquet"])
@pytest.mark.slow
def test_the_turns_of_a_row_are_one_document(form, tmp_path):
    chats = [[text[:900], text[900:]] for text in prose(0)]
    chats.append([f"{word} {PASSWORD}" for word in ("a", "the", "so", "no")])
    data = [{"messages": [{"content": turn} for turn in chat]} for chat in chats]
    column = "messages.content"
    if form == "jsonl":
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, data)))
    elif form == "lists in parquet":
        data, column = [{"text": chat} for chat in chats], "text"
    if "parquet" in form:
        pq.write_table(pa.Table.from_pylist(data), tmp_path / "a.parquet")
    options = {"data": data if form == "dicts" else tmp_path, "text_column": column}
    result = train(**options, size=30_000)
    assert not pieces_in(result.tokenizer, PASSWORD)
    assert pieces_in(train([turn for chat in chats for turn in chat], 30_000).tokenizer, PASSWORD)
    extended = hcb.extend(train(prose(1), 300), **options, new_tokens=9000, show_progress=False)
    assert not pieces_in(extended.tokenizer, PASSWORD)


def test_the_texts_of_a_batch_are_distinct_documents():
    texts = prose(0)
    batches = ({"text": texts[at : at + 3]} for at in range(0, len(texts), 3))
    assert train(batches).tokenizer.to_str() == train(texts).tokenizer.to_str()


def test_without_the_rules_the_summary_says_so():
    assert "Private text was not kept out" in train(prose(0), objective="code-length").summary()
    assert "not kept out" not in train(prose(0)).summary()


def test_a_short_vocabulary_is_blamed_on_the_document_that_holds_most_of_the_text():
    with pytest.warns(hcb.TokenizerWarning, match="Most of the text is one document.*'line'"):
        train([" ".join(prose(0)), *(f"Note {number}" for number in range(16))])


def test_chats_that_begin_alike_are_distinct_documents():
    chats = [f"<|im_start|>system\nBe good.<|im_end|>{text}" for text in prose(0)]
    result = train(chats, 1000, chat="chatml")
    assert (result.record["vocab_size"], unchecked(result)) == (1000, [])


def test_a_small_corpus_gets_a_smaller_vocabulary_and_is_told():
    with pytest.warns(hcb.TokenizerWarning, match="not 30,000.*min_documents"):
        result = train(prose(0, 40), 30_000)
    assert "only if 3 distinct documents hold it" in result.summary()


@pytest.mark.parametrize("form", ["text", "shards"])
@pytest.mark.slow
def test_the_rule_judges_by_all_the_text(form, monkeypatch, tmp_path):
    for module in (count_module, gather):
        monkeypatch.setattr(module, "SUPERWORD_SAMPLE_BYTES", 3000)
    word = " अंतर्राष्ट्रीयकरण"
    data = [*prose(0, 3000), *(f"{number}{word * 3}" for number in range(3))]
    if form == "shards":
        for part in range(3):
            hcb.count(data[part::3], tmp_path / f"{part}.parquet", show_progress=False)
    result = train(tmp_path if form == "shards" else data, 5000)
    assert len(result.tokenizer.encode(word)) == 1


def test_holders_survive_threads_the_disk_and_leaving_words_out(real_text, monkeypatch):
    monkeypatch.setattr(Resources, "max_symbols", 40_000)
    expected = train(real_text, 5000, threads=1).tokenizer.to_str()
    for module in ("corpus.batches", "counting.cutting"):
        monkeypatch.setattr(f"hf_compress_bpe.{module}.BATCH_BYTES", 20_000)
    monkeypatch.setattr("hf_compress_bpe.counting.table._FIRST_SLOTS", 64)
    monkeypatch.setattr("hf_compress_bpe.counting.table._FIRST_TEXT_BYTES", 1000)
    monkeypatch.setattr(counter, "_MIN_BYTES_PER_THREAD", 1)
    assert train(real_text[::-1], 5000, threads=5).tokenizer.to_str() == expected
    monkeypatch.setattr(Resources, "counting_bytes", 200_000)
    assert train(real_text[::-1], 5000, threads=3).tokenizer.to_str() == expected


def test_one_long_document_is_judged_by_its_parts(tmp_path):
    texts = prose(0, 200)
    (tmp_path / "book.txt").write_text("\n".join([*texts[:99], f"{PASSWORD} " * 50, *texts[99:]]))
    result = train(tmp_path / "book.txt", 1200)
    assert result.record["vocab_size"] == 1200 and not pieces_in(result.tokenizer, PASSWORD)
    assert unchecked(result) == ["parts"] and "stood in for them" in result.summary()


@pytest.mark.slow
def test_one_file_beside_many_rows(monkeypatch):
    rows, book = prose(0), " ".join(prose(0, 100, "αβγδεζηθ"))

    def greek_tokens(result):
        return sum("Î" in token for token in result.trace["token"])

    assert greek_tokens(train({"rows": rows, "book": [book]})) > 500
    counted_once = train([*rows, book])
    assert not greek_tokens(counted_once)
    assert "counted as one. If it is many texts, divide it" in counted_once.summary()
    monkeypatch.setattr(holders, "LONG_BYTES", 200_000)
    longer_than_a_book = train([*rows, book])
    assert greek_tokens(longer_than_a_book) > 500 and unchecked(longer_than_a_book) == ["parts"]


@pytest.mark.parametrize("documents", ["file", "line"])
def test_a_word_list_gives_the_parts_that_words_share(documents, tmp_path):
    words = sorted({*re.findall("[a-z]+", " ".join(prose(0)))})
    (tmp_path / "words.txt").write_text("\n".join(words))
    tokenizer = train(tmp_path / "words.txt", documents=documents).tokenizer
    assert sum(len(tokenizer.encode(word)) for word in words) < 0.65 * len("".join(words))


def test_a_tiny_corpus_learns_only_what_it_repeats():
    result = train([f"the rain and the train. {PASSWORD}", "the rain"])
    assert len(result.tokenizer.encode(" rain")) == 1
    assert not pieces_in(result.tokenizer, PASSWORD)
    assert unchecked(result) == ["tiny"] and "fewer than 3 distinct" in result.summary()


def test_word_counts_are_not_checked_but_text_beside_them_is():
    result = train({"counts": {" responsibilities": 50}, "text": [*prose(0), PASSWORD * 9]})
    assert len(result.tokenizer.encode(" responsibilities")) == 1
    assert not pieces_in(result.tokenizer, PASSWORD)
    assert unchecked(result) == ["word counts"] and "not checked" in result.summary()


def signed(signature):
    return [f"{text}\n{signature}" if n % 5 == 0 else text for n, text in enumerate(prose(0, 100))]


@each_preset
@pytest.mark.parametrize(
    "secret",
    [
        KEY,
        ADDRESS,
        "sk-bbbbccccffffgggg",
        "kvwzqxjbpfmgcyvkwzqb",
        "9fb87cf65bc43fb21c0f9b8c7f6b5c4f",
        "c9bf9f57-1685-4c89-bcfb-ff5cf830bc8b",
        "wJbfXUcFMK/K7MFG+bPxCYzKY",
        "c8vvb$9k4m@97qzp9(2cv0b!6%f+_j",
        "ss://root:pygmy@db",
        "kym.beck%40pygmyzap.com",
        "józéf.kyme@bücher.de",
        "иван@почта.рф",
        f"{KEY * 4}\r\npygmy=",
    ],
)
def test_a_secret_in_many_documents_is_not_learned(preset, secret):
    texts = signed(f"Use <{secret}>.")
    assert pieces_in(train(texts, preset=preset, skip_secrets=False).tokenizer, secret)
    result = train(texts, preset=preset)
    assert not pieces_in(result.tokenizer, secret)
    assert "key or an e-mail address was left out" in result.summary()


@pytest.mark.parametrize(
    "pre_tokenizer", [pre_tokenizers.ByteLevel(), pre_tokenizers.WhitespaceSplit(), None], ids=str
)
def test_the_trainer_class_keeps_to_both_rules(pre_tokenizer):
    texts = [text[-300:] for text in signed(f"{KEY} {ADDRESS}")] + ["jjww jjww"] * 60

    def trained(**options):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizer
        trainer = hcb.CompressionBpeTrainer(vocab_size=1500, show_progress=False, **options)
        trainer.train_from_iterator(tokenizer, texts)
        return tokenizer

    default, classic = trained(), trained(preset="classic")
    for secret in (KEY, ADDRESS, "jjww"):
        assert pieces_in(classic, secret) and not pieces_in(default, secret)
        assert set(secret) <= default.get_vocab().keys()


def test_a_shard_that_was_counted_without_the_rules_is_judged_by_its_sample(tmp_path, monkeypatch):
    texts, options = [*signed(f"{KEY} {ADDRESS}"), "jjww " * 99], {"show_progress": False}
    off = {"min_documents": 0, "skip_secrets": False, **options}
    hcb.count(texts, tmp_path / "a.parquet", **off)
    result = train(tmp_path / "a.parquet")
    assert result.tokenizer.to_str() == train(texts).tokenizer.to_str() and not unchecked(result)

    for module in ("training.count", "counting.counting_pass"):
        monkeypatch.setattr(f"hf_compress_bpe.{module}.SUPERWORD_SAMPLE_BYTES", 100_000)
    hcb.count(texts, tmp_path / "b.parquet", **off)
    hcb.count(tmp_path / "b.parquet", tmp_path / "total.parquet", **options)
    for name in ("b", "total"):
        result = train(tmp_path / f"{name}.parquet")
        assert not pieces_in(result.tokenizer, "jjww")
        assert unchecked(result) == ["sample"] and "Count them again" in result.summary()


def test_text_that_is_mostly_like_keys_is_refused_until_it_is_asked_for():
    rng = random.Random(0)
    proteins = ["".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=300)) for _ in range(100)]
    with pytest.raises(hcb.UsageError, match="protein.*skip_secrets=False"):
        train(proteins, 500)
    assert train(proteins, 500, skip_secrets=False).record["vocab_size"] == 500


def secret_places(blocks):
    """Offsets of the bytes that are cut out on both sides."""
    ends = set(secrets.cuts_in_secrets(Words.listed(blocks)).tolist())
    edges = set(itertools.accumulate(map(len, blocks), initial=0))
    return ends - edges


def assert_secrets_equal_reference(seed):
    rng = random.Random(seed)
    stock = ["a", "te", "Xq", "7", "@", ".", ".io", "-", "_", "/", " ", "é", "sk-", "notation"]
    stock += [":", "%40", "!", "語"]
    weights = [rng.random() ** 2 for _ in stock]
    blocks = ["".join(rng.choices(stock, weights, k=rng.randint(1, 200))).encode() for _ in "abcd"]
    starts = list(itertools.accumulate(map(len, blocks), initial=0))
    expected = {
        start + at
        for start, block in zip(starts, blocks, strict=False)
        for first, last in reference.secrets_in(block)
        for at in range(first, last + 1)
        if block[at : at + 1] < b"\x80" or block[at] >= 0xC0
    }
    assert secret_places(blocks) == expected - set(starts)
    listed, splitter = Words.listed(blocks), ScannerSplitter(GPT2)
    pieces = splitter.pieces(listed.divided(sorted(expected)).to_list()).to_list()
    assert splitter.count(listed, damp=False, skip_secrets=True).to_list() == pieces
    return len(expected) / starts[-1]


def test_finding_secrets_equals_the_reference():
    assert 0.1 < np.mean([assert_secrets_equal_reference(seed) for seed in range(300)]) < 0.9


def test_random_keys_are_found_and_few_names_are(real_text):
    rng, letters, digits = random.Random(0), string.ascii_lowercase, string.digits
    for alphabet in (letters, letters.upper(), string.ascii_letters + digits, digits + "abcdef"):
        keys = ["".join(rng.choices(alphabet, k=24)).encode() for _ in range(300)]
        assert sum(bool(secret_places([key])) for key in keys) > 290
    ids = (str(uuid.UUID(int=rng.getrandbits(128))).encode() for _ in range(300))
    assert sum(bool(secret_places([each])) for each in ids) > 290
    names = {name for text in real_text for name in re.findall(rb"\w{16,}", text.encode())}
    assert sum(bool(secret_places([name])) for name in names) < 0.03 * len(names)
