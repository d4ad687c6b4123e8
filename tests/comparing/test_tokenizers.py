import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from tests.support.reference_metrics import trained_tokenizer

TEXTS = ["the river and the stone", "ліс and the river", "a"]


def row_of(tokenizer, texts=TEXTS, **options):
    [row] = hcb.measure(tokenizer, iter(texts), show_progress=False, **options)
    return {key: value for key, value in row.items() if key not in ("tokenizer", "signature")}


def byte_encoding():
    import tiktoken

    ranks = {bytes([byte]): byte for byte in range(256)} | {b"th": 256}
    return tiktoken.Encoding(
        "bytes", pat_str=r"\S+|\s+(?!\S)|\s", mergeable_ranks=ranks, special_tokens={"<s>": 260}
    )


def test_limits_dropout_and_automatic_tokens_never_leak(tmp_path):
    from transformers import PreTrainedTokenizerFast

    tokenizer = trained_tokenizer(TEXTS)
    expected = row_of(tokenizer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
    assert row_of(tokenizer) == row_of(tokenizer, threads=2) == expected
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=40, pad_token="<s>")
    tokenizer.model.dropout = 0.9
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_max_length=2)
    for spec in (tokenizer, wrapped, tmp_path, str(tmp_path / "tokenizer.json")):
        assert row_of(spec) == expected
    assert tokenizer.truncation and tokenizer.padding and tokenizer.model.dropout


@pytest.mark.parametrize("kind", ["WordPiece", "WordLevel", "Unigram"])
def test_other_models_report_their_unknown_tokens(kind):
    unknown = {"unk_token": "<unk>"}
    tokenizer = Tokenizer(getattr(models, kind)(**({} if kind == "Unigram" else unknown)))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = getattr(trainers, f"{kind}Trainer")(
        special_tokens=["<unk>"], show_progress=False, **(unknown if kind == "Unigram" else {})
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    row = row_of(tokenizer, ["a 日"])
    assert (row["bytes"], row["unknown_token_rate"]) == (5, 0.5)
    assert row["reconstruction_error"] == pytest.approx(1 / 3)


def test_tiktoken():
    row = row_of(byte_encoding(), ["the <s>é"])
    assert (row["tokens"], row["vocab_size"], row["lossless"]) == (8, 261, True)
    with pytest.raises(hcb.UsageError, match="cl100k_base"):
        load_encoder("tiktoken:cl100k")


def test_a_slow_tokenizer(tmp_path):
    from transformers import ByT5Tokenizer

    ByT5Tokenizer().save_pretrained(tmp_path)
    row = row_of(tmp_path)
    assert (row["bytes_per_token"], row["lossless"]) == (1, True)
    encoder = load_encoder(ByT5Tokenizer())
    assert [piece.text for piece in encoder.segments(encoder.encode(["aл"])[0])] == ["a", "л"]


def test_a_panic_names_the_row():
    with pytest.raises(hcb.UsageError, match="failed to encode the row of length 2,000,001"):
        row_of(byte_encoding(), ["fine", " " * 2_000_000 + "x"], metrics="basic")


def test_a_failing_model_names_the_row():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}, unk_token="missing"))
    with pytest.raises(hcb.UsageError, match="starts 'b'"):
        row_of(tokenizer, ["a", "b"])


def test_smollm2_loses_two_control_bytes(download, cli, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    download(name, "tokenizer.json")
    assert row_of(f"{name}@main", ["one\x04 two\x06."])["reconstruction_error"] == 0.2
    (tmp_path / "rows.jsonl").write_text(json.dumps({"text": "one\x04 two\x06."}))
    assert "loses 20.0% of" in cli("measure", name, "--data", tmp_path / "rows.jsonl").stdout


def test_loading_gives_a_copy_and_the_config(tmp_path):
    tokenizer = trained_tokenizer(TEXTS)
    load_tokenizer(tokenizer).tokenizer.add_tokens(["new"])
    assert tokenizer.token_to_id("new") is None
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<s>"}')
    (tmp_path / "chat_template.jinja").write_text("hi")
    loaded = load_tokenizer(tmp_path)
    assert loaded[2:4] == ({"eos_token": "<s>", "chat_template": "hi"}, "tokenizer.json")


@pytest.mark.parametrize(
    "spec", ["./gone", "/no/such", "a/b/c", "gone.json", "my-tokeniser", "out/gone", "out", "", 3]
)
def test_a_mistyped_path_stays_off_the_network(spec, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("Hub"))
    monkeypatch.chdir(tmp_path)
    for folder in ("out", "my-tokenizer"):
        (tmp_path / folder).mkdir()
    (tmp_path / "my-tokenizer/tokenizer.json").write_text("{}")
    with pytest.raises(hcb.UsageError):
        load_tokenizer(spec)
    with pytest.raises(hcb.UsageError, match="not a valid tokenizer.json"):
        load_tokenizer("my-tokenizer")
