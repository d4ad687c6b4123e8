"""The model card of a tokenizer or a model, and the training record made fit for it."""

import json
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, UndefinedError

from hf_compress_bpe.display import human_bytes, printable
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.hub.sources import location_of, sources_in
from hf_compress_bpe.scores.prompt_ends import PLACE_LABELS
from hf_compress_bpe.tokenizer.folder import RECORD_FORMAT_VERSION
from hf_compress_bpe.tokenizer.loading import hub_location

SPARE_CARD_FILE = "TOKENIZER_CARD.md"
_PARTS = ("settings", "corpus", "merges", "mixture", "morphemes", "changes", "held_out")
_LONGEST_VALUE = 400
# These hold part of the tokenizer, or a link to a licence, however much it may look like a path.
_LITERAL_KEYS = re.compile(r"regex|pattern|template|alphabet|^license$|_tokens?$")
_PATH = re.compile(r"^[/~]|^\.+/|\\|/.*/")


def render_card(
    repo_id: str,
    vocab_size: int,
    record: Mapping[str, Any],
    revision: str | None = None,
    *,
    with_model: bool = False,
) -> str:
    name = "trimmed_card" if record.get("operation") == "trim" else "model_card"
    template = _templates().get_template(f"{name if with_model else 'card'}.md.jinja")
    parts = {name: record.get(name) or {} for name in _PARTS}
    if "split" in record:
        parts["settings"] = {**parts["settings"], "split": record["split"]}
    return template.render(
        parts,
        prompt_ends=_prompt_ends(record),
        repo_id=repo_id,
        vocab_size=vocab_size,
        record=record,
        revision=revision,
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        keep_trailing_newline=True,
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters.update(
        cell=lambda value: _code(value).replace("|", r"\|"),
        code=_code,
        figure=_figure,
        human_bytes=human_bytes,
        quoted=json.dumps,
    )
    return environment


def _prompt_ends(record: Mapping[str, Any]) -> dict[str, float]:
    shares = {
        label: (record.get(group) or {}).get(kind) for (group, kind), label in PLACE_LABELS.items()
    }
    return {label: share for label, share in shares.items() if share is not None}


def _figure(number: float | None) -> str:
    if number is None:
        return "n/a"
    if isinstance(number, bool):
        return "yes" if number else "no"
    return f"{number:,.3f}" if isinstance(number, float) else f"{number:,}"


def _code(value: Any) -> str:
    """A code span, inside which a user's text is neither Markdown nor HTML."""
    text = value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = printable(text)
    if len(text) > _LONGEST_VALUE:
        text = text[:_LONGEST_VALUE] + "…"
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence, padding = "`" * (longest_run + 1), " " if longest_run else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def public_record(content: bytes, path: Path) -> dict[str, Any]:
    """The record in `content`, with each local path cut to its last part."""
    try:
        record = _without_paths(json.loads(content, parse_constant=lambda _: None))
        if (version := record["format_version"]) == RECORD_FORMAT_VERSION:
            # A trial, to find damage before a repository is created.
            render_card("", 0, record, with_model="model" in record)
            list(map(location_of, sources_in(record)))
            return record
    except (AttributeError, KeyError, RecursionError, TypeError, UndefinedError, ValueError):
        raise UsageError(
            f"{path} is damaged. Restore it, or remove it to push with a plainer card."
        ) from None
    raise UsageError(
        f"{path} has format version {version!r}, and this release reads version "
        f"{RECORD_FORMAT_VERSION}. Upgrade hf-compress-bpe."
    )


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            _without_paths(key): item if _is_no_path(key, item) else _without_paths(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    if not isinstance(value, str) or value.startswith("hf://"):
        return value
    if _PATH.search(value) or os.path.lexists(value):
        return re.split(r"[/\\]", value.rstrip("/\\"))[-1]
    return value


def _is_no_path(key: str, value: Any) -> bool:
    if key == "base":
        # A revision such as refs/pr/3 makes a name on the Hub look like a path.
        return hub_location(value) is not None
    return bool(_LITERAL_KEYS.search(key))
