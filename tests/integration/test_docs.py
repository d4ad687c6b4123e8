"""The README's examples run as written, and the manual's links lead somewhere."""

import json
import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from tokenizers import Tokenizer

from tests.support.corpora import in_script, phrases_of
from tests.support.fake_hub import hub_fixture  # noqa: F401

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("metrics/*/README.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def parse(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return MarkdownIt().enable("table").parse(text)


def readme_blocks(language):
    return [node.content for node in parse(README) if (node.type, node.info) == ("fence", language)]


def readme_commands():
    """The first block installs the package and runs these tests, so `.ci/run` runs that one."""
    lines = "".join(readme_blocks("sh")[1:]).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def write_jsonl(name, texts):
    Path(name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def read_record(folder):
    return json.loads(Path(folder, "training_record.json").read_text())


@pytest.fixture
def examples(real_text, tmp_path, monkeypatch, cli):
    """Make the files that the README names, and give a function that runs one of its commands."""
    monkeypatch.chdir(tmp_path)
    write_jsonl("corpus.jsonl", real_text[:-1])
    write_jsonl("test.jsonl", real_text[-1:])

    def run(position, *more):
        program, *arguments = readme_commands()[position]
        assert program == "hf-compress-bpe"
        outcome = cli(*arguments, *more)
        assert outcome.code == 0, outcome.stderr
        return outcome.stdout

    return run


TRAIN, AUDIT, PUSH, MEASURE, SHOW, BALANCE, ADAPT, TRAIN_WITH_GZIP = range(8)


def test_every_readme_example_has_a_test_here():
    commands = [words[1] for words in readme_commands()]
    assert commands == ["train", "audit", "push", "measure", "show", "train", "adapt", "train"]
    assert len(readme_blocks("python")) == 1


def test_the_readme_trains_and_audits_a_tokenizer_and_shows_its_tokens(examples):
    assert "Saved to my-tokenizer" in examples(TRAIN)
    held_out = read_record("my-tokenizer")["held_out"]
    assert held_out["tokenizer"]["bytes_per_token"] > 3
    assert read_record("my-tokenizer")["settings"]["preset"] == "standard"
    assert examples(AUDIT).startswith("my-tokenizer has no serious findings")

    text = readme_commands()[SHOW][-1]
    ids = Tokenizer.from_file("my-tokenizer/tokenizer.json").encode(text).ids
    pieces, sizes = examples(SHOW).splitlines()[:2]
    assert pieces.replace("│", "") == text
    assert sizes == f"{len(ids)} tokens, {len(text)} bytes"


def test_the_readme_publishes_that_tokenizer(examples, hub):
    examples(TRAIN)
    examples(PUSH)
    published = hub.repo("me/my-tokenizer").files()["tokenizer.json"]
    assert published == Path("my-tokenizer/tokenizer.json").read_bytes()


def test_the_readme_compares_that_tokenizer_with_gpt2(examples, download, real_text):
    gpt2 = download("openai-community/gpt2", "tokenizer.json")
    examples(TRAIN)
    rows = examples(MEASURE).splitlines()
    report = Path("report.html").read_text(encoding="utf-8")
    for name, folder in {"my-tokenizer": "my-tokenizer", "openai-community/gpt2": gpt2}.items():
        ids = Tokenizer.from_file(f"{folder}/tokenizer.json").encode(real_text[-1]).ids
        assert (
            f"{len(ids):,}" in next(r for r in rows if r.startswith("test") and name in r).split()
        )
        assert name in report


def test_the_readme_balances_two_sources(examples, real_text):
    write_jsonl("turkish.jsonl", in_script(phrases_of(real_text[:9]), "ā"))
    assert "before and after --balance" in examples(BALANCE)
    assert read_record("mixed")["mixture"]["trials"] >= 4


@pytest.mark.torch
def test_the_readme_adapts_a_model(examples, real_text):
    pytest.importorskip("torch")
    from tests.support import bases, tiny_models

    # A folder of that name comes before the Hub, whose model would take minutes.
    tiny_models.save(Path("distilbert/distilgpt2"), "tied", bases.byte_level(real_text[:3], 400))
    write_jsonl("turkish.jsonl", in_script(phrases_of(real_text[:2]), "ā"))
    assert "Saved to distilgpt2-tr" in examples(ADAPT, "--threads", 1)
    own = read_record("distilgpt2-tr")["model"]["scores"][0]
    assert own["tokens_after"] < own["tokens_before"]


def test_the_readme_trains_with_gzip(examples, real_text):
    # The time grows with the validation stream, which is a fifth of a small corpus.
    write_jsonl("corpus.jsonl", [text[:5000] for text in real_text])
    examples(TRAIN_WITH_GZIP)
    assert Tokenizer.from_file("lz/tokenizer.json").get_vocab_size() == 1024
    assert read_record("lz")["merges"]["chosen_by_compressor"] > 0


@pytest.mark.usefixtures("examples")
def test_the_readme_trains_loads_and_scores_in_python(real_text, capsys):
    names = {}
    exec(readme_blocks("python")[0], names)
    tokenizer = names["tokenizer"]
    assert len(tokenizer) == names["result"].record["vocab_size"] > 3000
    assert tokenizer.encode(real_text[-1]) == names["result"].tokenizer.encode(real_text[-1]).ids
    printed = re.search(r"'capacity_utilization': ([\d.]+)", capsys.readouterr().out)
    assert 0 < float(printed[1]) < 1


def links(page):
    inline = [child for node in parse(page) for child in node.children or ()]
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    nodes = parse(page)
    titles = [nodes[at + 1].content for at, node in enumerate(nodes) if node.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    broken = []
    for link in links(page):
        address = urlsplit(link)
        if address.scheme:
            continue
        target = page.parent / unquote(address.path) if address.path else page
        anchor = unquote(address.fragment)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What's `here`?\n\n[a](#whats-here) [b](page.md#gone) ![c](gone.png)\n\n"
        "| Table |\n|---|\n| [d](#comment) |\n\n```sh\n# comment\n```\n"
    )
    assert broken_links(page) == ["page.md#gone", "gone.png", "#comment"]


def test_the_readme_links_to_every_page_of_the_manual():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= set(links(README))
