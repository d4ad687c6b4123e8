"""`count`, and training from the shards that it writes."""

import errno
import json
import random
import re
import resource
import shutil
import subprocess
import sys
from collections import Counter
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.counting import counted, gather
from hf_compress_bpe.counting.shards import SHARD_KEY, read_shard, shard_header
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training import count as count_module
from tests.support.corpora import random_documents


def count(data, output, **options):
    return hcb.count(data, output, show_progress=False, **options)


def trained_files(data, folder, vocab_size=600, **options):
    hcb.train(data, vocab_size, output=folder, show_progress=False, **options)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def count_in_parts(texts, folder, parts, **options):
    shuffled = random.Random(0).sample(texts, len(texts))
    for part in range(parts):
        count(iter(shuffled[part::parts]), folder / f"{part}.parquet", **options)
    return folder


def rows_of(path, kind):
    rows = pq.read_table(path).to_pylist()
    return {row["text"]: row["count"] for row in rows if row["kind"] == kind}


def rewrite(path, change_table=lambda table: table, **header_changes):
    metadata = pq.read_metadata(path).metadata
    del metadata[b"ARROW:schema"]
    metadata[SHARD_KEY] = json.dumps({**json.loads(metadata[SHARD_KEY]), **header_changes})
    table = pq.read_table(path).replace_schema_metadata(metadata)
    pq.write_table(change_table(table), path)


@pytest.fixture(scope="module")
def texts(real_text):
    """Long and short documents, some repeated, with empty rows and special tokens among them."""
    short = [*chain.from_iterable(map(random_documents, range(6)))]
    return [*real_text[:10], *real_text[:2], *short, "", "", "one<|endoftext|>two<s>three"]


@pytest.fixture
def shard(tmp_path):
    path = tmp_path / "shards" / "odd-one.parquet"
    count(iter(["red fish, blue fish", "old fish"]), path)
    return path


def test_a_shard_holds_the_counts_of_the_pre_tokenizer(tmp_path, real_text):
    texts = [text for text in real_text if text.isascii() and text][:6]
    stats = count(iter(texts), tmp_path / "a.parquet", preset="classic", split="gpt4")
    split = Split("gpt4", "left").pre_tokenizer().pre_tokenize_str
    words = Counter(text[a:b].encode() for text in texts for _, (a, b) in split(text))
    assert rows_of(tmp_path / "a.parquet", "word") == words
    size = sum(map(len, texts))
    assert sum(len(b) * n for b, n in rows_of(tmp_path / "a.parquet", "sample").items()) == size
    assert (stats["documents"], stats["bytes"]) == (6, size)


@pytest.mark.parametrize(
    ("counting", "training"),
    [
        ({}, {}),
        ({"split": "gpt4", "preset": "classic"}, {"objective": "frequency"}),
        ({"min_documents": 5}, {}),
        ({"damp": True}, {"superwords": 0.3, "superword_span": "words", "id_order": "frequency"}),
        ({"digits": "single", "special_tokens": ["<s>"]}, {}),
        ({"split_regex": r"\s*\S+|\s+"}, {"superwords": 0.1}),
        ({"split": "none", "preset": "classic"}, {"objective": "gzip", "vocab_size": 280}),
        ({"preset": "standard"}, {"objective": "zstd", "vocab_size": 280}),
    ],
    ids=str,
)
def test_sharded_training_gives_the_same_folder(tmp_path, texts, counting, training):
    options = {**counting, **training}
    if options.get("objective") in ("gzip", "zstd"):
        options |= {"validation_bytes": 20_000, "candidates": 4}
    shards = count_in_parts(texts, tmp_path / "shards", 3, **counting)
    whole = trained_files(iter(texts), tmp_path / "whole", threads=1, **options)
    assert {"tokenizer.json", "training_record.json"} < set(whole)
    assert trained_files(shards, tmp_path / "sharded", **options) == whole


def test_the_same_when_samples_overflow_counts_spill_and_words_are_left_out(
    tmp_path, texts, monkeypatch
):
    for module in (count_module, gather):
        monkeypatch.setattr(module, "SUPERWORD_SAMPLE_BYTES", 30_000)
    monkeypatch.setattr(counted, "_SOURCE_SAMPLE_BYTES", 10_000)
    monkeypatch.setattr(Resources, "counting_bytes", 100_000)
    monkeypatch.setattr(Resources, "max_symbols", 15_000)
    shards = count_in_parts(texts, tmp_path / "shards", 3)
    assert sum(map(len, rows_of(shards / "0.parquet", "sample"))) < 50_000
    whole = trained_files(iter(texts), tmp_path / "whole")
    assert json.loads(whole["training_record.json"])["corpus"]["left_out_share"] > 0
    assert trained_files(shards, tmp_path / "sharded") == whole


