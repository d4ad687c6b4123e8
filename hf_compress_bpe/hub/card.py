"""The model card of a tokenizer or an adapted model, from its training record."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from hf_compress_bpe.display import human_bytes, printable
from hf_compress_bpe.scores.prompt_ends import PLACE_LABELS

SPARE_CARD_FILE = "TOKENIZER_CARD.md"
_PARTS = ("settings", "corpus", "merges", "mixture", "morphemes", "changes", "held_out")
_LONGEST_VALUE = 400


def render_card(
    repo_id: str,
    vocab_size: int,
    record: Mapping[str, Any],
    revision: str | None = None,
    *,
    with_model: bool = False,
) -> str:
    environment = jinja2.Environment(
        keep_trailing_newline=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        cell=lambda value: _code(value).replace("|", r"\|"),
        code=_code,
        figure=_figure,
        human_bytes=human_bytes,
        quoted=json.dumps,
    )
    name = "model_card.md.jinja" if with_model else "card.md.jinja"
    template = Path(__file__).with_name(name).read_text(encoding="utf-8")
    parts = {name: record.get(name) or {} for name in _PARTS}
    return environment.from_string(template).render(
        parts,
        prompt_ends=_prompt_ends(record),
        repo_id=repo_id,
        vocab_size=vocab_size,
        record=record,
        revision=revision,
    )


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
