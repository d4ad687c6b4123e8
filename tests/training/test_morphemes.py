"""`morphemes`. The reference is plain training on words that were cut beforehand."""

import gzip
import json
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import morfessor
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.hub.card import render_card
from hf_compress_bpe.training.segmentations import read_segmentations
from tests.support.reading import jsonl

STEMS = ["ev", "göz", "çiçek", "şehir", "deniz", "kedi", "öğrenci", "gün", "köprü", "ülke"]
ENDINGS = [["ler"], ["de"], ["ler", "de"], ["ler", "imiz", "den"], ["siz"], []]
PARTS = {"".join([stem, *ending]): [stem, *ending] for stem in STEMS for ending in ENDINGS}
# More than the parts need, so that a merge across them would be taken if it could.
SIZE = 420

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary has")


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(0)
    weights = [rng.random() for _ in PARTS]
    return [" ".join(rng.choices(list(PARTS), weights, k=40)) + "." for _ in range(200)]


def train(data, size=SIZE, **options):
    return hcb.train(data, size, show_progress=False, **options)


def learned(result):
    return [result.tokenizer.decode([token_id]) for token_id in result.trace["id"]]


def crossing(result):
    inside = [f" {stem}" for stem in STEMS] + [part for ending in ENDINGS for part in ending]
    whole = [token for token in learned(result) if "\ufffd" not in token]
    return [token for token in whole if not any(token in part for part in inside)]


def cuts_in(tmp_path, content, name="morphemes.txt"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_segmentations(tmp_path / name)


@pytest.mark.parametrize("objective", ["frequency", "code-length"])
def test_the_merges_are_those_of_words_cut_beforehand(texts, objective):
    counts = Counter()
    for space, word in re.findall(r"( ?)(\w+|\.)", "\n".join(texts)):
        first, *rest = PARTS.get(word, [word])
        counts.update([space + first, *rest])
    result = train(texts, morphemes=PARTS.get, objective=objective)
    assert learned(result) == learned(train(dict(counts), objective=objective, superwords=0))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 300},
        {"objective": "gzip", "validation_bytes": 2000, "size": 300},
        {"split_regex": r" ?\S+|\s+"},
    ],
)
def test_no_token_crosses_two_parts(texts, options):
    texts = [text.rstrip(".") for text in texts]
    assert crossing(train(texts, morphemes=PARTS.get, **options)) == []
    assert crossing(train(texts, **options))


def test_superwords_join_words_but_not_parts(texts):
    tokens = learned(train(texts, 600, morphemes=PARTS.get, preset="compact"))
    assert "ler ev" in tokens
    assert not [token for token in tokens if re.search("evl|rde|rim|zden", token)]


def test_the_saved_file_is_plain_and_the_record_says_what_was_divided(cli, texts, tmp_path):
    (tmp_path / "text.jsonl").write_text(jsonl([*texts, "yok " * 2000]))
    (tmp_path / "parts.txt").write_text("".join(f"1 {' + '.join(p)}\n" for p in PARTS.values()))
    common = ["train", tmp_path / "text.jsonl", "--vocab-size", 300, "--no-damp", "--output"]
    outcome = cli(*common, tmp_path / "with", "--morphemes", tmp_path / "parts.txt")
    cli(*common, tmp_path / "without")
    saved, plain = (
        json.loads((tmp_path / n / "tokenizer.json").read_text()) for n in ("with", "without")
    )
    assert saved.pop("model")["merges"] != plain.pop("model")["merges"]
    assert saved == plain

    words = re.findall(r"\w+", " ".join(texts))
    divided = sum(len(PARTS[word]) > 1 for word in words) / (len(words) + 2000)
    record = json.loads((tmp_path / "with" / "training_record.json").read_text())
    assert record["morphemes"] == {"known_share": 0.8, "divided_share": pytest.approx(divided)}
    for shown in (outcome.stdout, render_card("me/t", 300, record)):
        assert f"{divided:.1%}" in shown
        assert "Encoding does not see them" in shown


def test_shards_and_balance_take_morphemes(texts, tmp_path):
    hcb.count(texts, tmp_path / "a.parquet", show_progress=False)
    other = [text.upper() for text in texts]
    first, second = (
        train({"a": data, "b": other}, 300, morphemes=PARTS.get, balance=True)
        for data in (texts, tmp_path / "a.parquet")
    )
    assert first.tokenizer.to_str() == second.tokenizer.to_str()
    assert [token for token in crossing(first) if token.islower()] == []


