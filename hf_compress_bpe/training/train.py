"""`train`: from the user's options to a saved and published tokenizer."""

from dataclasses import replace
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.like import blueprint_like
from hf_compress_bpe.counting.document_rule import DocumentRule
from hf_compress_bpe.counting.gather import Corpus, gather
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.options import OPEN, takes
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import RULES_KEY
from hf_compress_bpe.tokenizer.special_tokens import END_TOKEN
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training import record
from hf_compress_bpe.training.blueprint import (
    Blueprint,
    byte_level_blueprint,
    require_room,
    word_pre_tokenizer,
)
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.mixing.mixture import mixed_corpus
from hf_compress_bpe.training.mixing.plan import Plan
from hf_compress_bpe.training.morphemes import Morphemes
from hf_compress_bpe.training.options import TrainOptions
from hf_compress_bpe.training.presets import PLAIN, with_preset
from hf_compress_bpe.training.rehearsal import rehearsing
from hf_compress_bpe.training.result import (
    TrainResult,
    checked_push_options,
    save_to_checked_folder,
)
from hf_compress_bpe.training.resuming import checkpoint_in
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.split_checks import (
    refuse_cut_marks,
    warn_of_cut_marks,
    warn_of_joined_words,
    warn_of_unmatched_text,
)
from hf_compress_bpe.training.stages import Job, learn, warn_if_short
from hf_compress_bpe.version import __version__


@takes(TrainOptions)
def train(given: TrainOptions) -> TrainResult:
    """Train a byte-level BPE tokenizer.

    `data` can also be a data set, strings, count shards, `{word: count}` or `{name: data}`.
    `objective` can be a compressor of your own: a function from bytes to their compressed size.
    `morphemes` can be a function from a word to its parts.
    """
    inputs = Inputs.of(given.data, given, given.validation_data)
    settings, blueprint = _settings_and_blueprint(given, inputs)
    require_room(settings.vocab_size, blueprint.min_vocab_size)
    if settings.morphemes is not None:
        blueprint = replace(blueprint, morphemes=Morphemes(settings.morphemes))
    plan = Plan.of(settings, inputs)
    settings.warn_of_idle_options()
    folder = inputs.checked_folder(settings.output, overwrite=settings.overwrite)
    hub = checked_push_options(settings, overwrite=settings.overwrite)

    with (
        checkpoint_in(folder, given, needed=settings.uses_compressor) as checkpoint,
        rehearsing(settings.resources),
    ):
        extras = sources_record(settings.like)
        if plan:
            corpus, extras["mixture"], as_given = mixed_corpus(plan, inputs, blueprint, settings)
        else:
            corpus = as_given = gather(inputs, blueprint.counting(settings))
        if blueprint.morphemes:
            extras["morphemes"] = blueprint.morphemes.coverage(corpus.selection.words)
        if settings.split_regex is not None:
            # Should the regex give up on the held-out text, let that be before the long part.
            held_out = Words.listed([text.encode() for text in corpus.held_out])
            blueprint.splitter.count(held_out, damp=False)
            warn_of_unmatched_text(settings.split_regex, corpus)
        if given.split is None and settings.split == "gpt4" and not settings.superwords:
            refuse_cut_marks(corpus)
        if settings.like is not None:
            warn_of_cut_marks(corpus, blueprint.splitter)
        job = Job(corpus, blueprint, settings, checkpoint)
        draft = learn(job)
        warn_if_short(len(draft.vocabulary.tokens), settings.vocab_size, corpus.stats)
        learned = draft.vocabulary.tokens[draft.vocabulary.first_merged_id :]
        if settings.preset != "classic" and not settings.superwords:
            warn_of_joined_words(map(blueprint.text_of, learned))
        result = _result(job, draft, extras, as_given)
        if folder:
            save_to_checked_folder(result, folder, overwrite=settings.overwrite)
    if settings.push_to_hub:
        url = result.push_to_hub(settings.push_to_hub, **hub)
        if settings.show_progress:
            say(f"Pushed to {url}")
    return result


