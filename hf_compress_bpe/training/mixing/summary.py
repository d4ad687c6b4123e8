"""The part of a summary that says how the sources were weighted."""

from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.errors import option, options
from hf_compress_bpe.report.tables import Table, number, to_text

_COLUMNS = {
    "weight": ("weight", "g"),
    "share": ("share", ".1%"),
    "tokens": ("tokens", ","),
    "bytes_per_token": ("bytes per token", ".2f"),
    "extra_cost": ("extra cost", "z.1%"),
}
_NOTES = {
    "too_small": "Too small to judge, so left at its share",
    "rough": "Judged on little text, so only roughly",
    "short": "Too small to fill the vocabulary alone, so its extra cost is understated",
    "stays_cheaper": "Cheaper than the rest even at the least share",
    "stays_dearer": "Dearer than the rest even with a tokenizer of its own",
    "not_level": "Still dearer than the rest when the search ended",
}


def mixture_lines(mixture: Mapping[str, Any]) -> Iterator[str]:
    sources, method = mixture["sources"], mixture["method"]
    keys = list(_COLUMNS) if mixture["trials"] else ["weight", "share"]
    if method != "parity" and "tokens" in keys:
        keys.remove("tokens")
    yield ""
    yield f"The mixture, before and after {option(method)}:"
    rows = [[_name(source), *(_change(source, key) for key in keys)] for source in sources]
    yield from to_text(Table(["source", *(_COLUMNS[key][0] for key in keys)], rows)).splitlines()
    if mixture["trials"]:
        text = "the aligned text" if method == "parity" else "text set aside from each source"
        yield "Extra cost is against a tokenizer trained on that source alone."
        yield f"The figures are from {text}, which also chose the weights."
    if gini := mixture.get("gini"):
        yield f"Gini coefficient of the tokens: {gini['before']:.4f} -> {gini['after']:.4f}."
    if weighed := [source for source in sources if source["importance"] not in (None, 1)]:
        listed = ", ".join(f"{_name(source)} {source['importance']:g}" for source in weighed)
        yield f"Importance, which divides a source's extra cost: {listed}."
    for note, sentence in _NOTES.items():
        if names := [_name(source) for source in sources if note in source["notes"]]:
            yield f"{sentence}: {', '.join(names)}."
    weights = {each["name"]: each["after"]["weight"] for each in sources if each["name"]}
    yield f"The weights alone give the same tokenizer: {options({'weights': weights})}"


def _name(source: Mapping[str, Any]) -> str:
    return source["name"] or "unnamed inputs"


def _change(source: Mapping[str, Any], key: str) -> str:
    if source["after"][key] is None:
        return "-"
    return " -> ".join(number(source[when][key], _COLUMNS[key][1]) for when in ("before", "after"))
