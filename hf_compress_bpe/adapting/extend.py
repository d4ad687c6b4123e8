"""`extend`: more merges for an existing tokenizer, learned from where its own leave off."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.base import Base, fault_once_saved, load_base
from hf_compress_bpe.adapting.base_split import further_split
from hf_compress_bpe.adapting.extension import Extension
from hf_compress_bpe.adapting.options import AdaptOptions, ExtendOptions, NewTokenOptions
from hf_compress_bpe.adapting.result import AdaptedResult, sample_texts
from hf_compress_bpe.adapting.summary import tokens_added
from hf_compress_bpe.adapting.widening import cuts_phrases
from hf_compress_bpe.counting.counter import keep_commonest
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.options import takes
from hf_compress_bpe.scores.stats import ratio
from hf_compress_bpe.tokenizer.anatomy import (
    Anatomy,
    unreachable,
)
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE, TrainOptions
from hf_compress_bpe.training.presets import PRESETS, without_preset
from hf_compress_bpe.training.result import save_to_checked_folder
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.split_checks import cuts_marks, is_written_with_marks
from hf_compress_bpe.training.stages import Job, learn, warn_if_short
from hf_compress_bpe.training.superwords import loose_words

# The rules of `compact`.
_FOR_PHRASES: dict[str, Any] = {
    "superword_span": "sentence",
    **dict.fromkeys(("damp", "skip_repeats", "whole_characters"), True),
}
_TOLERATED_RISE = 0.005
_NEARLY_ONE = 1.1


@takes(ExtendOptions)
def extend(options: ExtendOptions) -> AdaptedResult:
    """Add tokens to a byte-level or SentencePiece-style BPE tokenizer, which is not changed.

    Every old id, merge and added token stays, as does the chat template. The split changes only
    for `phrases`, or where it cuts the text's words at combining marks.
    """
    settings = Settings.of(without_preset(options.part(TrainOptions)))
    inputs = Inputs.of(options.data, settings, options.validation_data)
    settings.warn_of_idle_options()
    folder = inputs.checked_folder(options.output, overwrite=options.overwrite)
    base = load_base(options.tokenizer, "extended", settings.resources, kept_tokens=MAX_VOCAB_SIZE)
    result = extended(base, inputs, settings, options)
    del base  # which leaves its memory for saving
    release_free_memory()
    _warn_if_short(result.record, options)
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    return result


def _warn_if_short(record: Mapping[str, Any], options: ExtendOptions) -> None:
    added, what = (
        tokens_added(record),
        "Leaving ASCII alone, added" if options.keep_ascii else "Added",
    )
    if added < options.new_tokens and record["changes"]["tokens_per_piece"] < _NEARLY_ONE:
        advice = "Ask for fewer" if options.phrases else f"Pass {option('phrases', True)}"
        is_cut = record["settings"]["marks"] == "cut" and options.keep_split
        advice = f"Leave out {option('keep_split', True)}" if is_cut else advice
        warn(
            f"{what} {added:,} tokens, not {options.new_tokens:,}: the base's split is the limit, "
            f"since nearly each of its pieces is one token by now. {advice}."
        )
    else:
        warn_if_short(added, options.new_tokens, record["corpus"], what)


def extended(
    base: Base,
    inputs: Inputs,
    settings: Settings,
    options: ExtendOptions | AdaptOptions,
    model_config: Any = None,
) -> AdaptedResult:
    """The corpus ends with this call."""
    bpe, size = base.anatomy, min(base.anatomy.size + options.new_tokens, MAX_VOCAB_SIZE)
    settings = replace(
        settings.under_rules_of(base.config), vocab_size=size, resources=base.resources
    )
    further = further_split(bpe)
    blueprint = Extension(bpe, further, options.keep_ascii, settings.resources.threads)
    phrases = options.phrases and cuts_phrases(blueprint.splitter)
    # What cannot be done is refused before the text is read.
    wider = _for_phrases(blueprint, options) if phrases else None
    may_mend = bpe.byte_level and cuts_marks(blueprint.splitter)
    corpus = gather(inputs, blueprint.counting(settings), keep_sample=phrases or may_mend)
    job, texts = Job(corpus, blueprint, settings), sample_texts(corpus)
    marks = "cut" if may_mend and any(map(is_written_with_marks, corpus.sources)) else None

    def fault_beside_model(learned: _Learned) -> str | None:
        beside = model_config or base.model_config()
        return beside and fault_once_saved(learned.tokenizer, base.config, beside, texts)

    mended = blueprint.widened(marks=True) if marks and not options.keep_split else None
    by_words = _under(mended, job) if mended else job
    if wider:
        wider = blueprint.widened(marks=bool(mended), phrases=True) or wider
        _refuse_other_ids(bpe, wider.bpe, texts)
    learned, changes = _with_phrases(by_words, wider, texts) if wider else _learned(by_words), {}
    if (wider or mended) and (fault := fault_beside_model(learned)):
        if wider:
            raise UsageError(
                f"{option('phrases', True)} needs a split of its own, but beside this model "
                f"{fault}. Leave it out."
            )
        best, learned = _length(learned.tokenizer, texts), _learned(job)
        changes["cost_of_cut_marks"] = _length(learned.tokenizer, texts) / best - 1
    elif mended:
        marks = "mended"

    own = settings.values_of(ExtendOptions)
    recorded = {
        "new_tokens": options.new_tokens,
        **options.values_of(NewTokenOptions),
        "marks": marks,
        **{name: value for name, value in learned.settings.to_record(()).items() if name in own},
        **learned.settings.rules(),
    }
    return AdaptedResult(
        "extend", base, learned.tokenizer, corpus, recorded, learned.changes | changes
    )


class _Learned(NamedTuple):
    tokenizer: Tokenizer
    changes: dict[str, Any]
    settings: Settings


def _learned(job: Job) -> _Learned:
    draft, start = learn(job), job.blueprint.bpe  # type: ignore[attr-defined]
    added, merges = draft.vocabulary.tokens[len(start.vocab) :], draft.vocabulary.merges
    release_free_memory()
    tokenizer = job.blueprint.build(draft)
    release_free_memory()
    changes = {
        "merges_added": len(merges),
        "characters_added": len(added) - len(merges),
        "unreachable_new_tokens": len(unreachable(tokenizer, added)),
        "tokens_per_piece": ratio(
            int(draft.counts.sum()), int(job.corpus.selection.words.counts.sum())
        ),
    }
    return _Learned(tokenizer, changes, job.settings)


def _with_phrases(by_words: Job, wider: Extension, texts: Sequence[str]) -> _Learned:
    """Where the base lacks the text's words, phrases that start at once would cut across them."""
    at_once = _learned(_under(wider, by_words, phrases=True))
    size = by_words.settings.vocab_size
    size -= round(PRESETS["compact"]["superwords"] * (size - wider.bpe.size))
    words = _learned(replace(by_words, settings=replace(by_words.settings, vocab_size=size)))
    last = _learned(_under(wider.after(words.tokenizer), by_words, phrases=True))
    for name in ("merges_added", "characters_added", "unreachable_new_tokens"):
        last.changes[name] += words.changes[name]
    return min(at_once, last, key=lambda each: _length(each.tokenizer, texts))


