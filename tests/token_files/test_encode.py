"""`encode` against `tokenizers`, a document at a time."""

import hashlib
import json
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import hf_compress_bpe as hcb
from hf_compress_bpe.encoding import encoder
from hf_compress_bpe.token_files import sections
from tests.corpus.test_memory import WITH_PEAK, linux_only, packed_many_times
from tests.support import bases
from tests.support.corpora import prose
from tests.support.reading import jsonl
from tests.support.token_files import contents, encode, expected_rows, flat, ids_in

pytestmark = pytest.mark.filterwarnings("ignore:The text holds")


@pytest.mark.parametrize(("tokenizer", "dtype"), [("narrow", "<u2"), ("wide", "<u4")])
@pytest.mark.parametrize("compiled", [False, True])
def test_bin_has_the_ids_in_order(
    tokenizer, dtype, compiled, documents, tmp_path, request, monkeypatch
):
    folder = request.getfixturevalue(tokenizer)
    monkeypatch.setattr(encoder, "MIN_BYTES", 0 if compiled else 10**9)
    manifest = encode(folder, documents, tmp_path, shard_tokens=5000)
    shards = [np.fromfile(path, dtype).tolist() for path in sorted(tmp_path.glob("*.bin"))]
    assert flat(shards) == flat(expected_rows(folder, documents))
    assert {len(shard) for shard in shards[:-1]} == {5000}
    assert manifest == json.loads((tmp_path / "manifest.json").read_text())
    saved = hashlib.sha256((folder / "tokenizer.json").read_bytes())
    assert manifest["tokenizer"]["sha256"] == saved.hexdigest()
    part = manifest["parts"]["train"]
    assert (part["tokens"], part["documents"]) == (len(flat(shards)), len(documents))
    assert part["bytes"] == len("".join(documents).encode())


@pytest.mark.parametrize(
    ("tokenizer", "dtype", "magic"),
    [("narrow", "<u2", (20240520, 1)), ("wide", "<u4", (20240801, 7))],
)
def test_llm_c_has_a_header(tokenizer, dtype, magic, documents, tmp_path, request):
    folder, found = request.getfixturevalue(tokenizer), []
    encode(folder, documents, tmp_path, format="llm.c", shard_tokens=2e4)
    for path in sorted(tmp_path.glob("train*.bin")):
        ids = np.fromfile(path, dtype, offset=1024).tolist()
        assert struct.unpack("<256i", path.read_bytes()[:1024]) == (*magic, len(ids), *[0] * 253)
        found += ids
    assert found == flat(expected_rows(folder, documents))


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        ({}, {}, "a<|endoftext|>b<|endoftext|>"),
        ({"chat": "chatml"}, {}, "a<|endoftext|>b<|endoftext|>"),
        ({"add_bos": True}, {}, "a<|endoftext|>b<|endoftext|>"),
        ({"add_bos": True, "bos_token": "<s>", "eos_token": "<e>"}, {}, "<s>a<e><s>b<e>"),
        ({"masked_lm": True}, {}, "[CLS]a[SEP][CLS]b[SEP]"),
        ({"masked_lm": True}, {"bos_token": "", "eos_token": "[PAD]"}, "a[PAD]b[PAD]"),
        ({}, {"eos_token": ""}, "ab"),
    ],
)
def test_what_stands_between_documents(trained, given, expected, tmp_path):
    result = hcb.train(prose(0, 3), 280, show_progress=False, **trained)
    encode(result, ["a", "b"], tmp_path, **given)
    assert result.tokenizer.decode(ids_in(tmp_path), skip_special_tokens=False) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("openai-community/gpt2", [], "<|endoftext|>"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", [], "<|endoftext|>"),
        ("google-bert/bert-base-uncased", ["[CLS]"], "[SEP]"),
        ("google-t5/t5-small", [], "</s>"),
    ],
)
def test_published_tokenizers(name, start, end, download, tmp_path, recwarn):
    tokenizer = Tokenizer.from_file(str(download(name, "tokenizer.json") / "tokenizer.json"))
    text = "one two " * 150_000
    encode(name, [text, f"a {end} b"], tmp_path)
    assert any("AutoTokenizer does not load" in str(w.message) for w in recwarn) == ("Smol" in name)
    tokens = list(map(tokenizer.id_to_token, ids_in(tmp_path)))
    tokenizer.no_truncation()
    first = [*start, *tokenizer.encode(text, add_special_tokens=False).tokens, end]
    assert tokens[: len(first)] == first
    assert tokens.count(end) == 2


