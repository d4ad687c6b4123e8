"""The compiled encoder gives the ids that `tokenizers` gives."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.encoding import cache
from hf_compress_bpe.encoding.bpe import CompiledBpe
from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.studies.texts import EvalText
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.splits import ALPHABET, GPT2, NONE
from hf_compress_bpe.tokenizer.verify import PROBES
from tests.support import bases
from tests.support.corpora import telling_text


@pytest.fixture(autouse=True)
def on_any_text(monkeypatch):
    monkeypatch.setattr("hf_compress_bpe.encoding.encoder.MIN_BYTES", 0)
    monkeypatch.setattr("hf_compress_bpe.encoding.compiled.BYTES_PER_THREAD", 1)


def utf8(texts):
    return list(map(str.encode, texts))


@pytest.mark.parametrize(
    "options", [{}, {"preset": "compact"}, {"preset": "classic", "superwords": 0.1}]
)
def test_trained_tokenizers(real_text, options):
    plain = load_encoder(hcb.train(iter(real_text[:15]), 2000, show_progress=False, **options))
    texts = ["", *PROBES, *real_text[-4:], "", "a<|endoftext|>b", " " * 3000, ""]
    fast = compiled_encoder(plain)
    for threads in (1, 1, 2, 9):  # The second time, every word is in the cache.
        assert fast.encode_batch(texts, threads=threads).rows() == plain.encode(texts)
    assert fast._compiled and fast._decodes
    assert bool(fast._compiled._early_merges) == bool(options)
    assert fast.encode_batch([]).rows() == [] and fast.encode_batch([""]).rows() == [[]]
    every_id = plain.encode_batch(["a", "a"])._replace(
        ids=np.random.default_rng(0).permutation(2000), lengths=np.array([1, 1999])
    )
    assert fast.decode_batch(every_id) == plain.decode_batch(every_id)


def test_a_unigram_model_is_compiled_only_if_its_scores_add_up_exactly(real_text):
    trained = hcb.train(iter(real_text[:15]), 2000, preset="unigram", show_progress=False)
    texts = ["", *PROBES, *real_text[-4:], "a<|endoftext|>b", " " * 3000, telling_text(0, 3000)]
    document = json.loads(trained.tokenizer.to_str())
    document["model"]["vocab"] = [[token, score / 3] for token, score in document["model"]["vocab"]]
    for tokenizer in (trained.tokenizer, Tokenizer.from_str(json.dumps(document))):
        fast = compiled_encoder(plain := load_encoder(tokenizer))
        for _ in range(2):
            assert fast.encode_batch(texts, threads=2).rows() == plain.encode(texts)
        assert fast.decode_batch(fast.encode_batch(texts)) == texts
        assert bool(fast._compiled) == (tokenizer is trained.tokenizer)


def test_ids_too_wide_to_lie_in_a_slot(real_text):
    document = json.loads(bases.byte_level(real_text[:3], 600).to_str())
    for token, index in (vocab := document["model"]["vocab"]).items():
        vocab[token] = index + (index > 100 and index % 2) * 2**20
    plain, texts = load_encoder(Tokenizer.from_str(json.dumps(document))), real_text[-2:]
    compiled = CompiledBpe.of(plain)
    for _ in range(2):
        assert compiled.encode(utf8(texts), 1)[0].rows() == plain.encode(texts)


def test_a_full_cache_starts_again(real_text, monkeypatch):
    monkeypatch.setattr(cache, "MAX_WORDS", 1500)
    plain = load_encoder(bases.byte_level(real_text[:3], 600))
    fast, sizes = compiled_encoder(plain), []
    for text in real_text:
        assert fast.encode_batch([text]).rows() == plain.encode([text])
        sizes.append(fast._compiled._caches[0].size)
    assert min(sizes) == 0 and 0 < max(sizes) <= 1500


@pytest.fixture
def batches(monkeypatch):
    """How many texts each batch of the compiled encoder had."""
    sizes, encode = [], CompiledBpe.encode
    monkeypatch.setattr(
        CompiledBpe, "encode", lambda *given: sizes.append(len(given[1])) or encode(*given)
    )
    return sizes


@pytest.mark.parametrize(
    "score",
    [
        lambda tokenizer, texts: hcb.measure([tokenizer] * 2, texts, show_progress=False),
        lambda tokenizer, texts: hcb.audit(tokenizer, texts, show_progress=False),
        lambda tokenizer, texts: hcb.load_metric("compression_ratio").compute(
            data=texts, tokenizer=tokenizer
        ),
        lambda tokenizer, texts: EvalText(list(map(str.encode, texts)), 2).score(
            load_encoder(tokenizer)
        ),
    ],
    ids=["measure", "audit", "metric", "study"],
)
@pytest.mark.slow
def test_scores_are_those_that_tokenizers_gives(real_text, score, batches, monkeypatch):
    tokenizer = hcb.train(iter(real_text[:9]), 500, preset="standard", show_progress=False)
    texts = [*(text[:3000] for text in real_text[-6:]), "a<|endoftext|>b"]
    found = score(tokenizer, texts)
    assert len(texts) in batches
    batches.clear()
    monkeypatch.setattr("hf_compress_bpe.encoding.encoder.MIN_BYTES", 10**9)
    assert found == score(tokenizer, texts) and not batches


@settings(max_examples=60)
@given(st.data(), st.booleans(), st.sampled_from([GPT2, NONE]))
def test_any_list_of_merges(data, ignore_merges, split):
    """With ids in any order, several ways to one token, and merges that are listed twice."""
    tokens, merges = ["a", "b", "Ġ"], []
    for _ in range(data.draw(st.integers(0, 12))):
        merges.append(data.draw(st.tuples(st.sampled_from(tokens), st.sampled_from(tokens))))
        tokens.append("".join(merges[-1]))
    order = dict.fromkeys([*data.draw(st.permutations(tokens)), *ALPHABET])
    vocab, merges = {t: 2 * i for i, t in enumerate(order)}, data.draw(st.permutations(merges))
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = split.pre_tokenizer()
    texts = data.draw(st.lists(st.text("ab é", max_size=30), min_size=1))
    texts += [token.replace("Ġ", " ") for token in tokens]
    plain = load_encoder(tokenizer)
    assert CompiledBpe.of(plain).encode(utf8(texts), 1)[0].rows() == plain.encode(texts)


@pytest.mark.parametrize("seed", range(20))
def test_two_stages_with_any_merges_after_the_first_superword(seed):
    """Early merges may join a space to what precedes it, and a later one may repeat them."""
    rng, tokens, merges = random.Random(seed), ["a", "b", ".", "Ġ", "Ġa"], [("Ġ", "a")]
    while len(merges) < 40:
        left, right = ("b", "Ġa") if len(merges) == 15 else rng.choices(tokens, k=2)
        if len(left + right) < 6 and not (len(merges) < 15 and right[:2] in ("Ġa", "Ġb")):
            merges.append((left, right))
            tokens.append(left + right)
    vocab = {token: index for index, token in enumerate(dict.fromkeys([*ALPHABET, *tokens]))}
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=bool(seed % 2)))
    tokenizer.pre_tokenizer = NONE.pre_tokenizer()
    texts = ["".join(rng.choices(tokens, k=size % 20)).replace("Ġ", " ") for size in range(300)]
    plain = load_encoder(tokenizer)
    compiled = CompiledBpe.of(plain)
    assert compiled._early_merges and compiled.encode(utf8(texts), 1)[0].rows() == plain.encode(
        texts
    )


def test_digits_cut_out_first_and_a_byte_without_a_token():
    texts = [telling_text(seed, 300) for seed in range(200)]
    texts += ["a  1\n\n2 3   ½\u00a0\u00a0٣  é \x1c4  ", *["a   \U00011f50   "] * 99, "a\x00b"]
    whole = bases.byte_level([text.replace("\0", "") for text in texts], 600)
    tokenizer = bases.edited(whole, lambda document: document["model"]["vocab"].pop("Ā"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), GPT2.pre_tokenizer()]
    )
    plain = load_encoder(tokenizer)
    compiled = CompiledBpe.of(plain)
    taken = [text.replace("\0", "") for text in texts]
    assert compiled.encode(utf8(taken), 1)[0].rows() == plain.encode(taken)
    assert compiled.encode(utf8(texts[-2:]), 1)[1].tolist() == [1]
    assert compiled_encoder(plain).encode_batch(texts).rows() == plain.encode(texts)


def test_other_pipelines_are_left_to_tokenizers(real_text):
    texts = [real_text[0][:3000]]
    lowering = bases.byte_level(texts, 300)
    lowering.normalizer = normalizers.Lowercase()
    for tokenizer in (lowering, bases.byte_level(texts, 300, pattern=r"\w+")):
        plain = load_encoder(tokenizer)
        assert CompiledBpe.of(plain) is None
        assert compiled_encoder(plain).encode_batch(texts).rows() == plain.encode(texts)


def test_a_disagreement_on_the_sample_leaves_it_to_tokenizers(real_text, monkeypatch):
    plain = load_encoder(bases.byte_level(real_text[:1], 300))
    encode = CompiledBpe.encode
    monkeypatch.setattr(CompiledBpe, "encode", lambda self, texts, _: encode(self, texts[::-1], 1))
    assert compiled_encoder(plain).encode_batch(PROBES).rows() == plain.encode(PROBES)
