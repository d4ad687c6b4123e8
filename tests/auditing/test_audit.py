"""`audit` as people run it: the command, its outputs, and real tokenizers."""

import json
from html.parser import HTMLParser

import pytest
from tokenizers import pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.errors import naming_flags
from tests.auditing.test_checks import TEXTS, clean, no_runtimes, saved, whole_lines  # noqa: F401
from tests.support.fake_hub import hub_fixture  # noqa: F401
from tests.support.reference_audit import prompt_ends

HOSTILE = ["<script>alert(1)</script>. x", "\x1b[2J\u202e. x", "\u00a0\u200b. x"]


@pytest.fixture
def workspace(tmp_path, monkeypatch, no_runtimes):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    for name, tokenizer in {"good": clean(), "bad": whole_lines(*HOSTILE)}.items():
        (tmp_path / name).mkdir()
        saved(tmp_path / name, tokenizer)
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in TEXTS))
    (tmp_path / "b.txt").write_text("to or")
    return tmp_path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_the_terminal_json_and_page_tell_the_same(workspace, cli):
    arguments = ["audit", "bad", "--data", "a=a.jsonl", "--data", "b.txt"]
    document = json.loads(cli(*arguments, "--json", "--html", "out.html").stdout)
    with naming_flags():
        assert document == hcb.audit("bad", {"a": "a.jsonl", "b.txt": "b.txt"})
    assert (document["format_version"], document["passed"]) == (1, False)
    assert [(each["name"], each["documents"]) for each in document["data"]] == [
        ("a", 100),
        ("b.txt", 1),
    ]
    assert set(document["checks"]["sentence_end_tokens"]["examples"]) == set(HOSTILE)

    text, page = cli(*arguments).stdout, Page(workspace / "out.html")
    assert text.startswith("bad has 1 serious finding,")
    for shown in (" ".join(text.split()), " ".join("".join(page.texts).split())):
        for finding in document["findings"]:
            assert all(finding[part] in shown for part in ("summary", "breaks", "fix"))
        assert HOSTILE[0] in shown and r"\x1b[2J\u202e. x" in shown and r"\xa0\u200b. x" in shown
        assert "\x1b" not in shown and "\u202e" not in shown
    assert "script" not in page.tags


def test_a_dash_sends_the_page_to_stdout(workspace, cli, capsys):
    outcome = cli("audit", "bad", "--strict", "--html", "-")
    assert outcome.code == 3 and outcome.stdout.isascii()
    assert outcome.stdout.startswith("<!doctype html>") and outcome.stdout.endswith("</html>\n")
    hcb.audit("bad", html="-")
    assert capsys.readouterr().out.startswith("<!doctype html>")
    assert not (workspace / "-").exists()


def test_strict_fails_only_on_a_serious_finding(workspace, cli):
    assert cli("audit", "bad").code == 0
    outcome = cli("audit", "good", "--strict", "--data", "b.txt")
    assert outcome.code == 0 and "WARNING" in outcome.stdout
    outcome = cli("audit", "bad", "--strict", "--json", "--html", "a.html")
    assert outcome.code == 3 and not json.loads(outcome.stdout)["passed"]
    with (
        pytest.raises(hcb.UsageError, match="bad fails the audit. Tokens that run on"),
        naming_flags(),
    ):
        hcb.audit("bad", strict=True, html="b.html")
    assert (workspace / "a.html").read_bytes() == (workspace / "b.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["good", "--data", "b.txt", "--html", "b.txt"], "also an input"),
        (["good", "--html", "good/tokenizer.json"], "also an input"),
        (["good", "--html", "bad"], "is a folder"),
        (["good", "--html", "-", "--json"], "both need stdout"),
        (["good", "--data", "missing.txt"], "missing.txt"),
        (["good", "--threads", "0"], "threads must"),
        (["b.txt"], "not a valid tokenizer.json"),
    ],
)
def test_the_command_explains_mistakes(workspace, cli, arguments, message):
    outcome = cli("audit", *arguments)
    assert (outcome.code, outcome.stdout) == (1, "")
    assert message in outcome.stderr


def test_the_callers_tokenizer_is_left_as_it_was():
    tokenizer = whole_lines(b"\xe5\xb7")
    tokenizer.encode_special_tokens = True
    before = tokenizer.to_str()
    assert hcb.audit(tokenizer, show_progress=False).checks["tiktoken"]
    assert (tokenizer.to_str(), tokenizer.encode_special_tokens) == (before, True)


def test_a_tokenizer_with_python_parts_gets_the_checks_that_can_run():
    class Whole:
        def pre_tokenize(self, text):
            pass

    tokenizer = clean("qx")
    tokenizer.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(Whole())
    report = hcb.audit(tokenizer, iter(["to or 12"]), show_progress=False)
    assert report.checks["unused_tokens"]["examples"] == ["qx"]
    assert "llama_cpp" in report["skipped"]


@pytest.mark.usefixtures("no_runtimes")
@pytest.mark.parametrize("preset", ["standard", "compact", None])
def test_presets_pass_and_whole_lines_as_words_do_not(real_text, preset):
    options = {"preset": preset} if preset else {"objective": "frequency", "split": "none"}
    result = hcb.train(iter(real_text), 2000, **options, show_progress=False)
    report = hcb.audit(result, iter(real_text[:5]), show_progress=False)
    serious = {finding["check"] for finding in report.findings if finding["severity"] == "serious"}
    assert serious == (set() if preset else {"sentence_end_tokens"})
    assert (report.checks["prompt_ends"]["sentence"] == 0) == bool(preset)


@pytest.mark.usefixtures("no_runtimes")
def test_smollm2s_lost_bytes_and_dropped_digit_split_are_found(download):
    files = ("tokenizer.json", "tokenizer_config.json", "config.json")
    report = hcb.audit(download("HuggingFaceTB/SmolLM2-135M-Instruct", *files))
    assert "\x04" in report.checks["lost_characters"]["examples"]
    assert report.checks["auto_tokenizer"]["dropped_steps"] == ["Digits"]
    assert [f["severity"] for f in report.findings[:3]] == ["serious", "serious", "warning"]


def test_a_push_stops_at_the_private_tokens_that_audit_finds(hub, tmp_path):
    saved(tmp_path, whole_lines("ann@moss.org"))
    with pytest.raises(hcb.UsageError, match=r"e-mail addresses \(1, such as 'ann@"):
        hcb.push(tmp_path, "me/t")
    assert not hub.repos
    hcb.push(saved(tmp_path, clean()), "me/t")


@pytest.mark.parametrize("preset", ["standard", None])
def test_the_card_states_where_prompts_can_end(hub, real_text, preset):
    scored = [text[:5000] for text in real_text[:3]]
    options = {"preset": preset, "eval_data": iter(scored), "show_progress": False}
    result = hcb.train(iter(real_text[3:]), 1500, **options)
    result.push_to_hub("me/t")
    card = hub.repo("me/t").files()["README.md"].decode()
    shares = prompt_ends(result.tokenizer, scored)["prompt_ends"]
    assert f"| after a word | {shares['word']:.1%} |" in card
    assert f"| before a newline | {shares['line']:.1%} |" in card
    assert "sample of the held-out text" in card and "without spaces" not in card