def test_a_word_in_another_case_is_divided_alike(tmp_path):
    (tmp_path / "parts.txt").write_text("iş + ler\nılık + ça\n")  # noqa: RUF001
    tokens = learned(train(["İşler ILIKÇA"] * 9, morphemes=tmp_path / "parts.txt"))
    assert {"İş", "ler", " ILIK", "ÇA"} <= set(tokens)
    assert max(map(len, tokens)) == len(" ILIK")


@pytest.mark.parametrize(
    "content",
    [
        "# Output from Morfessor Baseline 2.0.6\n12 ev + ler + de\n3 göz + ler\n1 su\n",
        "evlerde ev ler de\ngözler göz ler\nsu su\n",
        "evlerde\tev ler de, evler de\ngözler\tgöz ler\nsu\tsu",
        "ev ler de\ngöz ler\nsu\n",
        "2 ev/STM + ler/SUF + de/SUF\n1 göz/STM + ler/SUF\n1 su/STM\n",
        "\ufeffevlerde  ev ler de \r\n\r\ngözler göz ler\r\nsu\r\nevlerde evler de\r\n",
        "1 ( + evlerde + )\n1 ev + ler + de\n1 göz + ler,\n1 su\n",
    ],
)
def test_layouts(tmp_path, content):
    expected = {"evlerde": (2, 5), "gözler": (3,), "su": ()}
    assert cuts_in(tmp_path, content) == expected
    assert cuts_in(tmp_path, gzip.compress(content.encode()), "morphemes.txt.gz") == expected


def test_a_file_with_decomposed_accents_also_divides_ordinary_text(tmp_path):
    assert cuts_in(tmp_path, "go\u0308z ler") == {"go\u0308zler": (4,), "gözler": (3,)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("evler ev ler\nsular su lar\nkitabe kitap e\n", "line 3: the parts do not spell"),
        ("evler\nsular\n", "divides no word"),
        ("", "divides no word"),
        ("evler,ev,ler\nsular,su lar\n", "Write each line as"),
        ("ev ler\ngöz ler\n".encode("cp1254"), "line 2, is not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(hcb.UsageError, match=f"morphemes.txt.*{message}"):
        cuts_in(tmp_path, content)


@pytest.mark.parametrize(
    ("morphemes", "message"),
    [
        (Path("missing.txt"), "Cannot read the morphemes in missing.txt"),
        (PARTS, "for a dict, its `get`"),
        (lambda word: ([word], 1.5), r"take its \[0\]"),
        (lambda word: [word, "x"], "spell the word"),
    ],
)
def test_bad_morphemes_are_refused(texts, morphemes, message):
    with pytest.raises(hcb.UsageError, match=message):
        train(texts, morphemes=morphemes)


def test_morphemes_of_another_language_get_a_warning(real_text):
    with pytest.warns(hcb.TokenizerWarning, match="divides only 0.0"):
        train(real_text[:2], morphemes=PARTS.get)


def test_morfessors_own_files_and_model_give_one_tokenizer(texts, tmp_path):
    (tmp_path / "words.txt").write_text("\n".join(PARTS))
    script = Path(sys.executable).with_name("morfessor")
    files = "-t words.txt -s model.bin -S saved.txt -T words.txt -o tested.txt -e utf-8 -r 1"
    subprocess.run([script, *files.split()], cwd=tmp_path, check=True, capture_output=True)
    model = morfessor.MorfessorIO().read_binary_model_file(str(tmp_path / "model.bin"))
    segmenters = {
        "saved.txt": model.segment,
        "tested.txt": lambda word: model.viterbi_segment(word, addcount=0)[0],
    }
    for name, segment in segmenters.items():
        from_file = train(texts, morphemes=tmp_path / name)
        assert from_file.record["morphemes"]["divided_share"] > 0.5
        assert learned(from_file) == learned(train(texts, morphemes=segment))
    with pytest.raises(hcb.UsageError, match="--save-segmentation"):
        train(texts, morphemes=tmp_path / "model.bin")
