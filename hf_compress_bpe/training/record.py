"""The figures that describe a finished run. They hold no path, time or training text."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.corpus.log import ReadAs
from hf_compress_bpe.counting.counted import SourceFacts
from hf_compress_bpe.counting.document_rule import PrivacyRecord
from hf_compress_bpe.counting.gather import Corpus
from hf_compress_bpe.counting.held_out import HeldOutSource
from hf_compress_bpe.counting.sample import Sample, texts_of
from hf_compress_bpe.merging.state import NONE
from hf_compress_bpe.scores.compression import gzip_size
from hf_compress_bpe.scores.prompt_ends import Shares, prompt_ends_of
from hf_compress_bpe.scores.stats import ratio
from hf_compress_bpe.tokenizer.encoders import ids_of, load_encoder
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.mixing.outcome import MixtureRecord
from hf_compress_bpe.training.morphemes import MorphemesRecord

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
    # The data sets on the Hub that were read, as `hf://datasets/OWNER/NAME`.
    hub_sources: NotRequired[list[str]]
    privacy: PrivacyRecord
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


class Score(TypedDict):
    """Held-out text under the base model and the adapted one."""

    # The user's text, text given as `keep_data`, or text that the base wrote in place of that.
    text: Literal["own", "kept", "self-written"]
    name: str | None
    bytes: int
    tokens_before: int
    tokens_after: int
    # Bits per byte are from a sample of this size.
    scored_bytes: int
    bits_per_byte_before: float
    bits_per_byte_after: float
    # Beyond what is tolerated for this kind of text.
    is_worse: bool


class _Licensed(TypedDict, total=False):
    # The keys of the base's card that name its licence, if it has any.
    license: dict[str, str | list[str]]
    # The base's files that came along for that. A push uploads them.
    license_files: list[str]


class ModelRecord(_Licensed):
    parameters: int
    dtype: str
    tied: bool
    device: str
    # `fit_tokens` or its default, and what whole windows and the length of the text made of it.
    planned_tokens: int
    fitted_tokens: int
    ran_out_of_text: bool
    scores: list[Score]


class Agreement(TypedDict):
    """Held-out text under the base model and a trimmed one."""

    passages: int
    bytes: int
    # The share of the passages that are divided as before.
    same_tokens: float
    tokens_before: int
    tokens_after: int
    # The rest is from a sample of this size.
    scored_passages: int
    # Of a causal model.
    bits_per_byte_before: NotRequired[float]
    bits_per_byte_after: NotRequired[float]
    # Of any other: between the means of a passage's last hidden states.
    mean_cosine: NotRequired[float]
    least_cosine: NotRequired[float]
    # Of a classifier: the share of the passages that keep their label.
    same_label: NotRequired[float]


class TrimRecord(_Licensed):
    auto_class: str
    # Whether it is a sentence-transformers model.
    has_modules: bool
    generates: bool
    parameters_before: int
    parameters: int
    weight_bytes_before: int
    weight_bytes: int
    held_out: Agreement | None
    # Whether that text was then used for the vocabulary too, as all but `eval_data` is.
    keeps_held_out_tokens: bool


class TrainingRecord(TypedDict):
    """How a tokenizer was made: `result.record`, which is saved as `training_record.json`."""

    package_version: str
    operation: Literal["train", "extend", "shrink", "adapt", "trim"]
    base: NotRequired[str | None]  # of all but train
    # Where on the Hub the base came from, or all that a local base was made from.
    hub_sources: NotRequired[list[str]]
    vocab_size: int
    settings: dict[str, Any]
    split: NotRequired[str]  # what `auto` came to
    corpus: CorpusRecord
    merges: NotRequired[MergesRecord]  # of train
    mixture: NotRequired[MixtureRecord]  # of train, with share, balance or parity
    morphemes: NotRequired[MorphemesRecord]  # of train, with morphemes
    changes: NotRequired[dict[str, Any]]  # of all but train
    model: NotRequired[ModelRecord | TrimRecord]  # of adapt and trim
    # `bytes`, and the figures of `tokenizer` and of `classic_bpe` or `base`. If the text has
    # several sources, `sources` has the lengths for each, with its `name`.
    held_out: dict[str, Any] | None
    # As in an audit: the share of each kind of place that lies inside a token.
    prompt_ends: NotRequired[Shares]
    prompt_ends_after_newline: NotRequired[Shares]
    prompt_ends_without_spaces: NotRequired[Shares]


class Tokenized:
    """Several figures come from the same texts, so each is encoded once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._ids: dict[str, np.ndarray] = {}

    def rows(self, texts: Sequence[str]) -> list[np.ndarray]:
        new = [text for text in texts if text not in self._ids]
        rows = (np.array(ids, np.int32) for ids in ids_of(self.tokenizer, new))
        self._ids.update(zip(new, rows, strict=True))
        return [self._ids[text] for text in texts]

    def lengths(self, texts: Sequence[str]) -> dict[str, Any]:
        tokens = sum(map(len, self.rows(texts)))
        return {"tokens": tokens, "bytes_per_token": ratio(size_of(texts), tokens)}


