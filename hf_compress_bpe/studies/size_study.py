"""`study size`: the held-out curve over vocabulary sizes and superword shares."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.errors import UsageError, require_choice
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.measures.checks import as_list
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.studies.grid import checked_axis
from hf_compress_bpe.studies.journal import journal_in
from hf_compress_bpe.studies.result import Row, StudyResult
from hf_compress_bpe.studies.size_report import size_result
from hf_compress_bpe.studies.size_rules import TARGET_STEP, Goal
from hf_compress_bpe.studies.size_scores import ScoredSweep
from hf_compress_bpe.studies.size_sweep import Point, Sweep
from hf_compress_bpe.training.blueprint import byte_level_blueprint
from hf_compress_bpe.training.gather import gather
from hf_compress_bpe.training.learn import Learner
from hf_compress_bpe.training.settings import (
    DEFAULT_SUPERWORDS,
    MAX_VOCAB_SIZE,
    MergeSettings,
    SplitSettings,
    require_number,
)
from hf_compress_bpe.training.sources import resolve_sources
from hf_compress_bpe.training.tally import Counting

DEFAULT_VOCAB_SIZES = tuple(1 << bits for bits in range(10, 18))
_DEFAULT_HOLDOUT = 0.1


def size(
    data: Any,
    *,
    output: str | PathLike[str] | None = None,
    vocab_sizes: Iterable[int] = DEFAULT_VOCAB_SIZES,
    superwords: float | Iterable[float] | None = None,
    model_width: int = 768,
    model_layers: int = 12,
    target_bytes_per_token: float | None = None,
    holdout: float | None = None,
    eval_data: Any = None,
    objective: str = "code-length",
    token_cost: float = 4.0,
    split: str | None = None,
    split_regex: str | None = None,
    digits: str | None = None,
    superword_span: str = "line",
    max_token_bytes: int | None = 256,
    special_tokens: Sequence[str] = (),
    weights: Mapping[str, float] | None = None,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> StudyResult:
    """Score the tokenizer that `train` gives at each size and share, and recommend a size.

    The shares default to 0 and 0.1, or to 0 alone if a split is named. Without `eval_data`, a
    tenth of the text is held out. The options from `objective` on are those of `train`.

    >>> size("corpus/", model_width=1024).findings["recommended"]["vocab_size"]
    """
    goal = Goal(model_width, model_layers, target_bytes_per_token)
    resources = Resources.of(threads, max_memory)
    # A compressor's choices depend on the final size, so its vocabularies are not prefixes.
    require_choice("objective", objective, ("code-length", "frequency"))
    merging = MergeSettings(objective, token_cost, max_token_bytes=max_token_bytes)
    splittings = _splittings(superwords, split, split_regex, digits, superword_span)
    splitting = splittings[-1]
    blueprint = byte_level_blueprint(splitting, special_tokens)
    sizes = checked_axis("vocab_sizes", vocab_sizes, blueprint.min_vocab_size, MAX_VOCAB_SIZE)
    points = [Point(size, each.superwords) for each in splittings for size in sizes]
    if holdout is None:
        holdout = _DEFAULT_HOLDOUT if eval_data is None else 0.0
    require_number("holdout", holdout, 0, 1)
    if not holdout and eval_data is None:
        raise UsageError("The study needs text to score on. Give a holdout above 0, or eval_data.")
    options = ReadOptions(text_column, documents, on_error)
    sources = resolve_sources(data, options, weights)
    eval_source = None if eval_data is None else Source(eval_data, options)
    if show_progress:
        announce_compiling()

    with journal_in(output, "size", overwrite=overwrite) as journal:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The text is too short for holdout")
            corpus = gather(
                sources,
                Counting(blueprint.splitter, blueprint.markers, False, splitting.identity()),
                merging,
                resources,
                superwords=True,
                holdout=holdout,
                eval_source=eval_source,
                show_progress=show_progress,
            )
        if not corpus.held_out:
            raise UsageError(
                f"The text is too short for holdout {holdout:g} to hold any of it out. "
                "Pass more text, a larger --holdout, or --eval-data."
            )
        most = max(blueprint.min_vocab_size, *(point.word_tokens for point in points))
        learner = Learner(corpus, merging, most, resources, show_progress=False)
        settings = [
            merging.to_record(),
            splitting.identity(),
            splitting.loose_split,
            blueprint.markers,
            resources.max_memory,
        ]
        sweep = Sweep(learner, blueprint, splitting.loose_split)
        scored = ScoredSweep(sweep, journal, settings, show_progress)
        rows = scored.rows(points)
        if goal.target is not None:
            for each in splittings:
                curve = [row for row in rows if row["superwords"] == each.superwords]
                rows += _narrow_down(scored, curve, goal.target, blueprint.min_vocab_size)
        rows.sort(key=lambda row: (row["superwords"], row["requested_vocab_size"]))
        return journal.publish(size_result(rows, goal, sizes))


def _splittings(
    superwords: Any, split: str | None, split_regex: str | None, digits: str | None, span: str
) -> list[SplitSettings]:
    """One for each share, smallest first."""
    if superwords is None:
        superwords = [0.0] if split or split_regex else [0.0, DEFAULT_SUPERWORDS]
    settings = {SplitSettings.of(split, split_regex, digits, s, span) for s in as_list(superwords)}
    ordered = sorted(settings, key=lambda each: each.superwords)
    if not ordered:
        raise UsageError("superwords is empty; give at least one share, such as 0.")
    if ordered[0].identity() != ordered[-1].identity():
        raise UsageError(
            f"The split {split} treats digits differently with and without superwords, so one "
            "count cannot serve both. Name a setting with --digits."
        )
    return ordered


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
