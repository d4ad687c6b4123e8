"""The manual's examples run as written, page by page and in order.

To run another checkout's examples against this code, name its folder in `MANUAL`.
"""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

import hf_compress_bpe as hcb
from tests.integration.example_inputs import provide
from tests.integration.pages import ROOT, examples, flags_in, manual_in
from tests.support.fake_hub import hub_fixture  # noqa: F401

OTHER_MANUAL = os.environ.get("MANUAL")
PAGES = manual_in(Path(OTHER_MANUAL or ROOT).resolve())

# How the commands start that a test cannot run. Their flags are still checked, if they are ours.
NOT_RUN = (
    # CI runs these, as the README's first block.
    *("python3 -m venv", ". .venv/bin/activate", "pip install", "hf-compress-bpe demo", "pytest"),
    # The stand-in for the Hub has a user logged in.
    "hf auth login",
    # llama.cpp and its converter. The tests of exporting run those.
    *("llama-tokenize", "python -c 'import runpy"),
    # These take minutes, and the benchmarks need large corpora.
    *("python -m benchmarks.", "python -m tests."),
)
ADDED_ARGUMENTS = {
    # Or it would fetch tiktoken's files, for which there is no stand-in.
    "hf-compress-bpe study pretrained": ["--no-standard"],
    # torch's threads crawl beside other tests.
    "hf-compress-bpe adapt": ["--threads", "1"],
    "hf-compress-bpe trial": ["--threads", "1", "--steps", "20", "--seeds", "2"],
}
SERIOUS_FINDING = 3


class Reader:
    """Does what a page says, in the current folder, and checks what any such step must leave."""

    def __init__(self, cli, hub, names):
        self.cli, self.hub, self.names = cli, hub, names
        self.printed = {}

    def follow(self, example):
        if OTHER_MANUAL:
            remove_outputs(example)
        if example.language == "python":
            self.run_python(example.source)
        elif example.source.startswith("hf-compress-bpe "):
            self.run_ours(example.source)
        else:
            program, *arguments = shlex.split(example.source)
            script = Path(sysconfig.get_path("scripts"), program)
            assert program == "morfessor-train", f"Run `{example.source}`, or add it to NOT_RUN."
            subprocess.run([script, *arguments], check=True)

    def run_python(self, source):
        if "__main__" in source:  # It starts workers, which import the script.
            Path("script.py").write_text(source, encoding="utf-8")
            subprocess.run([sys.executable, "script.py"], check=True)
        else:
            exec(source, self.names)

    def run_ours(self, command):
        arguments = shlex.split(command)[1:]
        for start, added in ADDED_ARGUMENTS.items():
            arguments += added if command.startswith(start) else []
        outcome = self.cli(*arguments)
        allowed = (0, SERIOUS_FINDING) if "--strict" in arguments else (0,)
        assert outcome.code in allowed, f"{command}\n{outcome.stderr}"
        self.printed[command] = outcome.stdout

        for output in re.findall(r"--(?:output|html|csv|plots) (\S+)", command):
            assert Path(output).exists(), command
            if (saved := Path(output, "tokenizer.json")).exists():
                tokenizer, text = Tokenizer.from_file(str(saved)), "Zoë's 1234 日本\n\tend"
                assert tokenizer.decode(tokenizer.encode(text).ids) == text, command
        if pushed := re.search(r"(?:push|--output) (\S+) (?:--push-to-hub )?(me/\S+)", command):
            published = self.hub.repo(pushed[2]).files()["tokenizer.json"]
            assert published == Path(pushed[1], "tokenizer.json").read_bytes(), command

    def output_of(self, name):
        """What the first command of this name printed."""
        return next(text for command, text in self.printed.items() if command.split()[1] == name)


def remove_outputs(example):
    """Earlier manuals show a task in the shell and then in Python, with the same output folder."""
    for folder in re.findall(r'(?:output=|pretrained\(|CountWords\()"([^"]+)"', example.source):
        if f'from_pretrained("{folder}"' not in example.source:
            shutil.rmtree(folder, ignore_errors=True)


def runs():
    """A page's examples that need torch are a run of their own, so that the rest need none."""
    for page in PAGES:
        runnable = [
            example
            for example in examples(page)
            if example.language != "console" and not example.source.startswith(NOT_RUN)
        ]
        marks = [] if page.name == "README.md" else [pytest.mark.slow]
        if page.stem == "pretraining":  # Each of its steps builds on the one before.
            name = f"{page.stem}-torch"
            yield pytest.param(name, runnable, id=name, marks=[*marks, pytest.mark.torch])
            continue
        if plain := [example for example in runnable if not example.needs_torch]:
            yield pytest.param(page.stem, plain, id=page.stem, marks=marks)
        if with_torch := [example for example in runnable if example.needs_torch]:
            name = f"{page.stem}-torch"
            yield pytest.param(name, with_torch, id=name, marks=[*marks, pytest.mark.torch])


def saved_record(folder):
    return json.loads(Path(folder, "training_record.json").read_text("utf-8"))


