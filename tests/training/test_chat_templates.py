"""Named chat templates, which transformers keeps in a folder of their own."""

import json

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from tests.support import bases
from tests.support.fake_hub import hub_fixture  # noqa: F401

TEMPLATES = {"default": "{{ 'chat' }}", "tool_use": "{{ 'tools' }}"}
LISTED = [{"name": name, "template": text} for name, text in TEMPLATES.items()]
TOOL_FILE = "additional_chat_templates/tool_use.jinja"
TEXTS = ["river stone, річка камінь " * 20]


@pytest.fixture
def folder(tmp_path):
    base = bases.with_template(bases.byte_level(["river stone"], 266))
    base.chat_template = TEMPLATES
    base.save_pretrained(tmp_path / "base")
    assert (tmp_path / "base" / TOOL_FILE).is_file()
    return tmp_path / "base"


def templates_in(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder).chat_template


def test_every_way_of_adapting_keeps_them(folder, tmp_path):
    for result in (
        hcb.extend(folder, TEXTS, 3),
        hcb.shrink(folder / "tokenizer.json", TEXTS, 262),
        hcb.train(TEXTS, 265, like=folder),
    ):
        result.save_pretrained(tmp_path / "new", overwrite=True)
        assert templates_in(tmp_path / "new") == result.to_transformers().chat_template == TEMPLATES


def test_gguf_keeps_them_from_files_and_from_a_mapping_in_the_config(folder, tmp_path):
    gguf = pytest.importorskip("gguf")

    def exported():
        hcb.export(folder, tmp_path / "v.gguf", format="gguf", overwrite=True)
        fields = gguf.GGUFReader(tmp_path / "v.gguf").fields
        return [fields[f"tokenizer.chat_template{end}"].contents() for end in ("", ".tool_use")]

    assert exported() == list(TEMPLATES.values())
    (folder / TOOL_FILE).unlink()
    (folder / "chat_template.jinja").unlink()
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATES}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    assert exported() == list(TEMPLATES.values())


def test_they_do_not_hide_the_template_of_a_result_saved_over_them(folder):
    hcb.train(TEXTS, 265, chat_template="{{ 'new' }}", output=folder, overwrite=True)
    assert templates_in(folder) == "{{ 'new' }}"


def test_they_are_pushed_read_from_the_hub_and_removed_by_a_later_push(folder, hub):
    repo = hub.add_repo("me/t", {"config.json": b'{"model_type": "llama"}'})
    hcb.push(folder, "me/t")
    assert repo.files()[TOOL_FILE] == TEMPLATES["tool_use"].encode()
    assert load_tokenizer("me/t").config["chat_template"] == LISTED

    hcb.extend("me/t", TEXTS, 3).push_to_hub("me/t")
    assert not [name for name in repo.files() if name.endswith(".jinja")]
    assert json.loads(repo.files()["tokenizer_config.json"])["chat_template"] == LISTED
