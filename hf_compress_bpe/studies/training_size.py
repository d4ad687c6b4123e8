"""`study scale`: training size by vocabulary size by family, in and out of domain."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import tokenizers

from hf_compress_bpe.comparing import summary as comparison
from hf_compress_bpe.comparing.figures import CONTEXT_STYLES
from hf_compress_bpe.comparing.summary import cell, counted_entropy, damage_columns
from hf_compress_bpe.comparing.verdict import marked
from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.counting.held_out import MAX_HELD_OUT_SHARE, hold_out
from hf_compress_bpe.errors import UsageError, as_list, option, require_choice, warn
from hf_compress_bpe.jit.kernels import announce_compiling
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.options import checked, takes
from hf_compress_bpe.progress import progress
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import Line, Plot, line_plot
from hf_compress_bpe.report.tables import Table, distinct, grouped, table
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.families import Family, TrainingFailed
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.options import FAMILIES, ScaleOptions
from hf_compress_bpe.studies.result import (
    BYTES_PER_TOKEN,
    UTILIZATION,
    Headline,
    Measure,
    StudyResult,
    losses,
)
from hf_compress_bpe.studies.texts import EvalText, sample_blocks
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.training.presets import PRESETS

IN_DOMAIN = "in-domain"
# Four for the widest UTF-8, and as much again for a sample's bookkeeping of short documents.
_SAMPLE_BYTES_PER_CHARACTER = 8
_SPARE_BYTES = 1_000_000
# The whole corpus is a point of its own only if it is this much larger than the last one.
_WORTH_A_POINT = 1.5
_GAIN = 0.01
_LESS_LOST = 0.001
_RULE = (
    f"More text has stopped paying at the first size from which no larger one adds {_GAIN:.0%} to "
    f"the held-out bytes per token, or saves another {_LESS_LOST:.1%} of the text from being lost."
)
_STYLES = ("-", "--", ":", "-.")
_X_LABEL = "training characters"
_MEASURES = [
    BYTES_PER_TOKEN,
    Measure("reconstruction_error", "Text lost", "% of characters", 100),
    Measure("unigram_entropy", "Unigram entropy, H1", "bits per token"),
    UTILIZATION,
    Measure("lz_saving.gzip", "gzip of the ids against the text", "% smaller", 100),
    Measure("kneser_ney_bits_per_byte.2", "Held-out bigram model", "bits per byte"),
]
_LABELS = {"data": cell("data", ""), "family": lambda row: marked(row["family"], [row])}
# What the rows of one curve have in common.
_CURVE = ("family", "requested_vocab_size", "data")


@takes(ScaleOptions)
def scale(options: ScaleOptions) -> StudyResult:
    """Find where more training text stops paying, by training on growing samples of `data`."""
    amounts, sizes = list(options.characters), options.vocab_sizes
    eval_data, eval_bytes, show = options.eval_data, options.eval_bytes, options.show_progress
    limits = _checked_families(options.families, amounts[0])
    resources = Resources.of(options.threads, options.max_memory)
    source, domains = one_source(options.data, options), options.domains
    sources = {} if domains is None else named_sources(domains, options, "out-of-domain")
    if IN_DOMAIN in sources:
        raise UsageError(f"{IN_DOMAIN} names the held-out text. Give the domain another name.")
    if eval_data is not None:
        sources = {IN_DOMAIN: one_source(eval_data, options), **sources}
    if show:
        announce_compiling()

    with journal_in(options, "scale", [source, *sources.values()]) as journal:
        scored = {
            name: sample_blocks(each, eval_bytes, name, show_progress=show)
            for name, each in sources.items()
        }
        wanted = _SAMPLE_BYTES_PER_CHARACTER * amounts[-1] + eval_bytes / MAX_HELD_OUT_SHARE
        room = min(round(wanted) + _SPARE_BYTES, resources.max_memory // 4)
        blocks = sample_blocks(source, room, "the corpus", show_progress=show)
        if eval_data is None:
            scored = {IN_DOMAIN: _held_out(blocks, eval_bytes), **scored}
        texts = _training_texts(blocks, scored.values(), amounts[-1])
        del blocks
        amounts = _reachable(amounts, sum(map(len, texts)), source.stats.bytes > room)

        to_score = {name: EvalText(each, options.threads) for name, each in scored.items()}
        runs = [(n, name) for n in amounts for name, most in limits.items() if n <= (most or n)]
        total, points = sum(amount for amount, _ in runs), list[Row]()
        with progress("Training", total, " characters", show=show) as advance:
            for amount, name in runs:
                first = list(_first_characters(texts, amount))
                family = Family(name, first, sizes, resources, options.preset)
                points += _points(journal, to_score, family, sizes)
                advance(amount)
        failures = [point for point in points if "error" in point]
        rows = [p for name in limits for p in points if p["family"] == name and "error" not in p]
        if not rows:
            raise UsageError(f"No tokenizer could be trained: {failures[0]['error']}")
        return journal.publish(_result(rows, failures))


def _points(
    journal: Journal, scored: dict[str, EvalText], family: Family, sizes: Sequence[int]
) -> Iterator[Row]:
    """A row for each size and text, or for a size that cannot be trained, one with `error`."""
    texts, budget = family.texts, family.resources.max_memory
    causes = (
        digest(map(str.encode, texts)),
        tokenizers.__version__,
        budget,
        PRESETS[family.preset],
    )
    amount = sum(map(len, texts))
    measured: dict[tuple[str, str], Row] = {}
    for size in sizes:
        point = {"family": family.name, "requested_vocab_size": size, "training_characters": amount}
        keys = {data: key_of(point, causes, text.digest) for data, text in scored.items()}
        if missing := [data for data, key in keys.items() if key not in journal]:
            try:
                tokenizer = family.at(size)
            except TrainingFailed as failure:
                yield {**point, "error": str(failure)}
                continue
            # Too little text gives the same tokenizer at every size.
            identity, encoder = key_of(tokenizer.to_str()), load_encoder(tokenizer)
            for data in missing:
                if (identity, data) not in measured:
                    measured[identity, data] = scored[data].score(encoder)
                journal[keys[data]] = measured[identity, data]
        for data, key in keys.items():
            yield {**point, "data": data, "in_domain": data == IN_DOMAIN, **journal[key]}


def _checked_families(families: Any, smallest_amount: int) -> dict[str, int | None]:
    given = families.items() if isinstance(families, Mapping) else as_list(families)
    limits: dict[str, int | None] = {}
    for item in given:
        name, most = item if isinstance(item, tuple) else (item, None)
        require_choice("Each family", name, FAMILIES)
        if most is not None:
            [most] = checked("the families' limits", most, Sequence[int], low=smallest_amount)
        limits[name] = most
    if not limits:
        raise UsageError(f"{option('families')} is empty; name some of {', '.join(FAMILIES)}.")
    return limits


def _held_out(blocks: list[bytes], eval_bytes: int) -> list[bytes]:
    if len(blocks) < 2:
        raise UsageError(
            f"The text is too short to hold any of it out. Pass more, or {option('eval_data')}."
        )
    return hold_out(blocks[:-1], min(eval_bytes, MAX_HELD_OUT_SHARE * sum(map(len, blocks))))


def _training_texts(blocks: list[bytes], scored: Iterable[list[bytes]], most: int) -> list[str]:
    taken = {block for each in scored for block in each}
    texts = list(_first_characters((b.decode() for b in blocks if b not in taken), most))
    if not texts:
        raise UsageError(
            "All of the training text is also in the text to score on. Give "
            f"{option('eval_data')} and {option('domains')} other text, or leave them out."
        )
    return texts


def _first_characters(texts: Iterable[str], amount: int) -> Iterator[str]:
    for text in texts:
        if amount <= 0:
            return
        yield text[:amount]
        amount -= len(text)


def _reachable(amounts: list[int], available: int, sampled: bool) -> list[int]:
    kept = [amount for amount in amounts if amount <= available]
    if len(kept) < len(amounts):
        fix = f" Raise {option('max_memory')} to hold more." if sampled else ""
        warn(
            f"There are {available:,} characters to train on, so the study stops short of "
            f"{amounts[len(kept)]:,}.{fix}"
        )
        if not kept or available >= _WORTH_A_POINT * kept[-1]:
            kept.append(available)
    return kept


def enough_text(curve: Sequence[Row]) -> int | None:
    """None if the largest size still pays. `curve` is in order of training size."""

    def pays(before: Row, after: Row) -> bool:
        return (
            after["bytes_per_token"] >= before["bytes_per_token"] * (1 + _GAIN)
            or after["reconstruction_error"] <= before["reconstruction_error"] - _LESS_LOST
        )

    for index, row in enumerate(curve[:-1]):
        if not any(pays(row, later) for later in curve[index + 1 :]):
            return row["training_characters"]
    return None


def _result(rows: list[Row], failures: list[Row]) -> StudyResult:
    enough = [
        {**dict(zip(_CURVE, shared, strict=True)), "training_characters": enough_text(curve)}
        for shared, curve in grouped(rows, *_CURVE).items()
    ]
    lossy = losses(rows, "family")
    headline: Headline = [_verdicts(rows), _RULE, *lossy.values()]
    headline += [
        Alert(
            f"{each['family']} could not be trained to {each['requested_vocab_size']:,} tokens on "
            f"{each['training_characters']:,} characters: {each['error']}"
        )
        for each in failures
    ]
    findings = {
        "rule": _RULE,
        "enough_text": enough,
        "lossy_families": list(lossy),
        "failures": failures,
    }
    return StudyResult(rows, findings, "Training size", headline, partial(_sections, rows))


def _curves(rows: list[Row]) -> list[list[Row]]:
    """Those of each text together."""
    by_text = grouped(rows, "data").values()
    return [curve for here in by_text for curve in grouped(here, *_CURVE).values()]


def _verdicts(rows: list[Row]) -> Table:
    def last_point(curve: list[Row]) -> Row:
        enough = enough_text(curve)
        verdict = f"at {enough:,}" if enough else "not yet" if curve[1:] else "cannot be told"
        return curve[-1] | {"verdict": verdict}

    columns = {
        "size asked": cell("requested_vocab_size", ","),
        "reached": cell("vocab_size", ","),
        "most characters": cell("training_characters", ","),
        "bytes/token": cell("bytes_per_token"),
        **damage_columns(rows),
        "stops paying": cell("verdict", ""),
    }
    return table(map(last_point, _curves(rows)), _LABELS | columns, len(_LABELS))


def _sections(rows: list[Row]) -> list[Section]:
    sections = []
    for (data,), here in grouped(rows, "data").items():
        size = f"Scored on {here[0]['bytes']:,} bytes that no tokenizer was trained on."
        sections.append(Section(f"Text: {data}", [size, *(_plot(here, m) for m in _MEASURES)]))
    sections.insert(1, _context([row for row in rows if row["in_domain"]]))
    return [*sections, Section("Every point", [comparison.UNDERSAMPLED_NOTE, _every_point(rows)])]


def _plot(rows: list[Row], measure: Measure) -> Plot:
    sizes, lines = sorted(distinct(rows, "requested_vocab_size")), []
    for (family, size, _), curve in grouped(rows, *_CURVE).items():
        label = marked(family, curve) + (f" {size:,}" if size % 1000 else f" {size // 1000}k")
        style = _STYLES[sizes.index(size) % len(_STYLES)]
        lines.append(_line(label, curve, measure.of(curve), style))
    return line_plot(measure.title, lines, _X_LABEL, measure.unit, log_x=True)


def _line(label: str, curve: list[Row], values: list[float | None], style: str) -> Line:
    amounts = [row["training_characters"] for row in curve]
    return Line(label, amounts, values, FAMILIES.index(curve[0]["family"]), style)


def _context(rows: list[Row]) -> Section:
    size = min(distinct(rows, "requested_vocab_size"))
    curves = grouped((row for row in rows if row["requested_vocab_size"] == size), "family")
    plots = []
    for order in rows[0]["conditional_entropy"]:
        lines = []
        for (family,), curve in curves.items():
            for key, (style, _) in CONTEXT_STYLES.items():
                values = [row[key][order] for row in curve]
                lines.append(_line(marked(family, curve), curve, values, style))
        axes, styles = (_X_LABEL, "bits per token"), dict(CONTEXT_STYLES.values())
        plots.append(line_plot(f"H{order}", lines, *axes, log_x=True, styles=styles))
    text = f"In domain, at {size:,} tokens. Hk is the entropy of a token given the k-1 before it."
    return Section("Conditional entropy", [f"{text} {comparison.CONTEXT_NOTE}", *plots])


def _every_point(rows: list[Row]) -> Table:
    columns = {
        "characters": cell("training_characters", ","),
        "size reached": cell("vocab_size", ","),
        "bytes/token": cell("bytes_per_token"),
        **damage_columns(rows),
        "utilization": cell("capacity_utilization"),
        "H1": cell("unigram_entropy", ".2f"),
        **{f"H{order}": counted_entropy(order) for order in rows[0]["conditional_entropy"]},
        "gzip saving": cell("lz_saving", "+.1%", key="gzip"),
    }
    return table((row for curve in _curves(rows) for row in curve), _LABELS | columns, len(_LABELS))