def test_shards_of_shards(tmp_path, texts):
    shards = count_in_parts(texts, tmp_path / "shards", 4)
    total = tmp_path / "total.parquet"
    count([shards / "0.parquet", shards / "1.parquet"], total)
    count([shards / "2.parquet", shards / "3.parquet"], tmp_path / "half.parquet")
    stats = count([total, tmp_path / "half.parquet"], total, overwrite=True)
    assert stats == count(iter(texts), tmp_path / "direct.parquet")
    assert trained_files(total, tmp_path / "a") == trained_files(iter(texts), tmp_path / "b")


def test_weighted_sources_of_shards_and_text(tmp_path, texts):
    shards = count_in_parts(texts[:5], tmp_path / "shards", 2)
    options = {"weights": {"a": 2.5}, "eval_data": texts[5:6]}
    whole = trained_files({"a": texts[:5], "b": texts[6:]}, tmp_path / "whole", **options)
    assert trained_files({"a": shards, "b": texts[6:]}, tmp_path / "sharded", **options) == whole


def test_counts_past_32_bits(tmp_path):
    count({"qz": 2**32 + 5, "mn": 9}, tmp_path / "a.parquet")
    assert rows_of(tmp_path / "a.parquet", "word") == {b"qz": 2**32 + 5, b"mn": 9}


@pytest.mark.parametrize(
    "options",
    [
        {"split": "gpt2"},
        {"split_regex": r"\S+|\s+"},
        {"special_tokens": ["<s>"]},
        {"eos_token": None},
    ],
    ids=str,
)
def test_a_shard_counted_differently_is_named(shard, tmp_path, options):
    count(iter(["new fish"]), shard.with_name("a.parquet"))
    count(iter(["odd fish"]), shard, overwrite=True, **options)
    with pytest.raises(hcb.UsageError, match=r"(odd-one|a)\.parquet was counted with"):
        hcb.train(shard.parent, 260)
    with pytest.raises(hcb.UsageError, match=r"(odd-one|a)\.parquet was counted with"):
        count(shard.parent, tmp_path / "total.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["shards"]


@pytest.mark.parametrize(
    "options",
    [{"split": "gpt2"}, {"split_regex": r"\S+|\s+"}, {"digits": "single"}, {"damp": False}],
    ids=str,
)
def test_train_takes_what_it_is_not_given_from_the_shards(tmp_path, texts, options):
    plain = [text for text in texts if text.isascii()]
    shards = count_in_parts(plain, tmp_path / "shards", 2, **options)
    assert trained_files(shards, tmp_path / "a") == trained_files(plain, tmp_path / "b", **options)


def test_shards_that_differ_in_damping_train_but_do_not_add_up(shard, tmp_path):
    count(iter(["new fish"]), shard.with_name("a.parquet"), damp=False)
    with pytest.warns(hcb.TokenizerWarning, match="another damp than this run"):
        assert hcb.train(shard.parent, 259).record["corpus"]["documents"] == 3
    with pytest.raises(hcb.UsageError, match="was counted with damp="):
        count(shard.parent, tmp_path / "total.parquet")


def test_shards_of_another_preset_give_a_close_result_and_say_so(shard):
    for preset, name in (("compact", "digits"), ("classic", "skip_secrets")):
        with pytest.warns(hcb.TokenizerWarning, match=f"another {name} than this run"):
            assert hcb.train(shard, 259, preset=preset).record["vocab_size"] == 259


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_shard_is_named(shard, share):
    shutil.copy(shard, shard.with_name("a.parquet"))
    shard.write_bytes(shard.read_bytes()[: int(shard.stat().st_size * share)])
    with pytest.raises(hcb.UsageError, match="odd-one.parquet is truncated"):
        hcb.train(shard.parent, 260, on_error="skip")


@pytest.mark.slow
def test_no_changed_byte_goes_unnoticed_if_it_matters(shard):
    def content():
        header, words = shard_header(shard), []
        sample = read_shard(shard, words.append)
        return header, sample, [(each.to_dict(), each.holders.tolist()) for each in words]

    original, expected, refused = shard.read_bytes(), content(), 0
    for at, byte in enumerate(original):
        shard.write_bytes(original[:at] + bytes([byte ^ 1 << at % 8]) + original[at + 1 :])
        try:
            assert content() == expected, at
        except hcb.UsageError as error:
            assert shard.name in str(error)
            refused += 1
    assert refused > len(original) // 4


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.slice(1),
        lambda table: table.replace_schema_metadata(),
        lambda table: table.drop_columns("count"),
        lambda table: table.set_column(3, "holders", pa.array([b"a"] * len(table), "large_binary")),
        lambda table: table.set_column(2, "count", table["count"].cast("int32")),
        lambda table: table.set_column(1, "text", pa.array([b""] * len(table), "large_binary")),
    ],
)
def test_a_shard_rewritten_by_another_tool_is_named(shard, change):
    rewrite(shard, change)
    with pytest.raises(hcb.UsageError, match="odd-one.parquet is truncated, damaged"):
        hcb.train(shard, 260)


