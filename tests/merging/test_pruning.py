"""Pruning, against the naive reference, and what a pruned tokenizer can be used for."""

import random
from collections import Counter

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.merging import pruning as kernels
from hf_compress_bpe.training import pruning
from tests.exporting.test_tiktoken import load_export
from tests.support import bases, reference
from tests.support.corpora import random_documents

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary has")
QUIET = {"show_progress": False}


def tokens_of(tokenizer):
    return sorted(vocab := tokenizer.get_vocab(), key=vocab.get)


def trained(texts, size, pre_tokenizer, whole_words=True, **options):
    tokenizer = Tokenizer(models.BPE(ignore_merges=whole_words))
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = hcb.CompressionBpeTrainer(vocab_size=size, preset="classic", **QUIET, **options)
    trainer.train_from_iterator(tokenizer, texts)
    return tokenizer


def assert_random_case_equals_reference(seed):
    rng = random.Random(seed)
    split = rng.choice([pre_tokenizers.ByteLevel(), pre_tokenizers.Metaspace()])
    texts = [text[at : at + 14] for text in random_documents(seed, 6) for at in (0, 14, 28, 3)]
    texts = [text for text in texts * rng.randint(1, 3) if text]
    words = Counter(reference.pieces_of(texts, split))
    first = len(set("".join(words)))
    size, objective = first + rng.randint(1, 40), rng.choice(["frequency", "code-length"])
    learned = tokens_of(trained(texts, 2 * size, split, objective=objective))
    size_reached = min(size, len(learned))
    fixed = first + int((size_reached - first) * pruning.SETTLED_SHARE)
    expected = reference.pruned(
        words, learned, fixed, size, kernels.WELL_USED, kernels.BARELY_USED_SHARE
    )

    tokenizer = trained(texts, size, split, objective=objective, prune=1)
    assert tokens_of(tokenizer) == expected
    ranks = tokenizer.get_vocab()
    unseen = ["".join(rng.choices(expected, k=4)) for _ in range(200)]
    for word in [*words, *unseen]:
        found = [token.value for token in tokenizer.model.tokenize(word)]
        assert found == reference.by_tiktokens_rule(word, ranks)
    return expected != learned[:size]


@pytest.mark.parametrize(
    ("settled", "seeds"),
    [
        (pruning.SETTLED_SHARE, 8),
        pytest.param(pruning.SETTLED_SHARE, 20, marks=pytest.mark.slow),
        pytest.param(0.5, 20, marks=pytest.mark.slow),
    ],
)
def test_random_cases_equal_the_reference(settled, seeds, monkeypatch):
    monkeypatch.setattr(pruning, "SETTLED_SHARE", settled)
    pruning_mattered = [assert_random_case_equals_reference(seed) for seed in range(seeds)]
    assert sum(pruning_mattered) > seeds / 2


@pytest.mark.parametrize("last", [0, 3, 32])
@pytest.mark.slow
def test_without_whole_words_it_equals_the_reference_too(last, real_text, monkeypatch):
    monkeypatch.setattr(pruning, "_LAST_TOKENS", last)
    texts, split = [real_text[3][:2500]], pre_tokenizers.ByteLevel()
    words = Counter(reference.pieces_of(texts, split))
    first, learned = len(set("".join(words))), tokens_of(trained(texts, 180, split))
    fixed = first + int((120 - first) * pruning.SETTLED_SHARE)
    valuing = kernels.WELL_USED, kernels.BARELY_USED_SHARE
    expected = reference.pruned_to_merges(words, learned, fixed, 120, last, *valuing)
    tokenizer = trained(texts, 120, split, whole_words=False, prune=0.5)
    assert tokens_of(tokenizer) == expected != learned[:120]
    ranks = tokenizer.get_vocab()
    for word in [*words, *expected]:
        found = [token.value for token in tokenizer.model.tokenize(word)]
        assert found == reference.by_tiktokens_rule(word, ranks)


@pytest.mark.slow
def test_real_text_equals_the_reference(real_text):
    texts, split = [real_text[3][:2500]], pre_tokenizers.ByteLevel()
    words = Counter(reference.pieces_of(texts, split))
    first, learned = len(set("".join(words))), tokens_of(trained(texts, 210, split))
    fixed = first + int((140 - first) * pruning.SETTLED_SHARE)
    expected = reference.pruned(
        words, learned, fixed, 140, kernels.WELL_USED, kernels.BARELY_USED_SHARE
    )
    assert tokens_of(trained(texts, 140, split, prune=0.5)) == expected != learned[:140]


