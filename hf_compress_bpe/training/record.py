"""The figures that describe a finished run. They hold no path, time or training text."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.measures.streams import compressed_size, stream_bytes
from hf_compress_bpe.merging.sequences import Vocabulary
from hf_compress_bpe.training.gather import Corpus

_TEXTS_PER_BATCH = 32


def corpus_record(corpus: Corpus, tokenizer: Tokenizer) -> dict[str, Any]:
    """Each source's bytes per token is from a sample of its training text."""
    sources = []
    for source in corpus.sources:
        texts = texts_of(source.sample.blocks())
        sources.append(
            {
                "name": source.name,
                "documents": source.stats["documents"],
                "bytes": source.stats["bytes"],
                "weight": source.weight,
                "bytes_per_token": _bytes_per_token(texts, _ids(tokenizer, texts)),
            }
        )
    return {**corpus.to_record(), "sources": sources}


def merges_record(vocabulary: Vocabulary, superwords: int = 0) -> dict[str, int]:
    return {
        "total": len(vocabulary.merges),
        "superwords": superwords,
        "chosen_by_compressor": sum(merge.stream_size is not None for merge in vocabulary.merges),
    }


def held_out_record(texts: Sequence[str], **tokenizers: Tokenizer) -> dict[str, Any]:
    record: dict[str, Any] = {"bytes": sum(len(text.encode()) for text in texts)}
    for name, tokenizer in tokenizers.items():
        ids = _ids(tokenizer, texts)
        record[name] = {
            "vocab_size": tokenizer.get_vocab_size(),
            "tokens": len(ids),
            "bytes_per_token": _bytes_per_token(texts, ids),
            "gzip_bytes": compressed_size(stream_bytes(ids, tokenizer.get_vocab_size())),
        }
    return record


def trace_of(vocabulary: Vocabulary, ids: dict[str, int]) -> dict[str, list[Any]]:
    """Columns with a row for each merge, in the order learned."""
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
