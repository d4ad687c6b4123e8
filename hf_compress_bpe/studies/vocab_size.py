"""`study size`: the held-out curve over vocabulary sizes and superword shares."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from hf_compress_bpe.comparing.options import ModelSize
from hf_compress_bpe.comparing.overall import MATRICES_PER_LAYER, multiply_adds_per_token
from hf_compress_bpe.comparing.summary import cell
from hf_compress_bpe.counting.counting_pass import Counting
from hf_compress_bpe.counting.gather import Corpus, Intake
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, as_list, option, options
from hf_compress_bpe.options import checked, takes
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import Line, line_plot
from hf_compress_bpe.report.tables import WINNER_MARK, Table, grouped, number, table
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.journal import journal_in
from hf_compress_bpe.studies.options import SIZE_HOLDOUT, SizeOptions
from hf_compress_bpe.studies.result import BYTES_PER_TOKEN, Headline, Measure, StudyResult
from hf_compress_bpe.studies.sweep import RARE_BELOW, Point, Sweep
from hf_compress_bpe.training.blueprint import byte_level_blueprint
from hf_compress_bpe.training.options import TrainOptions
from hf_compress_bpe.training.presets import with_preset
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.split_checks import refuse_cut_marks
from hf_compress_bpe.training.stages import Job

_TARGET_STEP = 128
_MAX_RARE_SHARE = 0.25
# On 3 to 180 MB of English, the tokens that are not rare grew as this power of the text.
_GROWTH, _GROWTH_MARGIN = 0.6, 1.5
# Of the options that the study shares with `train`, these do not make the tokenizer what it is.
_OF_THE_STUDY = (
    *("data", "output", "overwrite", "superwords", "holdout", "eval_data"),
    *("threads", "show_progress"),
)
_MAX_TICKS = 9
_MEASURES = [
    BYTES_PER_TOKEN,
    Measure("multiply_adds_per_byte", "The model's work per byte", "million multiply-adds", 1e-6),
    Measure("rare_share", "Rare tokens", "% of the vocabulary", 100),
    Measure("embedding_share", "Embedding cost", "% of the model's parameters", 100),
]


@dataclass(frozen=True)
class SizeRule:
    """What a vocabulary costs a model, and which size to recommend."""

    model: ModelSize
    target: float | None

    @property
    def wording(self) -> str:
        if self.target is not None:
            return (
                f"the smallest size that reaches {self.target:g} held-out bytes per token, "
                f"found to within {_TARGET_STEP} tokens"
            )
        width, layers = self.model.model_width, self.model.model_layers
        return (
            f"the size at which a transformer {width:,} wide with {layers} layers does "
            f"the least work per byte of text, ({MATRICES_PER_LAYER} × layers × width² + size × "
            f"width) / (bytes per token), among the sizes with at most {_MAX_RARE_SHARE:.0%} rare "
            "tokens"
        )

    def costs(self, row: Row) -> Row:
        embedding = row["vocab_size"] * self.model.model_width
        total = multiply_adds_per_token(row["vocab_size"], self.model)
        return {
            "embedding_parameters": embedding,
            "embedding_share": embedding / total,
            "multiply_adds_per_byte": total / row["bytes_per_token"],
        }

    def choose(self, curve: Sequence[Row]) -> Row | None:
        """From one share's rows, with their costs, in order of size."""
        if self.target is not None:
            return next((row for row in curve if row["bytes_per_token"] >= self.target), None)
        allowed = [row for row in curve if row["rare_share"] <= _MAX_RARE_SHARE]
        return min(allowed, key=lambda row: row["multiply_adds_per_byte"], default=None)

    def text_needed(self, curve: Sequence[Row]) -> float | None:
        """How many times the text it takes to decide, if its length is what limits the size."""
        least = min(curve, key=lambda row: row["multiply_adds_per_byte"])
        is_cut_off = least["vocab_size"] == curve[-1]["vocab_size"]
        wanted = curve[-1] if is_cut_off else least
        is_filled = wanted["vocab_size"] == wanted["requested_vocab_size"]
        if self.choose(curve) and self.target is not None:
            return None
        if is_filled and (self.target is not None or wanted["rare_share"] <= _MAX_RARE_SHARE):
            return None
        common = max(row["vocab_size"] - row["rare_tokens"] for row in curve)
        growth = wanted["requested_vocab_size"] * (1 - _MAX_RARE_SHARE) / common
        return _GROWTH_MARGIN * max(growth, 1) ** (1 / _GROWTH)


