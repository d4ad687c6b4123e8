"""The figures that describe a finished run. They hold no path, time or training text."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.corpus.account import ReadAs
from hf_compress_bpe.counting.sample import Sample, texts_of
from hf_compress_bpe.measures.prompt_ends import ends_inside_tokens
from hf_compress_bpe.measures.streams import gzip_size
from hf_compress_bpe.merging.state import NONE
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.intake.gather import Corpus
from hf_compress_bpe.training.intake.tally import SourceTally

_TEXTS_PER_BATCH = 32
_PROMPT_END_BYTES = 300_000


class SourceRecord(TypedDict):
    name: str | None
    documents: int
    bytes: int
    weight: float
    # On a sample of its training text.
    bytes_per_token: float | None


class CorpusRecord(TypedDict):
    documents: int
    bytes: int
    empty_rows: int
    skipped: int
    replaced: int
    read_as: list[ReadAs]
    # How many things of each kind were left out, such as hidden files or a data set's other splits.
    passed_over: dict[str, int]
    held_out_bytes: int
    # The share of `eval_data` that is also training text, if it is notable.
    held_out_seen_share: NotRequired[float]
    validation_bytes: int
    distinct_words: int
    # Words counted less often than this did not fit in memory.
    count_threshold: float | None
    left_out_share: float
    sources: list[SourceRecord]


class MergesRecord(TypedDict):
    total: int
    # Tokens that pruning left without a merge. They apply only to a whole word.
    whole_word_tokens: int
    superwords: int
    chosen_by_compressor: int


class TrainingRecord(TypedDict):
    """How a tokenizer was made: `result.record`, which is saved as `training_record.json`."""

    package_version: str
    operation: Literal["train", "extend", "shrink"]
    base: NotRequired[str | None]  # of extend and shrink
    vocab_size: int
    settings: dict[str, Any]
    corpus: CorpusRecord
    merges: NotRequired[MergesRecord]  # of train
    changes: NotRequired[dict[str, Any]]  # of extend and shrink
    # `bytes`, and the figures of `tokenizer` and of `classic_bpe` or `base`.
    held_out: dict[str, Any] | None
    # With superwords: the share of `colon` and `sentence` ends that lie inside a token.
    prompt_ends: NotRequired[dict[str, float | None]]


def corpus_record(corpus: Corpus, tokenizer: Tokenizer) -> CorpusRecord:
    threshold = corpus.selection.threshold
    return CorpusRecord(
        **corpus.stats,  # type: ignore[typeddict-item]
        validation_bytes=sum(map(len, corpus.validation)),
        distinct_words=len(corpus.selection.words.counts),
        count_threshold=None if threshold is None else threshold / corpus.unit,
        left_out_share=round(corpus.selection.left_out_share, 9),
        sources=[_source_record(source, tokenizer) for source in corpus.sources],
    )


def _source_record(source: SourceTally, tokenizer: Tokenizer) -> SourceRecord:
    texts = texts_of(source.sample.blocks())
    return SourceRecord(
        name=source.name,
        documents=source.stats["documents"],
        bytes=source.stats["bytes"],
        weight=source.weight,
        bytes_per_token=_bytes_per_token(texts, _ids(tokenizer, texts)),
    )


def merges_record(draft: Draft) -> MergesRecord:
    merges = draft.vocabulary.merges
    return {
        "total": sum(merge.left != NONE for merge in merges),
        "whole_word_tokens": sum(merge.left == NONE for merge in merges),
        "superwords": draft.superwords,
        "chosen_by_compressor": sum(merge.stream_size is not None for merge in merges),
    }


def held_out_record(texts: Sequence[str], **tokenizers: Tokenizer) -> dict[str, Any]:
    record: dict[str, Any] = {"bytes": sum(len(text.encode()) for text in texts)}
    for name, tokenizer in tokenizers.items():
        ids = _ids(tokenizer, texts)
        record[name] = {
            "vocab_size": tokenizer.get_vocab_size(),
            "tokens": len(ids),
            "bytes_per_token": _bytes_per_token(texts, ids),
            "gzip_bytes": gzip_size(ids, tokenizer.get_vocab_size()),
        }
    return record


def prompt_ends_record(corpus: Corpus, tokenizer: Tokenizer) -> dict[str, float | None]:
    """On held-out text if there is any."""
    sample = Sample(_PROMPT_END_BYTES)
    for block in map(str.encode, corpus.held_out) if corpus.held_out else dict(corpus.sample):
        sample.offer(block)
    return ends_inside_tokens(tokenizer, texts_of(sample.blocks()))


def trace_of(draft: Draft) -> dict[str, list[Any]]:
    """Columns with a row for each merge, in the order learned."""
    vocabulary, ids = draft.vocabulary, draft.ids()
    tokens = vocabulary.tokens[vocabulary.first_merged_id :]
    trace: dict[str, list[Any]] = {"id": [ids[token] for token in tokens], "token": tokens}
    for column in ("count", "score", "stream_size", "objective"):
        trace[column] = [getattr(merge, column) for merge in vocabulary.merges]
    return trace


def _ids(tokenizer: Tokenizer, texts: Sequence[str]) -> np.ndarray:
    batches = (texts[at : at + _TEXTS_PER_BATCH] for at in range(0, len(texts), _TEXTS_PER_BATCH))
    encodings = chain.from_iterable(
        tokenizer.encode_batch_fast(batch, add_special_tokens=False) for batch in batches
    )
    return np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)


def _bytes_per_token(texts: Sequence[str], ids: np.ndarray) -> float | None:
    return sum(len(text.encode()) for text in texts) / len(ids) if len(ids) else None
