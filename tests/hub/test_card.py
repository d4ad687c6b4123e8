import json
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import hf_compress_bpe as hcb
from hf_compress_bpe.hub.card import render_card
from tests.support.corpora import prose

RECORD = {
    "package_version": "0.1.0",
    "operation": "train",
    "settings": {"objective": "code-length", "superwords": 0.1, "id_order": "frequency"},
    "corpus": {
        "documents": 1200,
        "bytes": 3_500_000,
        "left_out_share": 0.0125,
        "sources": [{"name": "web", "documents": 1200, "bytes": 3_500_000, "weight": 1.0}],
    },
    "merges": {"total": 700, "superwords": 70, "chosen_by_compressor": 0},
    "held_out": {
        "bytes": 10_000,
        "tokenizer": {"tokens": 2000, "bytes_per_token": 5.0, "gzip_bytes": 3300},
        "classic_bpe": {"tokens": 2500, "bytes_per_token": 4.0, "gzip_bytes": 3000},
    },
}


def test_card_gives_usage_settings_corpus_figures_and_limits():
    card = ModelCard(render_card("me/t", 1000, RECORD))
    assert card.data.library_name == "transformers"
    for expected in (
        'AutoTokenizer.from_pretrained("me/t")',
        "| `objective` | `code-length` |",
        "3.5 MB of text in 1,200 documents. The rarest words, 1.25% of the text",
        "| `web` | 1,200 | 3,500,000 | 1.000 | n/a |",
        "| 5.000 | 4.000 | +25.0% |",
        "| 2,000 | 2,500 | -20.0% |",
        "| 3,300 | 3,000 | +10.0% |",
        "span several words",
        "such as `qwen2`, `AutoTokenizer`",
        "`vocab_size` must be at least 1,000",
        "rules out export to tiktoken",
    ):
        assert expected in card.text


def test_card_claims_nothing_that_was_not_measured_or_recorded():
    card = render_card("me/t", 1000, {**RECORD, "held_out": None, "merges": {"superwords": 0}})
    assert "No text was held out" in card
    assert "Classic BPE" not in card and "span several words" not in card
    assert "no training record" in render_card("me/t", 1000, {})


@pytest.mark.parametrize(
    ("letters", "options", "preset", "split", "within_words"),
    [
        ("etaoinshrdlu", {}, "standard", "gpt4", True),
        ("कमलनरािीेु", {}, "standard", "gpt4-joiners", True),
        ("etaoinshrdlu", {"objective": "frequency"}, "classic", "gpt4-marks", True),
        ("etaoinshrdlu", {"preset": "classic", "split": "none"}, "classic", "none", False),
        ("etaoinshrdlu", {"preset": "classic", "superwords": 0.2}, "classic", "gpt4-marks", False),
    ],
)
def test_card_describes_what_was_trained(letters, options, preset, split, within_words):
    card = render_card("me/t", 500, hcb.train(prose(0, 20, letters), 500, **options).record)
    assert f"the `{preset}` preset." in card and f"| `split` | `{split}` |" in card
    assert ("No token spans words" in card) == within_words
    assert ("span several words" in card) == ("superwords" in options)
    assert "recommend" not in card and "fewest" not in card


@pytest.mark.parametrize("release", ["d04dcc1", "9f09d06"])
def test_card_of_a_stored_record_names_no_preset_that_it_lacked(release):
    path = Path(__file__).parents[1] / "stored/data" / release / "trained/training_record.json"
    card = render_card("me/t", 500, json.loads(path.read_bytes()))
    assert "span several words" in card
    assert "start from the" not in card and "No token" not in card


@pytest.mark.parametrize(("operation", "limit"), [("extend", "resized"), ("shrink", "id_map.json")])
def test_card_of_an_adapted_tokenizer_names_its_base_and_quotes_no_text(operation, limit):
    changes = {"tokens_added": 4000, "examples": ["a private phrase"]}
    card = render_card("me/t", 1000, {"operation": operation, "base": "gpt2", "changes": changes})
    assert "from `gpt2`" in card and "| `tokens_added` | 4,000 |" in card and limit in card
    assert "private phrase" not in card


@pytest.mark.parametrize(
    "text", [r"\p{L}+|\s+", "<|endoftext|>", "`` ` <img src=x> [a](b)", "a\n\n# b", r"a\|b", "`"]
)
def test_a_users_text_stays_text_when_the_card_is_rendered(text):
    card = render_card("me/t", 1000, {"settings": {"split_regex": text}})
    tokens = MarkdownIt().enable("table").parse(card)
    cells = [tokens[n + 1].children for n, token in enumerate(tokens) if token.type == "td_open"]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [
        [("code_inline", "split_regex")],
        [("code_inline", text.replace("\n", r"\n"))],
    ]
