"""`train`: the stages in order."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Regex, pre_tokenizers

from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.errors import TokenizerWarning, UsageError, require_choice
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import RECORD_FILE
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.training import record
from hf_compress_bpe.training.blueprint import END_OF_TEXT, Blueprint, byte_level_blueprint
from hf_compress_bpe.training.gather import Corpus, gather
from hf_compress_bpe.training.learn import Learned, Learner, require_room
from hf_compress_bpe.training.result import TrainResult
from hf_compress_bpe.training.resuming import CHECKPOINT_FILE, checkpoint_in
from hf_compress_bpe.training.settings import (
    MAX_VOCAB_SIZE,
    MergeSettings,
    Objective,
    SplitSettings,
    require_int,
    require_number,
)
from hf_compress_bpe.training.sources import WeightedSource, resolve_sources
from hf_compress_bpe.training.tally import Counting


def train(
    data: Any,
    vocab_size: int = 32768,
    *,
    objective: Objective = "code-length",
    token_cost: float = 4.0,
    candidates: int = 50,
    exact: bool = False,
    level: int | None = None,
    validation_data: Any = None,
    validation_bytes: int = 250_000,
    split: str | None = None,
    split_regex: str | None = None,
    digits: str | None = None,
    superwords: float | str = "auto",
    superword_span: str = "line",
    like: Any = None,
    max_token_bytes: int | None = 256,
    min_frequency: int = 0,
    id_order: str = "merge",
    special_tokens: Sequence[str] = (),
    eos_token: str | None = END_OF_TEXT,
    bos_token: str | None = None,
    pad_token: str | None = None,
    chat_template: str | None = None,
    weights: Mapping[str, float] | None = None,
    damp: bool = False,
    holdout: float = 0.0,
    eval_data: Any = None,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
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
    """Train a byte-level BPE tokenizer. docs/training.md describes each option.

    `data` is paths, a data set, an iterable of strings, count shards, `{word: count}`, or
    `{name: any of those}`. `vocab_size` counts the 256 bytes and the special tokens too.

    >>> result = train({"moss": 7, "most": 3}, 259, show_progress=False)
    >>> result.tokenizer.encode("mossy").tokens
    ['mos', 's', 'y']
    """
    require_int("vocab_size", vocab_size, 1, MAX_VOCAB_SIZE)
    require_choice("id_order", id_order, ("merge", "frequency"))
    require_number("holdout", holdout, 0, 1)
    resources = Resources.of(threads, max_memory)
    merging = MergeSettings(
        objective=objective,
        token_cost=token_cost,
        candidates=candidates,
        exact=exact,
        level=level,
        validation_bytes=validation_bytes,
        max_token_bytes=max_token_bytes,
        min_frequency=min_frequency,
    )
    splitting = SplitSettings.of(split, split_regex, digits, superwords, superword_span)
    if like is None:
        blueprint = byte_level_blueprint(
            splitting,
            special_tokens,
            eos_token=eos_token,
            bos_token=bos_token,
            pad_token=pad_token,
            chat_template=chat_template,
        )
    else:
        from hf_compress_bpe.training.like import blueprint_like

        own = (split, split_regex, digits, bos_token, pad_token, chat_template, *special_tokens)
        if any(own) or eos_token != END_OF_TEXT or (superwords != "auto" and splitting.superwords):
            raise UsageError(
                "With like, the split, special tokens and chat template are the base's, and there "
                "are no superwords. Leave those options out."
            )
        splitting = replace(splitting, split=None, digits=None, superwords=0.0)
        blueprint = blueprint_like(like)
    require_room(vocab_size, blueprint.min_vocab_size)

    options = ReadOptions(text_column, documents, on_error)
    sources = resolve_sources(data, options, weights)
    eval_source = None if eval_data is None else Source(eval_data, options)
    validation_source = None if validation_data is None else Source(validation_data, options)
    folder = None if output is None else Path(output).expanduser()
    if folder:
        check_output(folder, overwrite=overwrite)
        _refuse_own_files_as_input(sources, folder)
    hub: dict[str, Any] = {
        "private": private,
        "revision": revision,
        "create_pr": create_pr,
        "token": token,
    }
    if push_to_hub:
        from hf_compress_bpe.hub.push import check_access

        check_access(push_to_hub, **hub)
    if show_progress:
        announce_compiling()

    with checkpoint_in(
        folder, needed=merging.uses_compressor, resume=resume, overwrite=overwrite
    ) as checkpoint:
        identity = splitting.identity() if like is None else None
        corpus = gather(
            sources,
            Counting(blueprint.splitter, blueprint.markers, damp, identity),
            merging,
            resources,
            superwords=bool(splitting.superwords),
            holdout=holdout,
            eval_source=eval_source,
            validation_source=validation_source,
            show_progress=show_progress,
        )
        if split_regex is not None:
            # Should the regex give up on the held-out text, let that be before the long part.
            blueprint.splitter.count([text.encode() for text in corpus.held_out], damp=False)
            _warn_of_unmatched_text(split_regex, corpus)
        learner = Learner(corpus, merging, int(vocab_size), resources, show_progress, checkpoint)
        result = _result(learner, blueprint, splitting, id_order)
        if folder:
            result.save_pretrained(folder, overwrite=overwrite)
    if push_to_hub:
        url = result.push_to_hub(push_to_hub, **hub)
        if show_progress:
            say(f"Pushed to {url}")
    return result


def _refuse_own_files_as_input(sources: Sequence[WeightedSource], folder: Path) -> None:
    own = [folder / name for name in (RECORD_FILE, CHECKPOINT_FILE) if (folder / name).exists()]
    texts = [source.content for source in sources if isinstance(source.content, Source)]
    for path in own:
        if any(f.name == path.name and f.samefile(path) for text in texts for f in text.files):
            raise UsageError(
                f"The input includes {folder}, which holds an earlier run's files. "
                "Move that folder out of the input."
            )


def _result(
    learner: Learner, blueprint: Blueprint, splitting: SplitSettings, id_order: str
) -> TrainResult:
    corpus = learner.corpus
    learned = learner.learn(blueprint, splitting.superwords, splitting.loose_split)
    vocabulary = learned.vocabulary
    by_frequency = id_order == "frequency"
    ids = _ids_by_frequency(learned, blueprint) if by_frequency else vocabulary.ids()
    tokenizer = blueprint.build(ids, vocabulary.spelled_merges())

    held_out = None
    if corpus.held_out:
        baseline = learner.classic().within_words(blueprint, len(ids)).vocabulary
        classic = blueprint.build(baseline.ids(), baseline.spelled_merges())
        if splitting.superwords:
            classic.pre_tokenizer = splitting.word_pre_tokenizer()
        held_out = record.held_out_record(corpus.held_out, tokenizer=tokenizer, classic_bpe=classic)

    settings = {
        **learner.settings.to_record(),
        **splitting.to_record(),
        "id_order": id_order,
        "special_tokens": list(blueprint.markers),
        "damp": corpus.damped,
        "max_memory": learner.resources.max_memory,
    }
    figures = {
        "operation": "train",
        "vocab_size": len(ids),
        "settings": settings,
        "corpus": record.corpus_record(corpus, tokenizer),
        "merges": record.merges_record(vocabulary, learned.superwords),
        "held_out": held_out,
    }
    return TrainResult(tokenizer, blueprint.config, figures, trace=record.trace_of(vocabulary, ids))


def _ids_by_frequency(learned: Learned, blueprint: Blueprint) -> dict[str, int]:
    """The special tokens keep their ids."""
    fixed = len(blueprint.first_tokens)
    order = [*range(fixed), *fixed + np.argsort(-learned.token_counts[fixed:], kind="stable")]
    return {learned.vocabulary.tokens[old]: new for new, old in enumerate(order)}


def _warn_of_unmatched_text(pattern: str, corpus: Corpus) -> None:
    remove_matches = pre_tokenizers.Split(Regex(pattern), behavior="removed")
    for text in (t for source in corpus.sources for t in texts_of(source.sample.blocks())):
        if gaps := remove_matches.pre_tokenize_str(text):
            warnings.warn(
                f"split_regex does not match all of the text, such as {gaps[0][0][:20]!r}. Here "
                "such stretches become pieces of their own, but tiktoken would drop them. "
                r"End the pattern with |[\s\S] to match everything.",
                TokenizerWarning,
                stacklevel=3,
            )
            return
