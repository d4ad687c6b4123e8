"""The compressor objectives."""

import json
import lzma
import signal
import struct
import subprocess
import sys
import time
import zlib
from collections import Counter

import pytest
import zstandard

import hf_compress_bpe as hcb
from hf_compress_bpe.merging.probing import Prober
from hf_compress_bpe.tokenizer.splits import ALPHABET, Split
from hf_compress_bpe.training import stages
from tests.support import reference
from tests.support.reference import model_of
from tests.training.test_train import merges_of, train

SIZES = {
    "gzip": lambda data: len(zlib.compress(data, 6)),
    "zstd": lambda data: len(zstandard.compress(data, 3)),
}


def lzma_size(data):
    return len(lzma.compress(data, preset=0))


@pytest.fixture(scope="module")
def short_texts(real_text):
    return [text[300:900] for text in real_text if len(text) > 900]


@pytest.mark.parametrize(
    ("objective", "level", "size", "split", "superwords"),
    [
        ("gzip", None, SIZES["gzip"], Split("none", None), 0),
        ("gzip", 1, lambda data: len(zlib.compress(data, 1)), Split("gpt2", None), 0),
        ("gzip", None, SIZES["gzip"], Split("gpt4", "left"), 0.05),
        ("zstd", None, SIZES["zstd"], Split("gpt4-marks", "left"), 0),
        (lzma_size, None, lzma_size, Split("none", None), 0),
    ],
)
def test_exact_equals_the_naive_loop(short_texts, objective, level, size, split, superwords):
    texts, validation = short_texts[:12], "".join(short_texts[12:16])
    options = {"objective": objective, "level": level, "exact": True, "candidates": 8}
    options |= {"superword_span": "line", "skip_repeats": False}
    result = train(
        texts, 300, split=split.name, superwords=superwords, validation_data=[validation], **options
    )
    tokens, merges = ["<|endoftext|>", "<|pad|>", *ALPHABET], []
    for stage, limit in ((split, 300 - 300 * superwords), (Split("line", "left"), 300)):
        words, stream = (
            [reference.encoded(p, merges) for p in reference.pieces_of(part, stage.pre_tokenizer())]
            for part in (texts, [validation])
        )
        choose = reference.by_compressor(size, stream, tokens, candidates=8)
        merges += reference.learn(Counter(words), tokens, limit, choose)
    assert merges_of(result) == merges
    assert result.record["merges"]["chosen_by_compressor"] == 42

    ids = result.tokenizer.encode(validation).ids
    sizes = result.trace["stream_size"]
    assert sizes[-1] == size(struct.pack(f"<{len(ids)}H", *ids))
    assert result.trace["score"][-1] == sizes[-2] - sizes[-1]


@pytest.mark.slow
def test_ids_above_65535(short_texts):
    specials = [f"<{number}>" for number in range(65_270)]
    texts, validation = short_texts[:12], "".join(short_texts[12:16])
    options = {"objective": "gzip", "exact": True, "candidates": 5, "split": "none"}
    result = train(texts, 65_545, special_tokens=specials, validation_data=[validation], **options)
    ids = result.tokenizer.encode(validation).ids
    assert max(ids) > 65_535
    assert result.trace["stream_size"][-1] == SIZES["gzip"](struct.pack(f"<{len(ids)}I", *ids))


def test_the_validation_stream_is_held_out_of_the_counts(real_text, monkeypatch):
    corpora = []
    listed = stages.stages_of
    monkeypatch.setattr(stages, "stages_of", lambda job: corpora.append(job.corpus) or listed(job))
    train(real_text, 260, objective="gzip", validation_bytes=40_000)
    (corpus,) = corpora
    held_out = sum(map(len, corpus.validation))
    assert 40_000 <= held_out < 70_000
    assert corpus.selection.words.text_bytes == len("".join(real_text).encode()) - held_out
    assert not set(corpus.validation) & {block for block, _ in corpus.sample}


@pytest.mark.parametrize("objective", ["gzip", "zstd"])
@pytest.mark.slow
def test_fast_mode_hands_over_and_ignores_threads_and_order(real_text, objective):
    options = {"objective": objective, "validation_bytes": 20_000, "candidates": 24}
    result = train(real_text, 2000, threads=1, special_tokens=["self"], **options)
    other = train(real_text[::-1], 2000, threads=3, special_tokens=["self"], **options)
    assert result.tokenizer.to_str() == other.tokenizer.to_str()
    chosen = result.record["merges"]["chosen_by_compressor"]
    assert Counter(result.trace["objective"]) == {objective: chosen, "code-length": 1741 - chosen}
    assert f"the compressor chose {chosen:,}, code-length the rest" in result.summary()
    assert not any("self" in token for token in result.trace["token"])


@pytest.mark.slow
def test_fast_mode_beats_frequency_on_held_out_text(real_text):
    options = {"objective": "gzip", "split": "none", "validation_bytes": 60_000}
    held_out = train(real_text[::2], 600, eval_data=real_text[1::2], **options).record["held_out"]
    assert held_out["tokenizer"]["gzip_bytes"] < held_out["classic_bpe"]["gzip_bytes"]