@takes(SizeOptions)
def size(options: SizeOptions) -> StudyResult:
    """Score the tokenizer that `train` gives at each size and share, and recommend a size."""
    rule = SizeRule(options.part(ModelSize), options.target_bytes_per_token)
    holdout = options.holdout
    if holdout is None:
        holdout = SIZE_HOLDOUT if options.eval_data is None else 0.0
    if not holdout and options.eval_data is None:
        raise UsageError(
            f"The study needs text to score on. Set {option('holdout')} above 0, "
            f"or give {option('eval_data')}."
        )
    given = options.part(TrainOptions, holdout=holdout, superwords=None)
    inputs = Inputs.of(given.data, given)
    by_share = _settings_by_share(given, as_list(options.superwords), inputs)
    settings, sizes = by_share[max(by_share)], options.vocab_sizes
    blueprint = byte_level_blueprint(settings)
    checked(f"Each number in {option('vocab_sizes')}", sizes[0], int, low=blueprint.min_vocab_size)
    settings.warn_of_idle_options()

    with journal_in(options, "size", inputs.texts()) as journal:
        corpus = _corpus(inputs, blueprint.counting(settings))
        if options.show_progress:
            inputs.report("training")
        if options.split is None and settings.split == "gpt4" and 0 in by_share:
            refuse_cut_marks(corpus)
        rows: list[Row] = []
        # Superwords change the other stages' rules, so they and a share of 0 are swept apart.
        for _, group in groupby(by_share, bool):
            shares = list(group)
            points = [Point(size, share) for share in shares for size in sizes]
            sweep = Sweep(Job(corpus, blueprint, by_share[shares[-1]]), points, journal)
            rows += sweep.rows(points)
            if rule.target is None:
                continue
            for share in shares:
                curve = [row for row in rows if row["superwords"] == share]
                rows += _narrow_down(sweep, curve, rule.target, blueprint.min_vocab_size)
        rows.sort(key=lambda row: (row["superwords"], row["requested_vocab_size"]))
        named = {
            name: value
            for name, value in options.values_of(TrainOptions).items()
            if name not in _OF_THE_STUDY and value != getattr(SizeOptions, name)
        }
        return journal.publish(_result(rows, rule, sizes, named, corpus.stats["bytes"]))


def _corpus(inputs: Inputs, counting: Counting) -> Corpus:
    """Its held-out text has no block that is trained on."""
    intake = Intake(inputs, counting)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The text is too short for|.* is also training text")
        corpus = intake.corpus(inputs.sources, keep_sample=True)
    if not corpus.held_out:
        raise UsageError(
            f"The text is too short for {option('holdout', counting.options.holdout)} to hold any "
            f"of it out. Pass more text, a larger share, or {option('eval_data')}."
        )
    if not inputs.eval_sources:
        return corpus
    seen = {text for text in corpus.held_out if text.encode() not in intake.withheld.unseen}

    def unseen(texts: list[str]) -> list[str]:
        return [text for text in texts if text not in seen]

    if not (held_out := unseen(corpus.held_out)):
        raise UsageError(
            f"All of {option('eval_data')} is also training text. Give it other text, or leave it "
            "out."
        )
    sources = [each._replace(texts=unseen(each.texts)) for each in corpus.held_out_sources]
    return replace(corpus, held_out=held_out, held_out_sources=sources)


def _settings_by_share(given: TrainOptions, shares: list, inputs: Inputs) -> dict[float, Settings]:
    """What `train` would have at each share, smallest first."""
    by_share = {}
    for share in shares:
        chosen = with_preset(replace(given, superwords=share), inputs.counted)
        by_share[float(chosen.superwords)] = Settings.of(chosen)
    if not by_share:
        raise UsageError(f"{option('superwords')} is empty; give at least one share, such as 0.")
    if len({each.word_split for each in by_share.values()}) > 1:
        raise UsageError(
            f"The split {chosen.split} treats digits differently with and without superwords, "
            f"so one count cannot serve both. Name a setting with {option('digits')}."
        )
    return dict(sorted(by_share.items()))


def _narrow_down(sweep: Sweep, curve: list[Row], target: float, least: int) -> list[Row]:
    """Bisect between the first size that reaches the target and the one before it."""
    reaching = [row["requested_vocab_size"] for row in curve if row["bytes_per_token"] >= target]
    if not reaching:
        return []
    sizes = [row["requested_vocab_size"] for row in curve]
    below = max((size for size in sizes if size < reaching[0]), default=least - 1)
    low, high, added = below // _TARGET_STEP, math.ceil(reaching[0] / _TARGET_STEP), []
    while high - low > 1:
        middle = (low + high) // 2
        point = Point(middle * _TARGET_STEP, curve[0]["superwords"])
        added += sweep.rows([point], quietly=True)
        low, high = (low, middle) if added[-1]["bytes_per_token"] >= target else (middle, high)
    return added


