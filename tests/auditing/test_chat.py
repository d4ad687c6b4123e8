"""Each fault of a chat template is found, when it is planted in ours."""

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.auditing import files
from tests.support.corpora import prose

RENDERED = ("template_content", "hidden_tags", "forged_turns", "start_tokens")


@pytest.fixture(autouse=True)
def no_runtimes(monkeypatch):
    monkeypatch.setattr(files, "runtimes", lambda *_: {"llama_cpp": None, "tiktoken": None})


def found_in(*changes, **options):
    result = hcb.train(prose(0, 3), 280, chat="chatml", show_progress=False, **options)
    for old, new in changes:
        assert old in result.config["chat_template"]
        result.config["chat_template"] = result.config["chat_template"].replace(old, new)
    report = hcb.audit(result, show_progress=False)
    return {each["check"]: each for each in report.findings if each["check"] in RENDERED}


@pytest.mark.parametrize(
    ("change", "check", "examples"),
    [
        (("in tools", "in []"), "template_content", ["tools"]),
        (("message.tool_calls or", ""), "template_content", ["tool calls", "a second tool call"]),
        (
            ("message.tool_calls or", "(message.tool_calls or [])[:1] or"),
            "template_content",
            ["a second tool call"],
        ),
        (("if reasoning", "if false"), "template_content", ["reasoning"]),
        (
            ("checked(text_of(message), '</tool_response>')", "''"),
            "template_content",
            ["tool results"],
        ),
        (("{{- part.text }}", "{{- part }}"), "template_content", ["content in parts"]),
        (
            ("{{- part.text }}", "{{- part + '' }}"),
            "template_content",
            ["content in parts (an error)"],
        ),
        (
            (
                "{%- generation %}{{- reply(message) + ",
                "{{- reply(message) }}{%- generation %}{{- ",
            ),
            "template_content",
            ["tool calls (in TRL)", "a second tool call (in TRL)", "reasoning (in TRL)"],
        ),
        (("if marker in text", "if false"), "forged_turns", ["<|im_end|>", "<|im_start|>"]),
    ],
)
def test_a_planted_fault(change, check, examples):
    assert {name: each["examples"] for name, each in found_in(change).items()} == {check: examples}


def test_tags_that_decoding_skips():
    found = found_in(special_tokens=["<think>"])
    assert found.keys() == {"hidden_tags"} and found["hidden_tags"]["examples"] == ["<think>"]


def test_start_tokens():
    assert found_in() == {}
    assert "two start tokens" in found_in(add_bos=True)["start_tokens"]["summary"]
    without = found_in(("{{- bos_token }}", ""), add_bos=True)
    assert "a chat gets none" in without["start_tokens"]["summary"]


def test_a_template_that_always_fails_is_not_passed():
    result = hcb.train(prose(0, 3), 280, chat_template="{{ raise_exception('no') }}")
    assert set(RENDERED) <= hcb.audit(result, show_progress=False)["skipped"].keys()
