"""The model card of a tokenizer, from its training record."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hf_compress_bpe.display import human_bytes, printable

_METADATA = "---\nlibrary_name: transformers\ntags:\n- tokenizer\n- hf-compress-bpe\n---"
_USAGE = """\
## Usage

```python
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({arguments})
ids = tokenizer("Hello, world!")["input_ids"]
print(tokenizer.decode(ids))
```"""
_PEERS = {
    "classic_bpe": (
        "Classic BPE",
        "Classic BPE merges the most frequent pair and has no superwords; "
        "it was trained on the same corpus.",
    ),
    "base": ("Base", "The base is the tokenizer that this one was made from."),
}
_LONGEST_VALUE = 400

Record = Mapping[str, Any]


def render_card(repo_id: str, vocab_size: int, record: Record, revision: str | None = None) -> str:
    """`record` may be empty, or lack any part."""
    arguments = json.dumps(repo_id) + (f", revision={json.dumps(revision)}" if revision else "")
    sections = [
        _METADATA,
        f"# {repo_id.rpartition('/')[2]}",
        _introduction(vocab_size, record),
        _USAGE.format(arguments=arguments),
        _held_out(record.get("held_out")) if record else "",
        _changes(record.get("changes") or {}),
        _settings(record.get("settings") or {}),
        _corpus(record.get("corpus") or {}),
        _limits(record),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _introduction(vocab_size: int, record: Record) -> str:
    size = f"{vocab_size:,} tokens"
    if not record:
        return (
            f"A tokenizer of {size}. It came with no training record, "
            "so its settings, corpus and quality are not known here."
        )
    base = _code(record["base"]) if record.get("base") else "an earlier tokenizer"
    made = {"extend": f"extended from {base}", "shrink": f"shrunk from {base}"}
    text = (
        f"A BPE tokenizer of {size}, {made.get(record.get('operation', ''), 'trained')} with "
        f"hf-compress-bpe {_code(record.get('package_version', 'of an unknown version'))}. "
        "Loading it needs neither that package nor custom code."
    )
    merges = record.get("merges") or {}
    if merges.get("superwords"):
        text += f" {merges['superwords']:,} of its merges were learned across words (superwords)."
    if merges.get("chosen_by_compressor"):
        text += f" A compressor chose {merges['chosen_by_compressor']:,} of its merges."
    return text


def _held_out(held_out: Record | None) -> str:
    if not held_out:
        return (
            "## Held-out results\n\nNo text was held out, so this card has no quality figures. "
            "`hf-compress-bpe measure` gives them for text of your own."
        )
    peer_key = "base" if "base" in held_out else "classic_bpe"
    ours, peer = held_out["tokenizer"], held_out[peer_key]
    peer_name, peer_note = _PEERS[peer_key]
    if peer_key == "classic_bpe" and peer.get("vocab_size") != ours.get("vocab_size"):
        peer_note += f" It ran out of pairs at {_value(peer.get('vocab_size'))} tokens."
    labels = {
        "bytes_per_token": "Bytes per token (higher is better)",
        "tokens": "Tokens",
        "gzip_bytes": "Token ids after gzip, in bytes",
    }
    rows = [
        (label, _value(ours.get(key)), _value(peer.get(key)), _change(ours, peer, key))
        for key, label in labels.items()
    ]
    return (
        f"## Held-out results\n\nMeasured on {human_bytes(held_out['bytes'])} of held-out text. "
        f"{peer_note}\n\n" + _table(("Measure", "This tokenizer", peer_name, "Change"), rows)
    )


def _change(ours: Record, peer: Record, key: str) -> str:
    return f"{ours[key] / peer[key] - 1:+.1%}" if ours.get(key) and peer.get(key) else "n/a"


def _changes(changes: Record) -> str:
    # Numbers only: a list of new tokens would quote the training text.
    rows = [(_code(key), _value(n)) for key, n in changes.items() if isinstance(n, int | float)]
    return "## Changes from the base\n\n" + _table(("Change", "Value"), rows) if rows else ""


def _settings(settings: Record) -> str:
    rows = [(_code(key), _code(item)) for key, item in settings.items() if item not in (None, [])]
    return "## Settings\n\n" + _table(("Setting", "Value"), rows) if rows else ""


def _corpus(corpus: Record) -> str:
    if corpus.get("bytes") is None:
        return ""
    text = f"## Corpus\n\n{human_bytes(corpus['bytes'])} of text"
    text += f" in {corpus['documents']:,} documents." if corpus.get("documents") else "."
    if share := corpus.get("left_out_share"):
        text += f" The rarest words, {share:.2%} of the text, were left out to save memory."
    sources = corpus.get("sources") or []
    if len(sources) < 2 and not any(source.get("name") for source in sources):
        return text
    rows = [
        (
            _code(source["name"]) if source.get("name") else "unnamed",
            *(_value(source.get(key)) for key in ("documents", "bytes", "weight")),
            _value(source.get("bytes_per_token")),
        )
        for source in sources
    ]
    header = ("Source", "Documents", "Bytes", "Weight", "Bytes per token (training text)")
    return f"{text}\n\n{_table(header, rows)}"


def _limits(record: Record) -> str:
    limits = [
        "A model works only with the tokenizer it was trained with. Fewer tokens do not by "
        "themselves make a better model, and this card reports on no model.",
        "Text unlike the training corpus takes more tokens.",
        "Tokens are pieces of the training text, so the vocabulary can reveal strings that were "
        "frequent in it.",
    ]
    if record.get("operation") == "extend":
        limits.append(
            "The base's model needs its embeddings resized, and further training, "
            "before it can use the new tokens."
        )
    if record.get("operation") == "shrink":
        limits.append("Ids differ from the base's. `id_map.json` maps the old ids to the new.")
    if (record.get("merges") or {}).get("superwords"):
        limits.append(
            "Some tokens span several words. A prompt can therefore end inside a token, "
            "and labels for single words do not line up with tokens."
        )
    if (record.get("settings") or {}).get("id_order") == "frequency":
        limits.append("Ids are in order of frequency, which rules out export to tiktoken.")
    return "## Limits\n\n" + "\n".join(f"- {limit}" for limit in limits)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in (header, ["---"] * len(header), *rows)
    )


def _value(number: float | None) -> str:
    if number is None:
        return "n/a"
    if isinstance(number, bool):
        return "yes" if number else "no"
    return f"{number:,.3f}" if isinstance(number, float) else f"{number:,}"


def _code(value: Any) -> str:
    """A code span, inside which a user's text is neither Markdown nor HTML."""
    text = printable(value if value and isinstance(value, str) else _as_json(value))
    if len(text) > _LONGEST_VALUE:
        text = text[:_LONGEST_VALUE] + "…"
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence, padding = "`" * (longest_run + 1), " " if longest_run else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
