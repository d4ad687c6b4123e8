"""`train`: from the user's options to a saved and published tokenizer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.like import blueprint_like
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.counting.document_rule import DocumentRule
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option, picked
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.progress import forgiving_stderr, say
from hf_compress_bpe.tokenizer.folder import RULES_KEY
from hf_compress_bpe.tokenizer.splits import Digits, Split, SuperwordSpan, WordSplit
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
from hf_compress_bpe.training.morphemes import Morphemes, Segmenter
from hf_compress_bpe.training.objectives import ObjectiveName, SizeFunction
from hf_compress_bpe.training.option_checks import warn_of_options
from hf_compress_bpe.training.presets import AUTO, UNSET, PresetName, Unset, with_preset
from hf_compress_bpe.training.result import (
    TrainResult,
    checked_push_options,
    save_to_checked_folder,
)
from hf_compress_bpe.training.resuming import checkpoint_in
from hf_compress_bpe.training.settings import (
    END_TOKEN,
    KEEP_ALL,
    ChatFormat,
    IdOrder,
    MergeSettings,
    SpecialTokens,
    SplitSettings,
    TrainSettings,
)
from hf_compress_bpe.training.split_checks import (
    refuse_cut_marks,
    warn_of_cut_marks,
    warn_of_joined_words,
    warn_of_unmatched_text,
)
from hf_compress_bpe.training.stages import Job, learn, warn_if_short
from hf_compress_bpe.version import __version__


def train(
    data: Any,
    vocab_size: int = TrainSettings.vocab_size,
    *,
    preset: PresetName | None = None,
    objective: ObjectiveName | SizeFunction | None = None,
    token_cost: float | None = None,
    candidates: int = MergeSettings.candidates,
    exact: bool = False,
    level: int | None = None,
    validation_data: Any = None,
    validation_bytes: int = MergeSettings.validation_bytes,
    split: WordSplit | None = None,
    split_regex: str | None = None,
    digits: Digits | None = None,
    superwords: float | Literal["auto"] = AUTO,
    superword_span: SuperwordSpan | None = None,
    morphemes: str | PathLike[str] | Segmenter | None = None,
    like: Any = None,
    max_token_bytes: int | None | Unset = UNSET,
    min_frequency: int = MergeSettings.min_frequency,
    prune: float | None = None,
    whole_characters: bool | None = None,
    min_documents: int | None = None,
    skip_secrets: bool | None = None,
    skip_repeats: bool | None = None,
    id_order: IdOrder = TrainSettings.id_order,
    special_tokens: Sequence[str] = (),
    eos_token: str | None | Unset = UNSET,
    bos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
    chat: ChatFormat | None = None,
    fim: bool = False,
    reserved_tokens: int = 0,
    add_bos: bool = False,
    model_max_length: int | None = None,
    weights: Mapping[str, float] | None = None,
    share: Mapping[str, float] | None = None,
    balance: bool = False,
    parity: Mapping[str, Any] | None = None,
    sample_by_weight: bool | None = None,
    damp: bool | None = None,
    holdout: float = TrainSettings.holdout,
    eval_data: Any = None,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    push_to_hub: str | None = None,
    private: bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    allow_private_tokens: bool = False,
    token: str | bool | None = None,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> TrainResult:
    """Train a byte-level BPE tokenizer.

    Args:
        data: A path, folder, glob or `hf://datasets/...` address, or a list of them; a data set or
            an iterable of strings; count shards; `{word: count}`; or `{name: any of those}`.
        vocab_size: All tokens, the 256 bytes and the special tokens too.
        preset: `"standard"`, `"compact"` for the fewest tokens, or `"classic"` for BpeTrainer's
            algorithm. It sets the options below that you leave open. The default is `"standard"`,
            or `"classic"` if you name an objective. The defaults named here are `"standard"`'s.
        objective: What chooses the merges; the default is code length. A function is a compressor
            of your own: it takes bytes and returns their compressed size.
        token_cost: The bits that code length charges for each token in the text; 3.5 by default.
        candidates: How many of the commonest pairs a compressor tries in each round.
        exact: Let the compressor choose every merge, one a round. This is slow.
        level: The compression level of gzip or zstd.
        validation_data: The text that a compressor tries merges on. The default is held out of
            `data`.
        validation_bytes: How much of that text to use.
        split: What a word is. The default, `auto`, is GPT-4's split, but with combining marks
            kept in their words if the text has them.
        split_regex: A split of your own, as a pattern that matches each word.
        digits: Keep digits single, or group them in threes from that side.
        superwords: The share of the tokens that may cross words. `"auto"` is the preset's.
        superword_span: What such a token may span: anything in a sentence but digits (the
            default), the same within a line, or only words.
        morphemes: A file of words and their parts, or a function from a word to a list of its
            parts. No merge is learned across two parts. Encoding does not see them.
        like: A tokenizer whose pipeline, special tokens and chat template the new one takes.
        max_token_bytes: The longest token allowed. The default is 256, and None sets no limit.
        min_frequency: Merge no pair that is rarer than this.
        prune: Learn this share more tokens, then remove those that are worth the least.
        whole_characters: Join a part of a character to nothing but the rest of it.
        min_documents: Learn a token only if so many distinct documents hold it; 3 by default.
        skip_secrets: Learn no part of what looks like a key or an e-mail address.
        skip_repeats: Count a repeated line or sentence once when learning superwords.
        id_order: `"frequency"` gives common tokens small ids, which rules out export to tiktoken.
        special_tokens: These get the first ids, and no part of them is learned.
        eos_token: The end token, or None for none. The default is `<|endoftext|>`.
        bos_token: The start token. The default is the end token.
        pad_token: The padding token. The default is `<|pad|>`.
        chat_template: The text of a Jinja template to save with the tokenizer.
        chat: Add this format's tokens and template, and end with its end-of-turn token.
        fim: Add the tokens for filling in the middle.
        reserved_tokens: Add so many special tokens, to be given a meaning later.
        add_bos: Put the start token before each text.
        model_max_length: The model's context length, to save with the tokenizer.
        weights: By the name of a source in `data`, a factor for its counts. With `balance` it is
            an importance: a source of weight 2 pays half the extra cost of the others.
        share: By the name of a source, its fraction of the mixture. The others divide the rest.
        balance: Find the weights at which every source pays the same share of extra tokens,
            against a tokenizer trained on it alone.
        parity: By the name of a source, the same sentences in its language. Finds the weights at
            which they take the same number of tokens.
        sample_by_weight: Draw more of the sample from a heavier source.
        damp: Count a word that a document repeats n times as the square root of n.
        holdout: The share of the text to set aside, for a comparison with classic BPE.
        eval_data: Other text for that comparison. With `{name: data}`, each is also scored alone.
        text_column: The column or key that holds the text. The default is found by its name.
        documents: What a document is in a text file.
        on_error: What to do with bad bytes and bad rows.
        output: A folder to save to. It is checked before training starts.
        overwrite: Replace a tokenizer, or an unfinished run, that is in `output`. With
            `push_to_hub`, it is also as for `push`.
        resume: Continue a compressor's run from its checkpoint in `output`.
        push_to_hub: A repository to upload to. Access is checked before training starts.
        private, revision, create_pr, allow_private_tokens, token: As for `push`.
        threads: The default is all cores. The result does not depend on it.
        max_memory: The most memory to use, in bytes or like `"4GB"`.
        show_progress: Show progress on stderr.

    >>> result = train({"moss": 7, "most": 3}, 260, show_progress=False)
    >>> result.tokenizer.encode("moss").tokens
    ['moss']
    """
    given = dict(locals())
    inputs = Inputs.of(given)
    keywords = with_preset(given, inputs.counted)
    splitting, blueprint = _split_and_blueprint(keywords)
    if not blueprint.splitter.byte_level:
        if prune:
            raise UsageError(
                "Pruning needs a base that splits text into words, as byte-level ones do. "
                f"Leave {option('prune')} out."
            )
        keywords["prune"] = 0.0
    settings = TrainSettings.of(keywords, splitting=splitting)
    require_room(settings.vocab_size, blueprint.min_vocab_size)
    if morphemes is not None:
        blueprint = replace(blueprint, morphemes=Morphemes(morphemes))
    plan = Plan.of(keywords, inputs)
    warn_of_options(keywords, settings)
    folder = inputs.checked_folder(output, overwrite=overwrite)
    hub = checked_push_options(keywords)

    slow = settings.merging.method.uses_stream
    with (
        forgiving_stderr(),
        checkpoint_in(folder, given, needed=slow) as checkpoint,
    ):
        extras = sources_record(like)
        if plan:
            corpus, extras["mixture"] = mixed_corpus(plan, inputs, blueprint, settings)
        else:
            corpus = gather(inputs, blueprint.counting(settings))
        if blueprint.morphemes:
            extras["morphemes"] = blueprint.morphemes.coverage(corpus.selection.words)
        if splitting.split_regex is not None:
            # Should the regex give up on the held-out text, let that be before the long part.
            held_out = Words.listed([text.encode() for text in corpus.held_out])
            blueprint.splitter.count(held_out, damp=False)
            warn_of_unmatched_text(splitting.split_regex, corpus)
        if split is None and splitting.split == "gpt4" and not splitting.superwords:
            refuse_cut_marks(corpus)
        if like is not None:
            warn_of_cut_marks(corpus, blueprint.splitter)
        job = Job(corpus, blueprint, settings, checkpoint)
        draft = learn(job)
        warn_if_short(len(draft.vocabulary.tokens), settings.vocab_size, corpus.stats)
        learned = draft.vocabulary.tokens[draft.vocabulary.first_merged_id :]
        if settings.preset != "classic" and not splitting.superwords:
            warn_of_joined_words(map(blueprint.text_of, learned))
        result = _result(job, draft, picked(SpecialTokens, keywords), extras)
        if folder:
            save_to_checked_folder(result, folder, overwrite=overwrite)
    if push_to_hub:
        url = result.push_to_hub(push_to_hub, **hub)
        if show_progress:
            say(f"Pushed to {url}")
    return result


def _split_and_blueprint(keywords: Mapping[str, Any]) -> tuple[SplitSettings, Blueprint]:
    splitting, specials = SplitSettings.of(keywords), picked(SpecialTokens, keywords)
    if keywords["like"] is None:
        return splitting, byte_level_blueprint(splitting, specials)
    own = ("split", "split_regex", "digits", "bos_token", "pad_token", "chat_template", "add_bos")
    clashing = [name for name in own if keywords.get(name)]
    if specials.eos_token not in (UNSET, END_TOKEN):
        clashing.append("eos_token")
    if splitting.superwords:
        clashing.append("superwords")
    if clashing:
        raise UsageError(
            f"With {option('like')}, the pipeline and the tokens' roles are the base's, and there "
            f"are no superwords. Leave out {', '.join(map(option, clashing))}."
        )
    resources = Resources.of(keywords["threads"], keywords["max_memory"])
    blueprint = blueprint_like(keywords["like"], specials, resources)
    keeps_ends = blueprint.config.get(RULES_KEY, {}).get("sentence_ends")
    span = "sentence" if keeps_ends else splitting.superword_span
    return SplitSettings(superword_span=span), blueprint


def _result(job: Job, draft: Draft, specials: SpecialTokens, extras: dict[str, Any]) -> TrainResult:
    corpus, tokenizer, size = job.corpus, job.blueprint.build(draft), len(draft.vocabulary.tokens)
    held_out, tokenized = None, record.Tokenized(tokenizer)
    if corpus.held_out:
        classic = _classic_bpe(job, size, draft.split)
        held_out = record.held_out_record(
            corpus.held_out, corpus.held_out_sources, tokenizer=tokenizer, classic_bpe=classic
        )
    settings = {**job.settings.to_record(job.blueprint.markers), **specials.to_record()}
    if draft.split:
        settings["split"] = draft.split.name
    figures = record.TrainingRecord(
        package_version=__version__,
        operation="train",
        vocab_size=size,
        settings=settings,
        corpus=record.corpus_record(corpus, tokenized),
        merges=record.merges_record(draft),
        held_out=held_out,
    )
    figures.update(record.prompt_ends_record(corpus, tokenized) | extras)  # type: ignore[typeddict-item]
    config = {key: value for key, value in job.blueprint.config.items() if key != RULES_KEY}
    if rules := job.settings.rules():
        config[RULES_KEY] = rules
    return TrainResult(tokenizer, config, figures, trace=record.trace_of(draft))


def _classic_bpe(job: Job, size: int, chosen: Split | None) -> Tokenizer:
    """On the same counts, with the same first split."""
    merging = replace(job.settings.merging, objective="frequency", exact=False, level=None)
    if job.settings.preset == "compact":
        merging = replace(merging, max_token_bytes=MergeSettings.max_token_bytes)
    splitting = replace(job.settings.splitting, superwords=0.0, superword_span="line")
    splitting = replace(splitting, split=chosen.name) if chosen else splitting  # type: ignore[arg-type]
    settings = TrainSettings(
        job.settings.resources, merging, splitting, KEEP_ALL, "classic", size, show_progress=False
    )
    selection, rule = job.corpus.selection, DocumentRule()
    selection = selection._replace(words=rule.applied_to(selection.words))
    corpus = replace(job.corpus, selection=selection, rule=rule)
    blueprint = replace(job.blueprint, morphemes=None)
    classic = blueprint.build(learn(Job(corpus, blueprint, settings)))
    if chosen or job.settings.splitting.superwords:
        classic.pre_tokenizer = word_pre_tokenizer(splitting)
    return classic
