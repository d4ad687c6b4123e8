"""`train`: from the user's options to a saved and published tokenizer."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tokenizers import Regex, Tokenizer, pre_tokenizers

from hf_compress_bpe.adapting.like import blueprint_like
from hf_compress_bpe.corpus.reading import Documents, OnError, ReadOptions
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.errors import TokenizerWarning, UsageError, option, picked
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import RECORD_FILE
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.tokenizer.splits import Digits, SuperwordSpan, WordSplit
from hf_compress_bpe.training import record
from hf_compress_bpe.training.blueprint import (
    Blueprint,
    byte_level_blueprint,
    require_room,
    word_pre_tokenizer,
)
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.intake.gather import Corpus, gather
from hf_compress_bpe.training.intake.sources import Inputs
from hf_compress_bpe.training.objectives import ObjectiveName, SizeFunction
from hf_compress_bpe.training.result import TrainResult
from hf_compress_bpe.training.resuming import CHECKPOINT_FILE, checkpoint_in
from hf_compress_bpe.training.settings import (
    AUTO,
    IdOrder,
    MergeSettings,
    SpecialTokens,
    SplitSettings,
    TrainSettings,
)
from hf_compress_bpe.training.stages import Job, learn, warn_if_short
from hf_compress_bpe.version import __version__


def train(
    data: Any,
    vocab_size: int = TrainSettings.vocab_size,
    *,
    objective: ObjectiveName | SizeFunction = MergeSettings.objective,
    token_cost: float = MergeSettings.token_cost,
    candidates: int = MergeSettings.candidates,
    exact: bool = False,
    level: int | None = None,
    validation_data: Any = None,
    validation_bytes: int = MergeSettings.validation_bytes,
    split: WordSplit | None = None,
    split_regex: str | None = None,
    digits: Digits | None = None,
    superwords: float | Literal["auto"] = AUTO,
    superword_span: SuperwordSpan = SplitSettings.superword_span,
    like: Any = None,
    max_token_bytes: int | None = MergeSettings.max_token_bytes,
    min_frequency: int = MergeSettings.min_frequency,
    id_order: IdOrder = TrainSettings.id_order,
    special_tokens: Sequence[str] = (),
    eos_token: str | None = SpecialTokens.eos_token,
    bos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
    weights: Mapping[str, float] | None = None,
    damp: bool = False,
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
        objective: What chooses the merges. A function is a compressor of your own: it takes bytes
            and returns their compressed size.
        token_cost: The bits that code length charges for each token in the text.
        candidates: How many of the commonest pairs a compressor tries in each round.
        exact: Let the compressor choose every merge, one a round. This is slow.
        level: The compression level of gzip or zstd.
        validation_data: The text that a compressor tries merges on. The default is held out of
            `data`.
        validation_bytes: How much of that text to use.
        split: What a word is. The default is `gpt4-marks`.
        split_regex: A split of your own, as a pattern that matches each word.
        digits: Keep digits single, or group them in threes from that side.
        superwords: The share of the tokens that may cross words. `"auto"` is a tenth, or none if
            you name a split.
        superword_span: What such a token may span: anything in a line but digits, or only words.
        like: A tokenizer whose pipeline, special tokens and chat template the new one takes.
        max_token_bytes: The longest token allowed. None sets no limit.
        min_frequency: Merge no pair that is rarer than this.
        id_order: `"frequency"` gives common tokens small ids, which rules out export to tiktoken.
        special_tokens: These get the first ids, and no part of them is learned.
        eos_token: The end token, or None for none.
        bos_token: The start token. The default is the end token.
        pad_token: The padding token. The default is the end token.
        chat_template: The text of a Jinja template to save with the tokenizer.
        weights: By the name of a source in `data`, a factor for its counts.
        damp: Count a word that a document repeats n times as the square root of n.
        holdout: The share of the text to set aside, for a comparison with classic BPE.
        eval_data: Other text for that comparison.
        text_column: The column or key that holds the text. The default is found by its name.
        documents: What a document is in a text file.
        on_error: What to do with bad bytes and bad rows.
        output: A folder to save to. It is checked before training starts.
        overwrite: Replace a tokenizer, or an unfinished run, that is in `output`.
        resume: Continue a compressor's run from its checkpoint in `output`.
        push_to_hub: A repository to upload to. Access is checked before training starts.
        private, revision, create_pr, token: As for `push`.
        threads: The default is all cores. The result does not depend on it.
        max_memory: The most memory to use, in bytes or like `"4GB"`.
        show_progress: Show progress on stderr.

    >>> result = train({"moss": 7, "most": 3}, 259, show_progress=False)
    >>> result.tokenizer.encode("mossy").tokens
    ['mos', 's', 'y']
    """
    keywords = dict(locals())
    splitting, blueprint = _split_and_blueprint(keywords)
    settings = TrainSettings.of(keywords, splitting=splitting)
    require_room(settings.vocab_size, blueprint.min_vocab_size)
    inputs = Inputs.of(keywords)
    folder = None if output is None else Path(output).expanduser()
    if folder:
        check_output(folder, overwrite=overwrite)
        if any(inputs.has_text_in(folder / name) for name in (RECORD_FILE, CHECKPOINT_FILE)):
            raise UsageError(
                f"The input includes {folder}, which holds an earlier run's files. "
                "Move that folder out of the input."
            )
    hub = {name: keywords[name] for name in ("private", "revision", "create_pr", "token")}
    if push_to_hub:
        from hf_compress_bpe.hub.repository import Repository

        Repository(push_to_hub, **hub).open()

    slow = settings.merging.method.uses_stream
    with checkpoint_in(folder, needed=slow, resume=resume, overwrite=overwrite) as checkpoint:
        corpus = gather(inputs, blueprint.counting(settings))
        if split_regex is not None:
            # Should the regex give up on the held-out text, let that be before the long part.
            blueprint.splitter.count([text.encode() for text in corpus.held_out], damp=False)
            _warn_of_unmatched_text(split_regex, corpus)
        job = Job(corpus, blueprint, settings, checkpoint)
        draft = learn(job)
        warn_if_short(len(draft.vocabulary.tokens), settings.vocab_size)
        result = _result(job, draft)
        if folder:
            result.save_pretrained(folder, overwrite=overwrite)
    if push_to_hub:
        url = result.push_to_hub(push_to_hub, **hub)
        if show_progress:
            say(f"Pushed to {url}")
    return result


