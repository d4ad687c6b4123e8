"""`balance` and `parity`: trying weights until the sources' costs are level."""

import warnings
from collections.abc import Mapping
from functools import partial

import numpy as np

from hf_compress_bpe.counting.counted import Counted
from hf_compress_bpe.errors import TokenizerWarning, UsageError, option
from hf_compress_bpe.progress import progress
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.mixing.judging import ROUGH_BYTES, Texts, with_text_set_aside
from hf_compress_bpe.training.mixing.outcome import Judged, Note, Outcome
from hf_compress_bpe.training.mixing.plan import Plan, label
from hf_compress_bpe.training.mixing.search import Goal, Trial, search
from hf_compress_bpe.training.mixing.shares import BySource, Name, shares_of, weights_for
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


def levelled(
    plan: Plan,
    sources: Mapping[Name, Counted],
    before: BySource,
    aligned: Texts,
    blueprint: Blueprint,
    settings: Settings,
) -> Outcome:
    """The sources that are not judged keep the share that `before` gives them."""
    texts = aligned
    if plan.method == "balance":
        counting = blueprint.counting(settings)
        searched = {name: with_text_set_aside(sources[name], counting) for name in plan.searched}
        sources = {**sources, **searched}
        texts = {name: list(each.set_aside) for name, each in sources.items() if each.set_aside}
    names = [name for name in sources if name in texts]
    notes: dict[Name, list[Note]] = {n: ["too_small"] for n in plan.searched if n not in texts}
    if notes:
        _check_small_sources(list(notes), len(names))

    sizes = {name: source.size for name, source in sources.items()}
    given = shares_of({name: size * before[name] for name, size in sizes.items()})

    def in_order(values: BySource) -> np.ndarray:
        return np.array([values[name] for name in names], float)

    def weights_at(shares: np.ndarray) -> BySource:
        return weights_for(given | dict(zip(names, shares.tolist(), strict=True)), sizes)

    start = in_order(given)
    even = np.full(len(names), start.mean())
    with progress("Trying weights", None, " tokenizers", show=settings.show_progress) as advance:
        trials = Trials(sources, texts, blueprint, settings, advance)
        at_start, at_even, *each_alone = trials.tokens(
            before, weights_at(even), *({name: 1.0} for name in names)
        )
        first = [Trial(start, in_order(at_start)), Trial(even, in_order(at_even))]
        alone = np.array([tokens[name] for name, tokens in zip(names, each_alone, strict=True)])
        importance = in_order(plan.importance) if plan.importance else np.ones(len(names))
        goal = _goal(plan, importance, alone, *first)
        tried = search(goal, first, lambda shares: in_order(*trials.tokens(weights_at(shares))))

    best, judged = min(tried, key=goal.spread), {}
    costs, excess, out_of_reach = goal.costs(best), goal.excess(best), goal.stays_dearer(best)
    for index, name in enumerate(names):
        counts = (int(tokens[index]) for tokens in (alone, first[0].tokens, best.tokens))
        judged[name] = Judged(sum(map(len, texts[name])), *counts)
        applying: dict[Note, bool] = {
            "rough": judged[name].bytes < ROUGH_BYTES,
            "short": name in trials.short,
            "stays_cheaper": goal.stays_cheaper(best)[index],
            "stays_dearer": out_of_reach[index],
            "not_level": excess[index] > _notable_gap(costs) and not out_of_reach[index],
        }
        notes[name] = [note for note, applies in applying.items() if applies]
    _warn_if_not_level(plan, judged, costs, excess)
    after = before if best is first[0] else weights_at(best.shares)
    return Outcome(before, after, judged, notes, trials.count)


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
    warnings.warn(
        f"{option(plan.method)} found no weights that level the sources: {result}. "
        f"More text for {label(dear)} may help.",
        TokenizerWarning,
        stacklevel=5,
    )


def _check_small_sources(small: list[Name], judged: int) -> None:
    cause = f"There is too little text to judge by in {', '.join(map(label, small))}"
    if judged < 2:
        raise UsageError(
            f"{cause}, which leaves nothing to balance. Pass more text, or set fractions with "
            f"{option('share')} in place of {option('balance')}."
        )
    effect = "Its share stays as it is" if len(small) == 1 else "Their shares stay as they are"
    warnings.warn(
        f"{cause}. {effect}. Pass more text, or set a fraction with {option('share')}.",
        TokenizerWarning,
        stacklevel=5,
    )
