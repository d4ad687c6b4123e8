"""The `tiktoken` extra is enough for the manual's recipe."""

import configparser
import sys

import pytest
from packaging.requirements import Requirement

import hf_compress_bpe as hcb
from tests.test_docs import ROOT, parse


@pytest.mark.parametrize("extra", ["tiktoken", "test"])
def test_versions_that_need_blobfile_are_ruled_out(extra):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = setup["options.extras_require"][extra].splitlines()
    [line] = [line for line in lines if line.startswith("tiktoken")]
    assert list(Requirement(line).specifier.filter(["0.9.0", "0.11.0", "0.12.0"])) == ["0.12.0"]


def test_the_recipe_runs_without_blobfile(real_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "blobfile", None)
    result = hcb.train(real_text[:2], 400, output="my-tokenizer", show_progress=False)
    hcb.export("my-tokenizer", "my.tiktoken")
    page = parse(ROOT / "docs" / "other-tools.md")
    [recipe] = [n.content for n in page if n.type == "fence" and "tiktoken.Encoding" in n.content]
    exec(recipe, names := {})
    assert names["encoding"].encode(real_text[2]) == result.tokenizer.encode(real_text[2]).ids