def _split_and_blueprint(keywords: Mapping[str, Any]) -> tuple[SplitSettings, Blueprint]:
    splitting, specials = SplitSettings.of(keywords), picked(SpecialTokens, keywords)
    if keywords["like"] is None:
        return splitting, byte_level_blueprint(splitting, specials)
    own = ("split", "split_regex", "digits", "bos_token", "pad_token", "chat_template")
    if (
        any([*map(keywords.get, own), *specials.special_tokens])
        or specials.eos_token != SpecialTokens.eos_token
        or (keywords["superwords"] != AUTO and splitting.superwords)
    ):
        raise UsageError(
            f"With {option('like')}, the split, special tokens and chat template are the base's, "
            "and there are no superwords. Leave those options out."
        )
    return SplitSettings(superword_span=splitting.superword_span), blueprint_like(keywords["like"])


def _result(job: Job, draft: Draft) -> TrainResult:
    corpus, tokenizer, size = job.corpus, job.blueprint.build(draft), len(draft.vocabulary.tokens)
    held_out = None
    if corpus.held_out:
        classic = _classic_bpe(job, size)
        held_out = record.held_out_record(corpus.held_out, tokenizer=tokenizer, classic_bpe=classic)
    figures = record.TrainingRecord(
        package_version=__version__,
        operation="train",
        vocab_size=size,
        settings=job.settings.to_record(job.blueprint.markers),
        corpus=record.corpus_record(corpus, tokenizer),
        merges=record.merges_record(draft),
        held_out=held_out,
    )
    return TrainResult(tokenizer, job.blueprint.config, figures, trace=record.trace_of(draft))


def _classic_bpe(job: Job, size: int) -> Tokenizer:
    """On the same counts, with the same first split."""
    merging = replace(job.settings.merging, objective="frequency", exact=False, level=None)
    settings = replace(job.settings.resized(size, 0.0), merging=merging, id_order="merge")
    classic = job.blueprint.build(learn(replace(job, settings=settings)))
    if job.settings.splitting.superwords:
        classic.pre_tokenizer = word_pre_tokenizer(settings.splitting)
    return classic


def _warn_of_unmatched_text(pattern: str, corpus: Corpus) -> None:
    remove_matches = pre_tokenizers.Split(Regex(pattern), behavior="removed")
    for text in (t for source in corpus.sources for t in texts_of(source.sample.blocks())):
        if gaps := remove_matches.pre_tokenize_str(text):
            warnings.warn(
                f"{option('split_regex')} does not match all of the text, such as "
                f"{gaps[0][0][:20]!r}. Here such stretches become pieces of their own, but "
                "tiktoken would drop them. "
                r"End the pattern with |[\s\S] to match everything.",
                TokenizerWarning,
                stacklevel=3,
            )
            return
