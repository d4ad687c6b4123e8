"""Options that are empty, of the wrong type or without effect, in every function that has them."""

import inspect
import os
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import click.core
import pytest
from tokenizers import AddedToken, Tokenizer, models

import hf_compress_bpe as hcb
from hf_compress_bpe import studies

pytestmark = pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")

TEXTS = [f"moss on {number} stones, and most of the mosses\n" for number in range(50)]
GZIP = {"objective": "gzip", "validation_data": TEXTS}


@pytest.fixture(scope="module")
def base():
    return hcb.train(TEXTS, 262, show_progress=False)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call(base):
    """Run a function on a small text, and return what it made in a form that can be compared."""

    def trainer(**options):
        tokenizer = Tokenizer(models.BPE())
        hcb.CompressionBpeTrainer(vocab_size=40, **options).train_from_iterator(tokenizer, TEXTS)
        return tokenizer.to_str()

    def size(**options):
        return studies.size(TEXTS, vocab_sizes=[260], eval_data=["more moss"], **options).findings

    functions = {
        "train": lambda data=TEXTS, **given: hcb.train(data, 262, **given).tokenizer.to_str(),
        "extend": lambda **given: hcb.extend(base, TEXTS, 2, **given).tokenizer.to_str(),
        "shrink": lambda **given: hcb.shrink(base, TEXTS, 260, **given).tokenizer.to_str(),
        "count": lambda output="a.parquet", **given: hcb.count(TEXTS, output, **given),
        "export": lambda output="ranks", **given: hcb.export(base, output, **given),
        "save": lambda output="out", **given: base.save_pretrained(output, **given),
        "trainer": trainer,
        "size": size,
    }
    return lambda name, **options: functions[name](**options)


@pytest.mark.parametrize("output", ["", 5, b"out", ["out"], "a\0b", "\ud800"], ids=ascii)
@pytest.mark.parametrize("name", ["train", "count", "extend", "shrink", "export", "size", "save"])
def test_an_output_that_is_no_path_is_refused(call, name, output):
    with pytest.raises(hcb.UsageError, match="must be a path"):
        call(name, output=output)
    assert not list(Path().iterdir())


@pytest.mark.skipif(os.name != "posix", reason="Windows guesses a home folder")
def test_an_output_in_an_unknown_home_is_refused(call):
    with pytest.raises(hcb.UsageError, match="home folder"):
        call("train", output="~no-such-user/out")


@pytest.mark.parametrize(
    "arguments",
    [
        "train a --output",
        "train a --output o --chat-template",
        "count a --output",
        "extend t a --new-tokens 1 --output",
        "shrink t a --vocab-size 1 --output",
        "export t --output",
        "demo --output",
        "study size a --output",
        "study scale a --output",
        "study pretrained --output",
        "measure t --data a --csv",
        "measure t --data a --html",
    ],
)
def test_an_empty_path_is_refused_by_every_command(cli, arguments):
    outcome = cli(*arguments.split(), "")
    assert outcome.code == 1
    assert f"{arguments.split()[-1]} is empty" in outcome.stderr
    assert not list(Path().iterdir())


def test_an_empty_argument_is_not_the_current_folder_but_a_dot_is(cli):
    assert "DIR is empty" in cli("push", "", "").stderr
    Path("text.txt").write_text("".join(TEXTS))
    assert cli("train", "text.txt", "--vocab-size", 260, "--output", ".").code == 0
    assert Path("tokenizer.json").exists()


def test_an_empty_repository_is_refused_before_any_work(cli, base, tmp_path, monkeypatch):
    Path("text.txt").write_text("".join(TEXTS))
    outcome = cli("train", "text.txt", "--output", "out", "--push-to-hub", "")
    assert (outcome.code, outcome.stderr.count("\n")) == (1, 1)
    assert "--push-to-hub must name a repository" in outcome.stderr
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(hcb.UsageError, match="repo_id must name a repository"):
        base.push_to_hub("")
    assert list(Path().iterdir()) == [Path("text.txt")]


@pytest.mark.parametrize("tokens", [[["a"]], [5], 5, None, b"<s>", ["\ud800"]], ids=ascii)
@pytest.mark.parametrize("name", ["train", "count", "size", "trainer"])
def test_special_tokens_must_be_strings(call, name, tokens):
    with pytest.raises(hcb.UsageError, match="special.token"):
        call(name, special_tokens=tokens)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("trainer", {"initial_alphabet": 5}),
        ("trainer", {"initial_alphabet": [97]}),
        ("size", {"split_regex": ["a"]}),
    ],
)
def test_another_wrong_type_is_named(call, name, options):
    with pytest.raises(hcb.UsageError, match=f"{next(iter(options))} must be"):
        call(name, **options)


def test_a_token_of_the_wrong_type_is_not_quoted(call):
    with pytest.raises(hcb.UsageError, match="token must be text.*type bytes") as refused:
        call("train", push_to_hub="me/x", token=b"hf_secret")
    assert "hf_secret" not in str(refused.value)


def test_help_shows_the_options_and_the_result():
    shown = inspect.signature(hcb.train)
    assert shown.parameters["vocab_size"].annotation is int
    assert shown.return_annotation is hcb.TrainResult


