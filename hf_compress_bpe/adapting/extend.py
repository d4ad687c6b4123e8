"""`extend`: more merges for an existing tokenizer, learned from where its own leave off."""

import gc
from dataclasses import replace
from os import PathLike
from typing import Any

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.extension import Extension
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import require_int
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, release_free_memory
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.tokenizer.anatomy import unreachable
from hf_compress_bpe.training.objectives import ObjectiveName, SizeFunction
from hf_compress_bpe.training.option_checks import warn_of_options
from hf_compress_bpe.training.presets import with_privacy
from hf_compress_bpe.training.result import save_to_checked_folder
from hf_compress_bpe.training.settings import (
    EXTEND_OBJECTIVE,
    MAX_VOCAB_SIZE,
    MergeSettings,
    TrainSettings,
)
from hf_compress_bpe.training.stages import Job, learn, warn_if_short


def extend(
    tokenizer: Any,
    data: Any,
    new_tokens: int,
    *,
    keep_ascii: bool = False,
    objective: ObjectiveName | SizeFunction = EXTEND_OBJECTIVE,
    token_cost: float = MergeSettings.token_cost,
    candidates: int = MergeSettings.candidates,
    exact: bool = False,
    level: int | None = None,
    validation_data: Any = None,
    validation_bytes: int = MergeSettings.validation_bytes,
    max_token_bytes: int | None = MergeSettings.max_token_bytes,
    min_frequency: int = MergeSettings.min_frequency,
    min_documents: int | None = None,
    skip_secrets: bool | None = None,
    holdout: float = TrainSettings.holdout,
    eval_data: Any = None,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> AdaptedResult:
    """Add tokens to a byte-level or SentencePiece-style BPE tokenizer, which is not changed.

    Every old id, merge and added token stays, as do the pipeline and the chat template.

    Args:
        tokenizer: The base: a tokenizer object, a folder, a `tokenizer.json` or a Hub name.
        data: Any text that `train` reads.
        new_tokens: How many tokens to add.
        keep_ascii: Leave ASCII text encoded exactly as before.
        objective: As for `train`, but the default is frequency, which saves the most tokens.
        min_documents, skip_secrets: As for `train` by default, whatever the objective.
        holdout, eval_data: As for `train`, but the comparison is with the base.
        token_cost, candidates, exact, level, validation_data, validation_bytes, max_token_bytes,
            min_frequency, text_column, documents, on_error, output, overwrite, threads,
            max_memory, show_progress: As for `train`.
    """
    keywords = with_privacy(locals())
    new_tokens = require_int("new_tokens", new_tokens, 1, MAX_VOCAB_SIZE)
    settings, inputs = TrainSettings.of(keywords), Inputs.of(keywords)
    warn_of_options(keywords, settings)
    folder = inputs.checked_folder(output, overwrite=overwrite)
    with forgiving_stderr():
        base = load_base(tokenizer, "extended", settings.resources, kept_tokens=MAX_VOCAB_SIZE)
        result = extended(base, inputs, settings, new_tokens, keep_ascii)
        del base  # which leaves its memory for saving
        gc.collect()  # the blueprint holds the base, and refers to itself
        release_free_memory()
        added = result.record["vocab_size"] - result.record["changes"]["base_vocab_size"]
        what = "Leaving ASCII alone, added" if keep_ascii else "Added"
        warn_if_short(added, new_tokens, result.record["corpus"], what)
        if folder:
            save_to_checked_folder(result, folder, overwrite=overwrite)
    return result


def extended(
    base: Base, inputs: Inputs, settings: TrainSettings, new_tokens: int, keep_ascii: bool
) -> AdaptedResult:
    """The corpus ends with this call."""
    settings = settings.under_rules_of(base.config)
    settings = replace(settings, vocab_size=base.bpe.size + new_tokens, resources=base.resources)
    blueprint = Extension(base.bpe, keep_ascii, settings.resources.threads)
    job = Job.reading(inputs, blueprint, settings)
    draft = learn(job)

    added, merges = draft.vocabulary.tokens[len(base.bpe.vocab) :], draft.vocabulary.merges
    release_free_memory()
    tokenizer = blueprint.build(draft)
    release_free_memory()
    changes = {
        "merges_added": len(merges),
        "characters_added": len(added) - len(merges),
        "unreachable_new_tokens": len(unreachable(tokenizer, added)),
    }
    recorded = {
        "new_tokens": new_tokens,
        "keep_ascii": bool(keep_ascii),
        **settings.merging.to_record(),
        **settings.rules(),
        "min_documents": int(settings.keeping.min_documents),
        "skip_secrets": bool(settings.keeping.skip_secrets),
        "max_memory": settings.resources.max_memory,
    }
    return AdaptedResult("extend", base, tokenizer, job.corpus, recorded, changes)