def _result(
    scores: list[Row], rule: SizeRule, sizes: Sequence[int], named: Row, text_bytes: int
) -> StudyResult:
    rows = [{**row, **rule.costs(row), "recommended": False} for row in scores]
    chosen = [best for each in grouped(rows, "superwords").values() if (best := rule.choose(each))]
    for row in chosen:
        row["recommended"] = True
    # More superwords compress better whether or not a model gains, so the curve picks no share.
    best = min(chosen, key=lambda row: row["superwords"], default=None)
    recommended = best and {
        "vocab_size": best["requested_vocab_size"],
        "superwords": best["superwords"],
        "bytes_per_token": best["bytes_per_token"],
    }
    share = (best or rows[0])["superwords"]
    times = rule.text_needed([row for row in rows if row["superwords"] == share])
    needed = round(times * text_bytes) if times else None
    asked = (row for row in rows if row["requested_vocab_size"] in sizes or row["recommended"])
    # The sizes that the text cannot fill all end at the same vocabulary.
    shown = [same[0] for same in grouped(asked, "superwords", "vocab_size", "tokens").values()]
    headline: Headline = [
        _verdict(best, rows, rule, named, needed),
        *_alerts(best, rows, rule, sizes),
        _table(shown),
        f"The arrow marks {rule.wording}. A rare token is used fewer than {RARE_BELOW} times in "
        f"the training text. Scored on {rows[0]['bytes']:,} held-out bytes.",
        *_by_source(shown),
    ]
    findings = {"rule": f"Take {rule.wording}.", "recommended": recommended, "needed_bytes": needed}
    return StudyResult(rows, findings, "Vocabulary size", headline, partial(_plots, shown, sizes))


def _verdict(
    best: Row | None, rows: list[Row], rule: SizeRule, named: Row, needed: int | None
) -> str:
    undecided = (
        "This sample cannot decide: a larger vocabulary may be better, but the text is too short "
        f"to train it. About {human_bytes(needed or 0)} would tell."
    )
    if best:
        point = {"vocab_size": best["requested_vocab_size"], "superwords": best["superwords"] or 0}
        lead = f"{undecided} If the model will see no more, take" if needed else "Recommended:"
        verdict = f"{lead} {options(named | point)}, at {best['bytes_per_token']:.3f} bytes"
        return f"{verdict} per token. Its split is {best['split'] or 'your own'}."
    if rule.target is None:
        fault = "No size is recommended: all have too many rare tokens."
        return f"{fault} {undecided if needed else 'Try smaller ones.'}"
    most = max(rows, key=lambda row: row["bytes_per_token"])
    return (
        f"No size reaches {rule.target:g} bytes per token. The most is "
        f"{most['bytes_per_token']:.3f}, at {most['vocab_size']:,} tokens."
        + (f" {undecided}" if needed else "")
    )


def _alerts(best: Row | None, rows: list[Row], rule: SizeRule, sizes: Sequence[int]) -> list[Alert]:
    alerts = []
    if short := [r for r in rows if r["vocab_size"] < r["requested_vocab_size"]]:
        least = min(row["requested_vocab_size"] for row in short)
        alerts.append(Alert(f"The text is too short to fill every vocabulary from {least:,} up."))
    if best and rule.target is None and best["requested_vocab_size"] in (sizes[0], sizes[-1]):
        alerts.append(Alert("That is at an end of the sizes tried; one beyond it may be better."))
    return alerts


def _table(rows: list[Row]) -> Table:
    columns = {
        "superwords": cell("superwords", "g"),
        "size": cell("vocab_size", ","),
        "bytes/token": cell("bytes_per_token"),
        "utilization": cell("capacity_utilization"),
        "rare": cell("rare_share", ".1%"),
        "embedding": lambda row: f"{row['embedding_parameters'] / 1e6:,.1f}M",
        "of model": cell("embedding_share", ".1%"),
        "work/byte": lambda row: f"{row['multiply_adds_per_byte'] / 1e6:,.2f}M",
        "": lambda row: WINNER_MARK if row["recommended"] else "",
    }
    return table(rows, columns, labels=0)


def _by_source(rows: list[Row]) -> Headline:
    if not (sources := rows[0]["sources"]):
        return []
    body = [
        [f"{row['superwords']:g}", f"{row['vocab_size']:,}"]
        + [number(row["sources"][name]["bytes_per_token"]) for name in sources]
        for row in rows
    ]
    sizes = ", ".join(f"{human_bytes(each['bytes'])} of {name}" for name, each in sources.items())
    header = ["superwords", "size", *sources]
    return [f"Bytes per token by source, on {sizes}:", Table(header, body, labels=0)]


def _plots(rows: list[Row], sizes: Sequence[int]) -> list[Section]:
    most = max(row["vocab_size"] for row in rows)
    ticks = [size for size in sizes if size <= most][:: 1 + len(sizes) // _MAX_TICKS] or None
    plots = []
    for measure in _MEASURES:
        lines = [
            Line(f"superwords {share:g}", [row["vocab_size"] for row in curve], measure.of(curve))
            for (share,), curve in grouped(rows, "superwords").items()
        ]
        axes = "vocabulary size", measure.unit
        plots.append(line_plot(measure.title, lines, *axes, log_x=True, x_ticks=ticks))
    return [Section("Curves", plots)]
