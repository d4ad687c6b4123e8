import json
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given

import hf_compress_bpe as hcb
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.tokenizer.splits import ALPHABET, Split, spell
from tests.merging.test_engine import segmentation
from tests.support import reference
from tests.support.corpora import random_documents, unicode_text
from tests.support.reference import model_of

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary has")


def train(data, vocab_size, **options):
    return hcb.train(data, vocab_size, show_progress=False, **options)


def classic(data, vocab_size, **options):
    return train(data, vocab_size, preset="classic", **options)


def merges_of(result):
    return model_of(result.tokenizer)[1]


@pytest.fixture(scope="module")
def default_result(real_text):
    return train(real_text, 3000, holdout=0.2)


@pytest.mark.parametrize("span", ["line", "words"])
@pytest.mark.parametrize("seed", range(6))
def test_both_stages_equal_the_reference(seed, span):
    texts = random_documents(seed, 8, 80)
    options = {"superwords": 0.1, "superword_span": span, "digits": "right", "skip_repeats": False}
    result = train(iter(texts), 300, objective="code-length", **options)
    tokens, merges = ["<|endoftext|>", "<|pad|>", *ALPHABET], []
    for split, size in (("gpt4-marks", 270), (span, 300)):
        pieces = reference.pieces_of(texts, Split(split, "right").pre_tokenizer())
        words = Counter(reference.encoded(piece, merges) for piece in pieces)
        merges += reference.learn(words, tokens, size, reference.by_code_length())
    assert merges_of(result) == merges


@pytest.mark.parametrize("superwords", [0, 0.2])
@pytest.mark.parametrize("span", ["line", "words"])
@pytest.mark.slow
def test_the_saved_tokenizer_segments_as_the_trainer_did(real_text, superwords, span, monkeypatch):
    seen = {}
    merge_best = Engine.merge_best

    def watch_engine(engine, *arguments):
        merge_best(engine, *arguments)
        seen["segmentation"] = segmentation(engine)

    monkeypatch.setattr(Engine, "merge_best", watch_engine)
    options = {"superwords": superwords, "superword_span": span, "skip_repeats": False}
    result = classic(real_text, 2500, **options)
    tokenizer = result.tokenizer
    tokens = [tokenizer.id_to_token(index) for index in range(2500)]
    trained = {"".join(tokens[i] for i in word): word for word in seen["segmentation"]}
    for text in real_text:
        pieces = reference.pieces_of([text], tokenizer.pre_tokenizer)
        assert tokenizer.encode(text).ids == [i for piece in pieces for i in trained[piece]]
    assert result.record["merges"]["superwords"] == 2500 * superwords


@given(unicode_text)
def test_any_string_round_trips(default_result, text):
    tokenizer = default_result.tokenizer
    text = f"{text}<|endoftext|>{text}plain Zoë 日本 text\n"
    assert tokenizer.decode(tokenizer.encode(text).ids, skip_special_tokens=False) == text


@pytest.mark.parametrize("options", [{}, {"damp": True, "id_order": "frequency", "holdout": 0.1}])
def test_files_do_not_depend_on_threads_or_order(real_text, tmp_path, options, monkeypatch):
    for module in ("corpus.batches", "counting.cutting"):
        monkeypatch.setattr(f"hf_compress_bpe.{module}.BATCH_BYTES", 20_000)
    monkeypatch.setattr("hf_compress_bpe.merging.encoder._SYMBOLS_PER_TASK", 20_000)
    monkeypatch.setattr("hf_compress_bpe.counting.gather.SUPERWORD_SAMPLE_BYTES", 200_000)
    saved = []
    for threads in (1, 2, 5):
        texts = random.Random(threads).sample(real_text, len(real_text))
        train(texts, 2000, threads=threads, output=tmp_path / str(threads), **options)
        saved.append({file.name: file.read_bytes() for file in (tmp_path / str(threads)).iterdir()})
    assert saved[0] == saved[1] == saved[2]
    assert "tokenizer.json" in saved[0]


