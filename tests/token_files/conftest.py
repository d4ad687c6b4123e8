import json

import pytest
from tokenizers import Tokenizer

import hf_compress_bpe as hcb


@pytest.fixture(scope="session")
def documents(real_text):
    """Of many lengths. Some spell special tokens, and one an added token."""
    text = "".join(real_text)
    cut = [text[at * 900 : at * 900 + 1 + at * 37 % 1500] for at in range(150)]
    return [*cut[:70], "a <|endoftext|> b</s>", "<|im_end|>", "日本 <think>é</think>", *cut[70:]]


@pytest.fixture(scope="session")
def narrow(real_text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrow")
    hcb.train(real_text, 700, chat="chatml", output=folder, show_progress=False)
    return folder


@pytest.fixture(scope="session")
def wide(real_text, tmp_path_factory):
    """Its ordinary tokens have ids above 65,536."""

    document = json.loads(hcb.train(real_text, 700, show_progress=False).tokenizer.to_str())
    vocab = document["model"]["vocab"]
    moved = {token: at + 65_536 * (at > 1) for token, at in vocab.items()}
    document["model"]["vocab"] = moved | {f"spare {at}": at for at in range(2, 65_538)}
    folder = tmp_path_factory.mktemp("wide")
    Tokenizer.from_str(json.dumps(document)).save(str(folder / "tokenizer.json"))
    return folder
