"""The YAML at the top of a README: reading it, and merging ours with what is there.

It stays a tree of nodes, which keep their spelling. As values, the language `no` would come back
as `false`, and the version `3.10` as `3.1`.
"""

import math
import re
from collections.abc import Collection

import yaml

Metadata = dict[str, yaml.Node]

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_TAG = yaml.resolver.BaseResolver


def split_card(card: str) -> tuple[Metadata, str]:
    """The metadata and the text. A block that is no YAML mapping counts as text."""
    if not (block := _BLOCK.match(card)):
        return {}, card.strip()
    try:
        root = yaml.compose(block[1] or "", yaml.SafeLoader)
    except yaml.YAMLError:
        return {}, card.strip()
    if root is not None and not isinstance(root, yaml.MappingNode):
        return {}, card.strip()
    pairs = root.value if root else []
    return {str(key.value): value for key, value in pairs}, card[block.end() :].strip()


def join_card(metadata: Metadata, text: str) -> str:
    if not metadata:
        return f"{text}\n"
    pairs = [(scalar(key), value) for key, value in metadata.items()]
    root = yaml.MappingNode(_TAG.DEFAULT_MAPPING_TAG, pairs, flow_style=False)
    return f"---\n{yaml.serialize(root, allow_unicode=True, width=math.inf)}---\n\n{text}\n"


def scalar(text: str) -> yaml.Node:
    return yaml.ScalarNode(_TAG.DEFAULT_SCALAR_TAG, text)


def value_of(metadata: Metadata, key: str) -> str | None:
    node = metadata.get(key)
    return node.value if isinstance(node, yaml.ScalarNode) else None


def values_of(metadata: Metadata, key: str) -> list[str]:
    """Of a key that may hold one value or a list."""
    return [node.value for node in _items(metadata.get(key)) if isinstance(node, yaml.ScalarNode)]


def merged(theirs: Metadata, ours: Metadata, *, ours_win: Collection[str]) -> Metadata:
    """The keys and the tags of both. Where both have a key, their value stays unless `ours_win`."""
    added = {key: node for key, node in ours.items() if key not in theirs or key in ours_win}
    tags = {str(tag.value): tag for side in (theirs, ours) for tag in _items(side.get("tags"))}
    listed = yaml.SequenceNode(_TAG.DEFAULT_SEQUENCE_TAG, list(tags.values()), flow_style=False)
    return theirs | added | {"tags": listed}


def _items(node: yaml.Node | None) -> list[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        return node.value
    return [] if node is None or node.tag.endswith(":null") else [node]
