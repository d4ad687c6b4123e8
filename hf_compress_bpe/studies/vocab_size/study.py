"""`study size`: the held-out curve over vocabulary sizes and superword shares."""

import math
import warnings
from dataclasses import replace
from itertools import groupby

from hf_compress_bpe.counting.gather import Corpus, Intake
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.tally import Counting
from hf_compress_bpe.errors import UsageError, as_list, option
from hf_compress_bpe.options import checked, takes
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.journal import journal_in
from hf_compress_bpe.studies.options import SIZE_HOLDOUT, SizeOptions
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.studies.sweep import Point, Sweep
from hf_compress_bpe.studies.vocab_size.report import size_result
from hf_compress_bpe.studies.vocab_size.rules import TARGET_STEP, Goal
from hf_compress_bpe.studies.vocab_size.scores import ScoredSweep
from hf_compress_bpe.training.blueprint import byte_level_blueprint
from hf_compress_bpe.training.options import TrainOptions
from hf_compress_bpe.training.presets import AUTO, with_preset
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.split_checks import refuse_cut_marks
from hf_compress_bpe.training.stages import Job

# Of the options that the study shares with `train`, these do not make the tokenizer what it is.
_OF_THE_STUDY = (
    *("data", "output", "overwrite", "superwords", "holdout", "eval_data"),
    *("threads", "show_progress"),
)


@takes(SizeOptions)
def size(options: SizeOptions) -> StudyResult:
    """Score the tokenizer that `train` gives at each size and share, and recommend a size."""
    goal = Goal(options.model_width, options.model_layers, options.target_bytes_per_token)
    holdout = options.holdout
    if holdout is None:
        holdout = SIZE_HOLDOUT if options.eval_data is None else 0.0
    if not holdout and options.eval_data is None:
        raise UsageError(
            f"The study needs text to score on. Set {option('holdout')} above 0, "
            f"or give {option('eval_data')}."
        )
    given = options.part(TrainOptions, holdout=holdout, superwords=AUTO)
    inputs = Inputs.of(given.data, given)
    by_share = _settings_by_share(given, as_list(options.superwords), inputs)
    settings, sizes = by_share[max(by_share)], options.vocab_sizes
    blueprint = byte_level_blueprint(settings)
    checked(f"Each number in {option('vocab_sizes')}", sizes[0], int, low=blueprint.min_vocab_size)
    settings.warn_of_idle_options()

    with journal_in(options.output, "size", inputs.texts(), overwrite=options.overwrite) as journal:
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
            job = Job(corpus, blueprint, by_share[shares[-1]])
            scored = ScoredSweep(Sweep(job, points), journal)
            rows += scored.rows(points)
            if goal.target is None:
                continue
            for share in shares:
                curve = [row for row in rows if row["superwords"] == share]
                rows += _narrow_down(scored, curve, goal.target, blueprint.min_vocab_size)
        rows.sort(key=lambda row: (row["superwords"], row["requested_vocab_size"]))
        named = {
            name: value
            for name, value in options.values_of(TrainOptions).items()
            if name not in _OF_THE_STUDY and value != getattr(SizeOptions, name)
        }
        return journal.publish(size_result(rows, goal, sizes, named))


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
        chosen = with_preset(
            replace(given, superwords=AUTO if share is None else share), inputs.counted
        )
        by_share[float(chosen.superwords)] = Settings.of(chosen)
    if not by_share:
        raise UsageError(f"{option('superwords')} is empty; give at least one share, such as 0.")
    if len({each.word_split for each in by_share.values()}) > 1:
        raise UsageError(
            f"The split {chosen.split} treats digits differently with and without superwords, "
            f"so one count cannot serve both. Name a setting with {option('digits')}."
        )
    return dict(sorted(by_share.items()))


def _narrow_down(scored: ScoredSweep, curve: list[Row], target: float, least: int) -> list[Row]:
    """Bisect between the first size that reaches the target and the one before it."""
    reaching = [row["requested_vocab_size"] for row in curve if row["bytes_per_token"] >= target]
    if not reaching:
        return []
    sizes = [row["requested_vocab_size"] for row in curve]
    below = max((size for size in sizes if size < reaching[0]), default=least - 1)
    low, high, added = below // TARGET_STEP, math.ceil(reaching[0] / TARGET_STEP), []
    while high - low > 1:
        middle = (low + high) // 2
        point = Point(middle * TARGET_STEP, curve[0]["superwords"])
        added += scored.rows([point], quietly=True)
        low, high = (low, middle) if added[-1]["bytes_per_token"] >= target else (middle, high)
    return added