def _settings_and_blueprint(given: TrainOptions, inputs: Inputs) -> tuple[Settings, Blueprint]:
    settings = Settings.of(with_preset(given, inputs.counted))
    if given.like is None:
        return settings, byte_level_blueprint(settings)
    own = ("split", "split_regex", "digits", "bos_token", "pad_token", "chat_template", "add_bos")
    clashing = [name for name in (*own, "masked_lm") if getattr(given, name)]
    if given.eos_token not in (OPEN, END_TOKEN):
        clashing.append("eos_token")
    if settings.superwords:
        clashing.append("superwords")
    if clashing:
        raise UsageError(
            f"With {option('like')}, the pipeline and the tokens' roles are the base's, and there "
            f"are no superwords. Leave out {', '.join(map(option, clashing))}."
        )
    blueprint = blueprint_like(given.like, given, settings.resources)
    if blueprint.config.get(RULES_KEY, {}).get("sentence_ends"):
        settings = replace(settings, superword_span="sentence")
    if not blueprint.splitter.byte_level:
        if given.prune not in (OPEN, 0):
            raise UsageError(
                "Pruning needs a base that splits text into words, as byte-level ones do. "
                f"Leave {option('prune')} out."
            )
        settings = replace(settings, prune=0.0)
    return settings, blueprint


def _result(job: Job, draft: Draft, extras: dict[str, Any], as_given: Corpus) -> TrainResult:
    corpus, tokenizer, size = job.corpus, job.blueprint.build(draft), len(draft.vocabulary.tokens)
    held_out, tokenized = None, record.Tokenized(tokenizer)
    if corpus.held_out:
        classic = _classic_bpe(replace(job, corpus=as_given), size, draft.split)
        held_out = record.held_out_record(
            corpus.held_out, corpus.held_out_sources, tokenizer=tokenizer, classic_bpe=classic
        )
        if as_given is not corpus:
            held_out["classic_bpe"]["weights"] = "as given"
    added = [t.content for t in tokenizer.get_added_tokens_decoder().values() if not t.special]
    settings = job.settings.to_record([t for t in job.blueprint.markers if t not in added])
    if added:
        settings["added_tokens"] = added
    figures = record.TrainingRecord(
        package_version=__version__,
        operation="train",
        vocab_size=size,
        settings=settings,
        corpus=record.corpus_record(corpus, tokenized),
        merges=record.merges_record(draft),
        held_out=held_out,
    )
    if draft.split:
        figures["split"] = draft.split.name
    figures.update(record.prompt_ends_record(corpus, tokenized) | extras)  # type: ignore[typeddict-item]
    config = {key: value for key, value in job.blueprint.config.items() if key != RULES_KEY}
    if rules := job.settings.rules():
        config[RULES_KEY] = rules
    return TrainResult(tokenizer, config, figures, trace=record.trace_of(draft))


def _classic_bpe(job: Job, size: int, chosen: Split | None) -> Tokenizer:
    """On the same counts, with the same first split."""
    given = job.settings
    longest = PLAIN["max_token_bytes"] if given.preset == "compact" else given.max_token_bytes
    settings = replace(given, **PLAIN, preset="classic", id_order="merge", show_progress=False)
    settings = replace(settings, vocab_size=size, max_token_bytes=longest)
    if chosen:
        settings = replace(settings, split=chosen.name)  # type: ignore[arg-type]
    selection, rule = job.corpus.selection, DocumentRule()
    selection = selection._replace(words=rule.applied_to(selection.words))
    corpus = replace(job.corpus, selection=selection, rule=rule)
    blueprint = replace(job.blueprint, morphemes=None)
    classic = blueprint.build(learn(Job(corpus, blueprint, settings)))
    if chosen or given.superwords:
        classic.pre_tokenizer = word_pre_tokenizer(settings)
    return classic
