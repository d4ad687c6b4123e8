"""`shrink`: the tokens of an existing tokenizer that a corpus needs most."""

from os import PathLike
from pathlib import Path
from typing import Any

from hf_compress_bpe.corpus.source import ReadOptions
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.training.adapted import AdaptedResult
from hf_compress_bpe.training.base import load_base
from hf_compress_bpe.training.base_words import encode_words, read_words, token_uses, tokens_for
from hf_compress_bpe.training.pruning import best_tokens, required_tokens
from hf_compress_bpe.training.settings import MAX_VOCAB_SIZE, MergeSettings, require_int


def shrink(
    tokenizer: Any,
    data: Any,
    vocab_size: int,
    *,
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
    """Keep the `vocab_size` tokens of a BPE tokenizer that serve `data` best.

    All bytes and added tokens stay, so any text still encodes without loss. Tokens keep their
    order but not their ids: `result.id_map` goes from the old to the new.
    """
    require_int("vocab_size", vocab_size, 1, MAX_VOCAB_SIZE)
    resources = Resources.of(threads, max_memory)
    options = ReadOptions(text_column, documents, on_error)
    if output is not None:
        check_output(Path(output).expanduser(), overwrite=overwrite)
    base = load_base(tokenizer, "shrunk")
    bpe = base.bpe
    _check_size(bpe, vocab_size)
    corpus, _ = read_words(
        bpe,
        data,
        options,
        MergeSettings(),
        resources,
        holdout=holdout,
        eval_data=eval_data,
        show_progress=show_progress,
    )
    words = corpus.selection.words
    tokens = tokens_for(bpe, words)
    uses = token_uses(encode_words(bpe, words, tokens, resources.threads), tokens)
    kept = best_tokens(bpe, uses, int(vocab_size))

    merges = [(a, b) for a, b in bpe.merges if a in kept and b in kept and a + b in kept]
    in_order = sorted(kept, key=bpe.vocab.__getitem__)
    shrunk = bpe.rebuild({token: index for index, token in enumerate(in_order)}, merges)
    changes = {
        "tokens_removed": len(bpe.vocab) - len(kept),
        "merges_removed": len(bpe.merges) - len(merges),
    }
    settings = {"max_memory": resources.max_memory}
    result = AdaptedResult("shrink", base, shrunk, corpus, settings, changes)
    if output is not None:
        result.save_pretrained(output, overwrite=overwrite)
    return result


def _check_size(bpe: Anatomy, vocab_size: int) -> None:
    if vocab_size > len(bpe.vocab):
        raise UsageError(
            f"vocab_size is {vocab_size:,}, but the tokenizer has only {len(bpe.vocab):,} tokens. "
            "Ask for fewer, or use extend."
        )
    if vocab_size < (least := len(required_tokens(bpe))):
        raise UsageError(
            f"vocab_size is {vocab_size}, but the alphabet and the added tokens alone take "
            f"{least}. Ask for at least {least}."
        )