def test_a_text_file_trains_like_the_same_string(real_text, tmp_path):
    text = "\r\n\r\n".join(real_text * 2)
    (tmp_path / "text.txt").write_bytes(text.encode())
    from_file = train(tmp_path / "text.txt", 1500).tokenizer
    assert from_file.to_str() == train([text], 1500).tokenizer.to_str()
    assert spell(b"\n\n") in from_file.get_vocab()


def test_held_out_text_is_compared_with_classic_bpe(real_text):
    plain = classic(real_text[::2], 2000, split="gpt4", damp=True, skip_secrets=True).tokenizer
    held_out = [text[:9000] for text in real_text[1::2] if text]
    result = train(real_text[::2], 2000, eval_data=held_out)
    figures = result.record["held_out"]
    for name, tokenizer in (("classic_bpe", plain), ("tokenizer", result.tokenizer)):
        assert figures[name]["tokens"] == sum(len(tokenizer.encode(text)) for text in held_out)
    assert figures["tokenizer"]["tokens"] != figures["classic_bpe"]["tokens"]
    assert "classic BPE" in result.summary()


def test_held_out_text_is_not_trained_on():
    texts = [f"{chr(0x4E00 + index)}" * 8 for index in range(40)]
    result = classic(iter(texts), 2000, holdout=0.5)
    unlearned = sum(len(result.tokenizer.encode(text)) > 1 for text in texts)
    assert 10 < unlearned < 30
    assert result.record["held_out"]["bytes"] == 24 * unlearned


def test_frequency_order_renumbers_but_segments_alike(real_text):
    by_merge, by_count = (classic(real_text, 1500, id_order=o) for o in ("merge", "frequency"))
    assert merges_of(by_merge) == merges_of(by_count)
    counts = Counter(i for text in real_text for i in by_count.tokenizer.encode(text).ids)
    in_id_order = [counts[index] for index in range(2, 1500)]
    assert in_id_order == sorted(in_id_order, reverse=True)
    assert by_count.tokenizer.token_to_id("<|endoftext|>") == 0
    trace = by_count.trace
    assert [by_count.tokenizer.id_to_token(index) for index in trace["id"]] == trace["token"]


def test_superwords_can_follow_a_split_of_your_own(real_text):
    both = train(real_text[:5], 500, split_regex=r"\w+|\W", superwords=0.1)
    assert both.record["merges"]["superwords"] == 50


def test_too_little_text_warns_and_too_small_a_size_fails():
    with pytest.warns(hcb.TokenizerWarning, match=r"has 2\d\d tokens, not 5,000"):
        train(["red fish blue fish"], 5000)
    with pytest.raises(hcb.UsageError, match="at least 258"):
        train(["red fish blue fish"], 100)


def test_no_part_of_a_special_token_is_learned():
    result = classic(["cat.<eod>A cub" * 100], 400, special_tokens=["<eod>"])
    learned = "|".join(result.trace["token"])
    assert "cub" in learned
    assert not set("<eod>") & set(learned)
    assert result.tokenizer.encode("<eod><|endoftext|>").ids == [0, 1]


def test_the_length_limit_is_inclusive_and_on_by_default():
    assert max(map(len, classic(["abcdefgh"], 300, max_token_bytes=4).trace["token"])) == 4
    assert max(map(len, classic(["a" * 2_000_000], 300).trace["token"])) == 256


def test_one_long_line_of_dna():
    dna = "".join(random.Random(0).choices("ACGT", k=1_000_000))
    assert train([dna], 2000).record["vocab_size"] == 2000


def test_word_counts_train_like_the_expanded_corpus():
    counted = classic({"moss": 7, "most": 3, "a moss": 2, "unused": 0}, 300)
    expanded = classic(iter(["moss"] * 7 + ["most"] * 3 + ["a moss"] * 2), 300)
    assert counted.tokenizer.to_str() == expanded.tokenizer.to_str()
    assert merges_of(train({"qz": 2**32 + 5, "mn": 9}, 300))[0] == ("q", "z")


