"""From a plan to the corpus at the weights that it calls for. The text is read once."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from functools import partial

import numpy as np

from hf_compress_bpe.counting.counted import Counted, TempStore
from hf_compress_bpe.counting.counting_pass import count_apart
from hf_compress_bpe.counting.gather import Corpus, Intake
from hf_compress_bpe.counting.sources import Inputs, weighted
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.progress import progress
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.mixing import judging
from hf_compress_bpe.training.mixing.outcome import (
    Judged,
    MixtureRecord,
    Note,
    Outcome,
    mixture_record,
)
from hf_compress_bpe.training.mixing.plan import BySource, Name, Plan, label, shares_of, weights_for
from hf_compress_bpe.training.mixing.search import Goal, Trial, search
from hf_compress_bpe.training.mixing.trials import Trials
from hf_compress_bpe.training.settings import Settings

# A source keeps this much of its given share or of an even one, whichever is less.
_LEAST_PART = 1 / 30
# Closer than this, the text set aside and other text of the same sources disagree.
_BALANCE_TOLERANCE, _BALANCE_STEPS = 0.005, 8
_PARITY_TOLERANCE, _PARITY_STEPS = 0.003, 16
# A language this near its tokens under a tokenizer of its own has no more to gain. Levelling with
# it would only make the others dearer.
_NEAR_ALONE = 1.01
# A gap between two costs that is worth a word, as a share of the cheaper one's tokens.
_NOTABLE_GAP = 0.03
# Less text than this judges only roughly.
_ROUGH_BYTES = 20_000


def mixed_corpus(
    plan: Plan, inputs: Inputs, blueprint: Blueprint, settings: Settings
) -> tuple[Corpus, MixtureRecord, Corpus]:
    """The first corpus is the one that the record's weights give without a plan.

    The second is to compare with on held-out text. It has the weights that a search began from.
    """
    counting = blueprint.counting(settings)
    intake, aligned = Intake(inputs, counting), judging.read_aligned(inputs.aligned, counting)
    judging.refuse_if_scored_on(aligned, intake.withheld.unseen)
    for text in aligned.values():
        intake.withheld.unseen.update(text.judged, text.as_read)
    with closing(TempStore()) as store:
        counted = count_apart(inputs.sources, counting, intake.withheld, store)
        judging.refuse_if_trained_on(aligned, intake.withheld.unseen)
        # By name, so that not even a rounding depends on the order of the sources.
        sources = {name: counted[name] for name in sorted(counted, key=repr)}
        sizes = {name: source.size for name, source in sources.items()}
        given = {s.name: 1.0 if s.name in plan.importance else s.weight for s in inputs.sources}
        amounts = {name: size * given[name] for name, size in sizes.items()}
        shared = weights_for(shares_of(amounts, plan.fixed_shares), sizes)
        if plan.method == "share":
            outcome = Outcome(given, shared)
        else:
            before = shared if plan.fixed_shares else given
            outcome = _levelled(plan, sources, before, aligned, blueprint, settings)
        corpus = as_given = intake.corpus(weighted(counted, outcome.after))
        if corpus.held_out and plan.method != "share" and outcome.after != outcome.before:
            with warnings.catch_warnings(action="ignore"):  # They have just been given.
                as_given = intake.corpus(weighted(counted, outcome.before))
    record = mixture_record(plan, outcome, {name: sizes[name] for name in counted})
    return corpus, record, as_given


def _levelled(
    plan: Plan,
    sources: Mapping[Name, Counted],
    before: BySource,
    aligned: Mapping[Name, judging.Aligned],
    blueprint: Blueprint,
    settings: Settings,
) -> Outcome:
    """Try weights until the costs are level. A source that is not judged keeps its share."""
    texts = {name: aligned[name].judged for name in sources if name in aligned}
    if plan.method == "balance":
        counting = blueprint.counting(settings)
        searched = {n: judging.with_text_set_aside(sources[n], counting) for n in plan.searched}
        sources = {**sources, **searched}
        texts = {name: list(each.set_aside) for name, each in sources.items() if each.set_aside}
    if small := [name for name in plan.searched if name not in texts]:
        _check_small_sources(small, len(texts))

    sizes = {name: source.size for name, source in sources.items()}
    given = shares_of({name: size * before[name] for name, size in sizes.items()})

    def weights_at(shares: np.ndarray) -> BySource:
        return weights_for(given | dict(zip(texts, shares.tolist(), strict=True)), sizes)

    start = np.array([given[name] for name in texts])
    even = np.full(len(texts), start.mean())
    importance = np.array([plan.importance.get(name, 1.0) for name in texts])
    with progress("Trying weights", None, " tokenizers", show=settings.show_progress) as advance:
        trials = Trials(sources, texts, blueprint, settings, advance)
        at_start, at_even, *each_alone = trials.tokens(
            before, weights_at(even), *({name: 1.0} for name in texts)
        )
        first, alone = [Trial(start, at_start), Trial(even, at_even)], np.concatenate(each_alone)
        goal = _goal(plan, importance, alone, *first)
        tried = search(goal, first, lambda shares: trials.tokens(weights_at(shares))[0])

    best, judged = min(tried, key=goal.spread), {}
    costs, excess, out_of_reach = goal.costs(best), goal.excess(best), goal.stays_dearer(best)
    for index, (name, blocks) in enumerate(texts.items()):
        size = sum(map(len, blocks))
        applying: dict[Note, bool] = {
            "rough": size < _ROUGH_BYTES,
            "short": name in trials.short,
            "stays_cheaper": goal.stays_cheaper(best)[index],
            "stays_dearer": out_of_reach[index],
            "not_level": excess[index] > _notable_gap(costs) and not out_of_reach[index],
        }
        notes = [note for note, applies in applying.items() if applies]
        tokens = int(alone[index]), int(at_start[index]), int(best.tokens[index])
        judged[name] = Judged(size, *tokens, notes)
    _warn_if_not_level(plan, judged, costs, excess)
    judged |= dict.fromkeys(small, Judged(notes=["too_small"]))
    after = before if best is first[0] else weights_at(best.shares)
    return Outcome(before, after, judged, len(trials.results))


def _goal(plan: Plan, importance: np.ndarray, alone: np.ndarray, start: Trial, even: Trial) -> Goal:
    least_shares = np.minimum(start.shares, even.shares) * _LEAST_PART
    goal = partial(Goal, importance=importance, least_shares=least_shares)
    if plan.method == "balance":
        no_floor = np.ones(len(alone))
        return goal(alone, no_floor, tolerance=_BALANCE_TOLERANCE, most_steps=_BALANCE_STEPS)
    mean = np.full(len(alone), even.tokens.mean())
    return goal(mean, alone * _NEAR_ALONE, tolerance=_PARITY_TOLERANCE, most_steps=_PARITY_STEPS)


def _notable_gap(costs: np.ndarray) -> float:
    return _NOTABLE_GAP * (1 + float(costs.min()))


def _warn_if_not_level(
    plan: Plan, judged: Mapping[Name, Judged], costs: np.ndarray, excess: np.ndarray
) -> None:
    """With balance, a source that stays cheaper harms nobody. With parity, it is the failure."""
    gaps = excess if plan.method == "balance" else costs - costs.min()
    if gaps.max() <= _notable_gap(costs):
        return
    dear, cheap = (list(judged)[index] for index in (gaps.argmax(), np.abs(gaps).argmin()))
    if plan.method == "balance":
        high, low = (judged[name].after / judged[name].alone - 1 for name in (dear, cheap))
        result = f"{label(dear)} pays {high:.1%} extra, and {label(cheap)} {low:z.1%}"
    else:
        more = judged[dear].after / judged[cheap].after - 1
        result = f"{label(dear)} takes {more:.1%} more tokens than {label(cheap)}"
    warn(
        f"{option(plan.method)} found no weights that level the sources: {result}. "
        f"More text for {label(dear)} may help.",
        depth=2,
    )


def _check_small_sources(small: list[Name], judged: int) -> None:
    cause = f"There is too little text to judge by in {', '.join(map(label, small))}"
    if judged < 2:
        raise UsageError(
            f"{cause}, which leaves nothing to balance. Pass more text, or set fractions with "
            f"{option('share')} in place of {option('balance')}."
        )
    effect = "Its share stays as it is" if len(small) == 1 else "Their shares stay as they are"
    warn(f"{cause}. {effect}. Pass more text, or set a fraction with {option('share')}.", depth=2)
