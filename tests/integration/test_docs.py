"""The manual's links lead somewhere."""

from urllib.parse import unquote, urlsplit

import pytest

from tests.integration.pages import ROOT, anchors, links, manual_in, parse  # noqa: F401

README = ROOT / "README.md"
PAGES = [*manual_in(ROOT), *sorted(ROOT.glob("metrics/*/README.md"))]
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