def test_ids_by_frequency_follow_the_pruned_tokens_uses(real_text):
    options = {"preset": "classic", "prune": 0.5, "id_order": "frequency"}
    tokenizer = hcb.train(real_text, 800, **options, **QUIET).tokenizer
    uses = Counter(index for each in tokenizer.encode_batch(real_text) for index in each.ids)
    by_id = [uses[index] for index in range(2, 800)]
    assert by_id == sorted(by_id, reverse=True)


def test_how_the_words_are_shared_out_changes_nothing(real_text, monkeypatch):
    at_once = hcb.train(real_text, 600, threads=1, **QUIET).tokenizer
    monkeypatch.setattr("hf_compress_bpe.training.stretches._BYTES_PER_TASK", 500)
    assert hcb.train(real_text, 600, threads=3, **QUIET).tokenizer.to_str() == at_once.to_str()


def test_the_room_for_links_changes_nothing(real_text, monkeypatch):
    options = {"superwords": 0, "prune": 1, **QUIET}
    roomy = hcb.train(real_text, 600, **options).tokenizer
    original, grown = kernels.Pruner.remove, []

    def cramped(self, *arguments):
        self._state = self._state._replace(links=self._state.links[:1])
        original(self, *arguments)
        grown.append(len(self._state.links))

    monkeypatch.setattr(kernels.Pruner, "remove", cramped)
    assert hcb.train(real_text, 600, **options).tokenizer.to_str() == roomy.to_str()
    assert grown[0] > 1000


@pytest.mark.parametrize("options", [{"split": "none"}, {"split": "gpt2", "id_order": "frequency"}])
def test_long_words_and_other_orders_round_trip(real_text, options):
    texts = [*real_text[:4], "=" * 5000, "ab" * 3000]
    tokenizer = hcb.train(texts, 700, prune=0.5, max_token_bytes=None, **options, **QUIET).tokenizer
    assert tokenizer.get_vocab_size() == 700
    assert all(bases.round_trips(tokenizer, text) for text in [*texts, real_text[-1]])


@pytest.fixture(scope="module")
def pruned(real_text):
    return hcb.train(real_text[:-4], 2000, preset="standard", **QUIET)


def test_pruning_saves_tokens_and_leaves_fewer_barely_used(real_text):
    parts = "".join(real_text).split("\n\n")
    texts, test = parts[::2], parts[1::2]
    pruned = hcb.train(texts, 2000, preset="standard", **QUIET)

    def figures(tokenizer):
        uses = Counter(i for each in tokenizer.encode_batch(texts) for i in each.ids)
        held_out = sum(map(len, tokenizer.encode_batch(test)))
        return held_out, sum(uses[index] < 5 for index in range(258, 2000))

    plain = hcb.train(texts, 2000, preset="standard", prune=0, **QUIET).tokenizer
    (tokens, barely), (plain_tokens, plain_barely) = figures(pruned.tokenizer), figures(plain)
    assert tokens < plain_tokens
    assert barely < plain_barely / 2
    merges = pruned.record["merges"]
    assert merges["total"] == len(bases.merges_of(pruned.tokenizer))
    assert merges["total"] + merges["whole_word_tokens"] == 2000 - 258


@pytest.mark.parametrize("operation", ["as it is", "extend", "extend twice", "shrink"])
@pytest.mark.slow
def test_tiktoken_gives_the_ids_of_a_pruned_tokenizer(operation, pruned, real_text, tmp_path):
    result = pruned
    if operation == "shrink":
        result = hcb.shrink(pruned, real_text[-4:], 1000, **QUIET)
    for texts in {"extend": [real_text], "extend twice": [real_text[-4:], real_text]}.get(
        operation, []
    ):
        result = hcb.extend(result, texts, 500, **QUIET)
        assert pruned.tokenizer.get_vocab().items() <= result.tokenizer.get_vocab().items()
        assert set(bases.merges_of(pruned.tokenizer)) <= set(bases.merges_of(result.tokenizer))
        assert result.record["changes"]["unreachable_new_tokens"] == 0
    hcb.export(result, tmp_path / "ranks")
    encoding = load_export(tmp_path / "ranks")
    for text in real_text:
        assert encoding.encode(text) == result.tokenizer.encode(text).ids


def test_a_whole_word_that_tiktoken_could_build_is_refused(pruned, tmp_path):
    lacking = bases.edited(pruned.tokenizer, lambda document: document["model"]["merges"].pop())
    with pytest.raises(hcb.UsageError, match="never build"):
        hcb.export(lacking, tmp_path / "ranks")


def test_pruning_refuses_what_has_no_whole_words(real_text):
    with pytest.raises(hcb.UsageError, match="prune relies on whole words"):
        hcb.train(real_text, 300, prune=0.5, superwords=0.1)
    with pytest.raises(hcb.UsageError, match="Leave prune out"):
        hcb.train(real_text, 900, prune=0.5, like=bases.sentencepiece_style(real_text[:2]))