@pytest.mark.slow
def test_a_compressor_is_offered_only_pairs_that_enough_documents_hold(real_text):
    texts = [*real_text[:9], "zq" * 9000]
    options = {"objective": "gzip", "validation_data": texts, "candidates": 4, "exact": True}
    assert "zq" in train(texts, 280, **options).trace["token"]
    result = train(texts, 280, min_documents=3, **options)
    assert result.record["merges"]["chosen_by_compressor"] == 22
    assert "zq" not in result.trace["token"]


def test_the_trainer_class_takes_a_compressor(real_text):
    from tests.training.test_trainer import untrained

    tokenizers = {objective: untrained("metaspace") for objective in ("gzip", "frequency")}
    for objective, tokenizer in tokenizers.items():
        trainer = hcb.CompressionBpeTrainer(
            vocab_size=200, objective=objective, validation_bytes=9000
        )
        trainer.train_from_iterator(tokenizer, real_text)
    assert tokenizers["gzip"].get_vocab_size() == 200
    assert model_of(tokenizers["gzip"]) != model_of(tokenizers["frequency"])


def test_mistakes_are_explained(real_text):
    with pytest.raises(hcb.UsageError, match="size as an int; got bytes"):
        train(real_text, 300, objective=zlib.compress)
    with pytest.raises(hcb.UsageError, match="too short to hold a validation stream"):
        train(["one short text"], 300, objective="gzip")


RESUMABLE = {"objective": "gzip", "validation_bytes": 20_000, "candidates": 12, "superwords": 0.1}


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def interrupt(monkeypatch, texts, folder, after_calls):
    sizes, calls = Prober._sizes, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) > after_calls:
            raise KeyboardInterrupt
        return sizes(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Prober, "_sizes", counted)
        train(texts, 400, output=folder, **RESUMABLE)


@pytest.mark.parametrize("after_calls", [200, 800])
@pytest.mark.slow
def test_resuming_gives_the_bytes_of_an_unbroken_run(real_text, tmp_path, monkeypatch, after_calls):
    sizes, calls = Prober._sizes, []
    monkeypatch.setattr(Prober, "_sizes", lambda *given: calls.append(None) or sizes(*given))
    train(real_text, 400, output=tmp_path / "unbroken", **RESUMABLE)
    unbroken_calls = len(calls)
    interrupt(monkeypatch, real_text, tmp_path / "broken", after_calls)
    assert list(files_in(tmp_path / "broken")) == ["checkpoint.jsonl"]
    with (tmp_path / "broken/checkpoint.jsonl").open("a") as file:
        file.write('["half a li')
    calls.clear()
    train(real_text, 400, output=tmp_path / "broken", resume=True, **RESUMABLE)
    assert files_in(tmp_path / "broken") == files_in(tmp_path / "unbroken")
    assert len(calls) < unbroken_calls - after_calls / 2


def test_a_checkpoint_is_not_lost_or_misused(real_text, tmp_path, monkeypatch):
    interrupt(monkeypatch, real_text, tmp_path, 100)
    before = files_in(tmp_path)
    with pytest.raises(hcb.UsageError, match="unfinished run.*resume=True"):
        train(real_text, 400, output=tmp_path, **RESUMABLE)
    with pytest.raises(hcb.UsageError, match="other text or settings"):
        train(real_text[:20], 400, output=tmp_path, resume=True, **RESUMABLE)
    assert files_in(tmp_path) == before
    (tmp_path / "checkpoint.jsonl").write_text('{"format_version": 3}\n')
    with pytest.raises(hcb.UsageError, match="format version 3"):
        train(real_text, 400, output=tmp_path, resume=True, **RESUMABLE)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.slow
def test_the_command_resumes_after_ctrl_c_and_a_kill(real_text, tmp_path, cli):
    (tmp_path / "text.txt").write_text("".join(real_text), encoding="utf-8")
    arguments = ["train", tmp_path / "text.txt", "--vocab-size", "340", "--objective", "gzip"]
    arguments += ["--exact", "--candidates", "12", "--validation-bytes", "40000", "--output"]
    checkpoint = tmp_path / "broken/checkpoint.jsonl"
    for stop in (signal.SIGINT, signal.SIGKILL):
        size = checkpoint.stat().st_size if checkpoint.exists() else 0
        command = [sys.executable, "-m", "hf_compress_bpe", *arguments, checkpoint.parent]
        process = subprocess.Popen(
            [*command, "--resume"],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while process.poll() is None and not (
            checkpoint.exists() and checkpoint.stat().st_size > size + 500
        ):
            time.sleep(0.01)
        process.send_signal(stop)
        errors = process.communicate()[1]
        assert process.returncode != 0
        assert b"Traceback" not in errors
        assert (b"--resume" in errors) == (stop == signal.SIGINT)
    assert cli(*arguments, checkpoint.parent, "--resume").code == 0
    assert cli(*arguments, tmp_path / "unbroken").code == 0
    assert files_in(checkpoint.parent) == files_in(tmp_path / "unbroken")
    trace = json.loads((checkpoint.parent / "merge_trace.json").read_text())["merges"]
    assert {len(trace[column]) for column in ("token", "count", "score", "stream_size")} == {82}