@pytest.mark.parametrize("weights", [{"rare": 20}, {"common": 0.05}])
def test_weights_decide_which_source_comes_first(weights):
    sources = {"common": ["ab " * 100], "rare": ["cd " * 10]}
    assert merges_of(classic(sources, 300))[0] == ("a", "b")
    result = classic(sources, 300, weights=weights, min_frequency=5)
    assert merges_of(result)[0] == ("c", "d")
    assert ("a", "b") in merges_of(result)
    for source in result.record["corpus"]["sources"]:
        (text,) = sources[source["name"]]
        assert source["bytes_per_token"] == len(text) / len(result.tokenizer.encode(text))
        assert f"of {source['name']}" in result.summary()


def test_damping_keeps_one_noisy_document_from_taking_over():
    texts = ["zq\n" * 400, *(f"ab\n{number}" for number in range(30))]
    assert merges_of(classic(texts, 300))[0] == ("z", "q")
    assert merges_of(classic(texts, 300, damp=True))[0] == ("a", "b")


def test_words_that_do_not_fit_are_left_out_and_reported(real_text, monkeypatch):
    monkeypatch.setattr("hf_compress_bpe.memory.Resources.max_symbols", 15_000)
    results = [train(texts, 1500) for texts in (real_text, real_text[::-1])]
    assert results[0].tokenizer.to_str() == results[1].tokenizer.to_str()
    corpus = results[0].record["corpus"]
    assert corpus["count_threshold"] > 1
    assert f"left out: {corpus['left_out_share']:.2%}" in results[0].summary()
    assert results[0].record["vocab_size"] == 1500


def test_a_regex_that_backtracks_without_end_is_caught():
    with pytest.raises(hcb.UsageError, match="backtracks"):
        train(["a" * 60 + "!"], 300, split_regex=r"(?:a|a?)+(?=b)|.")


def test_a_regex_that_skips_text_is_reported():
    with pytest.warns(hcb.TokenizerWarning, match="does not match all of the text, such as ', '"):
        tokenizer = train(["one, two"], 260, split_regex=r"\w+").tokenizer
    assert tokenizer.decode(tokenizer.encode("one, two").ids) == "one, two"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "lz4"}, "objective must be one of"),
        ({"exact": True}, "only to a compressor"),
        ({"objective": "gzip", "level": 12}, "from 1 to 9"),
        ({"split": "gpt2", "split_regex": "."}, "not both"),
        ({"split_regex": "("}, "not a valid pattern"),
        ({"split": "none", "superwords": 0.1}, "Set superwords to 0"),
        ({"superwords": "lots"}, "below 1 or auto"),
        ({"token_cost": float("nan")}, "token_cost"),
        ({"vocab_size": 10**9}, "to 10,000,000"),
        ({"special_tokens": ["<é>"]}, "garbled"),
        ({"special_tokens": "<s>"}, "must be a list"),
        ({"chat_template": "{% for %}"}, "not valid Jinja"),
        ({"chat_template": "chat.jinja"}, "template.s text"),
        ({"threads": "2"}, "whole number"),
        ({"weights": {"web": 2}}, "no source of that name"),
        ({"max_memory": "50MB"}, "at least 800"),
        ({"max_memory": "plenty"}, "like 800MB"),
        ({"resume": True}, "resume needs output"),
    ],
)
def test_bad_settings_fail_before_any_text_is_read(options, message):
    def unread():
        pytest.fail("the text was read")
        yield

    with pytest.raises(hcb.UsageError, match=message):
        hcb.train(unread(), **{"vocab_size": 300, **options})


@pytest.mark.parametrize("data", [[], [""], ["<|endoftext|>"], {"a": -1}, {"a": 1.5}, {}])
def test_a_corpus_without_usable_text_is_an_error(data):
    with pytest.raises(hcb.UsageError):
        train(data, 300)


