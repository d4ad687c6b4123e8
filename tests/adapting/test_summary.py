"""What `adapt` does without torch: its passages, summary and card, from a stored record."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hf_compress_bpe as hcb
from hf_compress_bpe.adapting.model.texts import passages
from hf_compress_bpe.adapting.summary import summarize_model
from hf_compress_bpe.hub.card import public_record, render_card

STORED = Path(__file__).parents[1] / "stored/data/9f09d06/adapted/training_record.json"


@pytest.fixture
def record():
    return public_record(STORED.read_bytes(), STORED)


def card_of(record):
    return render_card("me/m", record["vocab_size"], record, with_model=True)


def test_a_stored_record_opens_whole(record):
    assert record == json.loads(STORED.read_text())
    own = record["model"]["scores"][0]
    for text in (summarize_model(record), card_of(record)):
        assert f"{own['bits_per_byte_after']:.3f}" in text
        assert f"{own['tokens_before']:,}" in text
        assert "worse than the base" not in text
        assert "WORSE" not in text


@pytest.mark.parametrize(
    ("position", "ran_out", "advice"),
    [
        (0, False, "Try fit_tokens=200000"),
        (0, True, "Pass more text"),
        (1, False, "Pass keep_data"),
    ],
)
def test_a_worse_model_is_called_worse_with_what_to_do(position, ran_out, advice, record):
    record["model"].update(planned_tokens=50_000, ran_out_of_text=ran_out)
    worse = {"bits_per_byte_before": 2.0, "bits_per_byte_after": 2.1, "is_worse": True}
    record["model"]["scores"][position].update(worse)
    verdict, what_to_do = summarize_model(record).splitlines()[-2:]
    assert verdict.startswith("The model got WORSE on")
    assert verdict.endswith("by 5.0%.")
    assert advice in what_to_do
    assert card_of(record).count("**worse than the base**") == 1


def test_a_very_short_fit_is_advised_a_useful_length(record):
    record["model"].update(planned_tokens=10, ran_out_of_text=False)
    record["model"]["scores"][0]["is_worse"] = True
    record["vocab_size"] += 1000
    added = record["vocab_size"] - record["changes"]["base_vocab_size"]
    assert f"fit_tokens={100 * added}," in summarize_model(record)


def test_a_users_names_stay_text_in_the_card(record):
    record["base"], record["model"]["scores"][1]["name"] = "<b>", "a|b"
    card = card_of(record)
    assert "`<b>`" in card
    assert "`a\\|b`" in card
    assert "base_model" not in card


@given(st.lists(st.integers(0, 30), min_size=1, max_size=20), st.sampled_from([" ", "", "\n"]))
def test_passages_hold_the_whole_text_in_whole_characters(lengths, gap):
    characters = map(chr, range(0x4E00, 0x9FFF))
    text = gap.join("".join(next(characters) for _ in range(size + 1)) for size in lengths)
    found = passages([text], 10**6, longest=20)
    assert "".join(sorted(found, key=text.index)) == text
    assert max(len(each.encode()) for each in found) <= 20


def test_without_torch_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(hcb.UsageError, match=r"adapt needs torch.*\[torch\]"):
        hcb.adapt("some/model", ["some text"], 10)