def test_the_trainer_wants_paths_and_takes_any_iterable_of_tokens(call):
    with pytest.raises(hcb.UsageError, match="list of paths"):
        hcb.CompressionBpeTrainer().train(Tokenizer(models.BPE()), [5])
    plain = call("trainer", special_tokens=["<s>"], initial_alphabet=["x", "y"])
    tokens = (AddedToken("<s>", special=True),)
    assert call("trainer", special_tokens=tokens, initial_alphabet="xy") == plain


@pytest.mark.parametrize(
    ("name", "setting", "idle"),
    [
        ("train", {}, {"private": True}),
        ("train", {}, {"revision": "trial", "create_pr": True, "token": "hf_secret"}),
        ("train", {"objective": "frequency"}, {"token_cost": 0}),
        ("train", {"preset": "compact"}, {"token_cost": 9}),
        ("train", {**GZIP, "exact": True}, {"token_cost": 9}),
        ("train", {}, {"candidates": 7, "validation_bytes": 100}),
        ("train", {"output": "out", "overwrite": True}, {"resume": True}),
        ("train", {"split": "gpt2"}, {"superword_span": "words", "skip_repeats": True}),
        ("train", {}, {"overwrite": True}),
        ("extend", {}, {"token_cost": 9}),
        ("extend", {}, {"candidates": 7}),
        ("shrink", {}, {"overwrite": True}),
        ("size", {"objective": "frequency"}, {"token_cost": 9}),
        ("size", {}, {"superword_span": "words"}),
        ("trainer", {"objective": "frequency"}, {"token_cost": 9}),
        ("trainer", {}, {"validation_bytes": 100}),
    ],
)
def test_an_option_without_effect_warns_and_changes_nothing(call, name, setting, idle):
    with pytest.warns(hcb.TokenizerWarning, match=f"^{', '.join(idle)} ha.* no effect") as caught:
        made = call(name, **setting, **idle)
    assert [each.filename for each in caught if each.category is hcb.TokenizerWarning] == [__file__]
    assert "hf_secret" not in str(caught[0].message)
    assert made == call(name, **setting)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("train", {"preset": "standard", "objective": "frequency"}),
        ("train", {"preset": "compact", "superwords": 0}),
        ("train", {"data": {"mossy stones": 3}}),
        ("train", {"objective": "frequency", "token_cost": 4, "candidates": 50, "private": False}),
        ("train", {**GZIP, "candidates": 7, "token_cost": 9, "resume": True, "output": "out"}),
        ("train", {"split": "none", "superword_span": "sentence"}),
        ("train", {"damp": 1, "fim": 0}),
        ("train", {"superwords": "auto"}),
        ("train", dict.fromkeys(["superwords", "prune", "overwrite", "resume", "create_pr"])),
        ("extend", {"objective": "code-length", "token_cost": 9}),
        ("size", {"superwords": [0, 0.1], "superword_span": "words"}),
    ],
)
def test_defaults_presets_and_options_in_use_do_not_warn(call, name, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(name, **options)
    assert not [each for each in caught if each.category is hcb.TokenizerWarning]


def test_the_command_names_flags_without_effect(cli):
    Path("text.txt").write_text("".join(TEXTS))
    warnings.simplefilter("always")
    outcome = cli("train", "text.txt", "--vocab-size", 260, "--output", "out", "--private")
    assert outcome.code == 0
    assert outcome.stderr.startswith("Warning: --private has no effect without --push-to-hub")


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("train", "damp"),
        ("train", "fim"),
        ("train", "add_bos"),
        ("train", "whole_characters"),
        ("count", "overwrite"),
        ("extend", "keep_ascii"),
        ("shrink", "show_progress"),
        ("export", "overwrite"),
        ("save", "overwrite"),
        ("size", "show_progress"),
        ("trainer", "whole_characters"),
    ],
)
@pytest.mark.parametrize("text", ["false", "", b"0"])
def test_text_given_to_a_switch_is_refused(call, name, switch, text):
    with pytest.raises(hcb.UsageError, match=f"{switch} must be True or False; got"):
        call(name, **{switch: text})


def test_on_windows_an_option_reaches_us_as_typed(cli, monkeypatch):
    Path("text.txt").write_text("".join(TEXTS))
    monkeypatch.setenv("X", "expanded")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    tokens = ["--special-token", "<$X>", "--special-token", "*.txt"]
    assert cli("train", "*.txt", "--vocab-size", 262, "--output", "out", *tokens).code == 0
    saved = Tokenizer.from_file("out/tokenizer.json")
    assert [saved.id_to_token(0), saved.id_to_token(1)] == ["<$X>", "*.txt"]


def test_patterns_and_homes_work_where_no_shell_expands_them(cli, base, tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if sys.platform == "win32" else "HOME", str(tmp_path))
    Path("text.txt").write_text("".join(TEXTS))
    for name in ("run-1", "run-2"):
        base.save_pretrained(name)
    outcome = cli(
        "measure", "run-*", "--data", "text.txt", "--metrics", "basic", "--csv", "~/a.csv"
    )
    assert outcome.code == 0, outcome.stderr
    assert all(name in Path("a.csv").read_text() for name in ("run-1", "run-2"))