def test_saving_never_overwrites_unasked(default_result, tmp_path):
    default_result.save_pretrained(tmp_path)
    before = (tmp_path / "tokenizer.json").read_bytes()
    with pytest.raises(hcb.UsageError, match="already holds a tokenizer"):
        train(iter([None]), 300, output=tmp_path)
    assert (tmp_path / "tokenizer.json").read_bytes() == before
    classic(["some text"], 260, output=tmp_path, overwrite=True)
    assert json.loads((tmp_path / "training_record.json").read_text())["vocab_size"] == 260


def test_a_refused_save_leaves_nothing_beside_the_folder(default_result, tmp_path):
    default_result.save_pretrained(tmp_path / "out")
    for result in (default_result, hcb.shrink(default_result, ["text"], 300, show_progress=False)):
        with pytest.raises(hcb.UsageError, match="already holds a tokenizer.*overwrite=True"):
            result.save_pretrained(tmp_path / "out")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize("operation", ["train", "extend", "shrink"])
def test_a_run_that_loses_a_race_keeps_its_result(default_result, tmp_path, operation):
    def texts():
        default_result.save_pretrained(tmp_path / "out")
        yield "zqzq zqzq zqzq"

    arguments = {
        "train": (texts(), 260),
        "extend": (default_result, texts(), 1),
        "shrink": (default_result, texts(), 260),
    }[operation]
    with pytest.raises(hcb.UsageError, match="saved to .* instead"):
        getattr(hcb, operation)(*arguments, output=tmp_path / "out", show_progress=False)
    records = [path / "training_record.json" for path in sorted(tmp_path.iterdir())]
    sizes = [json.loads(path.read_text())["vocab_size"] for path in records]
    assert sizes == [3000, 3001 if operation == "extend" else 260]


def test_a_smaller_baseline_is_pointed_out():
    result = classic(["red fish blue fish\n"], 300, superwords=0.1, eval_data=["old fish\n"])
    size = result.record["held_out"]["classic_bpe"]["vocab_size"]
    assert size < result.record["vocab_size"]
    assert f"Classic BPE ran out of pairs at {size:,} tokens" in result.summary()


def test_a_slice_of_a_data_set_trains_on_its_text_column():
    rows = {"id": [1, 2], "text": ["ab ab", "ab"], "url": ["zqzqzq", "zqzqzq"]}
    assert merges_of(classic(rows, 259)) == [("a", "b")]
    assert merges_of(classic(rows, 259, text_column="url"))[0][1] in "zq"


def test_numpy_numbers_can_be_saved(tmp_path):
    numbers = {"min_frequency": np.int64(1), "token_cost": np.float32(2), "damp": np.bool_(True)}
    train(["some text"], np.int64(260), output=tmp_path, threads=np.int64(1), **numbers)
    settings = json.loads((tmp_path / "training_record.json").read_text())["settings"]
    assert (settings["token_cost"], settings["damp"]) == (2, True)


def test_an_earlier_result_inside_the_input_is_not_trained_on(tmp_path):
    (tmp_path / "text.txt").write_text("some text")
    train(tmp_path, 260, output=tmp_path / "out")
    with pytest.raises(hcb.UsageError, match="from an earlier run"):
        train(tmp_path, 260, output=tmp_path / "out", overwrite=True)


def test_images_do_not_make_a_data_set_pass_for_source_code(tmp_path):
    (tmp_path / "metadata.jsonl").write_text('{"file": "0.png", "text": "ab"}\n')
    (tmp_path / "0.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(5000))
    assert merges_of(classic(tmp_path, 300, on_error="skip")) == [("a", "b")]


def test_a_regex_that_gives_up_on_held_out_text_is_caught():
    with pytest.raises(hcb.UsageError, match="backtracks"):
        train(["cd"], 300, split_regex=r"(?:a|a?)+(?=b)|.", eval_data=["a" * 60 + "!"])
