"""An audit for the terminal, and as a page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hf_compress_bpe.auditing.findings import NOTABLE_SHARE
from hf_compress_bpe.display import LINE_WIDTH, human_bytes, visible, wrapped
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.page import Advice, Section, render_page
from hf_compress_bpe.report.tables import Table, number, to_text
from hf_compress_bpe.scores.prompt_ends import MIN_PLACES, PLACE_LABELS

Report = Mapping[str, Any]

_INDENT = "    "
_EXAMPLE_LINES, _EXAMPLE_CHARACTERS = 3, 90
_DIGIT_RULES = {
    "single": "one by one",
    "left": "in threes from the left",
    "right": "in threes from the right",
}
_NOT_CHECKS = {"prompt_places", *(group for group, _ in PLACE_LABELS)}


def audit_text(report: Report) -> str:
    lines = [wrapped(" ".join(_headline(report)))]
    for finding in report["findings"]:
        lines += ["", wrapped(f"{finding['severity'].upper()}: {finding['summary']}", _INDENT)]
        lines += _example_lines(finding["examples"])
        for label, text in _advice(finding):
            lines.append(wrapped(f"{_INDENT}{label} {text}", _INDENT))
    if table := _prompt_table(report):
        lines += ["", to_text(table)]
    lines += ["", *(wrapped(text, _INDENT) for text in _the_rest(report))]
    return "\n".join(lines)


def audit_page(report: Report) -> str:
    advice = [
        Advice(
            each["severity"], each["summary"], list(map(_legible, each["examples"])), _advice(each)
        )
        for each in report["findings"]
    ]
    sections = [Section("Verdict", _headline(report))]
    if advice:
        sections.append(Section("Findings", advice))
    if table := _prompt_table(report):
        text = "A prompt that ends inside a token gets ids that the model never saw there."
        sections.append(Section("Where a prompt can end", [text, table]))
    sections.append(Section("The other checks", list(_the_rest(report))))
    return render_page(f"Audit of {report['tokenizer']}", sections)


def _headline(report: Report) -> list[str]:
    counts = Counter(finding["severity"] for finding in report["findings"])
    nouns = {"serious": "serious finding", "warning": "warning", "note": "note"}
    serious, warnings, notes = (_many(counts[key], noun) for key, noun in nouns.items())
    text = "It was checked without text."
    if data := report["data"]:
        size, documents = (sum(each[key] for each in data) for key in ("bytes", "documents"))
        text = f"It was checked on {human_bytes(size)} in {_many(documents, 'document')}."
    return [
        f"{report['tokenizer']} has {serious}, {warnings} and {notes}.",
        f"It has {report['vocab_size']:,} tokens. {text}",
    ]


def _many(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{f'{count:,}' if count else 'no'} {noun}s"


def _advice(finding: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [("What it breaks:", finding["breaks"]), ("What to do:", finding["fix"])]


def _prompt_table(report: Report) -> Table | None:
    checks, rows = report["checks"], []
    for (group, kind), label in PLACE_LABELS.items() if report["data"] else ():
        if places := checks["prompt_places"][group][kind]:
            share = checks[group][kind]
            rows.append([label, f"{places:,}", number(share, ".1%"), _safety(share, places)])
    return Table(["a prompt that ends", "places", "inside a token", "safe"], rows) if rows else None


def _safety(share: float | None, places: int) -> str:
    if share is None:
        return "too much is unknown to tell"
    if places < MIN_PLACES:
        return "too few to tell"
    return "no" if share >= NOTABLE_SHARE else "nearly" if share else "yes"


def _the_rest(report: Report) -> Iterator[str]:
    checks, flagged = report["checks"], {finding["check"] for finding in report["findings"]}
    if (digits := checks["digit_grouping"]) and (rule := _DIGIT_RULES.get(digits["rule"])):
        yield f"Digits are grouped {rule}."
    passed = [
        name
        for name, found in checks.items()
        if found and not found.get("count") and name not in (*flagged, *_NOT_CHECKS)
    ]
    yield f"Passed: {', '.join(passed) or 'none'}."
    for reason in dict.fromkeys(report["skipped"].values()):
        names = [name for name, each in report["skipped"].items() if each == reason]
        yield f"Not checked: {', '.join(names)} ({reason})."
    if not report["data"]:
        yield f"For unused tokens and where a prompt can end, pass text with {option('data')}."


def _legible(example: str) -> str:
    """What would show as a blank or as nothing is escaped too."""
    escaped = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in example)
    return visible("".join(escaped))


def _example_lines(examples: Sequence[str]) -> list[str]:
    """As many whole examples as fit."""
    lines: list[str] = []
    for example in map(_legible, examples):
        is_cut = len(example) > _EXAMPLE_CHARACTERS
        shown = f"│{example[:_EXAMPLE_CHARACTERS]}{'…' if is_cut else '│'}"
        if lines and len(lines[-1]) + len(shown) < LINE_WIDTH:
            lines[-1] += f" {shown}"
        elif len(lines) < _EXAMPLE_LINES:
            lines.append(_INDENT + shown)
        else:
            break
    return lines
