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

ROOT = Path(__file__).parent.parent
TEXTS = ["def main():\n    return 1234567  # Zoë 日本 .\n", " a <|endoftext|><tool> b ", "नमस्ते"]

LOAD = """
import importlib.util, json, sys
assert importlib.util.find_spec("hf_compress_bpe") is None
import transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
encoded = tokenizer(json.loads(sys.argv[2]))
print(json.dumps({
    "version": transformers.__version__,
    "keys": sorted(encoded),
    "ids": encoded["input_ids"],
    "texts": [tokenizer.decode(ids) for ids in encoded["input_ids"]],
    "roles": [tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token],
    "specials": sorted(tokenizer.all_special_tokens),
    "size": len(tokenizer),
    "chat": tokenizer.apply_chat_template([{"role": "user", "content": "hi"}], tokenize=False),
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
        chat_template="{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}",
        output=tmp_path / "tokenizer",
    )
    loaded = json.loads(run(python, "-c", LOAD, "tokenizer", json.dumps(TEXTS), cwd=tmp_path))
    ids = [encoding.ids for encoding in result.tokenizer.encode_batch(TEXTS)]
    assert loaded.pop("version").startswith(version)
    assert loaded == {
        "keys": ["attention_mask", "input_ids"],
        "ids": ids,
        "texts": TEXTS,
        "roles": ["<|endoftext|>", "<|endoftext|>", "<pad>"],
        "specials": ["<pad>", "<tool>", "<|endoftext|>"],
        "size": 1500,
        "chat": "hi<|endoftext|>",
    }
    assert result.to_transformers()(TEXTS)["input_ids"] == ids

    texts = [*TEXTS, real_text[-1][:20_000]]
    for preset, add_bos in itertools.product(["standard", "compact"], [False, True]):
        options = {"preset": preset, "add_bos": add_bos, "chat": "chatml", "overwrite": True}
        result = hcb.train(real_text[:-1], 1500, output=tmp_path / "tokenizer", **options)
        loaded = json.loads(run(python, "-c", LOAD, "tokenizer", json.dumps(texts), cwd=tmp_path))
        assert loaded["ids"] == [encoding.ids for encoding in result.tokenizer.encode_batch(texts)]
        assert loaded["roles"] == ["<|endoftext|>", "<|im_end|>", "<|pad|>"]
        assert loaded["chat"] == "<|endoftext|>" * add_bos + "<|im_start|>user\nhi<|im_end|>\n"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_install_runs_the_demo_outside_the_checkout(how, tmp_path):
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
    record = json.loads(run(command, "demo", "--json", "--output", "demo", cwd=tmp_path))
    assert record["held_out"]["tokenizer"]["tokens"] < record["held_out"]["classic_bpe"]["tokens"]
    assert (tmp_path / "demo/tokenizer.json").exists()
