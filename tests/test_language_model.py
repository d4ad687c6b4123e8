"""The language-model benchmark's accounting, on a model of a few thousand parameters."""

import json
import lzma
import math
from dataclasses import replace

import pytest

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

from benchmarks import language_model as benchmark  # noqa: E402

TINY = benchmark.Size(400, 1, 16, 24, 20, {"english": 12, "code": 12}, 2e-2, None, None)
HELD_OUT = ["def größe(日本):\n    return 1\n" * 20, "a <|endoftext|> in the text", "x"]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tokenizers(real_text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizers")
    return [
        benchmark.tokenizer_for(folder / name, name, real_text[:5], TINY.vocab_size)
        for name in benchmark.TOKENIZERS
    ]


@pytest.mark.parametrize("texts", [HELD_OUT, HELD_OUT[1:]], ids=["windows", "part of one"])
def test_bits_per_byte_equals_predicting_one_token_at_a_time(tokenizers, texts):
    model = benchmark.new_model(TINY, seed=0).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    size = sum(len(text.encode()) for text in texts)
    for tokenizer in tokenizers:
        end = tokenizer.token_to_id("<|endoftext|>")
        stream = [end]
        for text in texts:
            stream += [*tokenizer.encode(text).ids, end]
        assert stream.count(end) == len(texts) + 1
        bits = 0.0
        for at in range(1, len(stream)):
            seen = stream[(at - 1) // TINY.context * TINY.context : at]
            logits = model(input_ids=torch.tensor([seen])).logits[0, -1]
            bits -= logits.log_softmax(0)[stream[at]].item() / math.log(2)
        result = benchmark.score(model, tokenizer, texts, TINY.context)
        assert result["test_bytes"] == size
        assert result["bits_per_byte"] == pytest.approx(bits / size, rel=1e-5)


def test_a_tokenizer_that_loses_text_is_not_scored(tokenizers):
    from tokenizers import Tokenizer, normalizers

    lossy = Tokenizer.from_str(tokenizers[0].to_str())
    lossy.normalizer = normalizers.Lowercase()
    with pytest.raises(SystemExit, match="loses text"):
        benchmark.score(benchmark.new_model(TINY, 0), lossy, ["Capital"], TINY.context)


def test_text_is_repeated_when_it_runs_out(tokenizers):
    length = len(tokenizers[0].encode(HELD_OUT[0]).ids) + 1
    windows, size = benchmark.training_windows(tokenizers[0], HELD_OUT[:1], 3, length, seed=0)
    assert windows.shape == (3, length + 1)
    assert all(tokenizers[0].decode(window[:-2].tolist()) == HELD_OUT[0] for window in windows)
    assert size == pytest.approx(3 * len(HELD_OUT[0].encode()), abs=3)


def test_the_summary_pairs_runs_by_seed():
    common = {"corpus": "code", "bytes_per_token": 4, "trained_bytes": 2e6, "passes": 0.5}
    runs = [("classic", 0, 2.0), ("defaults", 1, 3.88), ("defaults", 0, 1.98), ("classic", 1, 4.0)]
    classic, defaults = benchmark.summary_rows(
        [{**common, "tokenizer": name, "seed": seed, "bits_per_byte": b} for name, seed, b in runs]
    )
    assert classic[-3:] == ["2.0000, 4.0000", "3.0000 ± 1.4142", ""]
    assert defaults[-1] == "-2.00 ± 1.41"


def test_an_interrupted_benchmark_continues(tmp_path, real_text, monkeypatch, capsys):
    def write(part, texts):
        lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (tmp_path / f"code.{part}.jsonl.xz").write_bytes(lzma.compress(lines.encode(), preset=0))
        benchmark.documents_of.cache_clear()

    def run(output, *options):
        folders = ["--corpora", str(tmp_path), "--output", str(tmp_path / output)]
        benchmark.main([*folders, "--corpus", "code", "--device", "cpu", "--seeds", "0", *options])
        return json.loads((tmp_path / output / "results.json").read_text())["runs"]

    write("train", real_text[:5])
    write("test", [real_text[5][:3000]])
    monkeypatch.setitem(benchmark.SIZES, "small", TINY)
    whole = run("whole", "1")
    assert run("pieces", "1", "--max-runs", "1") == whole[:1]
    capsys.readouterr()
    assert run("pieces", "1") == whole
    assert capsys.readouterr().err.count("done in") == 3

    assert len({r["bits_per_byte"] for r in whole}) == 4
    assert len({(r["parameters"], r["test_bytes"], r["test_hash"]) for r in whole}) == 1
    assert {r["trained_tokens"] for r in whole} == {12 * 20 * 24}
    for r in whole:
        assert r["bits_per_byte"] < 0.95 * math.log2(TINY.vocab_size) / r["bytes_per_token"]

    write("test", ["other text"])
    with pytest.raises(SystemExit, match="other text"):
        run("whole", "2")
    monkeypatch.setitem(benchmark.SIZES, "small", replace(TINY, layers=2))
    with pytest.raises(SystemExit, match="another size"):
        run("whole")