def test_a_newer_format_is_named(shard):
    rewrite(shard, format_version=4, counting="laid out differently")
    with pytest.raises(hcb.UsageError, match="odd-one.parquet has format version 4.*Upgrade"):
        hcb.train(shard, 260)


def test_what_shards_cannot_do_is_refused(shard):
    with pytest.raises(hcb.UsageError, match="eval_data"):
        hcb.train(shard, 260, holdout=0.1)
    shard.with_name("notes.txt").write_text("text")
    with pytest.raises(hcb.UsageError, match="is a count shard and .*notes.txt is not"):
        hcb.train(shard.parent, 260)


def test_count_keeps_what_is_already_there(shard, tmp_path):
    text = tmp_path / "text.parquet"
    pq.write_table(pa.table({"text": ["only copy"]}), text)
    before = shard.read_bytes(), text.read_bytes()
    for data, output, overwrite, message in [
        (["new text"], shard, False, "already exists"),
        (["new text"], tmp_path / "a.json", False, "must end in .parquet"),
        (["good text", "bad \ud83d"], shard, True, "row 1"),
        (text, text, True, "also text to count"),
    ]:
        with pytest.raises(hcb.UsageError, match=message):
            count(data, output, overwrite=overwrite)
    assert (shard.read_bytes(), text.read_bytes()) == before
    assert list(shard.parent.iterdir()) == [shard]


@pytest.mark.parametrize("documents", [1, 10])
def test_a_failed_write_names_the_shard_and_keeps_the_old_one(shard, real_text, documents):
    before, limits = shard.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)

    def then_run_out_of_room():
        yield from real_text[:documents]
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))

    with pytest.raises(hcb.UsageError, match=re.escape(f"Cannot write to {shard}")) as caught:
        try:
            count(then_run_out_of_room(), shard, overwrite=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.__cause__.errno == errno.EFBIG
    assert (shard.read_bytes(), list(shard.parent.iterdir())) == (before, [shard])


def test_the_commands(cli, tmp_path, real_text):
    options = ("--split", "gpt2", "--damp", "--special-token", "<s>")
    (tmp_path / "text").mkdir()
    for number, text in enumerate(real_text[:2]):
        source, output = tmp_path / "text" / f"{number}.txt", tmp_path / f"{number}.parquet"
        source.write_bytes(text.encode())
        outcome = cli("count", source, "--output", output, "--json", *options)
        assert json.loads(outcome.stdout)["bytes"] == len(text.encode())
    outcome = cli("count", source, "--output", output, "--overwrite", *options)
    assert f"Saved to {output}" in outcome.stdout
    for name, data in (("a", "*.parquet"), ("b", "text")):
        command = ("train", tmp_path / data, "--vocab-size", 300, "--output", tmp_path / name)
        assert cli(*command, *options).code == 0
    first, second = ({f.name: f.read_bytes() for f in (tmp_path / n).iterdir()} for n in "ab")
    assert first == second

    outcome = cli("train", output, "--output", tmp_path / "c")
    assert (outcome.code, outcome.stdout) == (1, "")
    assert "1.parquet was counted with special_tokens=" in outcome.stderr


def test_writing_a_shard_does_not_import_pandas(tmp_path):
    script = (
        "import sys, hf_compress_bpe as hcb;"
        "hcb.count(['a b'], sys.argv[1]); print('pandas' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.parquet"]
    assert subprocess.check_output(command).split() == [b"False"]