def corpus_record(corpus: Corpus, tokenized: Tokenized) -> CorpusRecord:
    threshold = corpus.selection.threshold
    return CorpusRecord(
        **corpus.stats,  # type: ignore[typeddict-item]
        validation_bytes=sum(map(len, corpus.validation)),
        distinct_words=len(corpus.selection.words.counts),
        count_threshold=None if threshold is None else threshold / corpus.unit,
        left_out_share=round(corpus.selection.left_out_share, 9),
        sources=[_source_record(source, tokenized) for source in corpus.sources],
    )


def _source_record(source: SourceFacts, tokenized: Tokenized) -> SourceRecord:
    texts = texts_of(source.sample.blocks())
    return SourceRecord(
        name=source.name,
        documents=source.stats["documents"],
        bytes=source.stats["bytes"],
        weight=source.weight,
        bytes_per_token=tokenized.lengths(texts)["bytes_per_token"],
    )


def merges_record(draft: Draft) -> MergesRecord:
    merges = draft.vocabulary.merges
    total = sum(merge.left != NONE for merge in merges)
    return {
        "total": total,
        "whole_word_tokens": len(merges) - total if draft.vocabulary.whole_words else 0,
        "superwords": draft.superwords,
        "chosen_by_compressor": sum(merge.stream_size is not None for merge in merges),
    }


def held_out_record(
    texts: Sequence[str], sources: Sequence[HeldOutSource] = (), **tokenizers: Tokenizer
) -> dict[str, Any]:
    record: dict[str, Any] = {"bytes": size_of(texts)}
    by_source: list[dict[str, Any]] = [
        {"name": name, "bytes": size_of(own)} for name, own in sources
    ]
    for name, tokenizer in tokenizers.items():
        tokenized = Tokenized(tokenizer)
        ids = np.concatenate(tokenized.rows(texts))
        record[name] = {
            "vocab_size": tokenizer.get_vocab_size(),
            **tokenized.lengths(texts),
            "gzip_bytes": gzip_size(ids, tokenizer.get_vocab_size()),
        }
        for entry, (_, own) in zip(by_source, sources, strict=True):
            entry[name] = tokenized.lengths(own)
    return record | ({"sources": by_source} if sources else {})


def prompt_ends_record(corpus: Corpus, tokenized: Tokenized) -> dict[str, Any]:
    """On held-out text if there is any."""
    sample = Sample(_PROMPT_END_BYTES)
    trained_on = (block for source in corpus.sources for block, _ in source.sample.blocks())
    for block in map(str.encode, corpus.held_out) if corpus.held_out else trained_on:
        sample.offer(block)
    texts = texts_of(sample.blocks())
    return prompt_ends_of(load_encoder(tokenized.tokenizer), texts, tokenized.rows(texts))


def trace_of(draft: Draft) -> dict[str, list[Any]]:
    """Columns with a row for each merge, in the order learned."""
    vocabulary, ids = draft.vocabulary, draft.ids()
    tokens = vocabulary.tokens[vocabulary.first_merged_id :]
    trace: dict[str, list[Any]] = {"id": [ids[token] for token in tokens], "token": tokens}
    for column in ("count", "score", "stream_size", "objective"):
        trace[column] = [getattr(merge, column) for merge in vocabulary.merges]
    return trace


def size_of(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts)