def test_a_tokenizer_without_a_clear_end_is_refused(narrow, tmp_path):
    chat_only = bases.byte_level(["ab"], 257, specials=["<|im_end|>"])
    with pytest.raises(hcb.UsageError, match="Cannot tell which token .* eos_token"):
        encode(chat_only, ["a"], tmp_path / "out")
    with pytest.raises(hcb.UsageError, match=r"'<e>' is none of .* it has <\|endoftext\|>"):
        encode(narrow, ["a"], tmp_path / "out", eos_token="<e>")
    assert not (tmp_path / "out").exists()


def unigram_with_reachable_specials():
    pieces = [("<unk>", 0), ("</s>", 0), *((char, -3) for char in "▁<>/sabunk")]
    tokenizer = Tokenizer(models.Unigram(pieces, 0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "</s>"])
    return tokenizer


def bpe_that_merges_its_special():
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(special_tokens=["</s>"], show_progress=False)
    tokenizer.train_from_iterator(["</s>"] * 9 + ["ab <unk>"], trainer)
    return tokenizer


@pytest.mark.parametrize("made", [unigram_with_reachable_specials, bpe_that_merges_its_special])
def test_a_special_tokens_text_stays_text_even_if_the_model_knows_it(made, tmp_path):
    tokenizer = made()
    tokenizer.encode_special_tokens = True
    assert "</s>" in tokenizer.encode("a</s>b").tokens
    with pytest.warns(hcb.TokenizerWarning, match="holds </s> once"):
        encode(tokenizer, ["a</s>b"], tmp_path)
    *text, end = map(tokenizer.id_to_token, ids_in(tmp_path))
    assert "</s>" == end not in text and "".join(text).endswith("a</s>b")
    encode(tokenizer, ["a</s>b"], tmp_path, parse_special=True, overwrite=True)
    assert ids_in(tmp_path).count(tokenizer.token_to_id("</s>")) == 2


def test_parsed_tokens_divide_documents_and_are_not_doubled(tmp_path):
    result = hcb.train(prose(0, 3), 280, add_bos=True, bos_token="<s>", eos_token="<e>")
    manifest = encode(result, ["<s>a<e>", "b<e><s>c"], tmp_path, parse_special=True)
    assert result.tokenizer.decode(ids_in(tmp_path), False) == "<s>a<e><s>b<e><s>c<e>"
    assert manifest["parts"]["train"]["documents"] == 3


def test_unknown_tokens_are_counted(tmp_path):
    with pytest.warns(hcb.TokenizerWarning, match="25.0% of the ids are the unknown token"):
        assert encode(unigram_with_reachable_specials(), ["a日"], tmp_path)["unknown_tokens"] == 1


def test_tiktoken_and_slow_tokenizers(tmp_path):
    import tiktoken
    from transformers import ByT5Tokenizer

    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding(
        "bytes", pat_str=r"(?s).", mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 256}
    )
    encode(encoding, ["a<|endoftext|>"], tmp_path / "a")
    assert ids_in(tmp_path / "a") == [*b"a<|endoftext|>", 256]
    encode(ByT5Tokenizer(), ["a</s>"], tmp_path / "b")
    assert ids_in(tmp_path / "b") == [*(byte + 3 for byte in b"a</s>"), 1]


def with_start(tokenizer):
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


@pytest.mark.parametrize(
    "made",
    [
        lambda texts: hcb.train(texts, 600, eos_token="</s>", show_progress=False).tokenizer,
        lambda texts: hcb.train(texts, 600, eos_token="</s>", preset="compact").tokenizer,
        lambda texts: hcb.train(texts, 600, eos_token="</s>", preset="unigram").tokenizer,
        lambda texts: with_start(bases.sentencepiece_style(texts, 600)),
        lambda texts: bases.sentencepiece_style(texts, 600, metaspace=True),
    ],
    ids=["standard", "compact", "unigram", "prepended space", "metaspace"],
)
def test_a_long_document_has_the_ids_that_it_would_get_whole(
    made, real_text, tmp_path, monkeypatch
):
    monkeypatch.setattr(sections, "SECTION_BYTES", 700)
    tokenizer = made(real_text[:6])
    unspaced = "".join(real_text[0].split())
    texts = ["".join(real_text[:3])[:70_000], "short", unspaced * 2, "川の石。é😀" * 2500]
    encode(tokenizer, texts, tmp_path)
    end = tokenizer.token_to_id("</s>")
    assert ids_in(tmp_path) == flat([*tokenizer.encode(text).ids, end] for text in texts)