def _for_phrases(blueprint: Extension, options: NewTokenOptions) -> Extension:
    phrases = option("phrases", True)
    if options.keep_split:
        raise UsageError(f"{phrases} changes the split. Give it or {option('keep_split', True)}.")
    wider = blueprint.widened(phrases=True)
    if wider is None or cuts_phrases(wider.splitter):
        raise UsageError(
            f"This base's split cannot be changed to let tokens span words. Leave {phrases} out."
        )
    return wider


def _under(blueprint: Extension, job: Job, *, phrases: bool = False) -> Job:
    """The sample is counted again, in the pieces of a looser split."""
    settings, corpus = job.settings, job.corpus
    if phrases:
        longest = PRESETS["compact"]["max_token_bytes"]
        longest = min(settings.max_token_bytes or longest, longest)
        settings = replace(settings, **_FOR_PHRASES, max_token_bytes=longest)
    words = loose_words(corpus, settings, blueprint.splitter)
    selection = corpus.selection._replace(
        words=keep_commonest([words], settings.resources.max_symbols).words
    )
    return Job(replace(corpus, selection=selection, unit=corpus.sample_unit), blueprint, settings)


def _refuse_other_ids(bpe: Anatomy, widened: Anatomy, texts: Sequence[str]) -> None:
    more = _length(widened.tokenizer, texts) / _length(bpe.tokenizer, texts) - 1
    if more > _TOLERATED_RISE:
        raise UsageError(
            "Some of this base's tokens apply only to a word that stands alone. In phrases they "
            f"would be lost, which adds {more:.1%} of tokens. Leave {option('phrases', True)} out."
        )


def _length(tokenizer: Tokenizer, texts: Sequence[str]) -> int:
    return max(sum(map(len, ids_of(tokenizer, texts))), 1)
