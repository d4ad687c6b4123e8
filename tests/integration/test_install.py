"""The package as users get it, and its tokenizers where the package is absent."""

import itertools
import json
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import hf_compress_bpe as hcb
from tests.support import chats

ROOT = Path(__file__).parents[2]
TEXTS = ["def main():\n    return 1234567  # Zoë 日本 .\n", " a <|endoftext|><tool> b ", "नमस्ते"]

LOAD = """
import importlib.util, json, sys
assert importlib.util.find_spec("hf_compress_bpe") is None
import transformers
texts, chat = json.loads(sys.argv[1])
for folder in sys.argv[2:]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoded = tokenizer(texts)
    print(json.dumps({
        "version": transformers.__version__,
        "keys": sorted(encoded),
        "ids": encoded["input_ids"],
        "texts": [tokenizer.decode(ids) for ids in encoded["input_ids"]],
        "roles": [tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token],
        "specials": sorted(tokenizer.all_special_tokens),
        "size": len(tokenizer),
        "chat": tokenizer.chat_template and tokenizer.apply_chat_template(chat, tokenize=False),
    }))
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def new_environment(folder, *, share_libraries):
    """A shared folder's .pth files are not read, so an editable install of ours stays hidden."""
    venv.create(folder)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if share_libraries:
        own = run(
            python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=folder
        )
        Path(own.strip(), "shared.pth").write_text("\n".join(site.getsitepackages()))
    return python


def pip(python, *arguments):
    command = [sys.executable, "-m", "pip", "--python", python, *arguments, "-q", "--retries", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and "(from versions: none)" in done.stderr:
        pytest.skip("offline: cannot reach a package index")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("version", ["5.", "4.57."])
@pytest.mark.slow
def test_auto_tokenizer_loads_the_folder_without_this_package(version, real_text, tmp_path):
    python = new_environment(tmp_path / "env", share_libraries=version == "5.")
    if version != "5.":
        pip(python, "install", "--no-compile", "transformers==4.57.*", "jinja2")
    result = hcb.train(
        real_text,
        1500,
        digits="right",
        special_tokens=["<tool>"],
        pad_token="<pad>",
        chat_template="{{ messages[0].content }}{{ eos_token }}",
        output=tmp_path / "tokenizer",
    )
    presets = {
        (preset, add_bos): hcb.train(
            real_text[:-1],
            1500,
            preset=preset,
            add_bos=add_bos,
            chat="chatml",
            output=tmp_path / f"{preset}-{add_bos}",
        )
        for preset, add_bos in itertools.product(["standard", "unigram", "compact"], [False, True])
    }
    masked = hcb.train(real_text, 1500, masked_lm=True, output=tmp_path / "masked")
    texts = [*TEXTS, real_text[-1][:20_000], "a [MASK] <think>"]
    chat = [{"role": "user", "content": "hi"}, chats.CALLING]
    folders = ["tokenizer", "masked", *(f"{preset}-{add_bos}" for preset, add_bos in presets)]
    printed = run(python, "-c", LOAD, json.dumps([texts, chat]), *folders, cwd=tmp_path)
    loaded, encoder, *others = map(json.loads, printed.splitlines())
    assert encoder["ids"] == [encoding.ids for encoding in masked.tokenizer.encode_batch(texts)]
    ids = [encoding.ids for encoding in result.tokenizer.encode_batch(texts)]
    assert loaded.pop("version").startswith(version)
    assert loaded == {
        "keys": ["attention_mask", "input_ids"],
        "ids": ids,
        "texts": texts,
        "roles": ["<|endoftext|>", "<|endoftext|>", "<pad>"],
        "specials": ["<pad>", "<tool>", "<|endoftext|>"],
        "size": 1500,
        "chat": "hi<|endoftext|>",
    }
    assert result.to_transformers()(texts)["input_ids"] == ids

    for ((_, add_bos), result), loaded in zip(presets.items(), others, strict=True):
        assert loaded["ids"] == [encoding.ids for encoding in result.tokenizer.encode_batch(texts)]
        assert loaded["roles"] == ["<|endoftext|>", "<|im_end|>", "<|pad|>"]
        turns = f"<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n{chats.REPLY}\n"
        assert loaded["chat"] == "<|endoftext|>" * add_bos + turns


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("how", ["wheel", "git"])
@pytest.mark.slow
def test_an_install_is_whole_and_runs_outside_the_checkout(how, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info"))
    python = new_environment(tmp_path / "env", share_libraries=True)
    if how == "wheel":
        pip(python, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (target,) = tmp_path.glob("*-py3-none-any.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *arguments, cwd=source)
        target = f"git+{source.as_uri()}"
    pip(python, "install", "--no-deps", "--ignore-installed", target)
    shutil.rmtree(source, ignore_errors=True)

    home = run(python, "-c", "import hf_compress_bpe as h; print(h.__file__)", cwd=tmp_path)
    assert Path(home.strip()).is_relative_to(tmp_path / "env")
    assert Path(home.strip()).with_name("py.typed").exists()
    command = python.with_name("hf-compress-bpe")
    package, installed = ROOT / "hf_compress_bpe", Path(home.strip()).parent
    sources = [file for file in package.rglob("*.*") if "__pycache__" not in file.parts]
    assert all((installed / file.relative_to(package)).exists() for file in sources)
    assert run(command, "--version", cwd=tmp_path).strip() == hcb.__version__
    if how == "git":  # The same files again, which take long to compile.
        return
    record = json.loads(run(command, "demo", "--json", "--output", "demo", cwd=tmp_path))
    assert record["held_out"]["tokenizer"]["tokens"] < record["held_out"]["classic_bpe"]["tokens"]
    assert (tmp_path / "demo/tokenizer.json").exists()