def test_a_document_with_no_clean_cut_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "SECTION_BYTES", 701)
    tokenizer = bases.byte_level(["a" * 4096], 268)
    encode(tokenizer, ["a" * 60_000], tmp_path)
    assert tokenizer.decode(ids_in(tmp_path)) == "a" * 60_000


def test_a_rows_texts_are_one_document(narrow, tmp_path, cli):
    rows = [
        {"messages": [{"role": "user", "content": text} for text in pair]} for pair in ("ab", "cd")
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    arguments = (
        tmp_path / "chats.jsonl",
        "--text-column",
        "messages.content",
        "--output",
        tmp_path / "out",
    )
    assert "no chat template" in cli("encode", narrow, *arguments).stdout
    assert ids_in(tmp_path / "out") == flat(expected_rows(narrow, ["a\n\nb", "c\n\nd"]))


def texts_in(tokenizer, folder, part):
    text = Tokenizer.from_file(f"{tokenizer}/tokenizer.json").decode(ids_in(folder, part), False)
    return text.split("<|endoftext|>")[:-1]


def test_whole_documents_are_held_out_with_their_copies(narrow, tmp_path):
    texts = [f"Document {number % 300}." for number in range(600)]
    manifest = encode(narrow, texts, tmp_path, holdout=0.2)
    train, val = (texts_in(narrow, tmp_path, part) for part in ("train", "val"))
    assert train == [text for text in texts if text not in val]
    assert val == [text for text in texts if text not in train]
    assert 80 < len(val) == manifest["parts"]["val"]["documents"] < 160
    assert set(contents(tmp_path)) == {"train.bin", "val.bin", "manifest.json"}


def test_one_file_is_held_out_in_blocks(narrow, real_text, tmp_path):
    (tmp_path / "book.txt").write_bytes((book := "".join(real_text)).encode())
    encode(narrow, tmp_path / "book.txt", tmp_path / "out", holdout=0.3)
    train, val = (texts_in(narrow, tmp_path / "out", part) for part in ("train", "val"))
    assert "".join(sorted([*train, *val], key=book.index)) == book
    assert 0.1 < len("".join(val)) / len(book) < 0.5


def test_a_part_that_would_be_empty_is_refused(narrow, tmp_path):
    with pytest.raises(hcb.UsageError, match="too short for holdout=0.001"):
        encode(narrow, ["a", "b"], tmp_path / "out", holdout=0.001)
    assert not (tmp_path / "out").exists()


def test_the_command(narrow, documents, tmp_path, cli):
    (rows := tmp_path / "a.jsonl").write_text(jsonl(documents), "utf-8")
    arguments = "encode", narrow, f"code={rows}", "--output", tmp_path / "out", "--holdout", 0.2
    printed = cli(*arguments, "--shard-tokens", "1e4", "--format", "megatron")
    assert "ends with <|endoftext|> (id 0)" in printed.stdout
    assert "train-00000.bin to train-0000" in printed.stdout
    again = cli(*arguments, "--shard-tokens", "10000", "--format", "megatron", "--json")
    assert json.loads(again.stdout) == json.loads((tmp_path / "out/manifest.json").read_text())


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("name", "line"),
    [("a.txt.gz", "Some words. "), ("a.jsonl.gz", '{"text": "%s"}\n' % ("Word. " * 30))],
)
def test_memory_does_not_grow_with_the_text(narrow, name, line, tmp_path):
    def peak(megabytes):
        path = packed_many_times(tmp_path / name, "", line, megabytes)
        arguments = ["encode", narrow, path, "--output", tmp_path / "out", "--overwrite"]
        command = [sys.executable, "-c", WITH_PEAK, *arguments, "--format", "megatron"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) * 1024

    peak(3)  # It may have to compile.
    assert peak(120) < peak(30) + 60e6
