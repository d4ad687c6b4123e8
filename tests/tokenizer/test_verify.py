import json

import pytest

from hf_compress_bpe import TokenizerWarning, UsageError
from hf_compress_bpe.tokenizer.folder import folder_files
from hf_compress_bpe.tokenizer.verify import verify_folder
from tests.support import bases


@pytest.fixture(scope="module")
def tokenizer(real_text):
    return bases.byte_level(real_text[:5], 900, pattern=r"[^\n]+|\n")


def save(folder, tokenizer, **config):
    for name, content in folder_files(tokenizer, config, {}).items():
        (folder / name).write_bytes(content)


def test_only_a_model_type_that_swaps_the_pipeline_is_refused(tokenizer, tmp_path):
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    save(tmp_path, tokenizer, eos_token="</s>")
    verify_folder(tmp_path, tokenizer)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"}))
    verify_folder(tmp_path, tokenizer)

    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen2"}))
    text = "        return self.value"
    if AutoTokenizer.from_pretrained(tmp_path).encode(text) == tokenizer.encode(text).ids:
        pytest.skip("this version of transformers leaves the pipeline alone")
    with pytest.raises(UsageError, match="'qwen2'.*PreTrainedTokenizerFast.from_pretrained"):
        verify_folder(tmp_path, tokenizer)
    advised = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    assert advised.encode(text) == tokenizer.encode(text).ids


def test_a_special_token_that_loading_would_append_is_named(tokenizer, tmp_path):
    save(tmp_path, tokenizer, pad_token="<pad>")
    with pytest.raises(UsageError, match="<pad>"):
        verify_folder(tmp_path, tokenizer)


def test_the_callers_texts_are_compared(tmp_path):
    tokenizer = bases.byte_level(["ʘʘ"], 259)
    save(tmp_path, bases.edited(tokenizer, lambda document: document["model"]["merges"].pop()))
    verify_folder(tmp_path, tokenizer)
    with pytest.raises(UsageError, match="ʘʘ"):
        verify_folder(tmp_path, tokenizer, ["ʘʘ"])


def test_a_start_token_that_loading_would_lose_is_found(tokenizer, tmp_path):
    save(tmp_path, tokenizer)
    starting = bases.edited(tokenizer, lambda _: None)
    starting.post_processor = bases.with_template(tokenizer).backend_tokenizer.post_processor
    with pytest.raises(UsageError, match="gets other ids"):
        verify_folder(tmp_path, starting)


def test_a_folder_that_does_not_load_is_a_usage_error(tokenizer, tmp_path):
    save(tmp_path, tokenizer)
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(UsageError, match="cannot load"):
        verify_folder(tmp_path, tokenizer)


@pytest.mark.parametrize(("size", "message"), [(800, "needs 90"), (32_000, "another tokenizer")])
def test_a_model_of_another_size_in_the_folder_gives_a_warning(tokenizer, tmp_path, size, message):
    save(tmp_path, tokenizer)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": size}))
    with pytest.warns(TokenizerWarning, match=message):
        verify_folder(tmp_path, tokenizer)
