"""From a plan to the corpus at the weights that it calls for. The text is read once."""

from contextlib import closing

from hf_compress_bpe.counting.counted import Shelf
from hf_compress_bpe.counting.gather import Corpus, Intake
from hf_compress_bpe.counting.sources import Inputs, weighted
from hf_compress_bpe.counting.tally import count_apart
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.mixing.judging import (
    read_aligned,
    refuse_if_scored_on,
    refuse_if_trained_on,
)
from hf_compress_bpe.training.mixing.levelling import levelled
from hf_compress_bpe.training.mixing.outcome import MixtureRecord, Outcome, mixture_record
from hf_compress_bpe.training.mixing.plan import Plan
from hf_compress_bpe.training.mixing.shares import shares_of, weights_for
from hf_compress_bpe.training.settings import Settings


def mixed_corpus(
    plan: Plan, inputs: Inputs, blueprint: Blueprint, settings: Settings
) -> tuple[Corpus, MixtureRecord]:
    """The corpus is the one that the record's weights give without a plan."""
    counting = blueprint.counting(settings)
    intake, aligned = Intake(inputs, counting), read_aligned(inputs.aligned, counting)
    refuse_if_scored_on(aligned, intake.withheld.unseen)
    for text in aligned.values():
        intake.withheld.unseen.update(text.judged, text.as_read)
    with closing(Shelf()) as shelf:
        counted = count_apart(inputs.sources, counting, intake.withheld, shelf)
        refuse_if_trained_on(aligned, intake.withheld.unseen)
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
            texts = {name: text.judged for name, text in aligned.items()}
            outcome = levelled(plan, sources, before, texts, blueprint, settings)
        corpus = intake.corpus(weighted(counted, outcome.after))
    return corpus, mixture_record(plan, outcome, {name: sizes[name] for name in counted})
