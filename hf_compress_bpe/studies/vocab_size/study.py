"""`study size`: the held-out curve over vocabulary sizes and superword shares."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from os import PathLike
from typing import Any

from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.counting.gather import Corpus, Intake
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.tally import Counting
from hf_compress_bpe.errors import UsageError, as_list, option, picked, require_choice, require_ints
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies import defaults
from hf_compress_bpe.studies.journal import journal_in
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.studies.vocab_size.report import size_result
from hf_compress_bpe.studies.vocab_size.rules import TARGET_STEP, Goal
from hf_compress_bpe.studies.vocab_size.scores import ScoredSweep
from hf_compress_bpe.studies.vocab_size.sweep import Point, Sweep
from hf_compress_bpe.tokenizer.splits import Digits, SuperwordSpan, WordSplit
from hf_compress_bpe.training.blueprint import byte_level_blueprint
from hf_compress_bpe.training.objectives import OBJECTIVES, ObjectiveName
from hf_compress_bpe.training.option_checks import warn_of_options
from hf_compress_bpe.training.presets import UNSET, PresetName, Unset, with_preset
from hf_compress_bpe.training.settings import (
    MAX_VOCAB_SIZE,
    SpecialTokens,
    SplitSettings,
    TrainSettings,
)
from hf_compress_bpe.training.split_checks import refuse_cut_marks
from hf_compress_bpe.training.stages import Job

# The options that `train` needs too, to give the same tokenizer.
_PASSED_ON = (
    *("preset", "objective", "token_cost", "split", "split_regex", "digits", "superword_span"),
    *("max_token_bytes", "min_documents", "skip_secrets", "special_tokens", "weights"),
    *("text_column", "documents", "on_error", "max_memory"),
)


def size(
    data: Any,
    *,
    output: str | PathLike[str] | None = None,
    preset: PresetName | None = None,
    vocab_sizes: Iterable[float] = defaults.SIZE_VOCAB_SIZES,
    superwords: float | Iterable[float] | None = None,
    model_width: int = defaults.MODEL_WIDTH,
    model_layers: int = defaults.MODEL_LAYERS,
    target_bytes_per_token: float | None = None,
    holdout: float | None = None,
    eval_data: Any = None,
    objective: ObjectiveName | None = None,
    token_cost: float | None = None,
    split: WordSplit | None = None,
    split_regex: str | None = None,
    digits: Digits | None = None,
    superword_span: SuperwordSpan | None = None,
    max_token_bytes: int | None | Unset = UNSET,
    min_documents: int | None = None,
    skip_secrets: bool | None = None,
    special_tokens: Sequence[str] = (),
    weights: Mapping[str, float] | None = None,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> StudyResult:
    """Score the tokenizer that `train` gives at each size and share, and recommend a size.

    Args:
        data: Any data that `train` reads.
        output: A folder for `results.csv` and `report.html`. A stopped study continues from it.
        vocab_sizes: The sizes to try.
        superwords: The shares to try. The default is the preset's.
        model_width: The hidden size of the model that the recommendation is for.
        model_layers: The depth of that model.
        target_bytes_per_token: Recommend the smallest size that reaches this instead.
        holdout: The share of the text to score on. The default is a tenth.
        eval_data: Other text to score on. What `data` has too is left out.
        overwrite: Start again instead of continuing.
        preset, objective, token_cost, split, split_regex, digits, superword_span, max_token_bytes,
            min_documents, skip_secrets, special_tokens, weights, text_column, documents, on_error,
            threads, max_memory, show_progress: As for `train`.
    """
    given = dict(locals())
    goal, inputs = Goal(model_width, model_layers, target_bytes_per_token), Inputs.of(given)
    if holdout is None:
        holdout = defaults.SIZE_HOLDOUT if eval_data is None else 0.0
    if not holdout and eval_data is None:
        raise UsageError(
            f"The study needs text to score on. Set {option('holdout')} above 0, "
            f"or give {option('eval_data')}."
        )
    by_share = _settings_by_share({**given, "holdout": holdout}, inputs)
    settings, specials = by_share[max(by_share)], picked(SpecialTokens, given)
    blueprint = byte_level_blueprint(settings.splitting, specials)
    sizes = require_ints("vocab_sizes", vocab_sizes, blueprint.min_vocab_size, MAX_VOCAB_SIZE)
    warn_of_options(with_preset(given), settings)

    with (
        forgiving_stderr(),
        journal_in(output, "size", inputs.texts(), overwrite=overwrite) as journal,
    ):
        corpus = _corpus(inputs, blueprint.counting(settings))
        if show_progress:
            inputs.report("training")
        if split is None and settings.splitting.split == "gpt4" and 0 in by_share:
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
        unset = size.__kwdefaults__ or {}
        named = {name: given[name] for name in _PASSED_ON if given[name] != unset[name]}
        return journal.publish(size_result(rows, goal, sizes, named))


def _corpus(inputs: Inputs, counting: Counting) -> Corpus:
    """Its held-out text has no block that is trained on."""
    intake = Intake(inputs, counting)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The text is too short for|.* is also training text")
        corpus = intake.corpus(inputs.sources, keep_sample=True)
    if not corpus.held_out:
        raise UsageError(
            f"The text is too short for {option('holdout', counting.settings.holdout)} to hold any "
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


def _settings_by_share(given: Mapping[str, Any], inputs: Inputs) -> dict[float, TrainSettings]:
    """What `train` would have at each share, smallest first."""
    # A compressor's choices depend on the final size, so its vocabularies are not prefixes.
    usable = [name for name, each in OBJECTIVES.items() if not each.uses_stream]
    by_share = {}
    for share in as_list(given["superwords"]):
        keywords = with_preset({**given, "superwords": share}, inputs.counted)
        require_choice("objective", keywords["objective"], usable)
        splitting = SplitSettings.of(keywords)
        by_share[splitting.superwords] = TrainSettings.of(keywords, splitting=splitting)
    if not by_share:
        raise UsageError(f"{option('superwords')} is empty; give at least one share, such as 0.")
    if len({each.splitting.word_split for each in by_share.values()}) > 1:
        raise UsageError(
            f"The split {keywords['split']} treats digits differently with and without superwords, "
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
