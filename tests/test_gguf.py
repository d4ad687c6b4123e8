"""The GGUF export, read back with `gguf` and run by llama.cpp."""

import ast
import json
import re
import shutil
import subprocess
from pathlib import Path

import gguf
import pytest
from tokenizers import normalizers

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer import to_gguf
from tests import bases
from tests.corpora import telling_text
from tests.test_presets import prose

pytestmark = pytest.mark.filterwarnings("ignore:.*combining marks")
NUMBERS = " ".join(str(number**3) for number in range(3000))
OTHER_SCRIPTS = [*prose(0, 9, "कमलनरािीेु"), *prose(0, 9, "的一是不了çğıабв😀"), "٢٠١٩ \n \n " * 99]
FITTING = [
    ({"preset": "standard"}, "llama-bpe"),
    ({"preset": "compact"}, "superbpe"),
    ({"preset": "standard", "chat": "chatml", "fim": True, "add_bos": True}, "llama-bpe"),
    ({"split_regex": to_gguf._MARKS_SINGLE}, "qwen35"),
    ({"split": "gpt4"}, "dbrx"),
    ({"split": "gpt4", "digits": "single"}, "qwen2"),
    ({"split": "gpt2"}, "gpt-2"),
]


@pytest.fixture
def train(real_text):
    texts = [*real_text[:-3], *OTHER_SCRIPTS, NUMBERS]
    return lambda **options: hcb.train(texts, 3000, show_progress=False, **options)


@pytest.fixture
def llama_tokenize(tmp_path):
    if not shutil.which("llama-tokenize"):
        pytest.skip("needs llama.cpp's llama-tokenize on the PATH")

    def tokenize(vocabulary, text):
        (tmp_path / "text").write_bytes(text.encode())
        command = ["llama-tokenize", "-m", vocabulary, "-f", tmp_path / "text"]
        done = subprocess.run([*command, "--ids", "--no-escape"], capture_output=True, check=True)
        return json.loads(done.stdout.splitlines()[-1])

    return tokenize


@pytest.mark.llama_cpp
@pytest.mark.parametrize(("options", "split"), FITTING)
def test_llama_cpp_gives_our_ids(options, split, train, real_text, llama_tokenize, tmp_path):
    result = train(**options)
    assert hcb.export(result, tmp_path / "a.gguf", format="gguf")["split"] == split
    # llama.cpp does not take the long s for an s in a contraction.
    odd = telling_text(0, 20_000).replace("ſ", "")
    if split == "superbpe":
        odd = odd.replace("²", " ² ").replace("٣", " ٣ ")
    chat = "<|im_start|>user\nHi<|im_end|>\n<|endoftext|><|pad|> a"
    for text in ("".join([*real_text[-3:], *OTHER_SCRIPTS, NUMBERS, chat]), odd):
        assert llama_tokenize(tmp_path / "a.gguf", text) == result.tokenizer.encode(text).ids


@pytest.mark.llama_cpp
def test_the_text_that_a_refusal_names_does_differ(train, llama_tokenize, tmp_path, monkeypatch):
    result = train()
    with pytest.raises(hcb.UsageError, match="The closest, superbpe") as refusal:
        hcb.export(result, tmp_path / "a.gguf", format="gguf")
    example = ast.literal_eval(re.search(r"such as ('.*?')[,.] ", str(refusal.value))[1])
    monkeypatch.setattr(to_gguf, "fitting_runtime", lambda _: to_gguf._RUNTIMES[-1])
    hcb.export(result, tmp_path / "a.gguf", format="gguf")
    assert llama_tokenize(tmp_path / "a.gguf", example) != result.tokenizer.encode(example).ids


def test_the_command_writes_the_vocabulary_and_gives_the_steps(train, cli, tmp_path):
    result = train(preset="standard", chat="chatml", output=tmp_path / "mine")
    outcome = cli("export", tmp_path / "mine", "--format", "gguf", "--output", tmp_path / "a.gguf")
    assert "'llama-bpe'" in outcome.stdout and "convert_hf_to_gguf.py" in outcome.stdout
    plain = hcb.export(train(preset="standard"), tmp_path / "b.gguf", format="gguf")
    manual = Path(__file__).parents[1] / "docs/other-tools.md"
    assert plain["converter_command"] in manual.read_text(encoding="utf-8")
    fields = gguf.GGUFReader(tmp_path / "a.gguf").fields
    stored = {name.rpartition(".")[2]: field.contents() for name, field in fields.items()}
    assert stored["tokens"] == list(map(result.tokenizer.id_to_token, range(3000)))
    assert stored["tokens"][stored["eos_token_id"]] == "<|im_end|>"
    assert stored["tokens"][stored["padding_token_id"]] == "<|pad|>"
    assert stored["token_type"].count(gguf.TokenType.CONTROL) == 4
    assert (stored["add_bos_token"], stored["pre"]) == (False, "llama-bpe")
    assert stored["chat_template"] == result.config["chat_template"]
    again = cli("export", tmp_path / "mine", "--format", "gguf", "--output", tmp_path / "a.gguf")
    assert "--overwrite" in again.stderr


def test_an_empty_token_is_written_as_unused(tmp_path):
    base = bases.byte_level(["ab"], 257, specials=())
    tokenizer = bases.edited(base, lambda document: document["model"]["vocab"].update({"": 257}))
    hcb.export(tokenizer, tmp_path / "a.gguf", format="gguf")
    kinds = gguf.GGUFReader(tmp_path / "a.gguf").fields["tokenizer.ggml.token_type"].contents()
    assert kinds[256:] == [gguf.TokenType.NORMAL, gguf.TokenType.UNUSED]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"superwords": 0},
        {"digits": "right"},
        {"preset": "compact", "digits": "left"},
        {"preset": "standard", "digits": "right"},
        {"preset": "standard", "split": "gpt4-marks"},
    ],
)
def test_a_split_that_llama_cpp_lacks_is_refused(options, train, tmp_path):
    with pytest.raises(hcb.UsageError, match="differs on text such as .*as in preset="):
        hcb.export(train(**options), tmp_path / "a.gguf", format="gguf")
    assert not list(tmp_path.iterdir())


def test_a_whole_word_before_a_mark_is_noticed(tmp_path):
    result = hcb.train(prose(0), 600, preset="standard", split="gpt4-marks", show_progress=False)
    with pytest.raises(hcb.UsageError, match="\u0301"):
        hcb.export(result, tmp_path / "a.gguf", format="gguf")
    with pytest.warns(hcb.TokenizerWarning, match="will be a tiktoken file"):
        hcb.export(result, tmp_path / "a.gguf")


def test_other_pipelines_are_refused(real_text, tmp_path):
    lowercasing = bases.byte_level(real_text[:2])
    lowercasing.normalizer = normalizers.Lowercase()
    for tokenizer, reason in [
        (lowercasing, "normalizer"),
        (bases.sentencepiece_style(real_text[:2]), "merges characters"),
        (
            bases.with_template(bases.byte_level(real_text[:2])).backend_tokenizer,
            "puts tokens around",
        ),
    ]:
        with pytest.raises(hcb.UsageError, match=reason):
            hcb.export(tokenizer, tmp_path / "a.gguf", format="gguf")
