"""Reading Markdown pages: their links, their anchors, and the examples in their code blocks."""

import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]

# Blocks that hold data or output. Any other language than these and ours is taken for a slip.
NOT_CODE = ("text", "json")
NEEDS_TORCH = re.compile(
    r"hf-compress-bpe (adapt|trial|trim)|AutoModel|TrainingArguments|hcb\.(adapt|heal|trial|share)"
)


class Example(NamedTuple):
    """One shell command, or one block of Python."""

    language: str
    source: str

    @property
    def needs_torch(self):
        return bool(NEEDS_TORCH.search(self.source))


def manual_in(folder):
    return [folder / "README.md", *sorted(folder.glob("docs/*.md"))]


def parse(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return MarkdownIt().enable("table").parse(text)


def inline_nodes(page):
    return [child for node in parse(page) for child in node.children or ()]


def links(page):
    nodes = inline_nodes(page)
    return [link for node in nodes if (link := node.attrGet("href") or node.attrGet("src"))]


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    nodes = parse(page)
    titles = [nodes[at + 1].content for at, node in enumerate(nodes) if node.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def commands_in(script):
    lines = script.replace("\\\n", " ").replace(" && ", "\n").splitlines()
    return [shlex.join(words) for line in lines if (words := shlex.split(line, comments=True))]


def examples(page):
    """The page's examples, in order. A `console` block is a command and what it prints."""
    found = []
    for block in parse(page):
        if block.type != "fence" or block.info in NOT_CODE:
            continue
        if block.info == "sh":
            found += [Example("sh", command) for command in commands_in(block.content)]
        elif block.info in ("python", "console"):
            found.append(Example(block.info, block.content))
        else:
            raise ValueError(f"{page} has a block of {block.info!r}, which no test would run.")
    return found


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))
