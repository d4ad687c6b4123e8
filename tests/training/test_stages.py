"""The list of stages, the table of objectives and the registry of metrics, as seams."""

from collections import Counter

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.scores import scoring
from hf_compress_bpe.scores.stats import Accumulator
from hf_compress_bpe.training import stages
from tests.support import reference_metrics


def insert_stage(monkeypatch, stage, at):
    listed = stages.stages_of

    def with_stage(job):
        before = listed(job)
        return [*before[:at], stage, *before[at:]]

    monkeypatch.setattr(stages, "stages_of", with_stage)


def without_q(job, draft):
    tokens = draft.vocabulary.tokens
    first = draft.vocabulary.first_merged_id
    return draft.keeping(
        [*tokens[:first], *(token for token in tokens[first:] if "q" not in token)]
    )


def learned(tokenizer, first=258):
    return {token for token, index in tokenizer.get_vocab().items() if index >= first}


@pytest.mark.filterwarnings("ignore:.* tokens, not")
def test_every_product_runs_the_same_stages(real_text, monkeypatch):
    texts, quiet = real_text[:8], {"show_progress": False}
    base = hcb.train(texts, 300, superwords=0, **quiet)

    def products():
        own = Tokenizer(models.BPE())
        own.pre_tokenizer = pre_tokenizers.ByteLevel()
        hcb.CompressionBpeTrainer(vocab_size=1500, **quiet).train_from_iterator(own, texts)
        study = hcb.studies.size(texts, vocab_sizes=1500, eval_data=real_text[8:9], **quiet)
        trained = hcb.train(texts, 1500, superwords=0, **quiet).tokenizer
        assert study.rows[0]["vocab_size"] == trained.get_vocab_size()
        extended = hcb.extend(base, texts, 1200, **quiet).tokenizer
        return [learned(trained), learned(own), learned(extended, 300)]

    assert all(any("q" in token for token in tokens) for tokens in products())
    insert_stage(monkeypatch, without_q, at=1)
    assert not any("q" in token for tokens in products() for token in tokens)


@pytest.mark.filterwarnings("ignore:The vocabulary has")
@pytest.mark.parametrize("at", [1, 2])
def test_a_stage_may_remove_tokens_before_or_after_the_superwords(real_text, monkeypatch, at):
    options = {
        "preset": "classic",
        "id_order": "frequency",
        "superwords": 0.3,
        "show_progress": False,
    }
    whole = hcb.train(real_text[:8], 1500, **options)
    insert_stage(monkeypatch, without_q, at)
    result = hcb.train(real_text[:8], 1500, **options)
    tokenizer, size = result.tokenizer, result.record["vocab_size"]
    assert sorted(tokenizer.get_vocab().values()) == list(range(size))
    assert [tokenizer.id_to_token(i) for i in result.trace["id"]] == result.trace["token"]
    assert tokenizer.decode(tokenizer.encode(real_text[9]).ids) == real_text[9]
    words, superwords = whole.trace["token"][:-450], whole.trace["token"][-450:]
    kept = [token for token in words if "q" not in token]
    assert result.trace["token"][: len(kept)] == kept != words
    # Superwords that are learned afterwards fill the places.
    late = 1500 - 258 - len(kept) if at == 1 else sum("q" not in token for token in superwords)
    assert (size, result.record["merges"]["superwords"]) == (258 + len(kept) + late, late)


def test_a_removed_token_takes_its_descendants_and_leaves_its_count_to_its_parts(monkeypatch):
    drafts = []
    insert_stage(monkeypatch, lambda job, draft: drafts.append(draft) or draft, at=1)
    hcb.train({"abab": 5, "abc": 3}, 261, objective="frequency", superwords=0, show_progress=False)
    assert drafts[0].vocabulary.tokens[258:] == ["ab", "abab", "abc"]

    def counts(*removed):
        draft = drafts[0].keeping([t for t in drafts[0].vocabulary.tokens if t not in removed])
        return +Counter(dict(zip(draft.vocabulary.tokens, draft.counts.tolist(), strict=True)))

    assert counts("abab") == {"ab": 10, "abc": 3}
    assert counts("ab") == {"a": 13, "b": 13, "c": 3}


def test_a_new_metric_is_one_row(monkeypatch):
    class LongestDocument(Accumulator):
        def scores(self, stats):
            return {"longest_document": int(stats.lengths.max())}

        def signed(self, stats):
            return {"longest": "tokens"}

    monkeypatch.setitem(scoring.ACCUMULATORS, "longest_document", LongestDocument)
    [row] = hcb.measure(reference_metrics.letter_tokenizer(), ["abc", "a"], show_progress=False)
    assert row["longest_document"] == 3
    assert row["signature"].endswith("|longest:tokens")
