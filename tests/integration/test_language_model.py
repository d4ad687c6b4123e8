"""The language-model benchmark's accounting, on a model of about a hundred thousand parameters."""

import json
import lzma
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tokenizers import normalizers

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

from benchmarks.language_model import model, plan, prepare, summary, text, train  # noqa: E402

TINY = plan.Size(("code",), 400, 1, 64, 24, 4, steps=30, seeds=1)
HELD_OUT = ["def größe(日本):\n    return 1\n" * 5, "a <|endoftext|> in the text", "x"]


@pytest.fixture(scope="module", autouse=True)
def tiny_size_on_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(plan.SIZES, "small", TINY)
        yield
    torch.set_num_threads(threads)


def write_corpus(folder, part, texts):
    lines = "".join(json.dumps({"text": document}) + "\n" for document in texts)
    (folder / f"code.{part}.jsonl.xz").write_bytes(lzma.compress(lines.encode(), preset=0))


@pytest.fixture(scope="module")
def folder(real_text, tmp_path_factory):
    corpora = tmp_path_factory.mktemp("corpora")
    write_corpus(corpora, "train", real_text[:5])
    write_corpus(corpora, "test", [real_text[5][:3000]])
    prepare.main(["--corpora", str(corpora), "--output", str(corpora / "prepared")])
    return corpora / "prepared"


@pytest.mark.parametrize("texts", [HELD_OUT, HELD_OUT[1:]], ids=["windows", "part of one"])
def test_held_out_bits_equal_predicting_one_token_at_a_time(folder, texts):
    network = model.Model(TINY).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    tokenizer = text.read_tokenizer(folder, "compact")
    end = tokenizer.token_to_id("<|endoftext|>")
    stream = [end]
    for document in texts:
        stream += [*tokenizer.encode(document).ids, end]
    assert stream.count(end) == len(texts) + 1
    bits = 0.0
    for at in range(1, len(stream)):
        seen = stream[(at - 1) // TINY.context * TINY.context : at]
        bits -= network(torch.tensor([seen]))[0, -1].log_softmax(0)[stream[at]].item() / math.log(2)
    documents = text.encoded(tokenizer, texts)
    assert train.held_out_bits(network, documents, TINY.context) == pytest.approx(bits, rel=1e-5)
    assert [size for _, size in documents] == [len(document.encode()) for document in texts]


def test_a_tokenizer_that_loses_text_is_not_scored(folder):
    lossy = text.read_tokenizer(folder, "classic")
    lossy.normalizer = normalizers.Lowercase()
    with pytest.raises(SystemExit, match="loses text"):
        text.losslessly_encoded(lossy, ["Capital"])


def test_no_text_is_read_twice():
    documents = [text.Document(np.arange(at, at + 10), 30) for at in range(0, 100, 10)]
    windows, size = text.training_windows(documents, count=11, context=4, seed=0)
    assert windows.shape == (11, 5)
    assert len(set(windows[:, 1:].flatten().tolist())) == 44
    assert size == 3 * 45
    with pytest.raises(SystemExit, match="5 tokens too short"):
        text.training_windows(documents, count=26, context=4, seed=0)


def test_the_summary_pairs_runs_by_seed():
    runs = [("classic", 0, 2.0), ("compact", 1, 3.88), ("compact", 0, 1.98), ("classic", 1, 4.0)]
    common = {"bytes_per_token": 4, "trained_bytes": 2e6}
    classic, compact = summary.rows(
        [{**common, "tokenizer": name, "seed": seed, "bits_per_byte": b} for name, seed, b in runs]
    )
    assert classic[-3:] == ["2.0000, 4.0000", "", ""]
    # The changes are -1 and -3, and Student's t for one degree of freedom is 12.706.
    assert compact[-2:] == ["-2.00", "-14.71 to +10.71"]


def test_an_interrupted_benchmark_continues(folder, tmp_path, monkeypatch):
    def run(name, *options, folder=folder):
        train.main([str(folder), "--results", str(tmp_path / name), "--device", "cpu", *options])
        lines = (tmp_path / name).read_text().splitlines()
        return [{**json.loads(line), "seconds": None} for line in lines]

    whole = run("whole")
    assert run("pieces", "--minutes", "0") == whole[:1]
    assert run("pieces") == whole

    assert [r["tokenizer"] for r in whole] == list(plan.TOKENIZERS)
    assert len({(r["parameters"], r["test_bytes"], r["trained_tokens"]) for r in whole}) == 1
    for r in whole:
        assert r["bits_per_byte"] < 0.95 * math.log2(TINY.vocab_size) / r["bytes_per_token"]

    other = shutil.copytree(folder, tmp_path / "other")
    write_corpus(other, "test", ["other text"])
    with pytest.raises(SystemExit, match="another size or folder"):
        run("whole", folder=other)
    monkeypatch.setitem(plan.SIZES, "small", replace(TINY, vocab_size=500))
    with pytest.raises(SystemExit, match="another size or folder"):
        run("whole")
    with pytest.raises(SystemExit, match="another vocabulary size"):
        run("new")


def test_training_models_does_not_import_the_package():
    code = "import sys, benchmarks.language_model.train; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert not {b"hf_compress_bpe", b"transformers", b"scipy"} & set(modules.split())
