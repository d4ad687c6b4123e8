"""The `tiktoken` extra is enough for the manual's recipe."""

import configparser
import sys

import pytest
from packaging.requirements import Requirement

import hf_compress_bpe as hcb
from tests.integration.pages import ROOT, parse


@pytest.mark.parametrize("extra", ["tiktoken", "test"])
def test_versions_that_need_blobfile_are_ruled_out(extra):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = setup["options.extras_require"][extra].splitlines()
    [line] = [line for line in lines if line.startswith("tiktoken")]
    assert list(Requirement(line).specifier.filter(["0.9.0", "0.11.0", "0.12.0"])) == ["0.12.0"]


def test_the_recipe_needs_no_blobfile_and_reads_a_replaced_file(real_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "blobfile", None)
    page = parse(ROOT / "docs" / "other-tools.md")
    [recipe] = [n.content for n in page if n.type == "fence" and "tiktoken.Encoding" in n.content]
    for size in (400, 500):
        result = hcb.train(real_text[:9], size)
        hcb.export(result, "my.tiktoken", overwrite=True)
        exec(recipe, names := {})
        assert names["encoding"].encode(real_text[9]) == result.tokenizer.encode(real_text[9]).ids
