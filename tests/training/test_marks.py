"""The default split keeps combining marks in their words, and is GPT-4's where there are none."""

import json
import subprocess
import sys
import unicodedata

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.anatomy import unreachable
from hf_compress_bpe.tokenizer.splits import Split
from tests.support.corpora import prose

pytestmark = pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")
SCRIPTS = {
    "Hindi": "कमलनरािीेु",
    "Thai": "กนมรวัิี่้",
    "Tamil": "கமலனராிு்",
    "pointed Hebrew": "שלומבְִַָ",
    "Persian with joiners": "میخواه\u200c",
    "decomposed accents": unicodedata.normalize("NFD", "tnaéèô"),
}


def train(data, size=700, **options):
    return hcb.train(data, size, show_progress=False, **options)


def split_of(result):
    saved = json.loads(result.tokenizer.to_str())["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    name = result.record.get("split", result.record["settings"]["split"])
    assert saved == {"Regex": Split(name, "left").pattern}
    assert f"Split: {name}," in result.summary()
    return name


def test_the_record_repeats_a_run_on_text_with_a_stray_mark():
    texts = [f"{text} ab\u0301cd" for text in prose(0)[:3]] + prose(1)
    result = train(texts)
    assert split_of(result) == "gpt4" and result.record["settings"]["split"] == "auto"
    again = train(texts, **result.record["settings"])
    assert again.tokenizer.to_str() == result.tokenizer.to_str() and again.record == result.record


def tokens_for(result, texts):
    return sum(map(len, result.tokenizer.encode_batch(texts)))


@pytest.mark.parametrize("script", SCRIPTS)
def test_words_keep_their_marks(script):
    texts, test = prose(0, letters=SCRIPTS[script]), prose(1, 5, SCRIPTS[script])
    result = train(texts)
    assert split_of(result) == "gpt4-joiners"
    assert tokens_for(result, test) < 0.97 * tokens_for(train(texts, split="gpt4"), test)
    # llama.cpp runs this split without `ignore_merges`, so every token needs its merge.
    assert result.record["vocab_size"] == 700 and not result.tokenizer.model.ignore_merges
    assert not unreachable(result.tokenizer, result.trace["token"])


@pytest.mark.parametrize("stray", ["", " ❤️ 1️⃣ 👩‍👩‍👧", " cafe\u0301"])
def test_text_without_marks_keeps_gpt4s_split(stray):
    texts = prose(0)
    texts = [text + stray for text in texts[:2]] + texts[2:]
    result = train(texts)
    assert split_of(result) == "gpt4" and result.tokenizer.model.ignore_merges
    assert stray or result.tokenizer.to_str() == train(texts, split="gpt4").tokenizer.to_str()


def test_emoji_in_every_document_are_no_marks():
    assert split_of(train([text.replace(". ", " ❤️ ") for text in prose(0)])) == "gpt4"


def test_a_source_too_small_to_earn_tokens_still_keeps_its_words():
    sources = {"large": prose(0), "small": prose(0, 20, SCRIPTS["Hindi"])}
    result = train(sources, 400, weights={"small": 0.001})
    assert not any("à" in token for token in result.trace["token"])
    assert split_of(result) == "gpt4-joiners"


def test_a_rare_script_keeps_its_marks_once_it_earns_a_token():
    texts = [*prose(0, 300), *(f"{number} नमस्ते" for number in range(30))]
    assert split_of(train(texts, 300)) == "gpt4"
    result = train(texts, 3400)
    assert split_of(result) == "gpt4-joiners" and len(result.tokenizer.encode(" नमस्ते")) == 1


def test_a_large_vocabulary_gives_no_place_to_stray_marks(monkeypatch):
    monkeypatch.setattr("hf_compress_bpe.training.stages._COMMON_TOKENS", 400)
    texts = [*prose(0, 300), *(f"{number} नमस्ते" for number in range(30))]
    result = train(texts, 2200)
    assert (split_of(result), result.record["vocab_size"]) == ("gpt4", 2200)
    # Without pruning, no spare token could take their places.
    assert split_of(train(texts, 3400, prune=0)) == "gpt4-joiners"


def test_a_base_whose_split_cuts_the_text_at_marks_is_pointed_out():
    texts = prose(0, letters=SCRIPTS["Hindi"])
    with pytest.warns(hcb.TokenizerWarning, match="combining marks.*Without like"):
        train(texts, 300, like=train(prose(0), 300))
    train(texts, 300, like=train(texts, 300))


@pytest.mark.slow
def test_from_a_pipe_and_from_shards_with_and_without_marks(tmp_path):
    parts = [prose(0), prose(0, letters=SCRIPTS["Thai"])]
    expected = train([*parts[0], *parts[1]]).tokenizer.to_str(pretty=True)
    for number, texts in enumerate(parts):
        hcb.count(texts, tmp_path / "shards" / f"{number}.parquet", show_progress=False)
    assert train(tmp_path / "shards").tokenizer.to_str(pretty=True) == expected
    assert split_of(train(tmp_path / "shards" / "0.parquet")) == "gpt4"

    rows = "\n".join(json.dumps({"text": text}) for texts in parts for text in texts)
    command = [sys.executable, "-m", "hf_compress_bpe", "train", "-", "--text-column", "text"]
    command += ["--vocab-size", "700", "--output", tmp_path / "piped"]
    printed = subprocess.run(command, input=rows, capture_output=True, text=True, check=True).stdout
    assert "keeps combining marks" in printed
    assert (tmp_path / "piped" / "tokenizer.json").read_text(encoding="utf-8") == expected


def test_shards_that_were_cut_at_marks_need_their_split_named(tmp_path):
    shard = tmp_path / "a.parquet"
    hcb.count(prose(0, letters=SCRIPTS["Hindi"]), shard, split="gpt4", show_progress=False)
    with pytest.raises(hcb.UsageError, match="combining marks.*Count again.*split='gpt4'"):
        train(shard, 400)
    assert split_of(train(shard, 400, split="gpt4")) == "gpt4"
