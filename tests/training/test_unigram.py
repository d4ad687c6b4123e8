"""The unigram preset: its stage, its file, and the commands that take it."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer

import hf_compress_bpe as hcb
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.hub.card import render_card
from hf_compress_bpe.merging.sequences import Merge, Vocabulary
from hf_compress_bpe.merging.unigram import cheapest_spellings
from hf_compress_bpe.tokenizer.splits import ALPHABET, spell, unspell
from hf_compress_bpe.tokenizer.verify import PROBES
from hf_compress_bpe.training.symbols import as_bytes, trie_of
from hf_compress_bpe.training.unigram import priced
from tests.support import reference_unigram
from tests.support.corpora import in_script, phrases_of


def train(data, size=1500, **options):
    return hcb.train(data, size, **{"preset": "unigram", "show_progress": False} | options)


def random_case(seed):
    """Few letters, so that many spellings tie. The tokens are pairs of any earlier ones."""
    rng = random.Random(seed)
    letters = rng.sample(b"abc \n\x00\xff", rng.randint(1, 4))
    words = (bytes(rng.choices(letters, k=rng.randint(1, 14))) for _ in range(rng.randint(1, 30)))
    counts = {word: rng.choice([1, 1, 2, 5, 300]) for word in words}
    vocabulary = Vocabulary(["<|end|>", *sorted(ALPHABET)])
    usable = [vocabulary.ids()[spell(bytes([letter]))] for letter in letters]
    for _ in range(rng.randint(0, 40)):
        left, right = rng.choice(usable), rng.choice(usable[:8])
        if vocabulary.tokens[left] + vocabulary.tokens[right] not in vocabulary.tokens:
            usable.append(len(vocabulary.tokens))
            vocabulary.add(Merge(left, right, 1, 1.0, "frequency"))
    return rng, counts, vocabulary


def assert_random_case_equals_reference(seed):
    rng, counts, vocabulary = random_case(seed)
    first, words = vocabulary.first_merged_id, Words.of(counts)
    room = rng.randint(0, len(vocabulary.merges))
    settings = {"token_cost": rng.choice([0, 3.5]), "unit": rng.choice([1, 4])}
    draft = priced(vocabulary, first + room, words, threads=2, advance=lambda _: 0, **settings)
    tokens, prices = list(map(unspell, draft.vocabulary.tokens)), draft.vocabulary.prices
    merged = list(map(unspell, vocabulary.tokens[first:]))
    expected = reference_unigram.unigram(counts, merged, room, **settings)
    assert dict(zip(tokens[1:], prices[1:].tolist(), strict=True)) == expected
    assert tokens[first:] == list(expected)[256:]

    ids, bounds, *_ = cheapest_spellings(as_bytes(words), trie_of(draft.vocabulary), prices)
    model = models.Unigram(list(zip(draft.vocabulary.tokens, -prices / 256, strict=True)), None)
    for word, own in zip(counts, np.split(ids, bounds[1:-1]), strict=True):
        assert tuple(tokens[at] for at in own) == reference_unigram.cheapest(word, expected)[1]
        assert own.tolist() == [token.id for token in model.tokenize(spell(word))]


def test_the_stage_equals_the_reference_and_spells_as_tokenizers_does():
    for seed in range(120):
        assert_random_case_equals_reference(seed)


@pytest.fixture(scope="module")
def folder(real_text, tmp_path_factory):
    train(real_text[::2], output=(folder := tmp_path_factory.mktemp("unigram")), chat="chatml")
    return folder


def test_the_file_is_a_plain_unigram_model_that_keeps_any_text(folder, real_text):
    model = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]
    assert (model["type"], model["unk_id"], len(model["vocab"])) == ("Unigram", None, 1500)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for text in (*PROBES, real_text[1], " " * 3000, "a<|im_end|>b"):
        assert tokenizer.decode(tokenizer.encode(text)) == text
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "hi"}])["input_ids"]
    assert tokenizer.decode(chat) == "<|im_start|>user\nhi<|im_end|>\n"
    assert chat.count(tokenizer.eos_token_id) == 1


def test_every_token_is_the_cheapest_spelling_of_its_own_text(folder):
    model = Tokenizer.from_file(str(folder / "tokenizer.json")).model
    learned = [model.id_to_token(index) for index in range(260, 1500)]
    assert [[part.value for part in model.tokenize(each)] for each in learned] == [
        [each] for each in learned
    ]


def test_it_takes_fewer_bits_than_classic_bpe_on_held_out_text(folder, real_text):
    classic = train(real_text[::2], preset="classic", split="gpt4", chat="chatml")
    rows = hcb.measure([classic, folder], iter(real_text[1::2]), metrics="reconstruction_error")
    bits = [row["unigram_entropy"] * row["tokens"] for row in rows]
    assert bits[1] < 0.99 * bits[0]
    assert rows[1]["tokens"] < rows[0]["tokens"] and rows[1]["lossless"]


def test_order_threads_and_shards_change_nothing(real_text, tmp_path):
    texts, shards = real_text[:24], [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for at, shard in enumerate(shards):
        hcb.count(texts[at::2], shard, preset="unigram", show_progress=False)
    results = [train(texts, threads=1), train(texts[::-1], threads=3), train(shards)]
    assert len({result.tokenizer.to_str() for result in results}) == 1


def test_weights_and_balance(real_text):
    phrases = phrases_of(real_text)
    large, small = phrases[:200], in_script(phrases[200:260], "ā")

    def mixed(**options):
        return train({"large": iter(large), "small": iter(small)}, 700, **options)

    plain, balanced = mixed(), mixed(balance=True)
    weights = {each["name"]: each["weight"] for each in balanced.record["corpus"]["sources"]}
    assert weights["small"] > weights["large"]
    assert mixed(weights=weights).tokenizer.to_str() == balanced.tokenizer.to_str()
    before, after = (len(each.tokenizer.encode("".join(small))) for each in (plain, balanced))
    assert after < before


def test_what_one_document_holds_is_not_learned(real_text):
    texts = [*real_text[:20], "my wifi password is plumQuasarVex " * 200]
    assert "ĠplumQuasarVex" in train(texts, min_documents=0).tokenizer.get_vocab()
    assert not any("Quasar" in token for token in train(texts).tokenizer.get_vocab())


def test_a_word_is_never_spelled_with_a_special_token(real_text):
    tokenizer = train(real_text[:8], 400, special_tokens=["QZXJ"]).tokenizer
    special = tokenizer.token_to_id("QZXJ")
    assert tokenizer.encode("QZXJ").ids == [special]
    tokenizer.encode_special_tokens = True
    assert special not in tokenizer.encode("QZXJ").ids


def test_ids_by_frequency_change_only_the_ids(real_text):
    plain, ordered = (train(real_text[:8], 500, id_order=each) for each in ("merge", "frequency"))
    encoding = ordered.tokenizer.encode("".join(real_text[:8]))
    assert encoding.tokens == plain.tokenizer.encode("".join(real_text[:8])).tokens
    assert Counter(encoding.ids).most_common(1)[0][0] < 10


@pytest.mark.filterwarnings("ignore:The vocabulary has")
@pytest.mark.parametrize("text", ["a", "<|endoftext|>x", "ab ab ab"])
def test_next_to_no_text_still_gives_a_whole_tokenizer(text):
    tokenizer = train(iter([text])).tokenizer
    assert tokenizer.decode(tokenizer.encode(PROBES[5]).ids) == PROBES[5]


def test_the_studies_score_what_train_gives(real_text):
    texts, held_out, quiet = real_text[:20], real_text[20:24], {"show_progress": False}
    options = {"vocab_sizes": [500, 900], "preset": "unigram", "eval_data": held_out, **quiet}
    trained = [train(texts, size, eval_data=held_out) for size in (500, 900)]
    expected = [each.record["held_out"]["tokenizer"]["tokens"] for each in trained]
    assert [row["tokens"] for row in hcb.studies.size(texts, **options).rows] == expected

    def scale(preset):
        few = {"characters": [100_000], "families": ["ours"], "vocab_sizes": [500], **quiet}
        return hcb.studies.scale(texts, eval_data=held_out, preset=preset, **few).rows[0]

    ours, standard = scale("unigram"), scale("standard")
    assert (
        ours["unigram_entropy"] * ours["tokens"] < standard["unigram_entropy"] * standard["tokens"]
    )


def test_audit_finds_only_that_other_libraries_cannot_run_it(folder):
    result = hcb.audit(folder, show_progress=False)
    assert result.passed and result.checks["unreachable_tokens"]["count"] == 0
    assert not result.checks["llama_cpp"]["same_ids"]
    assert "Unigram" in result.checks["tiktoken"]["reason"]
    assert "tokenizers 1.0" in result.summary()


@pytest.mark.parametrize(("name", "library"), [("v.gguf", "llama.cpp"), ("v.tiktoken", "tiktoken")])
def test_export_refuses_with_the_reason(folder, name, library, tmp_path):
    with pytest.raises(hcb.UsageError, match=f"{library} cannot .* Unigram .*preset='standard'"):
        hcb.export(folder, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_summary_and_the_card_say_what_it_is(real_text):
    result = train(real_text[:8], 400)
    card = render_card("me/mine", 400, result.record)
    assert "A byte-level Unigram tokenizer" in card and "llama.cpp and tiktoken cannot" in card
    assert "llama.cpp and tiktoken cannot" in result.summary()
    assert "Merges" not in result.summary() and "llama.cpp runs" not in result.summary()


def test_what_needs_merges_is_refused(folder, real_text):
    base = train(real_text[:4], 300, preset="standard")
    for options in ({"superwords": 0.1}, {"like": base}):
        with pytest.raises(hcb.UsageError, match="cannot give a Unigram"):
            train(real_text[:4], **options)
    with pytest.raises(hcb.UsageError, match=r"Use train\(\)"):
        hcb.CompressionBpeTrainer(preset="unigram")
    with pytest.raises(hcb.UsageError, match="Unigram tokenizer, which has no merges"):
        hcb.extend(folder, real_text[:4], 10)
