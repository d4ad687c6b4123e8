"""Placing a generated card in a repository without losing what a person wrote there."""

import hashlib
import math
import re
from collections.abc import Collection

import yaml

from hf_compress_bpe.errors import warn
from hf_compress_bpe.tokenizer.folder import CARD_FILE

# The YAML at the top stays a tree of nodes, which keep their spelling. As values, the language `no`
# would come back as `false`, and the version `3.10` as `3.1`.
Metadata = dict[str, yaml.Node]

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_TAG = yaml.resolver.BaseResolver
_STAMP = "<!-- Written by hf-compress-bpe, which replaces this text unless it was edited: {} -->"
_NEW_SPACE_TEXT = re.compile(r"Check out the configuration reference at \S+")
_NEW_SPACE_KEYS = ("title", "emoji", "colorFrom", "colorTo")  # which the Hub makes up
# What a model takes from its base. The keys of a group make sense only together.
_INHERITED = (("license", "license_name", "license_link"), ("base_model", "base_model_relation"))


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


def place_card(
    card: str,
    readme: str,
    repo_id: str,
    *,
    spare_name: str,
    needed_keys: Collection[str] = (),
    replaces_model: bool = False,
) -> dict[str, bytes]:
    """The card as README.md, or as `spare_name` if a person wrote or edited `readme`.

    `needed_keys` are the card's metadata that the other uploaded files depend on. With
    `replaces_model`, the licence and the base in `readme` are those of a model that is going.
    """
    ours, text = split_card(card)
    found, their_text = split_card(readme)
    theirs = _corrected(found, ours, replaces_model)
    is_new_space = _NEW_SPACE_TEXT.fullmatch(their_text)
    if is_new_space or not their_text or is_generated(readme):
        ours_win = [*needed_keys, *(_NEW_SPACE_KEYS if is_new_space else ())]
        metadata = merged(theirs, ours, ours_win=ours_win)
        if their_text and join_card(metadata, "") == join_card(found, ""):
            # Written anew, the metadata would lose its comments.
            return {CARD_FILE: readme.replace(their_text, _stamped(text)).encode()}
        return {CARD_FILE: join_card(metadata, _stamped(text)).encode()}
    lacking = [
        f'{key}: "{value}"'
        for key in needed_keys
        if (value := value_of(ours, key)) not in (None, value_of(theirs, key))
    ]
    warn(
        f"{repo_id} has a README.md that someone wrote or edited. Its text stays, and the new "
        f"card goes to {spare_name}."
        + (f" For the page to work, set in its metadata {', '.join(lacking)}." if lacking else "")
    )
    corrected = {} if theirs == found else {CARD_FILE: join_card(theirs, their_text).encode()}
    return {**corrected, spare_name: join_card({}, _stamped(text)).encode()}


def _corrected(theirs: Metadata, ours: Metadata, replaces_model: bool) -> Metadata:
    """`theirs`, with our licence and base in place of any that it names wrongly."""
    for keys in _INHERITED:
        new = {key: ours[key] for key in keys if key in ours}
        compared = keys if replaces_model else new
        is_same = all(values_of(theirs, key) == values_of(ours, key) for key in compared)
        if theirs.keys() & keys and not is_same:
            theirs = {key: node for key, node in theirs.items() if key not in keys} | new
    return theirs


def is_generated(readme: str) -> bool:
    """Whether its text is a card of ours that nobody has edited."""
    _, text = split_card(readme)
    return text == _stamped(text.rpartition("\n")[0].strip())


def _stamped(text: str) -> str:
    return f"{text}\n\n{_STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:16])}"
