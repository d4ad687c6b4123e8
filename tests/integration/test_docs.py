"""The manual's links lead somewhere, and it names what the package has."""

import re
from urllib.parse import unquote, urlsplit

import pytest

import hf_compress_bpe as hcb
from tests.integration.pages import (
    ROOT,
    anchors,
    flags_in,
    inline_nodes,
    links,
    manual_in,
)

README = ROOT / "README.md"
PAGES = [*manual_in(ROOT), ROOT / "CHANGELOG.md", *sorted(ROOT.glob("metrics/*/README.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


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


def help_by_command(cli, *words):
    text = cli(*words, "--help").stdout
    found = {" ".join(words): text}
    for name in re.findall(r"(?m)^  ([a-z-]+)  ", text.partition("Commands:")[2]):
        found |= help_by_command(cli, *words, name)
    return found


def test_the_manual_names_every_command_and_public_name(cli):
    # The page of options lists every command, but says nothing of how to use one.
    text = "".join(page.read_text("utf-8") for page in manual_in(ROOT) if page.stem != "options")
    commands = help_by_command(cli).keys() - {""}
    assert "study size" in commands
    assert [name for name in commands if f"hf-compress-bpe {name}" not in text] == []
    assert [name for name in hcb.__all__ if f"hcb.{name}" not in text] == []


def test_every_flag_in_the_manuals_prose_exists(cli):
    known = flags_in("".join(help_by_command(cli).values()))
    for page in manual_in(ROOT):
        code = " ".join(node.content for node in inline_nodes(page) if node.type == "code_inline")
        assert flags_in(code) - known == set(), page.name
