"""`extend`: more merges for an existing tokenizer, learned from where its own leave off."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.source import ReadOptions
from hf_compress_bpe.counting.splitters import Splitter
from hf_compress_bpe.errors import TokenizerWarning
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.tokenizer.anatomy import Anatomy, Merge, unreachable
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.training.adapted import AdaptedResult
from hf_compress_bpe.training.alphabet import share_places
from hf_compress_bpe.training.base import load_base
from hf_compress_bpe.training.base_words import (
    cut_out,
    encode_words,
    read_words,
    token_uses,
    tokens_for,
)
from hf_compress_bpe.training.learn import Learner
from hf_compress_bpe.training.settings import MAX_VOCAB_SIZE, MergeSettings, Objective, require_int


def extend(
    tokenizer: Any,
    data: Any,
    new_tokens: int,
    *,
    keep_ascii: bool = False,
    objective: Objective = "frequency",
    token_cost: float = 4.0,
    candidates: int = 50,
    exact: bool = False,
    level: int | None = None,
    validation_data: Any = None,
    validation_bytes: int = 250_000,
    max_token_bytes: int | None = 256,
    min_frequency: int = 0,
    holdout: float = 0.0,
    eval_data: Any = None,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> AdaptedResult:
    """Add `new_tokens` to a byte-level or SentencePiece-style BPE tokenizer, which is not changed.

    Every old id, merge and added token stays, as do the pipeline and the chat template. With
    `keep_ascii`, ASCII text encodes exactly as before. The other options are those of `train`,
    but the objective defaults to frequency, which saves the most tokens.
    """
    require_int("new_tokens", new_tokens, 1, MAX_VOCAB_SIZE)
    new_tokens = int(new_tokens)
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
    options = ReadOptions(text_column, documents, on_error)
    if output is not None:
        check_output(Path(output).expanduser(), overwrite=overwrite)
    base = load_base(tokenizer, "extended")
    bpe = base.bpe
    corpus, splitter = read_words(
        bpe,
        data,
        options,
        merging,
        resources,
        holdout=holdout,
        eval_data=eval_data,
        validation_data=validation_data,
        show_progress=show_progress,
    )
    learner = Learner(corpus, merging, bpe.size + new_tokens, resources, show_progress)
    characters, merges = _learn(bpe, learner, splitter, new_tokens, keep_ascii)

    tokens = [*characters, *(left + right for left, right in merges)]
    _warn_if_short(len(tokens), new_tokens, keep_ascii)
    new_ids = {token: index for index, token in enumerate(tokens, bpe.size)}
    extended = bpe.rebuild({**bpe.vocab, **new_ids}, [*bpe.merges, *merges])
    changes = {
        "merges_added": len(merges),
        "characters_added": len(characters),
        "unreachable_new_tokens": len(unreachable(extended, tokens)),
    }
    settings = {
        "new_tokens": new_tokens,
        "keep_ascii": bool(keep_ascii),
        **merging.to_record(),
        "max_memory": resources.max_memory,
    }
    result = AdaptedResult("extend", base, extended, corpus, settings, changes)
    if output is not None:
        result.save_pretrained(output, overwrite=overwrite)
    return result


def _learn(
    bpe: Anatomy, learner: Learner, splitter: Splitter, new_tokens: int, keep_ascii: bool
) -> tuple[list[str], list[Merge]]:
    """The characters and merges to add.

    New merges rank after the old ones, so they see text exactly as the base leaves it. Learning
    them from that same state is what makes each of them reachable.
    """
    corpus = learner.corpus
    texts = (corpus.selection.words, splitter.pieces(corpus.validation))
    tokens = tokens_for(bpe, *texts)
    apart = frozenset(i for i, t in enumerate(tokens) if keep_ascii and bpe.bytes_of(t).isascii())
    barred = [index for index in apart if tokens[index] not in bpe.vocab]
    training, validation = (
        cut_out(encode_words(bpe, words, tokens, learner.resources.threads), barred)
        for words in texts
    )
    least = max(learner.settings.min_frequency * corpus.unit, 1)
    uses = token_uses(training, tokens)
    characters = {char: uses[char] for char in tokens[len(bpe.vocab) :] if uses[char] >= least}
    vocabulary = Vocabulary(list(tokens))
    if len(training.counts):
        engine = learner.engine(training, vocabulary, len(tokens) + new_tokens, apart)
        learner.run(engine, validation)
    return share_places(bpe, vocabulary, characters, new_tokens)


def _warn_if_short(added: int, wanted: int, keep_ascii: bool) -> None:
    if added < wanted:
        warnings.warn(
            f"Added {added:,} tokens, not {wanted:,}: no pair is left in the text that is frequent "
            f"and short enough to merge{', and not all ASCII' if keep_ascii else ''}. "
            "Extend on more text, or ask for fewer tokens.",
            TokenizerWarning,
            stacklevel=3,
        )