def readme_claims(reader):
    record = saved_record("my-tokenizer")
    assert record["settings"]["preset"] == "standard"
    assert record["corpus"]["sources"][0]["bytes_per_token"] > 2
    assert reader.output_of("audit").startswith("my-tokenizer has no serious findings")

    texts = [json.loads(line)["text"] for line in Path("test.jsonl").read_text().splitlines()]
    rows = [row for row in reader.output_of("measure").splitlines() if row.startswith("test")]
    for name in ("my-tokenizer", "openai-community/gpt2"):
        tokenizer = Tokenizer.from_file(f"{name}/tokenizer.json")
        tokens = sum(map(len, tokenizer.encode_batch(texts, add_special_tokens=False)))
        assert f"{tokens:,}" in next(row for row in rows if name in row).split()
        assert name in Path("report.html").read_text("utf-8")

    loaded, trained = reader.names["tokenizer"], reader.names["result"].tokenizer
    assert loaded.encode(texts[0]) == trained.encode(texts[0]).ids


def adapt_claims(reader):
    own_text = saved_record("smol-tr")["model"]["scores"][0]
    assert own_text["tokens_after"] < own_text["tokens_before"]
    new, model = reader.names["new"], reader.names["model"]
    assert model.get_input_embeddings().num_embeddings >= len(new) > len(reader.names["old"])
    assert "The president of the United Sta" in new.decode(reader.names["output"][0])


def distributed_claims(reader):
    in_one_process = hcb.train("corpus.jsonl", 32768).tokenizer.to_str()
    for folder in ("my-tokenizer", "from-datatrove"):
        assert Tokenizer.from_file(f"{folder}/tokenizer.json").to_str() == in_one_process


def mixing_claims(reader):
    assert "before and after --balance" in reader.output_of("train")
    assert saved_record("mixed")["mixture"]["trials"] >= 4
    shares = reader.names["result"].record["mixture"]["sources"]
    assert shares[2]["after"]["share"] == pytest.approx(0.2, abs=0.001)


def pretraining_claims(reader):
    trainer, masked = reader.names["trainer"], reader.names["masked"]
    for each, scores in (
        (trainer, reader.names["scores"]),
        (masked, masked.evaluate(masked.train_dataset)),
    ):
        assert scores["eval_loss"] < math.log(each.model.config.vocab_size) - 0.3
    assert trainer.model.config.eos_token_id == [0, 1]
    assert Path("figures/bytes-per-token.png").exists()


def token_files_claims(reader):
    """With text that spells a special token, too."""
    texts = ["a <|endoftext|> b", *pq.read_table("corpus/0.parquet")["text"].to_pylist()]
    pq.write_table(pa.table({"text": texts}), "corpus/0.parquet")
    shutil.rmtree("token-logs")
    subprocess.run([sys.executable, "script.py"], check=True)
    with pytest.warns(hcb.TokenizerWarning, match="encoded as plain text"):
        hcb.encode("my-tokenizer", "corpus", "ours", format="datatrove")
    for suffix in ("ds", "ds.index"):
        theirs = Path(f"datatrove-tokens/00000_unshuffled.{suffix}").read_bytes()
        assert Path(f"ours/train.{suffix}").read_bytes() == theirs


def objective_claims(reader):
    assert saved_record("lz")["merges"]["chosen_by_compressor"] > 0


def other_tools_claims(reader):
    tokenizer = Tokenizer.from_file("my-tokenizer/tokenizer.json")
    assert reader.names["ids"] == tokenizer.encode("Hello<|endoftext|>").ids


# What a page says of its examples' results, by the name of the run.
CLAIMS = {
    "README": readme_claims,
    "adapt-torch": adapt_claims,
    "distributed": distributed_claims,
    "how-training-works": objective_claims,
    "mixing": mixing_claims,
    "other-tools": other_tools_claims,
    "pretraining-torch": pretraining_claims,
    "token-files": token_files_claims,
}


@pytest.mark.filterwarnings("ignore:.*Pass more text")
@pytest.mark.parametrize(("name", "steps"), list(runs()))
def test_a_pages_examples_run(name, steps, real_text, hub, cli, tmp_path, monkeypatch):
    if name.endswith("-torch"):
        pytest.importorskip("torch")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "tiktoken"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    reader = Reader(cli, hub, provide(steps, real_text, hub))
    for example in steps:
        reader.follow(example)
    if name in CLAIMS and not OTHER_MANUAL:
        CLAIMS[name](reader)


def all_examples(language):
    return [each.source for page in PAGES for each in examples(page) if each.language == language]


@pytest.mark.slow
def test_a_command_prints_what_is_shown_below_it(cli, download):
    download("openai-community/gpt2", "tokenizer.json")
    for block in all_examples("console"):
        command, shown = block.split("\n", 1)
        printed = cli(*shlex.split(command.removeprefix("$ hf-compress-bpe "))).stdout
        assert printed.split() == shown.split()


def test_commands_that_are_not_run_have_their_flags(cli):
    for command in all_examples("sh"):
        words = command.split()
        if command.startswith(NOT_RUN) and words[0] == "hf-compress-bpe":
            known = cli(words[1], "--help").stdout
        elif words[:2] == ["python", "-m"] and not OTHER_MANUAL:
            script = ROOT / f"{words[2].replace('.', '/')}.py"
            known = script.read_text("utf-8") + (ROOT / "benchmarks/harness.py").read_text("utf-8")
        else:
            continue
        assert flags_in(command) <= flags_in(known), command
